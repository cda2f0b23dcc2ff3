"""When options end."""

from typing import Any, Literal

from pydantic import Field, model_serializer

from option_zoo.runtime.spec.ops import Function, Noise, Ops, Value
from option_zoo.runtime.spec.parts import (
    AnyNetwork,
    AnyTermination,
    Layout,
    Network,
    Termination,
    register,
)


@register
class Learned(Termination):
    """An option ends with the probability β that a network gives. It is stored as that network.

    A threshold on β would never end an option whose β stays at 0.1. So the deterministic rule adds
    β up, ends the option at 0.5 and takes 1 off: options last as long as sampled ones do.
    """

    kind: Literal["learned"] = "learned"
    logit: AnyNetwork

    @model_serializer(mode="wrap")
    def _as_network(self, dump: Any) -> Any:
        return dump(self)["logit"]

    @property
    def network(self) -> Network:
        return self.logit

    def paced(self, steps: int | None) -> Termination:
        return self if steps is None else Paced(steps=steps, own=self)

    @property
    def nearly_over(self) -> float:
        return 0.499

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        return {"progress": (-0.5, 0.5)}

    def build(self, ops: Ops, logit: Function | None) -> Function:
        assert logit is not None
        half = ops.constant(0.5)

        def ends(seen: Value, option: Value, progress: Value, noise: Noise | None) -> Value:
            if noise is not None:
                return noise.flip(ops, logit(seen, option)), progress
            progress = progress + ops.sigmoid(logit(seen, option))
            over = progress >= half
            return over, progress - ops.to_float(over)

        return ends


@register
class FixedLength(Termination):
    """Every option lasts this many steps."""

    kind: Literal["fixed"] = "fixed"
    steps: int = Field(ge=1, lt=2**31)

    @property
    def duration(self) -> int:
        return self.steps

    def paced(self, steps: int | None) -> Termination:
        return self if steps in (None, self.steps) else Paced(steps=steps, own=self)

    @property
    def nearly_over(self) -> float:
        return self.steps - 1

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        return {"progress": (0, self.steps)}

    def build(self, ops: Ops, logit: Function | None) -> Function:
        zero, one, steps = map(ops.constant, (0, 1, self.steps))

        def ends(seen: Value, option: Value, progress: Value, noise: Noise | None) -> Value:
            over = (progress := progress + one) >= steps
            return over, ops.where(over, zero, progress)

        return ends


@register
class Paced(FixedLength):
    """A high-level policy that decides at a fixed pace. The options' `own` ending lies unused."""

    kind: Literal["paced"] = "paced"  # type: ignore[assignment]
    own: AnyTermination

    @property
    def network(self) -> Network | None:
        return self.own.network

    def paced(self, steps: int | None) -> Termination:
        return self.own.paced(steps)
