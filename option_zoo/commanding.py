"""More options from a commanded skill, with no training."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.importers.numbers import numbers
from option_zoo.planning.survey import unplanned_options
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.architecture import MOST_OPTIONS, Architecture
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import Entry, Field, ObservationSpec
from option_zoo.storage.weights import digest
from option_zoo.storage.zoo import postures_of


def with_commands(
    config: Config, hierarchy: Hierarchy, commands: Mapping[str, Any], like: str | None
) -> tuple[Config, Hierarchy]:
    """In all but its command, each new option is a copy of the skill's first."""
    layout = hierarchy.architecture
    named = isinstance(commands, Mapping) and all(isinstance(x, str) and x for x in commands)
    if not (named and commands):
        raise OptionZooError(
            f"Give each command a name, as in {{'creep': (0.2, 0, 0)}}; got {commands!r:.80}."
        )
    if layout.count + len(commands) > MOST_OPTIONS:
        raise OptionZooError(f"There may be {MOST_OPTIONS:,} options at most.")
    first = _skill(config, like)
    origin, copied = layout.option_names[first], [*range(layout.count), *[first] * len(commands)]
    for name, command in commands.items():
        try:
            layout = _with_command(layout, first, name, command)
        except OptionZooError as error:
            raise OptionZooError(f"Cannot add {name!r}: {error}") from None
    postures = {
        name: x.replace(options=(*x.options, *commands)) if origin in x.options else x
        for name, x in postures_of(config).items()
    }
    limits = {name: layout.rate_limits[origin] for name in commands if origin in layout.rate_limits}
    layout = layout.replace(postures=postures, rate_limits=layout.rate_limits | limits)
    tensors = {
        name: _extended(hierarchy.tensors[name], each.shape, copied)
        for name, each in layout.stored().items()
    }
    hierarchy, sources = Hierarchy(layout, tensors), config.provenance.sources
    record = [each for each in sources if each.option == origin]
    sources += tuple(x.replace(option=name, reads=()) for name in commands for x in record)
    config = config.replace(
        architecture=layout,
        skills=config.skills and _with_moves(config.skills, layout, first),
        provenance=config.provenance.replace(sources=sources),
        weights_sha256=digest(hierarchy),
    )
    return config, hierarchy


def _with_moves(skills: SkillModel, layout: Architecture, skill: int) -> SkillModel | None:
    """New options' moves are taken to be linear in their commands, as the skill's others are.

    None if those others do not span the new commands.
    """
    network, unplanned, known = layout.sub_policy, unplanned_options(layout), len(skills.moves)
    measured = [i for i in skills.planned if network.skill_of(i) == skill]
    new = [i for i in range(known, layout.count) if i not in unplanned]
    rows = np.pad(np.hstack([skills.moves, skills.spreads]), [(0, layout.count - known), (0, 0)])
    if new:
        commands = np.array([(*network.constant_command(i), 1) for i in measured + new])
        old = commands[: len(measured)]
        if not measured or np.linalg.matrix_rank(old) < np.linalg.matrix_rank(commands):
            return None
        rows[new, :3] = commands[len(measured) :] @ np.linalg.lstsq(old, rows[measured, :3])[0]
        rows[new, 3:] = rows[measured, 3:].mean(0)
    grown = skills.replace(moves=rows[:, :3].tolist(), spreads=rows[:, 3:].tolist())
    return grown.without(unplanned)


def _skill(config: Config, like: str | None) -> int:
    network, names = config.architecture.sub_policy, config.architecture.option_names
    commanded = [name for i, name in enumerate(names) if network.command_ranges(i)]
    if not commanded:
        raise OptionZooError(
            f"{config.name} has no commanded skill. A recipe declares one, and an imported policy "
            "is one if it reads COMMAND."
        )
    if like is not None and like not in commanded:
        raise OptionZooError(f"{like!r} is not a commanded option. {suggest(str(like), commanded)}")
    skills = {network.skill_of(names.index(name)) for name in ([like] if like else commanded)}
    if len(skills) > 1:
        firsts = " or ".join(repr(names[i]) for i in sorted(skills))
        raise OptionZooError(f"There are several commanded skills. Say which, with like={firsts}.")
    return skills.pop()


def _with_command(layout: Architecture, skill: int, name: str, given: Any) -> Architecture:
    if name in layout.option_names:
        raise OptionZooError("there is an option of that name already.")
    ranges = layout.sub_policy.command_ranges(skill)
    assert ranges is not None
    if isinstance(command := given, str):
        layout = layout.replace(observation=_with_field(layout.observation, given, ranges.size))
        ranges.check_size(layout.observation.count(given))
    else:
        ranges.check(values := numbers(given, None, "a command must be a field's name, or"))
        command = tuple(values.tolist())
    network = layout.sub_policy.commanded(skill, command, layout)
    return layout.replace(sub_policy=network, option_names=(*layout.option_names, name))


def _with_field(spec: ObservationSpec, name: str, size: int) -> ObservationSpec:
    """One that is not known yet is a key that environments will have to offer."""
    if name in spec.fields:
        return spec
    sizes = {entry.key: entry.size for entry in spec.entries}
    if "" in sizes or not name:
        raise OptionZooError(f"there is no field {name!r}. {suggest(name, spec.fields)}")
    entries = spec.entries if name in sizes else (*spec.entries, Entry(key=name, shape=(size,)))
    field = Field(key=name, stop=sizes.get(name, size))
    return spec.replace(entries=entries, fields=spec.fields | {name: field})


def _extended(tensor: Array, shape: tuple[int, ...], copied: list[int]) -> Array:
    """An axis that has grown is one of options."""
    for axis in np.flatnonzero(np.not_equal(tensor.shape, shape)):
        tensor = tensor.take(copied, axis)
    return tensor
