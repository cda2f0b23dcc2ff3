"""Rules that adapt a high-level policy. A method learns from episodes and never collects them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from option_zoo.base import OptionZooError, parse, suggest
from option_zoo.learning.view import PolicyView
from option_zoo.methods.choosing import Choosing
from option_zoo.methods.contract import Learner, Task
from option_zoo.methods.general.method import General
from option_zoo.methods.gradient import Gradient, NaturalGradient, Rule
from option_zoo.methods.graph.method import Graph
from option_zoo.methods.model.method import Model
from option_zoo.methods.motion import Motion
from option_zoo.methods.planner import Planner
from option_zoo.methods.settings import MethodSettings
from option_zoo.methods.update import Update
from option_zoo.methods.users import Method, UsersLearner
from option_zoo.runtime.spec.config import Adaptation, Config

__all__ = [
    "General",
    "Gradient",
    "Graph",
    "Method",
    "Model",
    "Motion",
    "NaturalGradient",
    "Planner",
    "Update",
]

AnyMethod = str | Method | MethodSettings | None
METHODS: dict[str, type[MethodSettings]] = {
    each.name: each for each in (General, Gradient, NaturalGradient, Graph, Model, Motion, Planner)
}


def make_rule(defaults: Adaptation, name: str | None = None) -> MethodSettings:
    """The checkpoint's own rule, or another with the settings that it gives or that carry over."""
    if name in (None, defaults.method) and defaults.method not in METHODS:
        raise OptionZooError(
            f"This checkpoint adapts by {defaults.method!r}. {suggest(defaults.method, METHODS)} "
            "If it comes from a newer release, upgrade option-zoo."
        )
    name = name or defaults.method
    if name not in METHODS:
        raise OptionZooError(f"Unknown method {name!r}. {suggest(name, METHODS)}")
    return parse(METHODS[name], _settings_for(defaults, name), "The adaptation settings")


def _settings_for(defaults: Adaptation, name: str) -> dict[str, Any]:
    given = {defaults.method: defaults.settings}
    given |= {other: values for other, values in defaults.others.items() if other not in given}
    if name in given or not issubclass(METHODS.get(name, MethodSettings), Rule):
        return given.get(name, {})
    alike = (values for n, values in given.items() if issubclass(METHODS.get(n, Rule), Rule))
    shared = Rule.model_fields.keys() - {"step_size"}
    return {key: value for key, value in next(alike, {}).items() if key in shared}


def needs_bounds(method: Any) -> bool:
    match method:
        case str():
            return METHODS.get(method, MethodSettings).needs_bounds
        case MethodSettings():
            return method.needs_bounds
        case _:
            return True


def start_learner(
    method: Any, policy: PolicyView, task: Task, seed: int, say: Callable[[str], None]
) -> Learner:
    """For any `method` that a user may pass. With none, `say` is told which was chosen, and why."""
    defaults = policy.config.adaptation
    named = partial(make_rule, defaults)
    match method:
        case None:
            names, why = _candidates(policy.config)
            return Choosing(list(map(named, names)), why, policy, task, seed, say)
        case str():
            return named(method).start(policy, task, seed)
        case MethodSettings():
            return method.over(_settings_for(defaults, method.name)).start(policy, task, seed)
        case _:
            return UsersLearner(method, policy, task, seed, named)


def _candidates(config: Config) -> tuple[list[str], str]:
    """The methods to try in turn, and why the first is first."""
    own, modelled = config.adaptation.method, [Model.name] * (config.skills is not None)
    last = (config.method or own) if config.history else None
    if last == General.name:
        return [General.name], "as this policy was"
    if modelled and last == Model.name:
        return [Model.name, General.name], "as this policy was"
    names, why = [own, *modelled, General.name], "the checkpoint's own"
    if modelled and own != Model.name and not (last or METHODS.get(own, Model).specialised):
        names, why = [Model.name, General.name], "since the options have a skill model"
    return list(dict.fromkeys(names)), why
