"""Time and memory of `adapt` on one plain ant environment, beside the time inside `env.step`."""

import resource
import time
from typing import Any

import gymnasium as gym

import option_zoo

env = gym.make("option_zoo/AntMaze-v0", task=9)
options = option_zoo.load("antmaze-famp-3opt")
inside, step = 0.0, env.step


def timed_step(action: Any) -> Any:
    global inside
    began = time.perf_counter()
    result = step(action)
    inside += time.perf_counter() - began
    return result


env.step = timed_step
began = time.perf_counter()
policy = options.adapt(env, progress=False)
total = time.perf_counter() - began
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"{policy.history[-1]['steps']:,} steps in {total:.1f} s, {inside:.1f} s of it in env.step")
print(f"ratio {total / inside:.2f}, peak memory {megabytes:.0f} MB")
