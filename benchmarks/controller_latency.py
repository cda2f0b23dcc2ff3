"""One step of the ant's controller on one thread: onnxruntime against predict."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import option_zoo
from option_zoo.base.process import own_settings
from option_zoo.hardware.session import open_session

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--smoke", action="store_true", help="on short episodes")
length = 20 if parser.parse_args().smoke else 1000

env = option_zoo.make_env("option_zoo/AntMaze-v0", task=9, max_episode_steps=length)
policy = option_zoo.load("antmaze-famp-3opt").adapt(env, episodes=8, progress=False)
observations = policy.evaluate(env, episodes=1).episodes.observations[:, None]
with tempfile.TemporaryDirectory() as folder:
    policy.export_onnx(path := Path(folder) / "controller.onnx")
    session = open_session(path.read_bytes())
    print(f"file: {path.stat().st_size / 1000:.0f} kB")

steps = {
    "onnxruntime": lambda obs, state: session.run(None, {"obs": obs, "state": state})[1],
    "predict": lambda obs, state: policy.predict(obs, state, deterministic=True)[1],
}
times: dict[str, list[float]] = {name: [] for name in steps}
with own_settings():
    for _ in range(11):  # In turns, so that both meet the same load on the machine.
        for name, run in steps.items():
            state = np.zeros(session.get_inputs()[1].shape, np.float32)
            for obs in observations:
                began = time.perf_counter()
                state = run(obs, state)
                times[name].append(1e6 * (time.perf_counter() - began))
figures = {name: np.percentile(each[length:], [50, 99, 100]) for name, each in times.items()}
for name, (median, p99, most) in figures.items():
    print(f"{name}: median {median:.0f} µs, p99 {p99:.0f} µs, maximum {most:.0f} µs")
print(f"ratio of medians: {figures['predict'][0] / figures['onnxruntime'][0]:.1f}")
