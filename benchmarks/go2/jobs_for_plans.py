"""Jobs on which `plan` is scored, as the owner of a Go2 would write them."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import scipy.ndimage
import yaml
from PIL import Image

import option_zoo

GO2 = "option_zoo/Go2-v0"
CONDITIONS = {"plain": None, "loaded": {"payload": 5, "delay": 0.04}}


def unbounded(size):
    return gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)


class Dock(gym.Wrapper):
    """A pose 1 to 3 m away. Success is to be within 0.15 m and 15° for the last 2 s of 20."""

    def __init__(self, conditions=None):
        settings = {"continuing_task": True, "seconds": 20, "distance": [1, 3]}
        super().__init__(option_zoo.make_env(GO2, conditions=conditions, **settings))
        spaces = {**self.env.observation_space.spaces, "desired_heading": unbounded(1)}
        self.observation_space = gym.spaces.Dict(spaces)

    def reset(self, **arguments):
        obs, _ = self.env.reset(**arguments)
        self._heading, self._docked = self.np_random.uniform(-np.pi, np.pi, 1), 0
        return obs | {"desired_heading": self._heading}, {}

    def step(self, action):
        obs, _, fallen, truncated, _ = self.env.step(action)
        distance = np.linalg.norm(obs["desired_goal"] - obs["achieved_goal"])
        turn = np.angle(np.exp(1j * (self._heading - obs["heading"]))).item()
        inside = distance < 0.15 and abs(turn) < np.radians(15)
        self._docked = (self._docked + 1) * inside
        info = {"is_success": self._docked >= 100 and not fallen}
        return obs | {"desired_heading": self._heading}, float(inside), fallen, truncated, info


def random_maze(seed, side=6):
    """Walls go in at random wherever there is a square of four free cells, if all stay joined."""
    rng = np.random.default_rng(seed)
    free = np.pad(np.ones((side, side), bool), 1)
    for row, column in 1 + rng.permutation(list(np.ndindex(side, side))):
        if scipy.ndimage.binary_opening(free, np.ones((2, 2)))[row, column]:
            free[row, column] = False
            free[row, column] = scipy.ndimage.label(free)[1] != 1
    return (~free).astype(int).tolist()


def write_map(cells, folder, cell=1.5, resolution=0.05):
    """As map_saver would. Returns the path of the YAML file."""
    pixels = np.kron(1 - np.array(cells), np.ones((round(cell / resolution),) * 2))
    Image.fromarray((254 * pixels).astype(np.uint8)).save(Path(folder, "maze.pgm"))
    origin = [-cell * len(cells[0]) / 2, -cell * len(cells) / 2, 0]
    keys = {"image": "maze.pgm", "resolution": resolution, "origin": origin, "negate": 0}
    path = Path(folder, "maze.yaml")
    path.write_text(yaml.safe_dump(keys | {"occupied_thresh": 0.65, "free_thresh": 0.196}))
    return path


def make(task, conditions, seed, folder):
    """The environment, and the map of its walls if it has any."""
    if task == "dock":
        return Dock(conditions), None
    cells = random_maze(seed)
    return option_zoo.make_env(GO2, maze_map=cells, conditions=conditions), write_map(cells, folder)
