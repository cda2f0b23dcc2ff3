"""Action spaces, and how a sub-policy's outputs become actions in them."""

from functools import partial
from operator import mul
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from pydantic import Field, PositiveInt, model_validator

from option_zoo.base import Array, OptionZooError
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.ops import Function, Noise, Ops, Tensors, Value
from option_zoo.runtime.spec.parts import Head, Stored, register
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT, Float32, Int32


@register
class BoxAction(Head):
    """Continuous actions: Gaussians around outputs that tanh squashes into the limits.

    An infinite limit is None, and such an output is taken as it is.
    """

    kind: Literal["box"] = "box"
    shape: tuple[PositiveInt, ...] = Field(max_length=32)  # type: ignore[misc]
    low: tuple[Float32 | None, ...]
    high: tuple[Float32 | None, ...]

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if not len(self.low) == len(self.high) == self.size or np.greater(*self.limits()).any():
            raise ValueError(f"low and high must each give {self.size} limits, in that order")
        return self

    @classmethod
    def of(cls, space: gym.Space[Any]) -> Self | None:
        if not isinstance(space, gym.spaces.Box) or not np.issubdtype(space.dtype, np.floating):
            return None
        low, high = (
            tuple(x if abs(x) <= LARGEST_FLOAT else None for x in limit.ravel().tolist())
            for limit in (space.low, space.high)
        )
        return cls(shape=space.shape, low=low, high=high)

    @property
    def size(self) -> int:
        return self.width

    @property
    def draws(self) -> tuple[int, int]:
        return 0, self.size

    def limits(self) -> tuple[Array, Array]:
        """Rounded inward, so that a float32 action at a limit lies inside a float64 space."""
        low = np.array([-np.inf if value is None else value for value in self.low])
        high = np.array([np.inf if value is None else value for value in self.high])
        near, far = low.astype(np.float32), high.astype(np.float32)
        near = np.where(near < low, np.nextafter(near, far), near)
        return near, np.where(far > high, np.nextafter(far, near), far)

    def _centre_and_scale(self) -> tuple[Array, Array]:
        """The map from ±1 to the limits; the identity where a limit is infinite."""
        (low, high), bounded = self.limits(), self.bounded()
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return (high + low) / 2, (high - low) / 2

    def neutral(self) -> Array:
        """The middle of the limits, or the value nearest to 0 where one is infinite."""
        return self._centre_and_scale()[0].clip(*self.limits())

    def stored(self, count: int) -> dict[str, Stored]:
        return {"log_std": Stored((count, self.size))}

    def _squash(self, ops: Ops) -> Function:
        if self.bounded().all():
            return ops.tanh
        if not self.bounded().any():
            return lambda outputs: outputs
        bounded = ops.constant(self.bounded()) > ops.constant(0)
        return lambda outputs: ops.where(bounded, ops.tanh(outputs), outputs)

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        squash, (middle, half) = self._squash(ops), self._centre_and_scale()
        centre, scale, plain = (
            ops.constant(middle),
            ops.constant(half),
            not middle.any() and all(half == 1),
        )
        stds = ops.per_copy(
            lambda own: partial(mul, own["std"]), {"std": half * np.exp(tensors["log_std"])}
        )

        def act(outputs: Value, option: Value, noise: Noise | None) -> Value:
            mean = squash(outputs) if plain else centre + scale * squash(outputs)
            return mean if noise is None else mean + stds(noise.normal(mean), option)

        return act

    def distribution(self, ops: Any, outputs: Value, log_std: Value) -> Any:
        centre, scale = map(ops.constant, self._centre_and_scale())
        return ops.normal(centre + scale * self._squash(ops)(outputs), scale * log_std.exp())

    def unsquashed(self, rest: tuple[float, ...] = ()) -> "Head":
        rest = rest if len(rest) == self.size else ()
        return ClippedAction(shape=self.shape, low=self.low, high=self.high, rest=rest)

    def unit(self) -> "BoxAction":
        return BoxAction(shape=(self.size,), low=(None,) * self.size, high=(None,) * self.size)

    def from_unit(self, actions: Array) -> Array:
        centre, scale = self._centre_and_scale()
        return centre + scale * actions

    def recorded(self, columns: Array) -> Array:
        return columns if columns.dtype == np.float32 else columns.astype(np.float32)

    def limiter(self) -> Function:
        (low, high), shape = map(NUMPY.constant, self.limits()), (-1, *self.shape)
        return lambda actions: np.minimum(np.maximum(actions, low), high).reshape(shape)

    def as_vector(self, actions: Array, scaled: bool = True) -> Array:
        actions, (centre, scale) = actions.reshape(len(actions), -1), self._centre_and_scale()
        return (actions.clip(*self.limits()) - centre) / scale.clip(1e-12) if scaled else actions

    def expected_vector(self, ops: Ops, outputs: Value, likeliest: bool) -> Value:
        return self._squash(ops)(outputs)

    def __str__(self) -> str:
        low, high = self.space_limits()
        return f"Box({low.min():g}, {high.max():g}, {self.shape})"


