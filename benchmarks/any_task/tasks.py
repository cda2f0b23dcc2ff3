"""Nine ordinary tasks for Gymnasium's own ant. The method 'general' was tuned on these."""

from importlib.resources import files
from typing import ClassVar

import gymnasium as gym
import mujoco
import numpy as np

DT = 0.05


def length(vector):
    return np.sqrt(np.square(vector).sum(-1))


class AntTask(gym.Env):
    """The ant on a plain, with AntMaze-v5's Dict, period and physics.

    `achieved_goal` is where the ant is, and `desired_goal` is zero in a task that has no goal.
    As in AntMaze, falling over does not end an episode.
    """

    dt = DT
    substeps = 5
    steps = 200
    extras: ClassVar = {}  # The sizes of the task's own entries.

    def __init__(self):
        spec = mujoco.MjSpec.from_file(str(files("gymnasium") / "envs/mujoco/assets/ant.xml"))
        self.furnish(spec)
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.qpos, self.qvel, self.xy = self.data.qpos, self.data.qvel, self.data.qpos[:2]
        sizes = {"observation": 105, "achieved_goal": 2, "desired_goal": 2} | self.extras
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for key, n in sizes.items()}
        )
        self.action_space = gym.spaces.Box(-1, 1, (8,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.qvel[:14] = self.np_random.normal(0, 0.1, 14)
        self.goal = np.zeros(2)
        self.begin(self.np_random)
        return self.observe(), {}

    def step(self, action):
        before = self.xy.copy()
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self.substeps)
        reward, terminated = self.judge(before)
        return self.observe(), float(reward), bool(terminated), False, {}

    def observe(self):
        body = np.zeros(105)  # The contact forces stay at zero, as in AntRoom.
        body[:13], body[13:27] = self.qpos[2:15], self.qvel[:14]
        common = {"achieved_goal": self.xy.copy(), "desired_goal": self.goal.copy()}
        return {"observation": body} | common | self.sense()

    def around(self, near, far):
        angle, distance = self.np_random.uniform((0, near), (2 * np.pi, far))
        return distance * np.array([np.cos(angle), np.sin(angle)])

    def furnish(self, spec):
        pass

    def sense(self):
        return {}


class Circle(AntTask):
    """Run anticlockwise round the origin. Pays the tangential speed / (1 + |radius - 4|)."""

    def begin(self, rng):
        self.xy[:] = self.around(0, 4)

    def judge(self, before):
        (x, y), (vx, vy), radius = self.xy, (self.xy - before) / DT, length(self.xy)
        return (x * vy - y * vx) / max(radius, 1e-6) / (1 + abs(radius - 4)), False


class GoalDense(AntTask):
    """Go to a goal 3 to 7 m away, and stay. Pays minus the distance."""

    steps = 150

    def begin(self, rng):
        self.xy[:] = rng.uniform(-3, 3, 2)
        self.goal = self.xy + self.around(3, 7)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -length(achieved_goal - desired_goal)

    def judge(self, before):
        return self.compute_reward(self.xy, self.goal, {}), False


class GoalSparse(GoalDense):
    """The same, but pays 1 for each step within 0.75 m, and otherwise nothing."""

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (length(achieved_goal - desired_goal) < 0.75).astype(float)


class Flee(AntTask):
    """A hunter walks at the ant at 1 m/s. Pays 1 a step, until within 0.8 m or 6 m out."""

    steps = 300
    extras: ClassVar = {"hunter": 2}

    def begin(self, rng):
        self.xy[:] = self.around(0, 2)
        self.hunter = self.xy + self.around(3, 5)

    def judge(self, before):
        gap = self.xy - self.hunter
        self.hunter = self.hunter + DT * gap / length(gap)
        return 1, length(gap) < 0.8 or length(self.xy) > 6

    def sense(self):
        return {"hunter": self.hunter.copy()}


class Patrol(AntTask):
    """Visit four fixed posts in a bow-tie order, seeing only which is next, as a one-hot.

    Pays the metres gained toward that post, and 5 on coming within 1 m of it.
    """

    steps = 300
    extras: ClassVar = {"next_post": 4}
    posts = np.array([(3, 3), (-3, -3), (3, -3), (-3, 3)], float)

    def begin(self, rng):
        self.xy[:] = rng.uniform(-2, 2, 2)
        self.next = int(rng.integers(4))

    def judge(self, before):
        post = self.posts[self.next]
        distance = length(post - self.xy)
        self.next = (self.next + int(distance < 1)) % 4
        return length(post - before) - distance + 5 * (distance < 1), False

    def sense(self):
        return {"next_post": np.eye(4)[self.next]}


class Zone(AntTask):
    """Reach (7, 0) from inside a C of unseen lava that opens to the west, away from the goal.

    Pays the metres gained. Lava pays -5 and arriving (1 m) pays 10, and either ends the episode.
    """

    steps = 300

    def begin(self, rng):
        self.xy[:] = rng.uniform(-0.5, 0.5, 2)
        self.goal = np.array([7.0, 0.0])

    def judge(self, before):
        x, y = self.xy[0], abs(self.xy[1])
        lava = -1 < x < 3.5 and y < 3.5 and (x > 1.5 or y > 1.5)
        distance = length(self.goal - self.xy)
        gained, arrived = length(self.goal - before) - distance, distance < 1
        return gained - 5 * lava + 10 * arrived, lava or arrived


class Gather(AntTask):
    """Six foods (+1) and six bombs (-1) in a 12 m square, taken within 0.8 m and then replaced.

    The ant senses where the nearest two of each are, relative to itself.
    """

    steps = 300
    extras: ClassVar = {"food": 4, "bombs": 4}

    def begin(self, rng):
        self.items = np.array([self.place() for _ in range(12)])

    def place(self):
        while length((spot := self.np_random.uniform(-6, 6, 2)) - self.xy) < 1.5:
            pass
        return spot

    def judge(self, before):
        taken = np.flatnonzero(length(self.items - self.xy) < 0.8)
        for item in taken:
            self.items[item] = self.place()
        return sum(1 if item < 6 else -1 for item in taken), False

    def sense(self):
        offsets = self.items - self.xy
        order = length(offsets).reshape(2, 6).argsort(1)
        return {"food": offsets[order[0, :2]].ravel(), "bombs": offsets[6 + order[1, :2]].ravel()}


class Push(AntTask):
    """Push a 1.5 m crate, which slides but does not turn, to a goal 3 to 4 m from it.

    Pays the metres that the crate gains, and a fifth of those that the ant gains on the crate.
    `achieved_goal` is the crate and `position` is the ant.
    """

    steps = 300
    extras: ClassVar = {"position": 2}

    def furnish(self, spec):
        crate = spec.worldbody.add_body(name="crate", pos=(0, 0, 0.65))
        for name, axis in (("crate_x", (1, 0, 0)), ("crate_y", (0, 1, 0))):
            slide = mujoco.mjtJoint.mjJNT_SLIDE
            crate.add_joint(name=name, type=slide, axis=axis, damping=1, armature=0, limited=False)
        box = mujoco.mjtGeom.mjGEOM_BOX
        crate.add_geom(type=box, size=(0.75, 0.75, 0.6), mass=0.2, conaffinity=1, contype=0)

    def begin(self, rng):
        self.crate = self.qpos[15:17]
        self.crate[:] = self.was = self.around(2.5, 3.5)
        self.goal = self.crate + self.around(3, 4)

    def judge(self, before):
        was, self.was = self.was, self.crate.copy()
        pushed = length(self.goal - was) - length(self.goal - self.crate)
        return pushed + 0.2 * (length(was - before) - length(self.crate - self.xy)), False

    def sense(self):
        return {"achieved_goal": self.crate.copy(), "position": self.xy.copy()}
