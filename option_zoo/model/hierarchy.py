"""The options model: sub-policies, terminations and a high-level policy over them."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from option_zoo.model.config import Architecture, FixedLength
from option_zoo.model.landmarks import Landmarks
from option_zoo.model.networks import Network, Weights
from option_zoo.model.spaces import BoxAction


class OptionsModel(nn.Module):
    """Reads flat observations [N, D]. K is the number of options."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.count = len(architecture.option_names)
        observation, action = architecture.observation, architecture.action
        self.sub_policy = Network(architecture.sub_policy, observation, action.size, self.count)
        self.termination: Network | FixedLength = (
            architecture.termination
            if isinstance(architecture.termination, FixedLength)
            else Network(architecture.termination, observation, 1, self.count)
        )
        self.high_level = Network(architecture.high_level, observation, self.count, 1)
        places = architecture.graph
        self.graph = None if places is None else Landmarks(places, observation, self.count)
        self.experience = nn.Module()
        for name, shape in architecture.experience.items():
            self.experience.register_buffer(name, torch.zeros(shape))
        if isinstance(action, BoxAction):
            self.log_std = nn.Parameter(torch.zeros(self.count, action.size))

    def option_parameters(self) -> dict[str, Tensor]:
        """The parameters of sub-policies and terminations."""
        return {k: v for k, v in self.named_parameters() if not k.startswith("high_level.")}

    def option_tensors(self) -> dict[str, Tensor]:
        """The part of `state_dict` that belongs to sub-policies and terminations."""
        adapted = ("high_level.", "graph.", "experience.")
        return {k: v for k, v in self.state_dict().items() if not k.startswith(adapted)}

    def adapted(self, high_level: Weights, experience: Weights) -> "OptionsModel":
        """The same options under other high-level weights, with other experience."""
        shapes = {name: tuple(value.shape) for name, value in experience.items()}
        model = OptionsModel(self.architecture.replace(experience=shapes))
        new = {f"high_level.{name}": value for name, value in high_level.items()}
        new |= {f"experience.{name}": value for name, value in experience.items()}
        state = self.state_dict() | new
        model.load_state_dict({name: state[name] for name in model.state_dict()})
        return model

    def recall(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
        """A copy of the experience, or zeros if it is not of these names and shapes."""
        if shapes != self.architecture.experience:
            return {name: torch.zeros(shape) for name, shape in shapes.items()}
        return {name: value.clone() for name, value in self.experience.named_buffers()}

    def with_waypoints(self, obs: Tensor) -> Tensor:
        """Observations as the high-level policy sees them."""
        return obs if self.graph is None else torch.from_numpy(self.graph.redirect(obs.numpy()))

    def action_distribution(self, obs: Tensor, option: Tensor | None = None) -> Distribution:
        """π(· | s, ω) for every option, batch shape [N, K], or for one option a row, [N].

        Continuous actions are in the environment's units, before they are clipped to its limits.
        Discrete actions count from 0.
        """
        outputs = self.sub_policy(obs) if option is None else self.sub_policy.rows(obs, option)
        action = self.architecture.action
        if not isinstance(action, BoxAction):
            return Categorical(logits=outputs, validate_args=False)
        centre, scale = map(obs.new_tensor, action.centre_and_scale())
        mean = torch.where(
            torch.as_tensor(action.bounded(), device=obs.device), outputs.tanh(), outputs
        )
        std = (self.log_std if option is None else self.log_std[option]).exp()
        normal = Normal(centre + scale * mean, (scale * std).clamp_min(1e-12), validate_args=False)
        return Independent(normal, 1, validate_args=False)

    def from_env(self, actions: Tensor) -> Tensor:
        """The environment's actions as values of `action_distribution`."""
        space = self.architecture.action
        return actions if isinstance(space, BoxAction) else actions - space.first

    def action_log_prob(self, obs: Tensor, actions: Tensor, option: Tensor | None = None) -> Tensor:
        """log π(a | s, ω) of the environment's actions: [N, K], or [N] for the given options."""
        distribution, actions = self.action_distribution(obs, option), self.from_env(actions)
        return distribution.log_prob(actions[:, None] if option is None else actions)

    def termination_probability(self, obs: Tensor) -> Tensor:
        """β(s, ω), [N, K]. Options of fixed length give their mean rate."""
        if isinstance(self.termination, FixedLength):
            return obs.new_full((len(obs), self.count), 1 / self.termination.steps)
        return self.termination(obs)[..., 0].sigmoid()
