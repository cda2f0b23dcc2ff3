"""What a method sees of a policy. torch is loaded by the first call that returns a tensor."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from option_zoo.base import Array
from option_zoo.base.process import torch_defaults
from option_zoo.runtime.ops import NUMPY
from option_zoo.storage.weights import Weighted, policy_id

if TYPE_CHECKING:
    from torch import Tensor

    from option_zoo.learning.model.hierarchy import OptionsModel


class Modelled(Weighted):
    """With the same tensors in torch, as `model`."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own `model` and the like, around its own weights."""
        cached = {k for k in vars(self) if isinstance(getattr(type(self), k, 0), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

    @cached_property
    def model(self) -> "OptionsModel":
        from option_zoo.learning.model.hierarchy import OptionsModel

        with torch_defaults():
            return OptionsModel(self.hierarchy).requires_grad_(False)

    def _tensor(self, rows: Array) -> "Tensor":
        """Observations [N, D]. Features' state that is not given is that of an episode's start."""
        import torch

        layout = self.config.architecture
        absent = layout.recalled * (rows.shape[1] == layout.observation.size)
        return torch.from_numpy(np.pad(rows, [(0, 0), (0, absent)]))


class PolicyView(Modelled):
    @property
    def id(self) -> str:
        """A short hash of the weights, by which logs name the policy that made them."""
        return policy_id(self.hierarchy)

    def high_level_weights(self) -> "dict[str, Tensor]":
        """A copy of the tensors that adaptation changes."""
        return {name: value.clone() for name, value in self.model.high_level.weights().items()}

    def method_state(self) -> dict[str, Array]:
        """A copy of what the last method that keeps state has stored with this policy."""
        return self.hierarchy.experience(self.config.architecture.experience)

    def option_logits(
        self, observations: Array, weights: "Mapping[str, Tensor] | None" = None
    ) -> "Tensor":
        """The high-level logits [N, K] of flat observations [N, D]; differentiable in `weights`."""
        import torch

        obs = torch.as_tensor(observations, dtype=torch.float32)
        if (view := self.hierarchy.view(NUMPY)) is not None:
            obs = torch.from_numpy(view(self._tensor(obs.numpy()).numpy()))
        elif self.config.architecture.recalled:
            obs = self._tensor(obs.numpy())
        return self.model.high_level.rows(obs, None, weights)[:, 0]
