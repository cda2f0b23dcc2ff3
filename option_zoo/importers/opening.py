"""Which importer a source is for. Those that need torch or onnx are loaded on use."""

import os
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.importers.ours import open_ours
from option_zoo.importers.skill import SingleOption, Skill
from option_zoo.importers.source import Source
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.introspection import AnyEnv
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

        return open_module(source, f"the torch module {type(source).__name__}")
    raise OptionZooError(
        "expected the path of an ONNX file, a Stable-Baselines3 model, a torch module, a policy "
        f"of ours or a Skill, not {type(source).__name__}."
    )
