"""Which importer a source is for, and what its files say. Those that need torch load on use."""

import os
from dataclasses import replace
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.base.paths import user_path
from option_zoo.importers.mjlab import read_metadata
from option_zoo.importers.ours import open_ours
from option_zoo.importers.skill import SingleOption, Skill
from option_zoo.importers.source import Source
from option_zoo.importers.stated import Stated
from option_zoo.importers.unitree import read_deployment
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.storage.weights import Weighted


def open_source(
    skill: Skill, observation: ObservationSpec, env: AnyEnv, accepted: Accepted
) -> Source:
    source: Any = skill.source
    if isinstance(source, str | os.PathLike):
        from option_zoo.importers.onnx_graph import open_file

        return open_file(source, observation)
    if isinstance(source, SingleOption):
        return open_ours(
            source.options, source.name, env if skill.inputs is None else None, accepted
        )
    if isinstance(source, Weighted):
        return open_ours(source, None, env if skill.inputs is None else None, accepted)
    if hasattr(getattr(source, "policy", source), "squash_output"):
        from option_zoo.importers.stable_baselines import open_model

        return open_model(source, observation)
    if hasattr(source, "named_parameters"):
        from option_zoo.importers.torch_module import open_module

        return open_module(source)
    raise OptionZooError(
        "expected the path of an ONNX file, a Stable-Baselines3 model, a torch module, a policy "
        f"of ours or a Skill, not {type(source).__name__}."
    )


def completed(
    skill: Skill, source: Source, observation: ObservationSpec, robot: Robot
) -> tuple[Skill, Stated]:
    """What the user left out is as its description or its metadata says, or else as is usual."""
    keys = observation.fields.keys() if skill.inputs is None else None
    if skill.description is None:
        stated = read_metadata(source.metadata, source.origin, robot, keys)
    elif isinstance(skill.description, str | os.PathLike):
        stated = read_deployment(user_path(skill.description), robot, keys, source.input_names)
    else:
        raise OptionZooError(f"its description must be a path, not {skill.description!r:.60}.")
    known = {"history_start": "first", **source.defaults}
    known |= {name: value for name, value in stated.arguments.items() if value is not None}
    if skill.command is not None:
        known["command_ranges"] = stated.command_ranges
    absent: dict[str, Any] = {k: v for k, v in known.items() if getattr(skill, k) is None}
    return replace(skill, **absent), stated
