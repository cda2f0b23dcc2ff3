"""What each kind of part answers for. The kinds themselves are in `runtime`.

A part is stored data with a `kind`. Its `build` returns a function that is written over `Ops`.
`seen` is the flat observation, followed by the slots of any features that have state.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import gymnasium as gym
import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny

from option_zoo.base import Array, Schema, suggest
from option_zoo.base.schema import Kinds
from option_zoo.runtime.spec.commands import CommandRanges
from option_zoo.runtime.spec.ops import Function, Ops, Tensors, Value
from option_zoo.runtime.spec.sensors import Scan
from option_zoo.runtime.spec.spaces import MOST_VALUES, ObservationSpec
from option_zoo.runtime.spec.spaces import Field as Place

MOST_PARTS = 100  # Layers of a network, or its inputs.


class Layout(Protocol):
    """What a part may ask of the architecture in which it stands."""

    @property
    def observation(self) -> ObservationSpec: ...

    @property
    def action(self) -> "Head": ...

    @property
    def count(self) -> int: ...

    @property
    def sub_policy(self) -> "Network": ...

    @property
    def high_level(self) -> "Network": ...

    @property
    def recalled(self) -> int: ...

    @property
    def features(self) -> tuple["Feature", ...]: ...

    def slots_of(self, feature: "Feature") -> dict[str, range]: ...


class Stored(NamedTuple):
    """A tensor that a part keeps. It starts at `fill`, or at random if it has a `fan_in`."""

    shape: tuple[int, ...]
    fill: float = 0.0
    fan_in: int = 0
    trained: bool = True
    last: bool = False  # Scaling all such tensors scales the outputs.
    offset: bool = False  # Adding to it adds to the outputs.
    dtype: type = np.float32
    flaw: Callable[[Array], str | None] = lambda values: None  # Why such values cannot be loaded.


class Part(Schema):
    kinds: ClassVar[Kinds[Any]]
    kind: str

    def slot_limits(self, layout: Layout) -> dict[str, tuple[Any, Any]]:
        """The least and the most that slots of its state can hold, for those that have limits."""
        return {}


P = TypeVar("P", bound=type[Part])


def register(part: P) -> P:
    """Let recipes and saved files name this kind."""
    part.kinds.add(part)
    return part


class Feature(Part):
    """Values that a network reads, computed from `fields` and from any state of its own."""

    kinds: ClassVar[Kinds["Feature"]] = Kinds()
    fields: tuple[str, ...] = ()

    def size(self, layout: Layout) -> int:
        """Raises ValueError if it does not fit."""
        raise NotImplementedError

    def build(self, ops: Ops, layout: Layout) -> Function:
        """f(seen), [N, size]."""
        raise NotImplementedError

    def slots(self, layout: Layout) -> dict[str, int]:
        """The sizes of its state, which is zero at a reset. `layout.slots_of` gives the columns."""
        return {}

    def remember(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function:
        """f(seen, action, option): its slots after this step, end to end.

        The action is the options' own, and not yet limited. The tensors are the sub-policies'.
        """
        raise NotImplementedError

    def finding(self, observation: ObservationSpec) -> tuple["Feature", dict[str, Place]]:
        """Reading any entries that it can do without, if these offer them; and their new fields."""
        return self, {}

    def scan(self) -> Scan | None:
        """The rays that it takes its ranges to lie along, if it reads any."""
        return None

    def shared(self, option: int, new: int) -> "Feature":
        """For when a `new` option is added, which is to have whatever state `option` has."""
        return self

    def example(self, rng: np.random.Generator, count: int, typical: Array | None) -> Array | None:
        """Plausible values of its fields, given those of its outputs, to check an export on."""
        return None

    def describe(self) -> str:
        return " of ".join(filter(None, (self.kind, ", ".join(self.fields))))


class Network(Part):
    """Copies of one function of features: one for each option, or for each task."""

    kinds: ClassVar[Kinds["Network"]] = Kinds()
    frozen: ClassVar[bool] = False  # Its tensors come from elsewhere, and are never trained.
    tabular: ClassVar[bool] = False  # Its input is one of so many states, as a one-hot.
    inputs: tuple[Annotated[SerializeAsAny[Feature], Feature.kinds.validator], ...] = Field(
        min_length=1, max_length=MOST_PARTS
    )

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.inputs for name in each.fields))

    @property
    def linear(self) -> bool:
        """Whether it is `prepare`'s result times `weight_0`, plus any `bias_0`."""
        return False

    def once(self) -> tuple["Network", int]:
        """Its distinct copies as a network with the same tensors, and how often each is offered."""
        return self, 1

    def driving(self, head: "Head") -> "Head":
        """The head through which, as the sub-policies, it acts in that one's space."""
        return head

    def command_ranges(self, copy: int) -> CommandRanges | None:
        """Those of the command under which this copy runs, if it is a commanded skill."""
        return None

    def command_field(self, copy: int, layout: Layout) -> str | None:
        """The field that this copy reads as its command, if that is no constant."""
        return None

    def constant_command(self, copy: int) -> tuple[float, ...]:
        """The command under which this copy runs, if it is a constant one."""
        return ()

    def skill_of(self, copy: int) -> int:
        """The first of the copies that differ from this one only in their command."""
        return copy

    def commanded(self, copy: int, command: tuple[float, ...] | str, layout: Layout) -> "Network":
        """With one more copy: that one under these constants, or under the field of this name."""
        raise NotImplementedError

    def input_size(self, layout: Layout) -> int:
        known = layout.observation.fields
        for name in (name for name in self.fields if name not in known):
            raise ValueError(f"unknown field {name!r}. {suggest(name, known)}")
        if (size := sum(each.size(layout) for each in self.inputs)) > MOST_VALUES:
            raise ValueError(f"a network may read {MOST_VALUES:,} values at most")
        return size

    def stored(self, inputs: int, outputs: int, copies: int) -> dict[str, Stored]:
        """Its tensors. Training fits `mean` and `std` to its features, if it has those."""
        raise NotImplementedError

    def prepare(self, ops: Ops, tensors: Tensors) -> Function:
        """f(features): what the first layer sees."""
        return lambda x: x

    def preparation(self, tensors: Tensors) -> Any:
        """A key that is equal for networks whose first layers see the same."""
        return object()

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        """f(prepared features, copy), [N, outputs]."""
        raise NotImplementedError

    def example(self, rng: np.random.Generator, count: int, tensors: Tensors) -> Array | None:
        """Plausible features, if it knows any."""
        return None

    def describe(self) -> str:
        return self.kind


