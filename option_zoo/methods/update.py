"""What a method hands back: a new high-level policy over the same options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from option_zoo.base import OptionZooError
from option_zoo.learning.model.hierarchy import as_arrays
from option_zoo.runtime.hierarchy import Hierarchy, part_of, prefixed
from option_zoo.runtime.spec.parts import Chooser, Network
from option_zoo.runtime.spec.spaces import Field
from option_zoo.storage.weights import check_tensors


@dataclass(frozen=True)
class Update:
    """What `update` returns when it changes more than the weights. None leaves a thing as it is.

    `weights` and `state` hold tensors or arrays. `state` is saved with the policy, as float32, and
    comes back from `policy.method_state()`. A new `network` may read new `fields`, and its
    `weights` are then all of its tensors. A new `chooser` has the tensors `chooser_tensors`.
    `doubt` says why the method does not suit the task, if the episodes have shown that.
    `spare` is the further state that it needs to go on later, should the weights be withheld.
    A new network decides every `pace` steps or, for None, when the options end.
    """

    weights: Mapping[str, Any]
    state: Mapping[str, Any] | None = None
    network: Network | None = None
    fields: Mapping[str, Field] = field(default_factory=dict)
    chooser: Chooser | None = None
    chooser_tensors: Mapping[str, Any] = field(default_factory=dict)
    doubt: str | None = None
    spare: Mapping[str, Any] = field(default_factory=dict)
    pace: int | None = None

    @classmethod
    def to(cls, new: Hierarchy) -> "Update":
        """The update that puts this high-level policy in the place of any other."""
        layout = new.architecture
        return cls(
            new.part("high_level"),
            new.part("experience"),
            layout.high_level,
            layout.observation.fields,
            layout.chooser,
            new.part(layout.chooser.kind),
            pace=layout.termination.duration,
        )

    def applied(self, old: Hierarchy) -> Hierarchy:
        """The same options under this high-level policy."""
        layout, spec = old.architecture, old.architecture.observation
        for name in self.fields.keys() & layout.option_fields:
            if self.fields[name] != spec.fields[name]:
                raise OptionZooError(f"The options read {name!r} as something else.")
        state = old.part("experience")
        if self.state is not None:
            state = {k: v.astype(np.float32, copy=False) for k, v in as_arrays(self.state).items()}
        new = layout.replace(
            observation=spec.replace(fields={**spec.fields, **self.fields}),
            high_level=self.network or layout.high_level,
            termination=layout.termination.paced(self.pace) if self.network else layout.termination,
            chooser=self.chooser or layout.chooser,
            experience={name: value.shape for name, value in state.items()},
        )
        stored, kind = new.stored(), new.chooser.kind
        own = {k: v for k, v in part_of(stored, "high_level").items() if not v.trained}
        kept = {} if self.network else {name: old.part("high_level")[name] for name in own}
        chooser = as_arrays(self.chooser_tensors) if self.chooser else old.part(kind)
        weights, problem = kept | as_arrays(self.weights), "The method's update cannot be used"
        check_tensors(weights, part_of(stored, "high_level"), problem)
        tensors = old.option_tensors() | prefixed("high_level", weights)
        tensors |= prefixed(kind, chooser) | prefixed("experience", state)
        check_tensors(tensors, stored, problem)
        return Hierarchy.new(new, tensors)
