"""Many copies of a legged robot, each under its own conditions: the physics and the sensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from mujoco.batch import Batch

from option_zoo.base import Array
from option_zoo.envs.divergence import guarded
from option_zoo.envs.legged.conditions import Conditions
from option_zoo.envs.legged.kerbs import PAVEMENTS, Kerbs
from option_zoo.envs.legged.robot import LeggedRobot, Scenery

# A motor gives its full torque up to this share of its rated speed, and none at that speed.
FULL_TORQUE_UNTIL = 0.45
_POSITIONS = mujoco.mjtStage.mjSTAGE_POS


def rotations(q: Array) -> Array:
    """[N, 3, 3] from quaternions, w first. Row 2 is the world's up in the body's frame."""
    w, x, y, z = q.T
    rows = [w * w + x * x - 0.5, x * y - w * z, x * z + w * y]
    rows += [x * y + w * z, w * w + y * y - 0.5, y * z - w * x]
    rows += [x * z - w * y, y * z + w * x, w * w + z * z - 0.5]
    return 2 * np.array(rows).T.reshape(-1, 3, 3)


def tilted(q: Array, angles: Array) -> Array:
    """After small turns [N, 2] about the world's x and y."""
    (w, x, y, z), (a, b) = q.T, angles.T / 2
    turned = np.array([w - a * x - b * y, x + a * w + b * z, y + b * w - a * z, z + a * y - b * x])
    return (turned / np.sqrt(1 + a * a + b * b)).T