class Termination(Part):
    """When an option ends. Its state is one number, the option's progress."""

    kinds: ClassVar[Kinds["Termination"]] = Kinds()

    @property
    def network(self) -> Network | None:
        """That whose output is the logit of ending, if the ending is learned."""
        return None

    @property
    def duration(self) -> int | None:
        """The steps that every option lasts, if the ending is not learned."""
        return None

    def paced(self, steps: int | None) -> "Termination":
        """With the same tensors, but ending every so many steps; for None, as it was at first."""
        raise NotImplementedError

    @property
    def nearly_over(self) -> float:
        """A progress at which the next step is likely to end the option."""
        raise NotImplementedError

    def build(self, ops: Ops, logit: Function | None) -> Function:
        """f(seen, option, progress, noise or None): whether it ends, and the new progress."""
        raise NotImplementedError


class Chooser(Part):
    """How the high-level policy's logits become the next option. Its tensors go by its `kind`."""

    kinds: ClassVar[Kinds["Chooser"]] = Kinds()

    def slots(self, layout: Layout) -> dict[str, int]:
        """The sizes of its state, which is zero at a reset. Raises ValueError on a misfit."""
        return {}

    def stored(self, layout: Layout) -> dict[str, Stored]:
        return {}

    @property
    def table_entries(self) -> int:
        """How many numbers an export works out from its tensors, and stores."""
        return 0

    def view(self, ops: Ops, layout: Layout, tensors: Tensors) -> Function | None:
        """f(seen): what the high-level policy is shown in its place, if it is anything else."""
        return None

    def build(self, ops: Ops, layout: Layout) -> Function:
        """f(seen, logits, state, steer, noise or None): the option, and the new state.

        It must choose among `steer(logits)`, and never an option whose logit is then −inf.
        """
        raise NotImplementedError

    def example(
        self, rng: np.random.Generator, layout: Layout, tensors: Tensors, obs: Array
    ) -> None:
        """Change made-up observations into ones that exercise it."""

    def route(self, layout: Layout, tensors: Tensors) -> Callable[[Array], Array] | None:
        """f(one observation): the points by which it plans to reach the goal, if it plans."""
        return None

    def draw(self, axes: Any, layout: Layout, tensors: Tensors, final: Array) -> None:
        """Draw what it knows behind a plot of paths that ended in the observations `final`."""

    def describe(self) -> list[tuple[str, str, str]]:
        """Rows for a card's table of parts."""
        return []


