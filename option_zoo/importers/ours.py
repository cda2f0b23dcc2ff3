"""One of our own policies, whole, or one of a checkpoint's options."""

from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.importers.source import Computation, Source, check_width
from option_zoo.rollout.binding import bind
from option_zoo.rollout.columns import described_runs
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.actor import Actor, always
from option_zoo.runtime.graph_step import decide
from option_zoo.runtime.hierarchy import Parts
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.storage.weights import Weighted
from option_zoo.storage.zoo import postures_of


def open_ours(
    source: Weighted, option: str | None, env: AnyEnv | None, accepted: Accepted
) -> Source:
    """With no `env`, the skill's inputs are taken for the source's own flat observation."""
    config, hierarchy, names = source.config, source.hierarchy, source.option_names
    if option is None and config.kind == "options" and len(names) > 1:
        raise OptionZooError(
            f"{config.name} has several options. Pass one, as options.option({names[0]!r}), or "
            "a policy over them."
        )
    if option is not None and option not in names:
        raise OptionZooError(f"{config.name} has no option {option!r}. {suggest(option, names)}")
    number = None if option is None and len(names) > 1 else names.index(option or names[0])
    if env is not None:
        alone = number is not None
        config, hierarchy, *_ = bind(config, hierarchy, env, options_only=alone, accepted=accepted)
    described = {} if env is None else _described(config, number)
    if number is not None:  # Its postures go with it, for whatever is to choose among the imports.
        hierarchy = hierarchy._replace(architecture=hierarchy.architecture.replace(postures=None))
    layout, spec, inputs = hierarchy.architecture, hierarchy.architecture.observation, None
    columns = list(range(spec.size))
    if env is not None:
        fields = layout.read_fields if number is None else _read_alone(layout, number)
        inputs = [(x.key, slice(x.start, x.stop)) for x in map(spec.fields.__getitem__, fields)]
        columns = [column for name in fields for column in sorted(spec.columns(name))]
    size = layout.state_size if number is None else layout.recalled

    def trace(ops: Any, x: Any) -> Any:
        place, parts = {column: i for i, column in enumerate(columns)}, Parts(ops, hierarchy)
        recalled = range(x.width - layout.recalled, x.width)
        seen = ops.columns([*(place.get(i, 0) for i in range(spec.size)), *recalled])(x)
        acting: Any = number
        memory: list[Any] = []
        if number is None:
            state = ops.columns(range(len(columns), x.width))(x)
            _, acting, memory = decide(ops, parts, layout, seen, state)
        action = parts.act(outputs := parts.sub_policy(seen, acting), acting, None)
        action = parts.limit_rate(seen, action, acting)
        memory += [parts.remember(seen, action, acting)] if parts.remember else []
        if not layout.action.choices:
            low, high = layout.action.limits()
            outputs = ops.minimum(ops.maximum(action, low), high)
        return ops.concat([outputs, *memory])

    def run(rows: Array) -> Array:
        obs = np.zeros((len(rows), 1, spec.size), np.float32)
        obs[:, 0, columns] = rows
        actor = Actor(hierarchy, None, None if number is None else always(number))
        state = np.zeros((1, layout.state_size), np.float32)
        actions = [actor.step(x, state)[0].ravel() - layout.action.origin for x in obs]
        return np.array(actions, np.float32)

    def reading(width: int) -> Computation:
        check_width(config.name, len(columns), width)
        return Computation(trace, run, size)

    whole = f"{config.name}@v{config.version}"
    origin = (
        f"a policy over {whole}" if number is None else f"the option {names[number]} of {whole}"
    )
    earlier, rest = config.provenance.sources, layout.action.rest_pose()
    credit = ", ".join(dict.fromkeys(x.credit for x in earlier if x.credit)) or None
    return Source(
        origin,
        reading,
        {"inputs": inputs, "credit": credit, "license": source._license},
        sha256=config.checkpoint_sha256 or config.weights_sha256,
        rest=() if rest is None else tuple(rest.tolist()),
        **described,
    )


def _read_alone(layout: Architecture, option: int) -> tuple[str, ...]:
    limit = layout.rate_limits.get(layout.option_names[option])
    start = [limit.start] if limit and limit.start else []
    return tuple(dict.fromkeys([*layout.sub_policy.fields, *start]))


def _described(config: Config, number: int | None) -> dict[str, Any]:
    """The `robot`, `sensors` and `postures` of one option, or of a policy over them all."""
    layout = config.architecture
    places = {name: field.replace(order=()) for name, field in layout.observation.fields.items()}
    sensors = [(places[k], sensor) for k, sensor in described_runs(config).items() if k in places]
    names = set(layout.option_names if number is None else [layout.option_names[number]])
    own = {k: x for k, x in postures_of(config).items() if names & set(x.options or names)}
    # A policy with one option that runs anywhere may itself run anywhere.
    bounded = names <= {name for each in own.values() for name in each.options or names}
    bounded &= all(each.fields for each in own.values()) or number is not None
    postures = [(k, {f: places[f] for f in x.fields}, x) for k, x in own.items() if bounded]
    sensors = [each for each in sensors if each[1] != Sensor()]
    return {"robot": config.robot, "sensors": sensors, "postures": postures}
