"""Options that are turned copies of one another, so that every step trains them all.

With g the turn, the option one turn on does in g·s what an option does in s, turned. The checkpoint
holds ordinary weights: they start out tied, and stay so because their gradients are.
"""

import re
from collections.abc import Iterator
from functools import partial

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from option_zoo.base import OptionZooError, Schema, suggest
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.runtime.features import reads_plainly
from option_zoo.runtime.spec.architecture import MOST_OPTIONS


class Turn(Schema):
    """For each value after the turn, which it was before, counting from 1; negative if its sign
    flips. A quarter turn of (x, y) is [-2, 1]. Fields that are not named stay as they are.

    Option k is k turns from the first, or else `turns[k]` of the `full_circle`.
    """

    fields: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    action: tuple[int, ...]
    turns: tuple[NonNegativeInt, ...] | None = None
    full_circle: int | None = Field(None, ge=2, le=MOST_OPTIONS)


def _matrix(order: tuple[int, ...], size: int, count: int, name: str) -> Tensor:
    """M with x @ M the turned x."""
    if sorted(map(abs, order)) != list(range(1, size + 1)):
        raise OptionZooError(f"The symmetry of {name} must hold each of 1 to {size} once: {order}.")
    signed = torch.tensor(order)
    matrix = torch.eye(size)[:, signed.abs() - 1] * signed.sign()
    if not matrix.matrix_power(count).equal(torch.eye(size)):
        raise OptionZooError(f"{count} turns, a full circle, must bring {name} back as it was.")
    return matrix


class Symmetry:
    def __init__(self, turn: Turn, model: OptionsModel) -> None:
        self._model, spec, space = model, model.architecture.observation, model.architecture.action
        space.require_continuous("A symmetry")
        self._circle = circle = turn.full_circle or model.count
        self._options = own = turn.turns or tuple(range(model.count))
        if own[0] or max(own) >= circle or not len(set(own)) == len(own) == model.count:
            raise OptionZooError(
                f"The symmetry's turns must give {model.count} different numbers below "
                f"full_circle ({circle}), of which the first is 0, not {list(own)}."
            )
        self._action = _matrix(turn.action, space.size, circle, "the action")
        self._observation = torch.eye(spec.size)
        for name, order in turn.fields.items():
            if name not in spec.fields:
                raise OptionZooError(f"Unknown field {name!r}. {suggest(name, spec.fields)}")
            run = slice(spec.columns(name)[0], spec.columns(name)[-1] + 1)
            self._observation[run, run] = _matrix(order, run.stop - run.start, circle, name)

    def orbit(self, obs: Tensor) -> Tensor:
        """Observations with all their turns. Normalisers fitted to these keep the symmetry."""
        turn = self._observation.to(obs)
        return torch.cat([obs @ turn.matrix_power(k) for k in range(self._circle)])

    def tie(self) -> None:
        """Make every option a turn of the first, for good."""
        for parameter, before, after in self._turns():
            parameter.data.copy_(_spread(parameter.data[0].clone(), before, after))
            parameter.register_hook(partial(_tied, before=before, after=after))

    def _turns(self) -> Iterator[tuple[Tensor, Tensor | None, Tensor | None]]:
        """Each stacked tensor, with each option's power of the turn on its inputs and outputs."""
        model, spec = self._model, self._model.architecture.observation

        def powers(matrix: Tensor) -> Tensor:
            stack = torch.stack([matrix.matrix_power(k) for k in self._options])
            return stack.to(next(model.parameters()).device)

        assert model.log_std is not None
        yield model.log_std, None, powers(self._action.abs())
        for network in filter(None, (model.sub_policy, model.termination)):
            config, weights = network.config, network.weights()
            layered = all(re.fullmatch(r"(weight|bias)_\d+", name) for name in weights)
            if config.tabular or not (layered and reads_plainly(config)):
                raise OptionZooError("A symmetry needs options that are perceptrons of fields.")
            columns = spec.columns(*(name for each in config.inputs for name in each.fields))
            first = powers(self._observation[columns][:, columns].T)
            for name, tensor in weights.items():
                acts = network is model.sub_policy and network.stored[name].last
                yield (
                    tensor,
                    first if name == "weight_0" else None,
                    powers(self._action) if acts else None,
                )


def _spread(base: Tensor, before: Tensor | None, after: Tensor | None) -> Tensor:
    """One option's weights [in, out] or biases [out] as every option's."""
    x = base.view(1, -1, base.shape[-1])
    x = x if before is None else before @ x
    x = x if after is None else x @ after
    return x.view(-1, *base.shape)


def _tied(gradient: Tensor, before: Tensor | None, after: Tensor | None) -> Tensor:
    x = gradient.view(len(gradient), -1, gradient.shape[-1])
    x = x if before is None else before.mT @ x
    x = x if after is None else x @ after.mT
    return _spread(x.mean(0).view(gradient.shape[1:]), before, after).expand_as(gradient).clone()
