"""Choosing by value iteration, where only the robot's pose varies, or its pose from one goal.

A table is over the poses in which the robot would come to rest, which move by just the option's own
step at each decision.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.methods.model.movement import Draws, Movement
from option_zoo.methods.model.scenes import Scenes
from option_zoo.methods.model.solver import Solver
from option_zoo.methods.model.walls import Ground, patience
from option_zoo.methods.model.world import Outcome, World
from option_zoo.methods.update import Update
from option_zoo.planning.roles import Roles
from option_zoo.planning.values import (
    DISTANCES,
    DRAWS,
    HEADINGS,
    Poses,
    Space,
    against_stalling,
    among_planned,
    iterated,
    over_a_floor,
    resting_pose,
    round_a_goal,
    sharpened,
)
from option_zoo.runtime.choosers import Plain
from option_zoo.runtime.terrain import Terrain

MOST_CELLS, MOST_KNOTS = 10_000, 900
# In strides: the least gap between a floor's knots, its margin round the visited places, and the
# distance from those within which the floor is known.
SPACING, MARGIN, KNOWN = 0.8, 8, 2.5
SCATTER = 0.4  # Strides, at least. It keeps a precise robot clear of edges that it knows roughly.
RISK = 0.03  # Of ending, for each decision in an unknown place, once there have been mishaps.
NEAR_RISK, SHYNESS = 0.3, 1.5  # That where one was, and the strides over which it fades.
FINE = np.r_[0, np.geomspace(0.25, DISTANCES[-1], 36)]  # Strides, where there is room for so many.
LOOKAHEAD = 5.0  # Cells of open floor.
ESCAPE = 3  # Decisions.

Outcomes = list[list[Outcome]]  # For each option, equally likely ones.


def _pairs(places: Array) -> Array:
    return np.column_stack([places.real, places.imag])


def _imagined(world: World, scenes: Scenes, scatter: float) -> Outcomes:
    count, outcomes = len(scenes), []
    world = world.with_movement(world.movement.unmeasured(scatter * world.skills.stride))
    draws = []
    for normal, share in zip(DRAWS.astype("f"), np.arange(1, 8, 2) / 8, strict=True):
        # Events turn out alike in all draws, or an option would seem to pick its own luck.
        events = np.array([share, share, 0.5], "f")
        draws.append(
            Draws(*(np.tile(x[:, None], count) for x in (normal, 0 * DRAWS[:, 0], events)))
        )
    for option, coast in enumerate(world.skills.coasts.astype(np.float32)):
        at_speed = scenes.with_(coast=np.tile(coast, (count, 1)))
        outcomes.append([world.imagine(at_speed, np.full(count, option), each) for each in draws])
    return outcomes


class _Table(Solver):
    def __init__(self, roles: Roles, discount: float) -> None:
        self._roles, self._discount, self._values = roles, discount, np.zeros(0)

    def _solved(
        self, world: World, space: Space, outcomes: Outcomes, poses: Callable[[Scenes], Poses]
    ) -> Update:
        rewards, moves = [], []
        for own in outcomes:
            rewards.append(np.mean([x.pay + x.ending * x.last_pay for x in own], 0))
            onward = [self._discount * (1 - x.ending[:, None]) / len(own) for x in own]
            readers = [space.reader(poses(x.after)) for x in own]
            moves.append(sum(a * b for a, b in zip(readers, onward, strict=True)))
        if len(self._values) != space.lattice.cells:
            self._values = np.zeros(space.lattice.cells)
        worth = iterated(np.array(rewards), scipy.sparse.vstack(moves, "csr"), self._values)
        self._values = worth.max(0)
        advantages = (worth - self._values).T
        logits = sharpened(advantages)
        weights = np.sign(advantages) if logits is None else logits
        weights = among_planned(against_stalling(weights, world.skills), world.skills)
        return Update({"weight_0": weights[None]}, network=space.lattice, chooser=Plain())


class FloorTable(_Table):
    """For a task in which nothing but the robot's pose varies."""

    def practise(self, world: World, decisions: int) -> None:
        self._world, self._imagined = world, self._over_the_floor(world)
        self._hopeful: Update | None = None

    def policy(self) -> Update:
        space, outcomes = self._imagined
        worst = min(x.last_pay[x.ending > 0.1].min(initial=0) for own in outcomes for x in own)
        mishaps = worst < 0 or len(self._world.movement.bumps.places) > 0

        # Trees draw the edge of a hazard only roughly, and the robot cuts the plan's corners.
        steps, shyness = self._world.steps, SHYNESS * self._world.skills.stride
        fatal = scipy.spatial.KDTree(
            _pairs(steps.after.position[steps.ended & (steps.rewards < 0)])
        )

        def wary(outcome: Outcome, unknown: Array) -> Outcome:
            gaps = fatal.query(_pairs(outcome.after.position))[0] / shyness
            risk = np.maximum(RISK * unknown * mishaps, NEAR_RISK * np.exp(-0.5 * gaps**2))
            risk *= 1 - outcome.ending
            ending = outcome.ending + risk
            paid = outcome.ending * outcome.last_pay + risk * worst
            return outcome._replace(ending=ending, last_pay=paid / ending.clip(1e-9))

        return self._with_attitude(self._world, space, outcomes, wary)

    def hopeful(self, movement: Movement, now: Scenes) -> Update:
        def hopeful(outcome: Outcome, unknown: Array) -> Outcome:
            return outcome._replace(ending=outcome.ending * ~(unknown & (outcome.last_pay <= 0)))

        if movement is not self._world.movement:
            world = self._world.with_movement(movement)
            return self._with_attitude(world, *self._over_the_floor(world), hopeful)
        self._hopeful = self._hopeful or self._with_attitude(self._world, *self._imagined, hopeful)
        return self._hopeful

    def _over_the_floor(self, world: World) -> tuple[Space, Outcomes]:
        stride, visited = world.skills.stride, world.movement.visited + world.entries.centre
        axes = np.array([visited.real, visited.imag], float)
        low, high = axes.min(1) - MARGIN * stride, axes.max(1) + MARGIN * stride
        sides, cells = high - low, MOST_CELLS / (len(HEADINGS) if self._roles.heading else 1)
        spacing = max(SPACING * stride, (sides.prod() / cells) ** 0.5, sides.max() / MOST_KNOTS)
        knots = map(np.linspace, low, high, np.ceil(sides / spacing).astype(int) + 1)
        space = over_a_floor(resting_pose(world.skills, self._roles), *knots)
        scenes = world.steps.before[np.zeros(space.lattice.cells, int)].with_(
            position=(space.poses.position - world.entries.centre).astype(np.complex64),
            heading=space.poses.heading.astype(np.float32),
        )
        return space, _imagined(world, scenes, SCATTER)

    def _with_attitude(
        self,
        world: World,
        space: Space,
        outcomes: Outcomes,
        attitude: Callable[[Outcome, Array], Outcome],
    ) -> Update:
        """`attitude` changes an outcome, given flags for where it ends on unknown floor."""
        ground = world.movement.ground
        unknown = ~ground.known(KNOWN * world.skills.stride)
        outcomes = [
            [attitude(each, unknown[ground.cells(each.after.position)]) for each in own]
            for own in outcomes
        ]

        def poses(scenes: Scenes) -> Poses:
            position = scenes.position.astype(complex) + world.entries.centre
            return Poses(position, scenes.heading, 0 * position, scenes.goal_heading)

        return self._solved(world, space, outcomes, poses)


