"""antmaze-v5-famp-4opt beyond its card. Give `overhead`, `export` or `terminations`."""

import resource
import sys
import tempfile
import time

import numpy as np

import option_zoo
from option_zoo.model.config import FixedLength
from option_zoo.model.hierarchy import OptionsModel

OPTIONS, SEEDS = option_zoo.load("antmaze-v5-famp-4opt"), (100, 101, 102)
MEDIUM, LARGE = "AntMaze_Medium-v5", "AntMaze_Large-v5"
# Ending at the first success changes no score, and saves most of the steps.
SCORING = option_zoo.make_env(MEDIUM, continuing_task=False)


def tenfold_maze() -> list[list[int]]:
    """30 × 36 cells, where Large has 9 × 12: pillars, with a quarter of the gaps shut."""
    rows, columns = np.indices((30, 36))
    gaps = (rows + columns) % 2 * (np.random.default_rng(0).random(rows.shape) < 0.25)
    walls = np.maximum((rows % 2 == 0) * (columns % 2 == 0), gaps)
    walls[[0, -1]] = walls[:, [0, -1]] = 1
    return walls.astype(int).tolist()


def overhead() -> None:
    for name, steps, kwargs in (
        ("Large", 40_000, {}),
        ("Tenfold", 60_000, {"maze_map": tenfold_maze()}),
    ):
        env, inside = option_zoo.make_env(LARGE, **kwargs), [0.0]

        def timed_step(action, step=env.step, inside=inside):
            began = time.thread_time()
            result = step(action)
            inside[0] += time.thread_time() - began
            return result

        env.step, began = timed_step, time.thread_time()
        policy = OPTIONS.adapt(env, steps=steps, seed=100, progress=False)
        total = time.thread_time() - began
        print(
            f"{name}: {steps:,} steps and {len(policy.model.graph.points)} landmarks in "
            f"{total:.0f} s, {total / inside[0]:.2f} times the time in env.step; peak "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
        )


def adapted(options: option_zoo.Options, seed: int) -> option_zoo.Policy:
    return options.adapt(option_zoo.make_env(MEDIUM), steps=10_000, seed=seed, progress=False)


def export() -> None:
    """To set beside the card's figures for Medium after 10,000 steps."""
    for seed in SEEDS:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            adapted(OPTIONS, seed).export_onnx(file.name)
            result = option_zoo.evaluate_onnx(file.name, SCORING, episodes=100, seed=1000)
        print(f"seed {seed}: the file alone succeeds in {result.success_rate:.0%}", flush=True)


def terminations() -> None:
    """The same sub-policies, ending every 2 steps: about as often as the learned ones do."""
    layout = OPTIONS.model.architecture.replace(termination=FixedLength(steps=2))
    model = OptionsModel(layout)
    model.load_state_dict(OPTIONS.model.state_dict(), strict=False)
    for seed in SEEDS:
        policy = adapted(
            option_zoo.Options(OPTIONS.config.replace(architecture=layout), model), seed
        )
        result = policy.evaluate(SCORING, episodes=100, seed=1000, deterministic=True)
        print(f"seed {seed}: {result.success_rate:.0%} with options of fixed length", flush=True)


{"overhead": overhead, "export": export, "terminations": terminations}[sys.argv[1]]()
