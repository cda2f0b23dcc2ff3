"""Several MLPs of one shape, whose outputs are added."""

from typing import Literal

from pydantic import Field

from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.spec.ops import Function, Ops, Tensors
from option_zoo.runtime.spec.parts import MOST_PARTS, Stored, register


@register
class Ensemble(Mlp):
    """The members share a normaliser. Member m has the tensors `weight_0_m` and so on."""

    kind: Literal["ensemble"] = "ensemble"  # type: ignore[assignment]
    members: int = Field(2, ge=1, le=MOST_PARTS)

    @property
    def linear(self) -> bool:
        return False

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        one = super().stored(inputs, outputs, copies)
        own = {f"{k}_{m}": v for m in range(self.members) for k, v in one.items() if v.trained}
        return own | {name: each for name, each in one.items() if not each.trained}

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        names = [name for name, each in super().stored(1, 1, 1).items() if each.trained]
        first, *others = (
            Mlp.build(self, ops, {name: tensors[f"{name}_{m}"] for name in names})
            for m in range(self.members)
        )
        return lambda x, copy: sum((each(x, copy) for each in others), first(x, copy))

    def describe(self) -> str:
        return f"{self.members} × {super().describe()}"
