"""What a plan is to earn: being at the goal, or a reward of the user's."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.planning.roles import Roles, as_heading
from option_zoo.planning.values import Poses
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import ObservationSpec

Reward = Callable[[Mapping[str, Array], Mapping[str, Array]], Any]

# The width of the goal, in decisions' worth of travel and of turning.
TOLERANCE = 0.6
EFFORT = 0.2  # What moving costs, as a share of what being at the goal pays.
CRABBING, NEARBY = 1.0, (3, 5)  # The same for a stride that is not ahead, beyond so many strides.


def at_goal(skills: SkillModel, poses: Poses, facing: bool, option: int, move: Array) -> Array:
    """One decision's reward. It is least bad to keep still, and best to do so at the goal."""
    after, (ahead, left, turn) = poses.moved(move), skills.moves[option]
    errors, effort = abs(after.goal - after.position) / skills.stride, np.hypot(ahead, left)
    effort /= skills.stride
    # Its sensors look ahead, so away from the goal it turns rather than go sideways or backward.
    crabbing = (effort - max(ahead, 0) / skills.stride) * np.interp(errors, NEARBY, (0, CRABBING))
    if turns(skills):
        effort += abs(turn) / skills.largest_turn
    if facing:
        left_to_turn = np.angle(np.exp(1j * (after.goal_heading - after.heading)))
        errors = np.hypot(errors, left_to_turn / skills.largest_turn)
    # With a flat top, so that a robot which is there does not set off again to get a little nearer.
    return (
        np.exp(-0.5 * (errors / TOLERANCE) ** 6)
        - EFFORT * min(effort, 1)
        - crabbing * turns(skills)
    )


def turns(skills: SkillModel) -> bool:
    """Whether some option turns the robot by more than chance does."""
    return any(
        abs(move[2]) > spread[2] for move, spread in zip(skills.moves, skills.spreads, strict=True)
    )


class _Fields(Mapping[str, Array]):
    """Notes in `read` which are asked for."""

    def __init__(self, values: Mapping[str, Array], read: set[str]) -> None:
        self._values, self._read = values, read

    def __getitem__(self, name: str) -> Array:
        if name not in self._values:
            raise OptionZooError(
                f"The reward reads {name!r}, but the skill model foresees only "
                f"{', '.join(self)}. Work it out from those, or use adapt."
            )
        self._read.add(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class UsersReward:
    """`read` are the fields that it has asked for so far."""

    def __init__(
        self, reward: Reward, skills: SkillModel, spec: ObservationSpec, roles: Roles
    ) -> None:
        if not callable(reward):
            raise OptionZooError(f"reward must be a function of (now, after), not {reward!r:.60}.")
        self._reward, self._skills, self._spec, self._roles = reward, skills, spec, roles
        self.read: set[str] = set()

    def of_decision(self, poses: Poses, option: int, move: Array) -> Array:
        """The sum over its steps. It is paid along the path of the pose of rest, since one that
        trailed behind would jump at each change of option, and earn or lose progress for free.
        """
        now, total = poses, np.zeros(len(poses.position))
        for _ in range(self._skills.hold):
            after = now.moved(move / self._skills.hold)
            total, now = total + self.of_step(now, after), after
        return total

    def of_step(self, now: Poses, after: Poses) -> Array:
        count = len(now.position)
        rewards = np.asarray(self._reward(self._fields(now), self._fields(after)))
        if rewards.dtype.kind not in "biuf" or rewards.size != count:
            raise OptionZooError(
                f"reward must give {count} numbers, one for each row, not {rewards!r:.80}."
            )
        if not (finite := np.isfinite(rewards.ravel())).all():
            where = after.position[finite.argmin()]
            raise OptionZooError(f"reward is not finite at ({where.real:.3g}, {where.imag:.3g}).")
        return rewards.ravel().astype(float)

    def _fields(self, poses: Poses) -> _Fields:
        values = {}
        for name, each in zip(self._roles, poses, strict=True):
            if name is not None and np.iscomplexobj(each):
                values[name] = np.column_stack([each.real, each.imag])
            elif name is not None:
                values[name] = as_heading(each, self._spec.count(name))
        return _Fields(values, self.read)
