"""Trained hierarchical-RL skills ("options") and the runtime that puts them to work."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from option_zoo.base import OptionZooError
from option_zoo.base.errors import OptionZooWarning

if find_spec("gymnasium"):  # A robot's own computer may have only what `hardware` needs.
    from option_zoo.envs import make_env

if TYPE_CHECKING:
    from option_zoo.export.simulate import evaluate_onnx
    from option_zoo.imported import from_policies
    from option_zoo.importers.skill import COMMAND, GRAVITY, LAST_OUTPUT, Clock, Input, Skill
    from option_zoo.options import Options, load
    from option_zoo.policy import Policy, load_policy
    from option_zoo.rollout.episodes import Episodes
    from option_zoo.rollout.evaluation import Evaluation
    from option_zoo.storage.zoo import list_models

__version__ = "0.1.0"

__all__ = [
    "COMMAND",
    "GRAVITY",
    "LAST_OUTPUT",
    "Clock",
    "Episodes",
    "Evaluation",
    "Input",
    "OptionZooError",
    "OptionZooWarning",
    "Options",
    "Policy",
    "Skill",
    "evaluate_onnx",
    "from_policies",
    "list_models",
    "load",
    "load_policy",
    "make_env",
]

# Imported on first use, so that `import option_zoo` does not pay for what it does not use.
_LAZY = {
    "COMMAND": "importers.skill",
    "GRAVITY": "importers.skill",
    "LAST_OUTPUT": "importers.skill",
    "Clock": "importers.skill",
    "Input": "importers.skill",
    "Skill": "importers.skill",
    "from_policies": "imported",
    "Episodes": "rollout.episodes",
    "Evaluation": "rollout.evaluation",
    "Options": "options",
    "Policy": "policy",
    "evaluate_onnx": "export.simulate",
    "list_models": "storage.zoo",
    "load": "options",
    "load_policy": "policy",
}

# In a checkout, training/ and checkpoints/ lie beside this package instead of inside it.
if not (Path(__file__).parent / "checkpoints").is_dir():
    __path__.append(str(Path(__file__).parent.parent))


def __getattr__(name: str) -> Any:
    if name in ("training", "methods"):
        return import_module(f"option_zoo.{name}")
    if name in _LAZY:
        return getattr(import_module(f"option_zoo.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'option_zoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
