"""A cart that is paid for moving at an assigned velocity: the least that the phase "aims" needs."""

import gymnasium as gym
import numpy as np


class Cart(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-2, 2, (1,))
    max_episode_steps, privileged_mirror = 20, (-1, -2)

    def __init__(self):
        self.aim, self.difficulty = np.zeros(1), 1.0

    @property
    def privileged(self):
        return np.r_[self._speed, self.aim]

    @property
    def reference(self):
        return 0.5 * self.aim  # Too slow, so that there is something left to learn.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._speed, self._steps = self.np_random.uniform(-1, 1, 1), 0
        return self._speed, {}

    def step(self, action):
        self._speed, self._steps = 0.5 * (self._speed + action), self._steps + 1
        reward = 1 - abs(self._speed - self.aim).item()
        return self._speed, reward, False, self._steps == self.max_episode_steps, {}


CART_RECIPE = """\
name = "cart"
tasks = { env = "tiny_aims:Cart" }

[model]
options = 3
fields = { speed = { stop = 1 } }
termination = { kind = "fixed", steps = 4 }
high_level = { kind = "mlp", inputs = [{ kind = "select", fields = ["speed"] }] }

[model.sub_policy]
kind = "shared"
hidden = [16]
activation = "relu"
normalize = true
vectors = [[0], [1], [-1]]
inputs = [
    { kind = "select", fields = ["speed"] },
    { kind = "last_action" },
    { kind = "clock", period = 4 },
    { kind = "history", frames = 2, of = { kind = "last_action" } },
]

[[phases]]
kind = "sharpen"
factor = 1
"""
AIMS_PHASE = {
    "kind": "aims",
    "updates": 6,
    "aims": [[0], [1], [-1]],
    "holds": [[3, 10]],
    "mirror": {
        "speed": [-1],
        "last_action": [-1],
        "clock": [-1, -2],
        "vector": [-1],
        "action": [-1],
    },
    "clone_steps": 5,
    "envs": 4,
    "steps_per_batch": 8,
    "batches_per_update": 2,
    "minibatches": 2,
    "critic_width": 16,
}


# One skill drives at any speed. The other may only creep, and is for a cart that is too fast.
COMMANDED_RECIPE = """\
name = "commanded"
tasks = { env = "tiny_aims:Cart" }
postures.slow = { options = ["rest", "go"], within.speed = [-1.6, 1.6], start.within.speed = [-1.2, 1.2] }
postures.any = { options = ["brake"], last_resort = true }

[model]
options = 3
option_names = ["rest", "go", "brake"]
fields = { speed = { stop = 1 } }
termination = { kind = "fixed", steps = 4 }
high_level = { kind = "mlp", inputs = [{ kind = "select", fields = ["speed"] }] }
rate_limits.brake = { max_change = 0.1, start = "speed" }

[model.sub_policy]
kind = "repertoire"
inputs = [{ kind = "select", fields = ["speed"] }, { kind = "last_action" }]
skills.drive = { hidden = [16], command = { low = [-1], high = [1] } }
skills.brake = { hidden = [8] }
options = [{ skill = "drive", command = [0] }, { skill = "drive", command = [1] }, { skill = "brake" }]

[[phases]]
kind = "sharpen"
factor = 1
"""  # noqa: E501
COMMANDED_PHASE = {k: v for k, v in AIMS_PHASE.items() if k != "aims"} | {
    "skill": "drive",
    "drawn": 0.7,
    "estimated": [0],
    "mirror": {"speed": [-1], "last_action": [-1], "command": [-1], "action": [-1]},
}
