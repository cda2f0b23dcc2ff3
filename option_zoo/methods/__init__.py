"""Rules that adapt a high-level policy. A method learns from episodes and never collects them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from torch import Tensor

from option_zoo.episodes import Episodes
from option_zoo.errors import OptionZooError, suggest
from option_zoo.methods.gradient import Gradient
from option_zoo.methods.graph import Graph, Mapper
from option_zoo.methods.hindsight import Hindsight
from option_zoo.methods.motion import Motion
from option_zoo.methods.natural_gradient import NaturalGradient
from option_zoo.methods.planner import Planner, Planning
from option_zoo.methods.rule import Rule
from option_zoo.methods.settings import Settings
from option_zoo.schema import parse
from option_zoo.storage.config import Adaptation

if TYPE_CHECKING:
    from option_zoo.policy import Policy

__all__ = ["Gradient", "Graph", "Hindsight", "Method", "Motion", "NaturalGradient", "Planner"]

METHODS: dict[str, type[Settings]] = {
    "gradient": Gradient,
    "natural_gradient": NaturalGradient,
    "hindsight": Hindsight,
    "graph": Graph,
    "motion": Motion,
    "planner": Planner,
}


@runtime_checkable
class Method(Protocol):
    """What `adapt(method=...)` takes. It may keep state, and may have three more attributes.

    - `episodes_per_update`: the size of each batch; by default, the checkpoint's.
    - `steer(observations, logits)`: the logits to explore with, for NumPy arrays [N, D], [N, K].
    - `stop(observations)`: [N] flags that end episodes early.
    """

    def update(self, policy: "Policy", episodes: Episodes) -> Mapping[str, Tensor]:
        """New values for `policy.high_level_weights()`."""
        ...


# These return a whole model, since they keep more than high-level weights.
Modeller = Mapper | Motion | Planning
Learner = Method | Modeller


def make_rule(defaults: Adaptation, name: str | None = None) -> Settings:
    """The checkpoint's own rule, or another with the settings that it gives or that carry over."""
    if name is None and defaults.method not in METHODS:
        raise OptionZooError(
            f"This checkpoint adapts by {defaults.method!r}. {suggest(defaults.method, METHODS)} "
            "If it comes from a newer release, upgrade option-zoo."
        )
    name = name or defaults.method
    if name not in METHODS:
        raise OptionZooError(f"Unknown method {name!r}. {suggest(name, METHODS)}")
    given = {defaults.method: defaults.settings}
    given |= {other: values for other, values in defaults.others.items() if other not in given}
    settings = given.get(name, {})
    if name not in given and issubclass(METHODS[name], Rule):
        alike = (values for n, values in given.items() if issubclass(METHODS.get(n, Rule), Rule))
        shared = Rule.model_fields.keys() - {"step_size"}
        settings = {key: value for key, value in next(alike, {}).items() if key in shared}
    return parse(METHODS[name], settings, "The adaptation settings")