class Bodies:
    """`drawn` holds the conditions that matter most, each from −1 to 1, for a critic to read.

    A slope is a tilt of gravity. A bump is a foot that grows, while it is in the air.
    `severity` scales the inclines and the kerbs that are drawn from then on.
    """

    def __init__(
        self, robot: LeggedRobot, count: int, conditions: Conditions, scenery: Scenery
    ) -> None:
        paved = conditions.kerbs[1] > 0
        self.robot, self.conditions, self.severity = robot, conditions, 1.0
        self.model = robot.build(scenery._replace(pavements=PAVEMENTS * paved))
        for name in robot.feet if conditions.rolling_friction else ():
            self.model.geom(name).condim = 6
        self.batch, model = Batch(self.model, count, 1), self.model
        self.qpos, self.qvel = self.batch.qpos, self.batch.qvel
        self.kerbs = Kerbs(self.batch, paved)
        self._geoms, self._links = self.batch.bind("geom_xpos"), self.batch.bind("xpos")
        joints = model.actuator_trnid[:, 0]
        self._angles, self._speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.limits = model.jnt_range[joints].T
        self._feet = [model.geom(name).id for name in robot.feet]
        self._knees = [model.body(name).id for name in robot.knees]
        self._substeps = round(robot.period / model.opt.timestep)
        self._radius, self._torque_limits = model.geom_size[self._feet, 0], self._own("forcerange")
        depth = math.ceil(conditions.delay[1] / robot.period - 1e-9) + 1
        self.targets = np.zeros((count, max(depth, 3), model.nu))  # The latest first.
        self._lags = np.zeros((count, self._substeps, 1), int)
        self._sizes = {"orientation": 2, "gyro": 3}
        self._sizes |= dict.fromkeys(("joint_angles", "joint_velocities"), model.nu)
        self._bias = {name: np.zeros((count, size)) for name, size in self._sizes.items()}
        self._slope, self._roughness = np.zeros((count, 2)), np.zeros((count, 1))
        self._bumps, self.drawn = np.zeros((count, len(self._feet))), np.zeros((count, 8))
        self.torques = np.zeros((count, self._substeps, model.nu))
        self.rng = np.random.default_rng()

    def _own(self, name: str) -> Array:
        return self.batch.expand(f"actuator_{name}")

    def spaces(self) -> tuple[dict[str, Any], gym.spaces.Box]:
        sizes = self._sizes | {"orientation": 4}
        boxes = {k: gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for k, n in sizes.items()}
        return boxes, gym.spaces.Box(*self.limits.astype(np.float32))

    @property
    def angles(self) -> Array:
        return self.qpos[:, self._angles]

    @property
    def speeds(self) -> Array:
        return self.qvel[:, self._speeds]

    @property
    def soles(self) -> Array:
        """[N, feet, 3], where a height of 0 touches the ground."""
        places = self._geoms[:, self._feet]
        places[..., 2] -= self._radius + self._bumps + self.kerbs.ground(places[..., 0])
        return places

    @property
    def knee_heights(self) -> Array:
        return self._links[:, self._knees, 2] - self.underfoot

    @property
    def underfoot(self) -> Array:
        """The ground's height under each foot."""
        return self.kerbs.ground(self._geoms[:, self._feet, 0])

    @property
    def height(self) -> Array:
        """The body's, above the ground that it stands on."""
        return self.qpos[:, 2] - self.underfoot.mean(1)

    def restart(
        self, envs: Array, rngs: Sequence[np.random.Generator], places: Array, untidy: float
    ) -> None:
        """Stand them at x, y and heading. `untidy` scales the disorder in joints and velocity."""

        def draw(*shape: int) -> Array:
            return np.array([rng.uniform(-1, 1, shape) for rng in rngs])

        self._vary(envs, draw)
        self.batch.reset(envs, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self.qpos[envs, :2], pose = places[:, :2], self.robot.pose
        self.qpos[envs, 3], self.qpos[envs, 6] = np.cos(places[:, 2] / 2), np.sin(places[:, 2] / 2)
        self.qpos[np.ix_(envs, self._angles)] = pose + 0.25 * untidy * draw(len(pose))
        self.qvel[envs, :6], self.targets[envs] = 0.3 * untidy * draw(6), pose
        self.batch.forward(envs, _POSITIONS)
        self.qpos[envs, 2] -= self.soles[envs, :, 2].min(1)
        self.kerbs.follow()
        self.batch.forward(envs, _POSITIONS)

    def lay(self, env: int, pose: Array) -> None:
        """Put one that has just been stood up in this pose, at the same place and turned alike."""
        qpos = self.qpos[env]
        mujoco.mju_mulQuat(qpos[3:7], qpos[3:7].copy(), pose[3:7])
        qpos[2], qpos[7:], self.qvel[env] = pose[2] + self.kerbs.heights[env], pose[7:], 0

    def hold_still(self, envs: Array) -> None:
        """Let the servos' targets start from where the joints have been put."""
        self.targets[envs] = self.angles[envs, None]
        self.batch.forward(envs, _POSITIONS)

    def _vary(self, envs: Array, draw: Callable[..., Array]) -> None:
        c, model, expand = self.conditions, self.model, self.batch.expand
        self.drawn[envs] = drawn = draw(8)
        grip, twist, load, stiffness, lag, drag, *_ = drawn.T[..., None]
        feet, dofs = np.ix_(envs, self._feet), np.ix_(envs, self._speeds)
        rubbing = model.dof_frictionloss[self._speeds] > 0
        for ends, name, at, share in (
            (c.friction, "geom_friction", (*feet, 0), grip),
            (c.torsional_friction, "geom_friction", (*feet, 1), twist),
            (c.softness, "geom_solref", (*feet, 0), draw(1)),
            (c.armature, "dof_armature", dofs, draw(model.nu)),
            (c.damping, "dof_damping", dofs, draw(1)),
            (c.joint_friction, "dof_frictionloss", (dofs[0], dofs[1][:, rubbing]), drag),
        ):
            if ends is not None:
                expand(name)[at] = np.interp(share, (-1, 1), ends)
        expand("body_mass")[envs] = model.body_mass * (1 + c.link_mass * draw(model.nbody))
        expand("body_mass")[envs, 1] += np.interp(load[:, 0], (-1, 1), c.payload)
        shift = np.hstack([drawn[:, 6:], draw(1)]) * c.centre_of_mass
        expand("body_ipos")[envs, 1] = model.body_ipos[1] + shift
        kp = model.actuator_gainprm[:, 0] * (1 + c.kp * (0.65 * stiffness + 0.35 * draw(model.nu)))
        self._own("gainprm")[envs, :, 0], self._own("biasprm")[envs, :, 1] = kp, -kp
        self._own("biasprm")[envs, :, 2] = model.actuator_biasprm[:, 2] * (
            1 + c.kd * draw(model.nu)
        )
        self._slope[envs] = c.slope * draw(2)
        self._vary_floor(envs, draw)
        up = rotations(tilted(np.tile([1.0, 0, 0, 0], (len(envs), 1)), self._slope[envs]))[:, 2]
        expand("opt.gravity")[envs] = model.opt.gravity[2] * up
        late = np.interp(lag, (-1, 1), c.delay) / model.opt.timestep
        waits = np.ceil((late.round() - np.arange(self._substeps)) / self._substeps)
        self._lags[envs, :, 0] = waits.clip(0, self.targets.shape[1] - 1)
        for name, size in c.bias.items():
            self._bias[name][envs] = size * draw(self._sizes[name])
        self._roughness[envs] = c.bumps * (2 * draw(1)).clip(0, 1)  # Half of the floors are flat.
        self._bumps[envs] = self._roughness[envs] * (draw(len(self._feet)) + 1) / 2
        if c.bumps:
            expand("geom_size")[:, self._feet, 0] = self._radius + self._bumps
        self.batch.set_const(envs)

    def _vary_floor(self, envs: Array, draw: Callable[..., Array]) -> None:
        c, frictions = self.conditions, self.batch.expand("geom_friction")

        def within(ends: tuple[float, float]) -> Array:
            return np.interp(draw(1), (-1, 1), ends)

        def present(share: float) -> Array:
            return (draw(1) < 2 * share - 1) * self.severity

        if c.rolling_friction:
            frictions[(*np.ix_(envs, self._feet), 2)] = within(c.rolling_friction)
        if c.floor_friction:
            frictions[envs, self.model.geom("floor").id, :1] = within(c.floor_friction)
        if c.incline[1] > 0:
            way, angle = np.pi * draw(1), present(c.incline_share) * within(c.incline)
            self._slope[envs] += 2 * np.tan(angle / 2) * np.hstack([np.cos(way), np.sin(way)])
            if c.incline_friction:
                inclined, grip = envs[angle[:, 0] > 0], within(c.incline_friction)[angle[:, 0] > 0]
                frictions[(*np.ix_(inclined, self._feet), 0)] = grip
                self.drawn[inclined, :1] = np.interp(grip, c.friction or (0, 1), (-1, 1))
        if self.kerbs.present:
            self.kerbs.heights[envs] = (present(c.kerb_share) * within(c.kerbs))[:, 0]

    def push(self, chances: Array | float, strength: float = 1.0) -> Array:
        """Shove some of them, with `chances` times the usual odds. Returns which."""
        c, rng = self.conditions, self.rng
        odds = chances * self.robot.period / c.push_interval * bool(c.push)
        envs = np.flatnonzero(rng.random(len(self.qpos)) < odds)
        if len(envs):
            size, angle = rng.uniform(0, (c.push * strength, 2 * np.pi), (len(envs), 2)).T
            spin = rng.uniform(-0.7, 0.7, (3, len(envs)))
            self.qvel[envs, :6] += (
                size * np.vstack([np.cos(angle), np.sin(angle), 0 * size, spin])
            ).T
        return envs

    def advance(self, targets: Array) -> Array:
        """One control period. Flags those that diverged."""
        self.targets[:, 1:] = self.targets[:, :-1]
        self.targets[:, 0] = targets.clip(*self.limits)
        sent = np.take_along_axis(self.targets, self._lags, 1) - self._bias["joint_angles"][:, None]
        used = (self.speeds / self.robot.rated_speeds)[..., None] * (-1, 1)
        left = ((1 - used) / (1 - FULL_TORQUE_UNTIL)).clip(0, 1)
        self._torque_limits[:] = self.model.actuator_forcerange * left
        if self.conditions.bumps:
            clear = self.soles[..., 2] + self._bumps > self._roughness + 0.01
            self._bumps[clear] = (self._roughness * self.rng.random(clear.shape))[clear]
            self.batch.expand("geom_size")[:, self._feet, 0] = self._radius + self._bumps
        self.kerbs.follow()
        record = {"actuator_force": self.torques}
        return guarded(
            self.batch, lambda: self.batch.rollout(self._substeps, sent, record=record, out=record)
        )

    def orientation(self) -> Array:
        """Relative to gravity."""
        return tilted(self.qpos[:, 3:7], self._slope)

    def sense(self) -> dict[str, Array]:
        errors = dict(self._bias)
        for name, size in self.conditions.noise.items():
            errors[name] = errors[name] + self.rng.uniform(-size, size, errors[name].shape)
        return {
            "orientation": tilted(self.qpos[:, 3:7], self._slope + errors["orientation"]),
            "gyro": self.qvel[:, 3:6] + errors["gyro"],
            "joint_angles": self.angles + errors["joint_angles"],
            "joint_velocities": self.speeds + errors["joint_velocities"],
        }
