"""A tiny task for skills that have goals of their own, and are offered for each of two objects."""

import gymnasium as gym
import numpy as np


class Beacons(gym.Env):
    """A point on a line, and two beacons. With `alone`, the second is a copy of the first."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (3,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, alone=False):
        self._alone = alone

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._obs = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        self._obs[2] = self._obs[1 if self._alone else 2]
        return self._obs.copy(), {}

    def step(self, action):
        self._obs[0] += 0.3 * action[0]
        return self._obs.copy(), 0.0, False, False, {}


_GAPS = """[
    { kind = "difference", fields = ["a", "point"] },
    { kind = "difference", fields = ["b", "point"] },
]"""
_REPEATED = f'kind = "repeated"\ntimes = 2\nhidden = [16]\nnormalize = true\ninputs = {_GAPS}'
BEACONS_RECIPE = f"""\
name = "beacons"
tasks = {{ env = "tiny_beacons:Beacons", train = [{{ alone = true }}], max_episode_steps = 12 }}

[model]
options = 4
initial_std = 0.01
fields = {{ point = {{ stop = 1 }}, a = {{ start = 1, stop = 2 }}, b = {{ start = 2, stop = 3 }} }}
high_level = {{ kind = "mlp", inputs = {_GAPS} }}

[model.sub_policy]
{_REPEATED}

[model.termination]
{_REPEATED}
"""
_AT = {"field": "point", "at": "a", "within": 0.15, "reach": 2}
GOALS_PHASE = {
    "kind": "moc_goals",
    "goals": [{"conditions": [_AT]}, {"conditions": [_AT | {"offset": [0.6]}]}],
    "hindsight_field": "a",
    "updates": 10,
    "episodes_per_update": 10,
    "random_updates": 1,
    "rounds": 30,
    "batch_size": 64,
    "critic_width": 32,
    "learning_rate": 0.02,
    "target_rate": 0.3,
    "discount": 0.6,
    "capacity": 2000,
}
