"""What the robot is to do: visit goals, follow velocities, or just run its file."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.hardware.contract import Contract
from option_zoo.hardware.geometry import FARTHEST, turned, wrapped
from option_zoo.hardware.pilot import getting_up_options

NEAR, FACING = 0.3, 0.25  # Metres from a goal, and radians from its heading.
DWELL = 1.0  # The seconds for which the robot stays there, so that it has closed in and stopped.
OLDEST_VELOCITY, OVERDUE = 0.15, 0.03  # Seconds. A publisher at 10 Hz is in time.
UNKNOWN_LIMIT = 0.5  # m/s or rad/s, where a skill does not state its range.

Fields = dict[str, Array]
Say = Callable[[str], None]


class Goal(NamedTuple):
    place: Array
    heading: float | None = None

    def reached(self, pose: Array) -> bool:
        facing = self.heading is None or abs(wrapped(self.heading - pose[2])) < FACING
        return facing and math.dist(self.place, pose[:2]) < NEAR


class Orders:
    """These let the file run as it likes, among the options that are `allowed`.

    `fields` is what the file is to read now, or None if the robot is to stand. `episode` rises
    when the task changes, and `reward` is what the last step earned, where that is known.
    """

    pays = False

    def __init__(self, contract: Contract, allowed: Sequence[str] | None = None) -> None:
        self._contract = contract
        upright = frozenset(contract.option_names) - getting_up_options(contract)
        self.allowed = upright if allowed is None else frozenset(allowed)
        self.stopping = upright & {"stand"} or self.allowed
        self.fields: Fields | None = None
        self.finished, self.episode, self.reward = False, 0, 0.0

    def standstill(self, pose: Array) -> Fields:
        """The fields that ask the file to stay where it is."""
        commands = {x.field: np.zeros(len(x.low)) for x in self._contract.commands.values()}
        return commands | {"desired_goal": pose[:2].copy(), "desired_heading": pose[2:].copy()}

    def begin(self, pose: Array) -> None:
        """The operator has said to run."""

    def update(self, now: float, pose: Array) -> None:
        """At each control step from then on."""
        self.fields = self.standstill(pose)


class Goals(Orders):
    """The robot goes to each in turn, and earns 1 for each step that ends there."""

    pays = True

    def __init__(self, contract: Contract, say: Say) -> None:
        super().__init__(contract)
        self.allowed = self.allowed - contract.commands.keys() or self.allowed
        self._say = say
        self._goals: deque[Goal] = deque()
        self._arrived: float | None = None

    def update(self, now: float, pose: Array) -> None:
        there = bool(self._goals) and self._goals[0].reached(pose)
        self.reward = float(there)
        if not there:
            self._arrived = None
        elif self._arrived is None:
            self._arrived = now
        elif now - self._arrived >= DWELL:
            self._say("Reached the goal {:.2f}, {:.2f}.".format(*self._goals.popleft().place))
            self._aim(pose)

    def _aim(self, pose: Array) -> None:
        """At the first goal. If it has no heading, the robot may keep that of the way there."""
        self.episode += 1
        self._arrived, self.fields = None, None
        if self._goals:
            place, heading = self._goals[0]
            if heading is None:
                heading = math.atan2(place[1] - pose[1], place[0] - pose[0])
            aim = {"desired_goal": place, "desired_heading": np.array([wrapped(heading)])}
            self.fields = self.standstill(pose) | aim


class Route(Goals):
    """Goals in the frame in which the robot starts. The run ends after the last."""

    def __init__(self, contract: Contract, say: Say, goals: Sequence[Goal]) -> None:
        super().__init__(contract, say)
        self._unplaced = list(goals)

    def begin(self, pose: Array) -> None:
        for place, heading in self._unplaced:
            facing = None if heading is None else heading + pose[2]
            self._goals.append(Goal(pose[:2] + turned(place, pose[2]), facing))
        self._unplaced = []
        self._aim(pose)

    def update(self, now: float, pose: Array) -> None:
        super().update(now, pose)
        self.finished = not self._goals


class SentGoals(Goals):
    """Each that is received replaces the last. One from before the operator's word is dropped."""

    def __init__(self, contract: Contract, say: Say, receive: Callable[[], Goal | None]) -> None:
        super().__init__(contract, say)
        self._receive = receive

    def begin(self, pose: Array) -> None:
        self._receive()
        self._goals.clear()
        self._aim(pose)

    def update(self, now: float, pose: Array) -> None:
        super().update(now, pose)
        if (goal := self._receive()) is None:
            return
        self._goals.clear()
        if (np.abs([*goal.place, goal.heading or 0]) < FARTHEST).all():
            faces = self._contract.reads("desired_heading")
            self._goals.append(goal if faces else Goal(goal.place))
        self._aim(pose)


class Velocities(Orders):
    """Each that is received is clipped to the skill's range, and holds until the next is overdue.

    That is judged by the last few intervals, since a robot at speed needs 0.3 s more to stop.
    """

    def __init__(
        self, contract: Contract, option: str, receive: Callable[[], Array | None]
    ) -> None:
        super().__init__(contract, [option])
        self.stopping = self.allowed
        command = contract.commands[option]
        self._field, self._receive, self._received = command.field, receive, -math.inf
        self._intervals: deque[float] = deque([math.inf], maxlen=5)
        self._low = [-UNKNOWN_LIMIT if each is None else each for each in command.low]
        self._high = [UNKNOWN_LIMIT if each is None else each for each in command.high]

    def begin(self, pose: Array) -> None:
        self._receive()
        self.fields = None

    def update(self, now: float, pose: Array) -> None:
        velocity = self._receive()
        if velocity is not None and np.isfinite(velocity).all():
            self._intervals.append(now - self._received)
            self._received = now
            clipped = np.clip(velocity, self._low, self._high)
            self.fields = self.standstill(pose) | {self._field: clipped}
        elif velocity is not None or now - self._received > self._patience():
            self.fields = None

    def _patience(self) -> float:
        return min(OLDEST_VELOCITY, max(self._intervals) + OVERDUE)
