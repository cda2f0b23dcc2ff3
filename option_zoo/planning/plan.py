"""A policy from a skill model, with no step of the robot."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.planning.landmarks import map_chooser
from option_zoo.planning.rewards import Reward, UsersReward, at_goal, turns
from option_zoo.planning.roles import Roles, with_roles
from option_zoo.planning.ros_map import read_map
from option_zoo.planning.sensing import sensor_for
from option_zoo.planning.values import (
    DISTANCES,
    Poses,
    Space,
    advantages,
    against_stalling,
    among_planned,
    over_a_floor,
    resting_pose,
    round_a_goal,
    sharpened,
)
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.hierarchy import Hierarchy, prefixed
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.parts import Chooser, Network
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.surroundings import MOST_RAYS, Surroundings
from option_zoo.runtime.terminations import FixedLength

FLOOR = 25  # Strides from the goal or the origin that a plan for a reward covers, by default.
MOST_KNOTS = 61  # On each axis of the floor.


class Job(NamedTuple):
    """The arguments of `Options.plan`."""

    walls: Path | None
    rays: Any
    clearance: float | None
    reward: Reward | None
    bounds: tuple[Any, Any] | None

    def check(self) -> None:
        obstacles = self.walls is not None or self.rays is not None
        if self.reward is not None and obstacles:
            raise OptionZooError(
                "A plan goes round walls or obstacles to a goal, or earns a reward: not both."
            )
        if self.clearance is not None and not obstacles:
            raise OptionZooError("clearance has no meaning without walls or rays.")
        if self.bounds is not None and self.reward is None:
            raise OptionZooError("bounds has no meaning without a reward.")


# f(the plan for an open floor, its table, the sensor, the skill model): a network and its tensors.
Practise = Callable[[Lattice, Array, Surroundings, SkillModel], tuple[Network, dict[str, Array]]]


def plan(
    config: Config, hierarchy: Hierarchy, job: Job, practise: Practise
) -> tuple[Config, Hierarchy]:
    """`hierarchy` is bound to the environment. Its options get the skill model's fixed length."""
    job.check()
    if (skills := config.skills) is None:
        raise OptionZooError(
            f"{config.name}@v{config.version} has no skill model. If it has a newer version, load "
            "that. Otherwise measure one, with options.survey(env) or `option-zoo survey`."
        )
    spec, roles = with_roles(hierarchy.architecture.observation)
    if skills.frame == "body" and roles.heading is None:
        raise OptionZooError("These options move the robot in its own frame. Observe 'heading'.")
    sensor = None
    if job.rays is not None:
        spec, sensor = sensor_for(spec, roles, skills, _angles(job.rays), _clearance(job, skills))
    if skills.frame == "world":
        roles = roles._replace(heading=None)
    chooser: Chooser = Plain()
    tensors = hierarchy.option_tensors()
    if job.reward is None:
        _check_goal(skills, roles)
        if job.walls is not None:
            reach = DISTANCES[-1] * skills.stride
            chooser, own = map_chooser(read_map(job.walls), _clearance(job, skills), reach, roles)
            tensors |= prefixed(chooser.kind, own)
        space = round_a_goal(resting_pose(skills, roles), DISTANCES * skills.stride)
        pay = partial(at_goal, skills, space.poses, roles.goal_heading is not None)
    else:
        reward = UsersReward(job.reward, skills, spec, roles)
        space = _space_for(reward, skills, roles, job.bounds)
        pay = partial(reward.of_decision, space.poses)
    logits = _logits(advantages(space, skills, pay))
    # The reward for being at a goal is shaped so that standing anywhere else is already poor.
    logits = logits if job.reward is None else against_stalling(logits, skills)
    network: Network = space.lattice
    weights = {"weight_0": among_planned(logits, skills)[None]}
    if sensor is not None:
        network, weights = practise(space.lattice, weights["weight_0"], sensor, skills)
    tensors |= prefixed("high_level", weights)
    layout = hierarchy.architecture.replace(
        observation=spec,
        termination=FixedLength(steps=skills.hold),
        high_level=network,
        chooser=chooser,
        experience={},
    )
    return config.replace(architecture=layout), Hierarchy.new(layout, tensors)


