"""Training in child processes, forked from one that has imported everything."""

import multiprocessing
import time

from tiny import CORRIDOR_RECIPE
from tiny_goals import POINT_RECIPE, REPLAY_PHASE

from option_zoo.training import runner

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["option_zoo.training", "torch._dynamo"])

_WARM = {"kind": "warm_start", "updates": 6, "batches_per_update": 2, "steps_per_batch": 10}
_FAMP = {"kind": "famp", "updates": 6, "tasks_per_update": 4, "tasks_per_pass": 1}
_FAMP |= {"learn_step_size": True, "start_learning_rate": 0.1, "clipped_epochs": 1}
_MOC = {"kind": "moc", "updates": 6, "episodes_per_update": 6}
# For each trainer, a recipe and the phases to run in place of its own.
SHORT = {
    "warm_start": (CORRIDOR_RECIPE, [{**_WARM, "minibatches": 2}]),
    "famp": (CORRIDOR_RECIPE, [{**_FAMP, "clipped_minibatch": 100}]),
    "sharpen": (CORRIDOR_RECIPE, [{"kind": "sharpen", "factor": 2}] * 6),
    "moc": (POINT_RECIPE, [_MOC]),
    "moc_replay": (POINT_RECIPE, [{**REPLAY_PHASE, "updates": 6, "rounds": 3, "capacity": 500}]),
}


def train_short(kind, folder, **arguments):
    (recipe := folder.with_suffix(".toml")).write_text(SHORT[kind][0])
    overrides = {"phases": SHORT[kind][1], **arguments.pop("overrides", {})}
    return runner.train(recipe, folder, overrides=overrides, progress=False, **arguments)


def start(function, *arguments):
    process = CONTEXT.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
