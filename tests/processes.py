"""Training in child processes, forked from one that has imported everything."""

import multiprocessing
import re
import time

from safetensors.torch import load_file
from tiny import CORRIDOR_RECIPE
from tiny_aims import AIMS_PHASE, CART_RECIPE, COMMANDED_PHASE, COMMANDED_RECIPE
from tiny_beacons import BEACONS_RECIPE, GOALS_PHASE
from tiny_goals import POINT_RECIPE, REPLAY_PHASE

from option_zoo.training.run import runner

if "forkserver" in multiprocessing.get_all_start_methods():
    CONTEXT = multiprocessing.get_context("forkserver")
    LAZY = ["torch._dynamo", "tensorboardX"]  # Or each child would import them as it trains.
    CONTEXT.set_forkserver_preload(["option_zoo.training", "pytest", *LAZY])
else:
    CONTEXT = multiprocessing.get_context("spawn")

_WARM = {"kind": "warm_start", "updates": 6, "batches_per_update": 2, "steps_per_batch": 10}
_FAMP = {"kind": "famp", "updates": 6, "tasks_per_update": 4, "tasks_per_pass": 1}
_FAMP |= {"learn_step_size": True, "start_learning_rate": 0.1, "clipped_epochs": 1}
_MOC = {"kind": "moc", "updates": 6, "episodes_per_update": 6}
_MLSH = {**_WARM, "kind": "mlsh", "warm_up_batches": 1}
_FLAT = {"updates": 6, "envs": 3, "epochs": 1, "minibatches": 2, "keep": [1]}
_FIXED_RECIPE = re.sub(
    "\ntermination = .*", '\ntermination = {kind = "fixed", steps = 3}', CORRIDOR_RECIPE
)
_MOTION_RECIPE = re.sub("\nsettings = .*", '\nmethod = "motion"', CORRIDOR_RECIPE)
FLAT_RECIPE = """\
name = "flat"
tasks = { env = "tiny:Corridor", train = [{ goal = 3.0 }] }

[[phases]]
kind = "ppo"
updates = 12
envs = 8
width = 16
minibatches = 2
learning_rate = 0.02
discount = 0.8
"""
_PLANAR_RECIPE = POINT_RECIPE.replace(
    "[model]", "env_kwargs = { size = 2 }\n[model]\ninitial_lean = 3"
)
# For each trainer, a recipe and the phases to run in place of its own.
SHORT = {
    "warm_start": (CORRIDOR_RECIPE, [{**_WARM, "minibatches": 2}]),
    "famp": (CORRIDOR_RECIPE, [{**_FAMP, "clipped_minibatch": 100}]),
    "sharpen": (CORRIDOR_RECIPE, [{"kind": "sharpen", "factor": 2}] * 6),
    "moc": (POINT_RECIPE, [_MOC]),
    "moc_replay": (POINT_RECIPE, [{**REPLAY_PHASE, "updates": 6, "rounds": 3, "capacity": 500}]),
    "moc_goals": (BEACONS_RECIPE, [{**GOALS_PHASE, "updates": 6, "rounds": 3, "capacity": 500}]),
    "survey": (
        _MOTION_RECIPE,
        [{"kind": "survey"}, {**_FAMP, "updates": 4, "tasks_per_update": 2}],
    ),
    "skill_model": (_PLANAR_RECIPE, [_MOC, {"kind": "skill_model", "steps": 800}]),
    "aims": (CART_RECIPE, [AIMS_PHASE]),
    "commanded": (COMMANDED_RECIPE, [COMMANDED_PHASE]),
    "iopg": (CORRIDOR_RECIPE, [{"kind": "iopg", "updates": 6, "episodes_per_task": 4}]),
    "mlsh": (_FIXED_RECIPE, [_MLSH]),
    "ppo": (FLAT_RECIPE, [{**_FLAT, "kind": "ppo"}]),
    "rl2": (FLAT_RECIPE, [{**_FLAT, "kind": "rl2", "memory": 4, "unroll": 8}]),
}


def train_short(kind, folder, seed=None, **arguments):
    (recipe := folder.with_suffix(".toml")).write_text(SHORT[kind][0])
    overrides = {"phases": SHORT[kind][1], **arguments.pop("overrides", {})}
    return runner.run_plan(
        *runner.read_plan(recipe, seed, overrides), folder, progress=False, **arguments
    )


def outcome(result):
    """The steps and the weights of a finished run."""
    if isinstance(result, runner.FlatRun):
        return result.steps, load_file(result.weights)
    return result.config.provenance.steps, result.model.state_dict()


def start(function, *arguments):
    process = CONTEXT.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
