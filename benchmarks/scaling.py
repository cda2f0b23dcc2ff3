"""Time and memory of a FAMP update on the ant as each size grows tenfold, and over long runs.

Each case runs in a process of its own. Memory is the peak above what it held before training.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from option_zoo.training.run import runner

FAMP = {"kind": "famp", "updates": 1, "tasks_per_update": 2, "inner_steps": 1}
USUAL = {
    "phases": [{**FAMP, "outer_episodes": 2, "env_kwargs": {"physics": "fast"}}],
    "adaptation.settings.episodes_per_update": 2,
    "model.option_names": [],
    "model.symmetry": None,  # It ties exactly three options.
    "model.high_level.inputs.0.grid": [7, 7],  # Or 30 options are more than 'motion' accepts.
}
TENFOLD = {
    "usual": {},
    "episode length": {},
    "episodes": {"adaptation.settings.episodes_per_update": 20, "phases.0.outer_episodes": 20},
    "tasks": {"phases.0.tasks_per_update": 20},
    "options": {"model.options": 30},
}
GOALS = {"episodes_per_update": 1}
LONG = {
    "warm_start": {"batches_per_update": 1, "tasks": [0, 1], "minibatches": 1},
    "famp": {"tasks_per_update": 2, "inner_steps": 1, "clipped_epochs": 1},
    "moc": {**GOALS, "epochs": 1},
    "moc_replay": {**GOALS, "rounds": 1, "capacity": 2000},
}


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def measure(name: str, kind: str, overrides: dict) -> tuple[float, float, list[float]]:
    """Processor seconds in updates, the peak, and the memory held before and after each update."""
    seconds, held, step = [], [], runner.TRAINERS[kind].step

    def watched(self, update, seed):
        held[:] = held or [megabytes()]
        began = time.process_time()
        figures = step(self, update, seed)
        seconds.append(time.process_time() - began)
        held.append(megabytes())
        return figures

    runner.TRAINERS[kind].step = watched
    with tempfile.TemporaryDirectory() as out:
        runner.train(name, out, overrides=overrides, progress=False)
    return sum(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - held[0], held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="short episodes and short runs")
    length, updates = (10, 3) if parser.parse_args().smoke else (1000, 300)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["option_zoo.training", "torch._dynamo", "gymnasium_robotics"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        usual = None
        for case, changes in TENFOLD.items():
            steps = 10 * length if case == "episode length" else length
            overrides = USUAL | changes | {"tasks.env_kwargs.max_episode_steps": steps}
            seconds, peak, _ = pool.apply(measure, ("antmaze-famp-3opt", "famp", overrides))
            usual = usual or (seconds, peak)
            print(
                f"{case}: {seconds:.1f} s (× {seconds / usual[0]:.1f}), "
                f"{peak:.0f} MB (× {peak / usual[1]:.1f})"
            )
        for kind, phase in LONG.items():
            name = "fetchreach-mocher-2opt" if kind.startswith("moc") else "taxi-famp-4opt"
            phases = [{"kind": kind, "updates": updates, **phase}]
            overrides = {"phases": phases, "tasks.max_episode_steps": 20}
            held = pool.apply(measure, (name, kind, overrides))[2]
            figures = (f"{held[n]:.0f} MB after {n} updates" for n in (updates // 3, updates))
            print(f"{kind}: {', '.join(figures)}")


if __name__ == "__main__":
    main()