@register
class ClippedAction(BoxAction):
    """Continuous actions: Gaussians around outputs that are actions already, clipped to the limits.

    Their spread is not learned. `rest` is the neutral action, if that is not the middle.
    """

    kind: Literal["clipped"] = "clipped"  # type: ignore[assignment]
    rest: tuple[Float32, ...] = ()

    @model_validator(mode="after")
    def _rest_fits(self) -> Self:
        if len(self.rest) not in (0, self.size):
            raise ValueError(f"rest must give {self.size} values")
        return self

    def rest_pose(self) -> Array | None:
        return np.array(self.rest, np.float32).clip(*self.limits()) if self.rest else None

    def neutral(self) -> Array:
        return super().neutral() if (rest := self.rest_pose()) is None else rest

    @classmethod
    def of(cls, space: gym.Space[Any]) -> None:
        return None

    def stored(self, count: int) -> dict[str, Stored]:
        return {"log_std": Stored((count, self.size), trained=False)}

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        return self.unit().build(ops, tensors)

    def distribution(self, ops: Any, outputs: Value, log_std: Value) -> Any:
        return ops.normal(outputs, log_std.exp())

    def expected_vector(self, ops: Ops, outputs: Value, likeliest: bool) -> Value:
        low, high, centre, scale = map(ops.constant, (*self.limits(), *self._centre_and_scale()))
        within = ops.minimum(ops.maximum(outputs, low), high)
        return (within - centre) / ops.maximum(scale, ops.constant(1e-12))


@register
class DiscreteAction(Head):
    """The actions `first` to `first + size - 1`. The outputs are their logits."""

    kind: Literal["discrete"] = "discrete"
    size: PositiveInt  # type: ignore[misc]
    first: Int32 = 0

    @classmethod
    def of(cls, space: gym.Space[Any]) -> Self | None:
        discrete = isinstance(space, gym.spaces.Discrete)
        return cls(size=int(space.n), first=int(space.start)) if discrete else None  # type: ignore[attr-defined]

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def choices(self) -> int:
        return self.size

    @property
    def origin(self) -> int:
        return self.first

    @property
    def draws(self) -> tuple[int, int]:
        return 1, 0

    def limits(self) -> tuple[Array, Array]:
        return self.neutral(), self.neutral() + self.size - 1

    def neutral(self) -> Array:
        return np.array([self.first])

    def require_continuous(self, what: str) -> None:
        raise OptionZooError(f"{what} does not apply to the discrete actions {self}.")

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        return lambda x, option, noise: ops.pick(x, noise and noise.uniform(x)) + self.first

    def distribution(self, ops: Any, outputs: Value, log_std: Value) -> Any:
        return ops.categorical(outputs)

    def unit(self) -> "DiscreteAction":
        return DiscreteAction(size=self.size)

    def from_unit(self, actions: Array) -> Array:
        return actions + self.first

    def recorded(self, columns: Array) -> Array:
        return columns[:, 0].astype(np.int64, copy=False)

    def impossible(self, columns: Array) -> Array:
        return ~np.isin(columns[:, 0], self.first + np.arange(self.size))

    def limiter(self) -> Function:
        return lambda actions: actions

    def as_vector(self, actions: Array, scaled: bool = True) -> Array:
        return np.eye(self.size, dtype=np.float32)[actions - self.first]

    def expected_vector(self, ops: Ops, outputs: Value, likeliest: bool) -> Value:
        if not likeliest:
            return ops.softmax(outputs)
        return ops.to_float(ops.pick(outputs, None) == ops.constant(np.arange(self.size)))

    def __str__(self) -> str:
        return f"Discrete({self.size}" + (f", start={self.first})" if self.first else ")")


def action_of(space: gym.Space[Any]) -> Head:
    for head in filter(None, (kind.of(space) for kind in Head.kinds.values())):
        return head
    raise OptionZooError(f"Actions must be a Discrete or a Box of floats, not {space}.")
