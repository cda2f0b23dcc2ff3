"""Rules that adapt a high-level policy. A method learns from episodes and never collects them."""

from option_zoo.base import OptionZooError, parse, suggest
from option_zoo.methods.general.method import General
from option_zoo.methods.gradient import Gradient
from option_zoo.methods.graph.method import Graph
from option_zoo.methods.hindsight import Hindsight
from option_zoo.methods.motion import Motion
from option_zoo.methods.natural_gradient import NaturalGradient
from option_zoo.methods.planner import Planner
from option_zoo.methods.protocol import Method, Update
from option_zoo.methods.rule import Rule
from option_zoo.methods.settings import MethodSettings
from option_zoo.runtime.spec.config import Adaptation

__all__ = [
    "General",
    "Gradient",
    "Graph",
    "Hindsight",
    "Method",
    "Motion",
    "NaturalGradient",
    "Planner",
    "Update",
]

METHODS: dict[str, type[MethodSettings]] = {
    "general": General,
    "gradient": Gradient,
    "natural_gradient": NaturalGradient,
    "hindsight": Hindsight,
    "graph": Graph,
    "motion": Motion,
    "planner": Planner,
}


def make_rule(defaults: Adaptation, name: str | None = None) -> MethodSettings:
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
