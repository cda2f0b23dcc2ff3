"""The actions of each checkpoint, which must be the same on any later release.

`python tests/pins.py` records whatever `fixtures/pins` lacks. Never record a pin again.
"""

import warnings
from dataclasses import fields
from pathlib import Path

import gymnasium as gym
import numpy as np
from safetensors.numpy import load_file, save_file

import option_zoo
from option_zoo import Episodes, load, load_policy, make_env

FOLDER = Path(__file__).parent / "fixtures/pins"
ANT, TAXI = ("option_zoo/AntMaze-v0", {"task": 3}), ("option_zoo/Taxi-v0", {"task": 5})
CHECKPOINTS = {
    "antmaze-famp-3opt@v1": ANT,
    "antmaze-famp-3opt@v2": ANT,
    "antmaze-famp-3opt@v3": ANT,
    "antmaze-famp-3opt@v4": ANT,
    "antmaze-v5-famp-4opt@v1": ("AntMaze_UMaze-v5", {}),
    "antmaze-v5-famp-4opt@v2": ("AntMaze_UMaze-v5", {}),
    "fetchblocks-mocher-6opt@v1": ("option_zoo/FetchBlocks-v0", {}),
    "fetchpickandplace-mocher-3opt@v1": ("FetchPickAndPlace-v4", {}),
    "fetchpush-mocher-3opt@v1": ("FetchPush-v4", {}),
    "fetchreach-mocher-2opt@v1": ("FetchReach-v4", {}),
    "go2-famp-11opt@v1": ("option_zoo/Go2-v0", {"fallen": 0.5}),
    "go2-famp-7opt@v1": ("option_zoo/Go2-v0", {}),
    "go2-famp-7opt@v2": ("option_zoo/Go2-v0", {}),
    "taxi-famp-4opt@v1": TAXI,
    "taxi-famp-4opt@v2": TAXI,
}


def environment(source):
    name, kwargs = CHECKPOINTS[source]
    return make_env(name, **kwargs)


def batch(source):
    """Stored, since a simulator's last digits differ between machines."""
    path = FOLDER / f"batch-{source}.safetensors"
    if not path.exists():
        result = load_policy(source).evaluate(environment(source), episodes=2, max_episode_steps=60)
        names = (each.name for each in fields(Episodes) if each.name != "infos")
        save_file({name: getattr(result.episodes, name) for name in names}, path)
    return Episodes(**load_file(path))


def actions(source):
    space, policy, found = environment(source).observation_space, load_policy(source), {}
    size, recalled = gym.spaces.flatdim(space), policy.config.architecture.recalled
    observations = [gym.spaces.unflatten(space, x[:size]) for x in batch(source).observations]
    policy.seed(0)
    for name in ("deterministic", "sampled"):
        state, steps = None, []
        for obs in observations:
            action, state = policy.predict(obs, state, deterministic=name != "sampled")
            steps.append(np.append(action, state[:, : state.shape[1] - recalled]))
        found[name] = np.float32(steps)
    return found | {"termination": load(source).termination(observations[7])}


if __name__ == "__main__":
    warnings.simplefilter("ignore", option_zoo.OptionZooWarning)
    FOLDER.mkdir(exist_ok=True)
    for source in CHECKPOINTS:
        if not (path := FOLDER / f"actions-{source}.safetensors").exists():
            save_file({k: np.ascontiguousarray(v) for k, v in actions(source).items()}, path)
