"""Q(s, ω, a) for every option, learned off-policy from any step under any goal.

An option's action depends on the goal, so a relabelled step is not what any option would have
done. Valuing the action itself keeps hindsight sound.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from option_zoo.base import Array
from option_zoo.learning.critic import Critic, state_layer
from option_zoo.learning.maths.option_critic import value_on_arrival
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.learning.replay import Transitions


class ActionValues(nn.Module):
    """Outputs are logits of the value, scaled so that the worst return is 0 and the best is 1.

    Trained by cross-entropy, such values cannot run away, and need no second critic.
    """

    reward_range: Tensor

    def __init__(self, model: OptionsModel, width: int, discount: float, seed: int) -> None:
        super().__init__()
        layout, sizes = model.architecture, (width, width, width, model.count)
        state = state_layer(layout, layout.inputs, width)
        self.online = Critic(sizes, "relu", state, actions=layout.action.size)
        self.online.initialise((0.6, 0.3, 1.0, 1.0, 0.1), seed)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self._discount = discount
        self.register_buffer("reward_range", torch.zeros(2))

    def see_rewards(self, *rewards: Array) -> None:
        """Widen the scale to hold these. It always holds 0, the reward after an episode's end."""
        for each in (each for each in rewards if each.size):
            self.reward_range[0].clamp_(max=float(each.min()))
            self.reward_range[1].clamp_(min=float(each.max()))

    def scaled(self, rewards: Tensor) -> Tensor:
        low, high = self.reward_range
        return (rewards - low) / (high - low).clamp_min(1e-8)

    def in_logits(self, cost: float, logits: Tensor) -> Tensor:
        """How far these logits fall, to first order, if `cost` is paid once."""
        low, high = self.reward_range
        slope = (logits.sigmoid() * (-logits).sigmoid()).clamp_min(1e-6)
        return (1 - self._discount) * cost / (high - low).clamp_min(1e-8) / slope

    def of_options(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Each option's logit at its own action: [N, D], [N, K, A] to [N, K]."""
        return self.online(obs, None, actions).diagonal(dim1=1, dim2=2)

    @torch.no_grad()
    def onward(self, model: OptionsModel, obs: Tensor) -> Tensor:
        """The target network's value of each option at its own action, [N, K]."""
        actions = model.likeliest_actions(model.sub_policy(obs))
        return self.target(obs, None, actions).diagonal(dim1=1, dim2=2).sigmoid()

    @torch.no_grad()
    def targets(self, model: OptionsModel, steps: Transitions, scaled_rewards: Tensor) -> Tensor:
        """(1 − γ) r + γ U(s′, ω) for every ω, [N, K]."""
        after = steps.next_obs
        q, mu = self.onward(model, after), model.high_level(after)[:, 0].softmax(1)
        onward = value_on_arrival(model.termination_probability(after), mu, q)
        onward = torch.where(steps.terminated[:, None], self.scaled(q.new_zeros(())), onward)
        return torch.lerp(scaled_rewards[:, None], onward, self._discount)

    def loss(self, obs: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(
            self.online(obs, None, actions[:, None])[:, 0], targets
        )

    @torch.no_grad()
    def follow(self, rate: float) -> None:
        """Move the target network toward the online one, and give it the same normaliser."""
        for slow, fast in zip(self.target.parameters(), self.online.parameters(), strict=True):
            slow.lerp_(fast, rate)
        for own, latest in zip(self.target.buffers(), self.online.buffers(), strict=True):
            own.copy_(latest)
