"""Several skills as one hierarchy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError, parse
from option_zoo.importers.checking import verify
from option_zoo.importers.converting import Conversion, ends_in_tanh, weights_of
from option_zoo.importers.framing import Framing
from option_zoo.importers.inputs import Features, TermReader
from option_zoo.importers.joints import JOINT_FIELDS, JointOrder
from option_zoo.importers.numbers import limits, numbers
from option_zoo.importers.opening import completed, open_source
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
from option_zoo.runtime.program import Program
from option_zoo.runtime.recall import Elapsed
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import SourceRecord
from option_zoo.runtime.spec.postures import Posture
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.spaces import Field, ObservationSpec
from option_zoo.runtime.terminations import FixedLength
from option_zoo.runtime.tracing import Tensors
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
        self._features = Features(self._spec, observations, self._action)
        self._tensors = Tensors()
        self._sharing: dict[tuple[Any, int], list[int]] = {}  # The members, by network and state.
        self._programs: dict[tuple[Program, int], int] = {}
        self._members: dict[str, dict[str, Any]] = {}
        self.records: list[SourceRecord] = []
        self._found = examine(env)
        self.robot: Robot = self._found.robot
        self._rest: tuple[float, ...] = ()
        self._sensors: dict[Field, Sensor] = {}
        self._postures: dict[tuple[str, str], list[str]] = {}  # By its name and JSON: its options.

    def add(self, name: str, given: Skill) -> None:
        source = open_source(given, self._spec, self._env, self._accepted)
        skill, stated = completed(given, source, self._spec, self.robot)
        if skill.joints is not None:
            self._action.require_continuous("joints")
        joints = JointOrder.of(skill.joints, self._found)
        self.robot = stated.fitted(self.robot, joints, self._accepted.control_period)
        scale, offset, ends = self._units(skill, joints)
        period = self.robot.control_period or self._accepted.control_period
        reader = TermReader(self._features, skill, joints, period, bool(np.isfinite(ends).any()))
        framing = Framing(reader.terms(), skill)
        computation = source.reading(framing.width)
        conversion = Conversion(source.origin, computation, framing, joints, self._action, ends)
        program = conversion.program(self._tensors)
        if skill.action_scale is None and ends_in_tanh(program):
            self._check_unit_limits(source.origin)
        verify(conversion, program, self._tensors)
        self._add_member(
            name, conversion, program, {"scale": scale.tolist(), "offset": offset.tolist()}
        )
        self._name_joints(joints, framing)
        if any(each.timed for each in framing.terms):
            self.robot = self.robot.replace(dt=self.robot.dt or period)
        if source.rest and not self._rest:
            self._rest = tuple((offset + scale * source.rest).tolist())
        if source.robot is not None:
            told = {"dt", "action_repeats", "actuators", "driven", "kp", "kd", "rest"}
            self.robot = self.robot.replace(**source.robot.model_dump(include=told))
        self._sensors |= dict(source.sensors)
        self._add_postures(name, source)
        facts: dict[str, Any] = {"option": name, "origin": source.origin, "sha256": source.sha256}
        facts |= {"credit": skill.credit, "license": skill.license, "reads": framing.describe()}
        if joints.stated:
            order = ", ".join(self.robot.actuators[i] for i in joints.actuators)
            facts["reads"].append(f"{'joints':>9}  {order}")
        self.records.append(parse(SourceRecord, facts, "its credit or licence"))

    def _units(self, skill: Skill, joints: JointOrder) -> tuple[Array, Array, Array]:
        """The scale, the offset and any limits of its outputs, in the order of the actions."""
        action = self._action
        count = len(joints.actuators) if joints.stated else action.size
        scale, offset = (
            numbers(default if value is None else value, count, f"its {name} must be")
            for name, value, default in (
                ("action_scale", skill.action_scale, 1),
                ("action_offset", skill.action_offset, 0),
            )
        )
        ends = limits(skill.action_clip, count, "its action_clip")
        if not scale.astype(np.float32).all():
            raise OptionZooError("its action_scale must not be 0.")
        if offset.any() or (scale != 1).any() or np.isfinite(ends).any():
            action.require_continuous("action_scale, action_offset or action_clip")
        if joints.stated:
            scale, ends = (
                joints.in_actions(scale, 1),
                joints.in_actions(ends, [[-np.inf], [np.inf]]),
            )
            offset = joints.in_actions(offset, joints.rest_of_others())
        low, high = action.limits()
        ends = np.where([ends[0] > low, ends[1] < high], ends, [[-np.inf], [np.inf]])
        return scale, offset, np.sort((ends - offset) / scale, axis=0)

    def _check_unit_limits(self, origin: str) -> None:
        """An actor that ends in tanh has often left its scaling to the library that trained it."""
        (low, high), bounded = self._action.limits(), self._action.bounded()
        if not self._action.choices and (bounded & ((low != -1) | (high != 1))).any():
            raise OptionZooError(
                f"{origin} ends in tanh, so it gives −1 to 1, but the actions are {self._action}. "
                "Give action_scale and action_offset: to span the limits, as Stable-Baselines3 "
                "does, (high − low) / 2 and (high + low) / 2. If it needs neither, action_scale=1."
            )

    def _add_member(
        self, name: str, conversion: Conversion, program: Program, units: dict[str, Any]
    ) -> None:
        """Its state's columns are added once all who share that are known."""
        framing, features = conversion.framing, self._features
        columns = features.columns(framing.terms)
        if framing.from_zeros:
            columns += features.add(Elapsed(most=framing.frames - 1), 1).tolist()
        if conversion.state:
            network = weights_of(program, self._tensors) or program
            self._sharing.setdefault((network, conversion.state), []).append(len(self._members))
        key = program, len(columns) + conversion.state
        self._members[name] = units | {
            "program": self._programs.setdefault(key, len(self._programs)),
            "columns": columns,
            "constants": [x for each in framing.terms for x in each.constants],
        }
        for ranges in {each.ranges for each in framing.terms} - {None}:
            self._members[name]["command"] = {"places": framing.command_places(), "ranges": ranges}

    def _name_joints(self, joints: JointOrder, framing: Framing) -> None:
        """By these names, the options follow the joints into an environment of another order."""
        read = {name for term in framing.terms if term.feature for name in term.feature.fields}
        for key in read.intersection(JOINT_FIELDS) if joints.stated and self.robot.named else ():
            names = [self.robot.actuators[i] for i in joints.observed(self._spec.fields[key])]
            self._sensors.setdefault(self._spec.fields[key], Sensor(elements=tuple(names)))

    def _add_postures(self, option: str, source: Source) -> None:
        """Its own or, if it states none, those of the environment's robot."""
        postures = source.postures
        if postures is None:
            spec = self._env.unwrapped.spec
            known = known_robot(spec.id if spec else "").postures.items()
            located = [(k, self._quaternion(x.orientation), x) for k, x in known]
            postures = [(k, {x.orientation: at}, x) for k, at, x in located if at is not None]
        for name, fields, posture in postures:
            names = {old: self._features.name(field) for old, field in fields.items()}
            own = posture.renamed(names).replace(options=())
            self._postures.setdefault((name, own.model_dump_json()), []).append(option)

    def _quaternion(self, key: str) -> Field | None:
        """Where the wrappers show this entry of the robot's own observation, if they still do."""
        for entry in self._spec.entries:
            shown = {self._found.source(place_in(entry.key, i)): i for i in range(entry.size)}
            places = [shown[key, i] for i in range(4) if (key, i) in shown]
            if len(places) == 4 and max(places) - (start := min(places)) == 3:
                order = [] if places == sorted(places) else [i - start for i in places]
                return Field(key=entry.key, start=start, stop=start + 4, order=order)
        return None

    def _all_postures(self) -> dict[str, Posture]:
        found: dict[str, Posture] = {}
        for (name, text), options in self._postures.items():
            posture = Posture.model_validate_json(text)
            unique = f"{name}_{len(found)}" if name in found else name
            every = len(options) == len(self._members)
            found[unique] = (
                posture.replace(last_resort=False) if every else posture.replace(options=options)
            )
        return found

    def sensors(self) -> dict[str, Sensor]:
        fields = self._features.fields | self._spec.fields
        return {name: self._sensors[each] for name, each in fields.items() if each in self._sensors}

    def hierarchy(self, duration: int, postures: Mapping[str, Any] | None) -> Hierarchy:
        features, whole = self._features, self._spec.fields
        members = [each | {"columns": list(each["columns"])} for each in self._members.values()]
        for (_, size), (first, *others) in self._sharing.items():
            columns = features.add(Inner(member=first, others=tuple(others)), size).tolist()
            for number in (first, *others):
                members[number]["columns"] += columns
        for each in members:
            each["columns"] = [i if i >= 0 else features.size - 1 - i for i in each["columns"]]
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
            "postures": self._all_postures() if postures is None else postures,
        }
        tensors = prefixed("sub_policy", self._tensors)
        if not self._action.choices:
            low, high = self._action.limits()
            unit = np.minimum(np.abs([each["scale"] for each in members]), high / 2 - low / 2)
            tensors["log_std"] = np.log(NOISE * unit.clip(1e-9)).astype(np.float32)
        return Hierarchy.new(parse(Architecture, layout, "The imported options"), tensors)