def _check_goal(skills: SkillModel, roles: Roles) -> None:
    if roles.goal is None:
        raise OptionZooError("There is no 'desired_goal' to go to. Observe one, or give a reward.")
    if roles.goal_heading and not turns(skills):
        raise OptionZooError("No option turns this robot, so it cannot face 'desired_heading'.")


def _clearance(job: Job, skills: SkillModel) -> float:
    clearance = skills.radius if job.clearance is None else job.clearance
    if clearance is None:
        raise OptionZooError("The robot's radius is not known. Give it as clearance.")
    real = isinstance(clearance, Real) and not isinstance(clearance, bool)
    if not (real and 0 <= clearance < 1e6) or (clearance == 0 and job.walls is not None):
        least = "of 0 or more" if job.walls is None else "above 0"
        raise OptionZooError(f"clearance must be a distance {least}, not {clearance!r:.60}.")
    return float(clearance)


def _angles(rays: Any) -> Array:
    with suppress(TypeError, ValueError):
        angles = np.array(rays, float)
        if angles.ndim == 1 and 0 < len(angles) <= MOST_RAYS and (abs(angles) < 6.3).all():
            return angles
    raise OptionZooError(
        f"rays must be a list of 1 to {MOST_RAYS:,} angles in radians, from −2π to 2π; got "
        f"{rays!r:.80}."
    )


def _logits(advantages: Array) -> Array:
    if (logits := sharpened(advantages)) is None:
        raise OptionZooError(
            "The reward is the same nearly everywhere that the plan covers. If it pays elsewhere, "
            "say where with bounds=(low, high)."
        )
    return logits


def _space_for(reward: UsersReward, skills: SkillModel, roles: Roles, bounds: Any) -> Space:
    """Round the goal if the reward reads one, and otherwise over the floor."""
    rng = np.random.default_rng(0)
    points = rng.normal(0, skills.stride, (2, 1000, 2)) @ (1, 1j) * rng.choice(DISTANCES[1:], 1000)
    angles = rng.uniform(-np.pi, np.pi, (2, 1000)) * (skills.frame == "body")
    now = Poses(points[0], angles[0], points[1], angles[1])
    after = now.moved(rng.normal(0, 1, (3, 1000)) * abs(np.array(skills.moves)).max(0)[:, None])
    rewards = reward.of_step(now, after)
    if not reward.read & {roles.goal, roles.goal_heading}:
        feature = resting_pose(skills, roles._replace(goal=None, goal_heading=None))
        return over_a_floor(feature, *_floor_knots(skills, bounds))
    if bounds is not None:
        raise OptionZooError("bounds has no meaning for a reward that reads the goal.")
    roles = roles if roles.goal_heading in reward.read else roles._replace(goal_heading=None)
    _check_goal(skills, roles)
    elsewhere = partial(_carried, (3 - 2j) * skills.stride, 1.0 * (skills.frame == "body"))
    if not np.allclose(reward.of_step(elsewhere(now), elsewhere(after)), rewards):
        raise OptionZooError(
            "A reward that reads the goal may depend only on where the robot is from there, and "
            "this one depends on the place as well. Write a fixed goal in it as numbers, or use "
            "adapt."
        )
    distances = np.linspace(0, FLOOR * skills.stride, MOST_KNOTS)
    return round_a_goal(resting_pose(skills, roles), distances)


def _carried(shift: complex, turn: float, poses: Poses) -> Poses:
    """The same scene in another frame."""
    position, goal = (x * np.exp(1j * turn) + shift for x in (poses.position, poses.goal))
    return Poses(position, poses.heading + turn, goal, poses.goal_heading + turn)


def _floor_knots(skills: SkillModel, bounds: Any) -> list[Array]:
    if bounds is None:
        bounds = -FLOOR * skills.stride, FLOOR * skills.stride
    with suppress(TypeError, ValueError):
        low, high = span = np.array([np.broadcast_to(end, 2) for end in bounds], float)
        if (abs(span) < 1e6).all() and (high - low >= skills.stride).all():
            counts = np.ceil(2 * (high - low) / skills.stride).clip(max=MOST_KNOTS - 1) + 1
            return list(map(np.linspace, low, high, counts.astype(int)))
    raise OptionZooError(
        "bounds must be (low, high), each a point or one number, with high at least "
        f"{skills.stride:.2g} above low; got {bounds!r:.80}."
    )
