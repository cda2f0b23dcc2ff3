"""Q(s, ω, a) for every option, learned off-policy from any step under any goal.

An option's action depends on the goal, so a relabelled step is not what any option would have
done. Valuing the action itself keeps hindsight sound.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, layer_norm, one_hot

from option_zoo.arrays import Array
from option_zoo.maths.option_critic import value_on_arrival
from option_zoo.methods.replay import Transitions
from option_zoo.model.config import Mlp
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.initial import initialise_network
from option_zoo.model.networks import Network
from option_zoo.model.spaces import BoxAction


def as_inputs(model: OptionsModel, actions: Array) -> Array:
    """The environment's actions as the critic reads them: scaled to ±1, or one-hot."""
    space = model.architecture.action
    if not isinstance(space, BoxAction):
        return one_hot(torch.from_numpy(actions - space.first), space.size).float().numpy()
    centre, scale = space.centre_and_scale()
    return (actions.clip(*space.limits()) - centre) / scale.clip(1e-12)


def likeliest_inputs(model: OptionsModel, outputs: Tensor) -> Tensor:
    """The same for the deterministic actions of sub-policies with these outputs."""
    space = model.architecture.action
    if not isinstance(space, BoxAction):
        return one_hot(outputs.argmax(-1), space.size).float()
    return torch.where(outputs.new_tensor(space.bounded()) > 0, outputs.tanh(), outputs)


class _Perceptron(nn.Module):
    def __init__(self, model: OptionsModel, width: int, seed: int) -> None:
        super().__init__()
        layout, rng = model.architecture, torch.Generator().manual_seed(seed)
        first = Mlp(inputs=layout.inputs, normalize=True, clip=5)
        self.state = Network(first, layout.observation, width, 1)
        initialise_network(self.state, 0.6, rng)
        shapes = (layout.action.size, width), (width, width), (width, width), (width, model.count)
        gains = 0.3, 1.0, 1.0, 0.1
        self.weights = nn.ParameterList(
            torch.randn(shape, generator=rng) * gain / shape[0] ** 0.5
            for shape, gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(shape[1]) for shape in shapes)

    def forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Every option's head, for M actions in each state: [N, D], [N, M, A] to [N, M, K]."""
        (first, shift), *layers = zip(
            self.weights.parameters(), self.biases.parameters(), strict=True
        )
        x = (actions @ first).add_(self.state(obs)).flatten(0, 1)
        x = layer_norm(x, x.shape[1:], bias=shift)
        for weight, bias in layers:
            x = x.relu_().mm(weight).add_(bias)
        return x.unflatten(0, actions.shape[:2])


class ActionValues(nn.Module):
    """Outputs are logits of the value, scaled so that the worst return is 0 and the best is 1.

    Trained by cross-entropy, such values cannot run away, and need no second critic.
    """

    reward_range: Tensor

    def __init__(self, model: OptionsModel, width: int, discount: float, seed: int) -> None:
        super().__init__()
        self.online = _Perceptron(model, width, seed)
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

    def of_options(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Each option's logit at its own action: [N, D], [N, K, A] to [N, K]."""
        return self.online(obs, actions).diagonal(dim1=1, dim2=2)

    @torch.no_grad()
    def targets(self, model: OptionsModel, steps: Transitions, scaled_rewards: Tensor) -> Tensor:
        """(1 − γ) r + γ U(s′, ω) for every ω, [N, K]."""
        after = steps.next_obs
        actions = likeliest_inputs(model, model.sub_policy(after))
        q = self.target(after, actions).diagonal(dim1=1, dim2=2).sigmoid()
        mu = model.high_level(after)[:, 0].softmax(1)
        onward = value_on_arrival(model.termination_probability(after), mu, q)
        onward = torch.where(steps.terminated[:, None], self.scaled(q.new_zeros(())), onward)
        return torch.lerp(scaled_rewards[:, None], onward, self._discount)

    def loss(self, obs: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(self.online(obs, actions[:, None])[:, 0], targets)

    @torch.no_grad()
    def follow(self, rate: float) -> None:
        """Move the target network toward the online one, and give it the same normaliser."""
        for slow, fast in zip(self.target.parameters(), self.online.parameters(), strict=True):
            slow.lerp_(fast, rate)
        for own, latest in zip(self.target.buffers(), self.online.buffers(), strict=True):
            own.copy_(latest)