class GoalTable(_Table):
    """For a task that depends only on where the scene's point of this number lies from the robot.

    Where there are walls, a learned map shows the table the way round them.
    """

    def __init__(self, roles: Roles, discount: float, point: int) -> None:
        super().__init__(roles, discount)
        self._point = point

    def practise(self, world: World, decisions: int) -> None:
        self._world, real, stride = world, world.steps.before, world.skills.stride
        farthest = abs(real.points[:, self._point] - real.position).max() / stride
        strides = DISTANCES if self._roles.goal_heading else FINE
        for _ in range(12):
            strides = np.r_[strides, 1.5 * strides[-1]] if strides[-1] < farthest else strides
        space = round_a_goal(resting_pose(world.skills, self._roles), strides * stride)
        scenes = real[np.zeros(space.lattice.cells, int)]
        scenes.position[:], scenes.heading[:] = 0, 0
        scenes.points[:, self._point] = space.poses.goal
        scenes.goal_heading[:] = space.poses.goal_heading
        outcomes = _imagined(world.with_movement(world.movement.on_open_floor()), scenes, 0)
        self._on_open_floor = self._solved(world, space, outcomes, self._poses)

    def _poses(self, scenes: Scenes) -> Poses:
        goal = scenes.points[:, self._point]
        return Poses(scenes.position, scenes.heading, goal, scenes.goal_heading)

    def policy(self) -> Update:
        return self._round_walls(self._world.movement, np.zeros(0), hopeful=False)

    def hopeful(self, movement: Movement, now: Scenes) -> Update:
        return self._round_walls(movement, now.points[:, self._point], hopeful=True)

    def _round_walls(self, movement: Movement, goals: Array, hopeful: bool) -> Update:
        if not len(movement.bumps.places):
            return self._on_open_floor
        world, skills = self._world, self._world.skills
        goals = np.r_[goals, world.steps.before.points[:, self._point]]
        ground = Ground(skills, movement.visited, goals, movement.bumps)
        points, edges = ground.points() + world.entries.centre, ground.edges()
        chooser = Terrain(
            position=self._roles.position,
            goal=self._roles.goal,
            landmarks=len(points),
            edges=len(edges),
            spacing=ground.cell,
            lookahead=LOOKAHEAD * ground.cell,
            spot_radius=ground.cell,
            patience=patience(skills),
            escape=ESCAPE,
            reach=DISTANCES[-3] * skills.stride,
        )
        tensors = {
            "points": _pairs(points).astype(np.float32),
            "edges": edges,
            "costs": ground.costs(hopeful).astype(np.float32),
        }
        return replace(self._on_open_floor, chooser=chooser, chooser_tensors=tensors)


def table_roles(world: World, names: dict[int, str]) -> tuple[Roles, int | None] | None:
    """If a table will do: the fields' roles, and the number of any point that is its goal.

    `names` are those of the fields of at most two values, by their first place.
    """
    scene = world.entries.scene
    varying = [i for i in range(len(scene.points)) if i not in world.entries.fixed]
    if scene.others or scene.position not in names or len(varying) > 1 or world.reward.reads_speed:
        return None
    heading, wanted = (names[x[0]] if x else None for x in (scene.heading, scene.goal_heading))
    roles = Roles(names[scene.position], heading, None, wanted)
    if not varying:
        return None if wanted else (roles, None)
    point = scene.points[varying[0]]
    if point.moving or point.frame != "world" or point.x not in names or not world.relative:
        return None
    return roles._replace(goal=names[point.x]), varying[0]
