"""The bundled checkpoints, and turning what a user asks for into a folder."""

import os
import re
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Any

from option_zoo.base import OptionZooError, Schema, suggest
from option_zoo.base.paths import Source, user_path
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.postures import Posture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.storage.folder import read_config
from option_zoo.storage.parsing import read_toml


def bundled() -> dict[str, dict[int, Path]]:
    """The folder of every version of every checkpoint in the zoo."""
    zoo: dict[str, dict[int, Path]] = {}
    for config in sorted(Path(str(files("option_zoo.checkpoints"))).glob("*/v*/config.json")):
        folder = config.parent
        zoo.setdefault(folder.parent.name, {})[int(folder.name[1:])] = folder
    return zoo


def list_models(pattern: str = "*") -> list[str]:
    """The names in the zoo that match a shell-style pattern."""
    return [name for name in bundled() if fnmatchcase(name, pattern.lower())]


def is_path(source: Source) -> bool:
    if not isinstance(source, str):
        return True
    return source in (".", "..") or (
        re.search(r"[/\\]", source) is not None and "://" not in source
    )


def locate(source: Source) -> Path:
    """The folder of "name", "name@v1", "hf://…", or a path (a `Path`, or text with a slash)."""
    if not isinstance(source, str | os.PathLike):
        raise OptionZooError(f"Expected a checkpoint's name or folder, not {source!r}.")
    if is_path(source):
        return _folder(user_path(source))
    if str(source).startswith("hf://"):
        from option_zoo.storage.hub import download

        return download(str(source))
    if "://" in str(source):
        raise OptionZooError(f"Cannot load {source!r}. For the Hub, write hf://OWNER/REPO.")
    zoo = bundled()
    name, at, version = str(source).strip().lower().partition("@")
    if name not in zoo:
        advice = f" For the folder, write './{source}'." if user_path(source).is_dir() else ""
        raise OptionZooError(f"The zoo has no checkpoint {name!r}. {suggest(name, zoo)}{advice}")
    versions = {f"v{number}": folder for number, folder in sorted(zoo[name].items())}
    if at and version not in versions:
        raise OptionZooError(f"{name} has no version {version!r}. It has {', '.join(versions)}.")
    return versions[version] if at else zoo[name][max(zoo[name])]


def _folder(path: Path) -> Path:
    if (path / "config.json").is_file():
        return path
    if (path / "checkpoint/config.json").is_file():
        problem = f"is a training run. Its checkpoint is {path / 'checkpoint'}"
    elif path.is_dir():
        problem = "has no config.json, so it is not a checkpoint"
    elif path.exists():
        problem = "is a file. Name the checkpoint's folder"
    else:
        problem = "does not exist"
        problem += f". For the Hub, write hf://{path.as_posix()}" if len(path.parts) == 2 else ""
    raise OptionZooError(f"{path} {problem}.")


def bundled_configs() -> dict[str, Config]:
    """That of each checkpoint's newest version."""
    return {name: read_config(each[max(each)]) for name, each in bundled().items()}


def _notes(name: str, key: str) -> dict[str, Any]:
    return read_toml(Path(str(files("option_zoo.checkpoints"))) / name).get(key, {})


def sensors_of(config: Config) -> dict[str, Sensor]:
    """What its fields mean. Where a bundled checkpoint does not say, the zoo says it."""
    known = {k: Sensor(**v) for k, v in _notes("sensors.toml", config.name).items()}
    return known | config.sensors


class KnownRobot(Schema):
    """`gear` is every motor's torque for an action of 1."""

    postures: dict[str, Posture] = {}  # noqa: RUF012
    gear: float | None = None


def known_robot(env_id: str) -> KnownRobot:
    return KnownRobot(**_notes("robots.toml", env_id))


def postures_of(config: Config) -> dict[str, Posture]:
    """Those that it states, or else those of the environment that its options were made in."""
    if config.architecture.postures is not None:
        return config.architecture.postures
    fields = config.architecture.observation.fields
    quaternions = {name for name, field in fields.items() if field.size == 4}
    known = known_robot(config.provenance.env).postures
    return {name: each for name, each in known.items() if each.orientation in quaternions}


def robot_of(config: Config) -> Robot:
    """With the gears, where only the zoo knows them."""
    robot, gear = config.robot, known_robot(config.provenance.env).gear
    if robot.gears or robot.wrappers or gear is None:
        return robot
    return robot.replace(gears=[gear] * len(robot.actuators))
