"""Options from policies that were trained elsewhere."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from option_zoo.base import OptionZooError, parse, whole_number
from option_zoo.base.errors import printable
from option_zoo.base.process import own_settings
from option_zoo.importers.assembling import Assembly
from option_zoo.importers.skill import Skill
from option_zoo.options import Options
from option_zoo.rollout.binding import record_of
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.spec.architecture import MOST_OPTIONS
from option_zoo.runtime.spec.config import Adaptation, Config, SourceRecord
from option_zoo.storage.card import render_card
from option_zoo.storage.folder import CARD
from option_zoo.storage.weights import digest


def from_policies(
    policies: Mapping[str, Any],
    env: AnyEnv,
    *,
    duration: int = 10,
    name: str = "imported",
    description: str = "",
    postures: Mapping[str, Any] | None = None,
    control_period: float | None = None,
    action_limits: str | None = None,
    progress: bool = True,
) -> Options:
    """Make an option of each policy. Each is run beside its source before it is accepted.

    Args:
        policies: By the option's name: the path of an ONNX file, a Stable-Baselines3 model, a torch
            module, a `Policy`, `Options.option(name)`, or a `Skill` around one of those.
        env: Gives the spaces. It is never stepped.
        duration: The steps between decisions.
        name: The checkpoint's name.
        description: A sentence for its card.
        postures: Those outside which a controller faults, as in `{"upright": {"tilt": (0, 1)}}`.
            By default, those that our own options state, or else that we know for `env`'s robot.
        control_period: As for `adapt`, where a policy was made for another period. It also gives
            that of an environment which states none.
        action_limits: As for `adapt`, where options of ours were made for other limits.
        progress: Shows on stderr which slice of each policy's input comes from where.
    """
    named = isinstance(policies, Mapping) and all(isinstance(x, str) and x for x in policies)
    if not (named and policies):
        raise OptionZooError(
            f"Give each policy a name, as in {{'walk': 'walk.onnx'}}; got {policies!r:.80}."
        )
    if len(policies) > MOST_OPTIONS:
        raise OptionZooError(f"There may be {MOST_OPTIONS:,} options, not {len(policies):,}.")
    duration = whole_number("duration", duration, 1, 2**24)
    assembly = Assembly(env, Accepted(control_period, action_limits))
    with own_settings(), np.errstate(all="ignore"):
        for option, given in policies.items():
            try:
                assembly.add(option, given if isinstance(given, Skill) else Skill(given))
            except OptionZooError as error:
                raise OptionZooError(f"Cannot import {option!r}: {error}") from error.__cause__
    hierarchy, record = assembly.hierarchy(duration, postures), record_of(env)
    origin = {"algorithm": "import", "env": record.id if record else "", "seed": 0, "steps": 0}
    facts = {
        "name": name,
        "version": 1,
        "description": description,
        "architecture": hierarchy.architecture,
        "robot": assembly.robot,
        "sensors": assembly.sensors(),
        "env": record,
        "adaptation": Adaptation(method="general"),
        "provenance": origin | {"sources": assembly.records},
        "weights_sha256": digest(hierarchy),
    }
    config = parse(Config, facts, "The imported options")
    if progress:
        print(describe_inputs(assembly.records), file=sys.stderr)
    return Options(config, hierarchy, {CARD: render_card(config, {}, None).encode()})


def describe_inputs(records: Sequence[SourceRecord]) -> str:
    """Of options that have one source, the later ones show only how they differ from the first."""
    lines: list[str] = []
    firsts: dict[Any, SourceRecord] = {}
    for each in records:
        first = firsts.setdefault((each.origin, each.sha256, len(each.reads)), each)
        own = [line for line in each.reads if first is each or line not in first.reads]
        if len(own) == len(each.reads):
            lines += [f"{each.option}, {each.origin}, reads:", *own]
        else:
            lines += [
                f"{each.option} reads what {first.option} does{', but:' if own else '.'}",
                *own,
            ]
    return printable("\n".join(lines))
