"""Teaching a policy to estimate what it cannot sense, as it learns to act (Ji et al., 2022)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from option_zoo.base import OptionZooError
from option_zoo.learning.model.networks import TorchNetwork

WEIGHT = 0.25  # Of its loss, beside the policy's.


class Estimator(nn.ParameterList):
    """A linear map from the `network`'s first layer to some of so many `privileged` values.

    With no `columns` it is empty. It never reaches a checkpoint.
    """

    def __init__(self, network: TorchNetwork, columns: Sequence[int], privileged: int) -> None:
        super().__init__()
        self._columns, self._weights = list(columns), network.weights()
        if not columns:
            return
        if max(columns) >= privileged or "weight_vector" not in self._weights:
            raise OptionZooError(
                f"estimated needs one network for all options, and places below {privileged}."
            )
        first = self._weights["weight_0"]
        self.append(first.new_zeros(first.shape[2], len(columns)))

    def loss(self, features: Tensor, privileged: Tensor) -> Tensor | float:
        if not self._columns:
            return 0.0
        hidden = torch.relu(features @ self._weights["weight_0"][0] + self._weights["bias_0"])
        return WEIGHT * (hidden @ self[0] - privileged[:, self._columns]).square().sum(1).mean()