class Head(Part):
    """An action space, and how a sub-policy's `size` outputs become an action in it.

    As a value, an action is `width` columns.
    """

    kinds: ClassVar[Kinds["Head"]] = Kinds()
    if TYPE_CHECKING:  # Each kind stores one of these, and works out the other.
        size: ClassVar[Any]
        shape: ClassVar[Any]  # As the environment takes it.

    @classmethod
    def of(cls, space: gym.Space[Any]) -> Self | None:
        raise NotImplementedError

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def choices(self) -> int | None:
        """How many actions there are, if they can be counted."""
        return None

    @property
    def draws(self) -> tuple[int, int]:
        """How many uniform and normal draws it takes to sample an action."""
        raise NotImplementedError

    def limits(self) -> tuple[Array, Array]:
        raise NotImplementedError

    def space_limits(self) -> tuple[Array, Array]:
        """Those of the environment's space, which may be wider than `limits`."""
        return self.limits()

    @property
    def own(self) -> "Head":
        """The head in whose order and units the options learned to act."""
        return self

    def from_own(self, ops: Ops) -> Function:
        """f(actions of `own`): the same actions in this space."""
        return lambda actions: actions

    def to_own(self, ops: Ops) -> Function:
        """The inverse of `from_own`."""
        return lambda actions: actions

    def rest_pose(self) -> Array | None:
        """The neutral action, if it is one that the options state, and not just the middle."""
        return None

    def neutral(self) -> Array:
        """The action for when there is none, [width]."""
        raise NotImplementedError

    def bounded(self) -> Array:
        return np.logical_and(*map(np.isfinite, self.limits()))

    def stands_for(self, other: "Head") -> bool:
        """Whether outputs that were learned for `other` can be mapped onto this one."""
        return (self.kind, self.size) == (other.kind, other.size)

    def unsquashed(self, rest: tuple[float, ...] = ()) -> "Head":
        """The same space, for outputs that are in its units already. `rest` is to be neutral."""
        return self

    def require_continuous(self, what: str) -> None:
        """Refuse `what` unless actions can be scaled and added."""

    def stored(self, count: int) -> dict[str, Stored]:
        return {}

    def build(self, ops: Ops, tensors: Tensors) -> Function:
        """f(outputs, option, noise or None): the action, not yet limited."""
        raise NotImplementedError

    def distribution(self, ops: Any, outputs: Value, log_std: Value) -> Any:
        """That of `build`'s samples less `origin`, made by `ops.normal` or `ops.categorical`."""
        raise NotImplementedError

    @property
    def origin(self) -> int:
        return 0

    def unit(self) -> "Head":
        """A head of as many outputs, which takes them as they are. `from_unit` maps its actions."""
        raise NotImplementedError

    def from_unit(self, actions: Array) -> Array:
        raise NotImplementedError

    def recorded(self, columns: Array) -> Array:
        """Columns of numbers as the actions of `Episodes`."""
        raise NotImplementedError

    def impossible(self, columns: Array) -> Array:
        """The rows that no sub-policy could have given."""
        return np.zeros(len(columns), bool)

    def limiter(self) -> Function:
        """f(recorded actions): the same within the limits, and in the space's shape."""
        raise NotImplementedError

    def as_vector(self, actions: Array, scaled: bool = True) -> Array:
        """Recorded actions as a network reads them, [N, size]."""
        raise NotImplementedError

    def expected_vector(self, ops: Ops, outputs: Value, likeliest: bool) -> Value:
        """`as_vector` of the deterministic action, or else its mean over samples."""
        raise NotImplementedError


def _read_termination(data: Any) -> Any:
    """A network stands for the termination that it computes."""
    if isinstance(data, Network) or (isinstance(data, dict) and "inputs" in data):
        return Termination.kinds["learned"].model_validate({"logit": Network.kinds.read(data)})
    return Termination.kinds.read(data)


AnyNetwork = Annotated[SerializeAsAny[Network], Network.kinds.validator]
AnyHead = Annotated[SerializeAsAny[Head], Head.kinds.validator]
AnyChooser = Annotated[SerializeAsAny[Chooser], Chooser.kinds.validator]
AnyTermination = Annotated[SerializeAsAny[Termination], BeforeValidator(_read_termination)]
