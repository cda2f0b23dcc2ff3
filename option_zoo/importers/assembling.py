"""Several skills as one hierarchy."""

from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.base import Array, OptionZooError, parse, whole_number
from option_zoo.importers.converting import ROWS, Tensors, convert, verify
from option_zoo.importers.inputs import Features, Piece, numbers, statistics
from option_zoo.importers.opening import open_source
from option_zoo.importers.skill import Skill
from option_zoo.importers.source import Source
from option_zoo.rollout.fitting import Accepted
from option_zoo.rollout.introspection import AnyEnv, spaces_of
from option_zoo.rollout.locating import usable_entries
from option_zoo.rollout.passages import place_in
from option_zoo.rollout.robots import examine
from option_zoo.runtime.bank import Bank, Inner
from option_zoo.runtime.features import Select
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.hierarchy import Hierarchy, prefixed
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.program import WIDEST, Program
from option_zoo.runtime.recall import MOST_FRAMES
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import SourceRecord
from option_zoo.runtime.spec.postures import Posture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.spaces import Field, ObservationSpec, leaves_of
from option_zoo.runtime.terminations import FixedLength
from option_zoo.storage.zoo import known_robot

NOISE = 0.01  # Of sampled actions, in units of a source's output, or less in a narrow space.


class Assembly:
    def __init__(self, env: AnyEnv, accepted: Accepted) -> None:
        self._accepted = accepted
        self._env, (observations, actions) = env, spaces_of(env)
        entries, self._action = (
            usable_entries(observations, set())[0],
            action_of(actions).unsquashed(),
        )
        whole = {e.key or "observation": Field(key=e.key, stop=e.size) for e in entries}
        self._spec = parse(
            ObservationSpec, {"entries": entries, "fields": whole}, "The observation"
        )
        self._spaces = {key: space for key, _, space in leaves_of(observations)}
        self._features, self._tensors = Features(self._spec, self._action), Tensors()
        self._programs: dict[tuple[Program, int], int] = {}
        self._members: dict[str, dict[str, Any]] = {}
        self.records: list[SourceRecord] = []
        self._found = examine(env)
        self.robot: Robot = self._found.robot
        self._rest: tuple[float, ...] = ()
        self._sensors: dict[Field, Sensor] = {}
        self._postures: dict[tuple[str, Posture], list[str]] = {}  # The options that each is for.

    def add(self, name: str, skill: Skill) -> None:
        action, features = self._action, self._features
        frames = whole_number("history", skill.history, 1, MOST_FRAMES)
        scale = numbers(skill.action_scale, action.size, "its action_scale must be")
        offset = numbers(skill.action_offset, action.size, "its action_offset must be")
        if not scale.all():
            raise OptionZooError("its action_scale must not be 0.")
        if offset.any() or (scale != 1).any():
            action.require_continuous("action_scale or action_offset")
        source = open_source(skill, self._spec, self._env, self._accepted)
        pieces = features.pieces(source.inputs if skill.inputs is None else skill.inputs)
        if (width := frames * sum(each.width for each in pieces)) > WIDEST:
            raise OptionZooError(f"it would read {width:,} values, and the limit is {WIDEST:,}.")
        normalizer = source.normalizer if skill.normalizer is None else skill.normalizer
        scales = statistics(normalizer, width, frames)
        program = convert(source, width, scales, action, self._tensors)
        typical = np.tile(np.hstack(list(map(self._typical, pieces))), frames)
        verify(source, program, self._tensors, typical, scales, action)
        columns = features.columns(pieces, frames)
        if source.state:
            columns += features.add(Inner(member=len(self._members)), source.state)
        self._members[name] = {
            "program": self._programs.setdefault((program, len(columns)), len(self._programs)),
            "columns": columns,
            "constants": [x for each in pieces for x in each.constants],
            "scale": scale.tolist(),
            "offset": offset.tolist(),
        }
        if source.rest and not self._rest:
            self._rest = tuple((offset + scale * source.rest).tolist())
        if source.robot is not None:
            told = {"dt", "action_repeats", "actuators", "driven", "kp", "kd", "rest"}
            self.robot = self.robot.replace(**source.robot.model_dump(include=told))
        self._sensors |= dict(source.sensors)
        self._add_postures(name, source)
        facts = {"option": name, "origin": source.origin, "sha256": source.sha256}
        facts |= {
            "credit": skill.credit or source.credit,
            "license": skill.license or source.license,
        }
        self.records.append(parse(SourceRecord, facts, "its credit or licence"))

    def _add_postures(self, option: str, source: Source) -> None:
        """Its own or, if it states none, those of the environment's robot."""
        postures = source.postures
        if postures is None:
            spec = self._env.unwrapped.spec
            known = known_robot(spec.id if spec else "").postures.items()
            located = [(k, self._quaternion(x.orientation), x) for k, x in known]
            postures = [(k, field, x) for k, field, x in located if field is not None]
        for name, field, posture in postures:
            own = posture.replace(orientation=self._features.name(field), options=())
            self._postures.setdefault((name, own), []).append(option)

    def _quaternion(self, key: str) -> Field | None:
        """Where the wrappers show this entry of the robot's own observation, if they still do."""
        for entry in self._spec.entries:
            shown = {self._found.source(place_in(entry.key, i)): i for i in range(entry.size)}
            places = [shown[key, i] for i in range(4) if (key, i) in shown]
            if len(places) == 4 and max(places) - (start := min(places)) == 3:
                order = [] if places == sorted(places) else [i - start for i in places]
                return Field(key=entry.key, start=start, stop=start + 4, order=order)
        return None

    def postures(self) -> dict[str, Posture]:
        found: dict[str, Posture] = {}
        for (name, posture), options in self._postures.items():
            unique = f"{name}_{len(found)}" if name in found else name
            every = len(options) == len(self._members)
            found[unique] = posture if every else posture.replace(options=options)
        return found

    def sensors(self) -> dict[str, Sensor]:
        fields = self._features.fields | self._spec.fields
        return {name: self._sensors[each] for name, each in fields.items() if each in self._sensors}

    def _typical(self, piece: Piece) -> Array:
        """Rows to check a skill on: one-hots where it reads one, and NaN where anything will do."""
        values = np.full((ROWS, piece.width), piece.constants or np.nan)
        for name in piece.feature.fields if piece.feature else ():
            field = self._features.fields[name]
            if isinstance(space := self._spaces[field.key], gym.spaces.Discrete):
                states = np.random.default_rng(0).integers(space.n, size=(ROWS, 1))
                values[:] = states == np.arange(field.start, field.stop)
        return values

    def hierarchy(self, duration: int) -> Hierarchy:
        features, whole = self._features, self._spec.fields
        members = [
            each | {"columns": [i if i >= 0 else features.size - 1 - i for i in each["columns"]]}
            for each in self._members.values()
        ]
        bank = parse(
            Bank,
            {
                "inputs": tuple(features.starts),
                "features": features.size,
                "members": members,
                "programs": [program for program, _ in self._programs],
                "shapes": [each.shape for each in self._tensors.values()],
                "rest": self._rest,
            },
            "The imported options",
        )
        layout = {
            "observation": self._spec.replace(fields=features.fields | whole),
            "action": bank.driving(self._action),
            "option_names": tuple(self._members),
            "sub_policy": bank,
            "termination": FixedLength(steps=duration),
            "high_level": Mlp(inputs=(Select(fields=tuple(whole)),)),
        }
        tensors = prefixed("sub_policy", self._tensors)
        if not self._action.choices:
            low, high = self._action.limits()
            unit = np.minimum(np.abs([each["scale"] for each in members]), high / 2 - low / 2)
            tensors["log_std"] = np.log(NOISE * unit.clip(1e-9)).astype(np.float32)
        return Hierarchy.new(parse(Architecture, layout, "The imported options"), tensors)
