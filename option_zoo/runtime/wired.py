"""Actions that were learned for one space, sent to another with its own order, units or limits."""

from typing import Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
from pydantic import NonNegativeInt, SerializeAsAny, model_validator

from option_zoo.base import Array
from option_zoo.runtime.heads import BoxAction
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Head, Stored, register
from option_zoo.runtime.spec.spaces import Float32


@register
class Wired(BoxAction):
    """The environment's action i is `offset[i] + scale[i] ×` the action `source[i]` of `inner`.

    `low` and `high` are the environment's. An action stays within those of `inner` as well.
    """

    kind: Literal["wired"] = "wired"  # type: ignore[assignment]
    inner: Annotated[SerializeAsAny[BoxAction], Head.kinds.validator]
    source: tuple[NonNegativeInt, ...]
    scale: tuple[Float32, ...]
    offset: tuple[Float32, ...]

    @model_validator(mode="before")
    @classmethod
    def _one_for_each(cls, data: Any) -> Any:
        lists = ("low", "high", "source", "scale", "offset")
        given = [data.get(name) for name in lists] if isinstance(data, dict) else []
        if len({len(each) for each in given if isinstance(each, list | tuple)}) > 1:
            raise ValueError(f"{', '.join(lists)} must be of one length")
        return data

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if self.size != self.inner.size or sorted(self.source) != list(range(self.size)):
            raise ValueError(f"source must name each of the {self.inner.size} actions once")
        if not all(self.scale) or np.greater(*self.limits()).any():
            raise ValueError("no scale may be 0, and the two spaces' limits must overlap")
        return self

    @classmethod
    def of(cls, space: gym.Space[Any]) -> None:
        return None

    @property
    def own(self) -> Head:
        return self.inner

    def from_own(self, ops: Ops) -> Function:
        take, scale, offset = ops.columns(self.source), *self._units(ops)
        return lambda actions: take(actions) * scale + offset

    def to_own(self, ops: Ops) -> Function:
        take, scale, offset = ops.columns(np.argsort(self.source).tolist()), *self._units(ops)
        return lambda actions: take((actions - offset) / scale)

    def _units(self, ops: Ops) -> tuple[Value, Value]:
        return ops.constant(self.scale), ops.constant(self.offset)

    def space_limits(self) -> tuple[Array, Array]:
        return super().limits()

    def limits(self) -> tuple[Array, Array]:
        reach = np.sort(self.from_own(NUMPY)(np.array(self.inner.limits())), axis=0)
        low, high = self.space_limits()
        return np.maximum(low, reach[0]), np.minimum(high, reach[1])

    def rest_pose(self) -> Array | None:
        return None if self.inner.rest_pose() is None else self.neutral()

    def neutral(self) -> Array:
        return self.from_own(NUMPY)(self.inner.neutral()[None])[0].clip(*self.limits())

    def stored(self, count: int) -> dict[str, Stored]:
        return self.inner.stored(count)

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        act, wire = self.inner.build(ops, tensors), self.from_own(ops)
        return lambda outputs, option, noise: wire(act(outputs, option, noise))

    def distribution(self, ops: Any, outputs: Value, log_std: Value) -> Any:
        normal = self.inner.distribution(ops, outputs, log_std)
        spread = ops.columns(self.source)(normal.stddev) * ops.constant(np.abs(self.scale))
        return ops.normal(self.from_own(ops)(normal.mean), spread)

    def from_unit(self, actions: Array) -> Array:
        return self.from_own(NUMPY)(self.inner.from_unit(actions))

    def as_vector(self, actions: Array, scaled: bool = True) -> Array:
        own = self.to_own(NUMPY)(actions.reshape(len(actions), -1))
        return self.inner.as_vector(own, scaled)

    def expected_vector(self, ops: Ops, outputs: Value, likeliest: bool) -> Value:
        return self.inner.expected_vector(ops, outputs, likeliest)
