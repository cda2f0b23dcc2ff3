"""DiCE: factors that equal 1 and differentiate, to any order, as the sampling probability does."""

from torch import Tensor

from option_zoo.learning.maths.returns import sum_of_future, sum_of_past


def magic_box(log_prob: Tensor) -> Tensor:
    """exp(log p − ⊥log p): equation 2 of the FAMP paper (Foerster et al., 2018)."""
    return (log_prob - log_prob.detach()).exp()


def loaded_dice(log_prob: Tensor, advantages: Tensor, first: Tensor, dice_lambda: float) -> Tensor:
    """Each step's term of the Loaded DiCE objective: equation 3 (Farquhar et al., 2019).

    (□(a_≤t) − □(a_<t)) A_t, where a step k earlier counts λ^k. Below λ = 1, derivatives past the
    first are biased in exchange for less variance. All are [N].
    """
    through_now = sum_of_past(log_prob, dice_lambda, first)
    return (magic_box(through_now) - magic_box(through_now - log_prob)) * advantages


def path_factor(log_prob: Tensor, first: Tensor, last: Tensor, dice_lambda: float) -> Tensor:
    """□ of the episode around each step, where a step k away counts λ^k. All are [N].

    At λ = 1, the mean of this factor times anything sampled has the right derivatives.
    """
    past = sum_of_past(log_prob, dice_lambda, first)
    return magic_box(past + sum_of_future(log_prob, dice_lambda, last) - log_prob)
