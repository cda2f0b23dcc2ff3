"""A hierarchy: sub-policies, terminations and a high-level policy over them, as NumPy arrays."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.features import reader
from option_zoo.runtime.restrictions import allowed_options, penalties, rate_limiter
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.ops import Function, Ops, Tensors


def part_of(tensors: Tensors, part: str) -> dict[str, Any]:
    """The tensors whose names begin with `part` and a dot, without those."""
    start = f"{part}."
    return {name.removeprefix(start): v for name, v in tensors.items() if name.startswith(start)}


def prefixed(part: str, tensors: Tensors) -> dict[str, Any]:
    """The inverse of `part_of`."""
    return {f"{part}.{name}": value for name, value in tensors.items()}


class Hierarchy(NamedTuple):
    architecture: Architecture
    tensors: dict[str, Array]

    @classmethod
    def new(cls, architecture: Architecture, known: Tensors | None = None) -> "Hierarchy":
        """With those of the `known` tensors that it has a place for, and the others blank."""
        tensors: dict[str, Array] = {
            name: known[name] if known and name in known else np.full(x.shape, x.fill, x.dtype)
            for name, x in architecture.stored().items()
        }
        return cls(architecture, tensors)

    def copy(self) -> "Hierarchy":
        return Hierarchy(self.architecture, {k: v.copy() for k, v in self.tensors.items()})

    def part(self, name: str) -> dict[str, Array]:
        return part_of(self.tensors, name)

    def option_tensors(self) -> dict[str, Array]:
        """Those of sub-policies and terminations, which adapting never changes."""
        adapted = ("high_level.", "experience.", f"{self.architecture.chooser.kind}.")
        return {k: v for k, v in self.tensors.items() if not k.startswith(adapted)}

    def experience(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
        """A copy of the method's state, with zeros for each name that it lacks in that shape."""
        stored, known = self.part("experience"), self.architecture.experience
        return {
            name: stored[name].copy() if known.get(name) == shape else np.zeros(shape, np.float32)
            for name, shape in shapes.items()
        }

    def network(self, ops: Ops, name: str, shared: dict[Any, Any] | None = None) -> Function:
        """f(seen, copy) of "sub_policy", "termination" or "high_level".

        Networks with the same `shared` work out equal inputs only once for one `seen`.
        """
        network, tensors = self.architecture.networks()[name][0], self.part(name)
        read, prepare = reader(ops, network, self.architecture), network.prepare(ops, tensors)
        run = network.build(ops, tensors)
        last = ({} if shared is None else shared).setdefault(network.preparation(tensors), [(0, 0)])

        def outputs(seen: Any, copy: Any) -> Any:
            known, x = last[0]
            if known is not seen:
                last[0] = seen, (x := prepare(read(seen)))
            return run(x, copy)

        return outputs

    def examples(self, rng: np.random.Generator, count: int) -> Array:
        """Observations of the size that each network expects, going by its normaliser or grid."""
        layout = self.architecture
        obs = rng.standard_normal((count, layout.observation.size)).astype(np.float32)
        for name, (network, *_) in layout.networks().items():
            typical, start = network.example(rng, count, self.part(name)), 0
            for feature in network.inputs:
                own = slice(start, start := start + feature.size(layout))
                values = feature.example(rng, count, None if typical is None else typical[:, own])
                if values is not None:
                    obs[:, layout.observation.columns(*feature.fields)[: values.shape[1]]] = values
        layout.chooser.example(rng, layout, self.part(layout.chooser.kind), obs)
        return obs

    def router(self) -> Callable[[Array], Array | None]:
        """f(one observation): the route that the chooser plans from there, if it plans any."""
        chooser = self.architecture.chooser
        return chooser.route(self.architecture, self.part(chooser.kind)) or (lambda obs: None)

    def view(self, ops: Ops) -> Function | None:
        chooser = self.architecture.chooser
        return chooser.view(ops, self.architecture, self.part(chooser.kind))


class Parts:
    """The pieces of the call-and-return step, for some `Ops`. `watch` sees each network's outputs.

    `Actor` joins them in NumPy, and `export.build` as a graph.
    """

    def __init__(self, ops: Ops, hierarchy: Hierarchy, watch: Function | None = None) -> None:
        layout = hierarchy.architecture
        shared: dict[Any, Any] = {}
        networks = {name: hierarchy.network(ops, name, shared) for name in layout.networks()}
        if watch is not None:
            networks = {k: lambda *x, f=f: watch(f(*x)) for k, f in networks.items()}
        view, high_level = hierarchy.view(ops), networks["high_level"]
        self.sub_policy = networks["sub_policy"]
        logits = high_level if view is None else lambda x, task: high_level(view(x), task)
        lost = None if ops.traced else penalties(ops, layout)  # A graph shows no probabilities.
        self.logits = logits if lost is None else lambda x, task: logits(x, task) - lost(x)
        self.ends = layout.termination.build(ops, networks.get("termination"))
        self.choose = layout.chooser.build(ops, layout)
        self.act = layout.action.build(ops, hierarchy.tensors)
        self.allowed, self.limit_rate = allowed_options(ops, layout), rate_limiter(ops, layout)
        self.remember = rememberer(ops, hierarchy)


def rememberer(ops: Ops, hierarchy: Hierarchy) -> Function | None:
    """f(seen, action, option): the features' slots after a step. None if they have none."""
    layout, tensors = hierarchy.architecture, hierarchy.part("sub_policy")
    parts = [each.remember(ops, layout, tensors) for each in layout.features if each.slots(layout)]
    own = layout.action.to_own(ops)

    def remember(seen: Any, action: Any, option: Any) -> Any:
        action = own(action)
        return ops.concat([part(seen, action, option) for part in parts])

    return remember if parts else None
