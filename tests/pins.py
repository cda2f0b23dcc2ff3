"""What release 732f05f did, as functions that give the same on any later release.

`python tests/pins.py` records whatever `fixtures/pins` lacks. Never record a pin again.
"""

import inspect
import json
import tempfile
import typing
import warnings
from dataclasses import fields
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import typer.main
from processes import SHORT, outcome, train_short
from safetensors.numpy import load_file, save_file
from tiny import Corridor, left_and_right
from tiny_goals import Point, compass

import option_zoo
from option_zoo import Episodes, load, load_policy, make_env, methods
from option_zoo.cli import app
from option_zoo.training import train
from option_zoo.training.run.recipe import Recipe

FOLDER = Path(__file__).parent / "fixtures/pins"
ANT, TAXI = ("option_zoo/AntMaze-v0", {"task": 3}), ("option_zoo/Taxi-v0", {"task": 5})
CHECKPOINTS = {
    "antmaze-famp-3opt@v1": ANT,
    "antmaze-famp-3opt@v2": ANT,
    "antmaze-famp-3opt@v3": ANT,
    "antmaze-v5-famp-4opt@v1": ("AntMaze_UMaze-v5", {}),
    "fetchblocks-mocher-6opt@v1": ("option_zoo/FetchBlocks-v0", {}),
    "fetchpickandplace-mocher-3opt@v1": ("FetchPickAndPlace-v4", {}),
    "fetchpush-mocher-3opt@v1": ("FetchPush-v4", {}),
    "fetchreach-mocher-2opt@v1": ("FetchReach-v4", {}),
    "go2-famp-7opt@v1": ("option_zoo/Go2-v0", {}),
    "taxi-famp-4opt@v1": TAXI,
    "taxi-famp-4opt@v2": TAXI,
}
UPDATES = {
    "motion": "antmaze-famp-3opt@v2",
    "natural_gradient": "antmaze-famp-3opt@v1",
    "gradient": "taxi-famp-4opt@v1",
    "planner": "taxi-famp-4opt@v2",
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


def one_update(method):
    return load_policy(UPDATES[method]).update(batch(UPDATES[method])).high_level_weights()


def adaptation(method):
    if method == "planner":
        policy = load("taxi-famp-4opt@v2").adapt(environment(UPDATES[method]), episodes=4)
    elif method == "graph":
        env = Point(radius=0.3, length=60)
        policy = compass(env).adapt(env, episodes=6, method=methods.Graph(hold=5, trial_steps=30))
    elif method == "hindsight":
        settings = methods.Hindsight(patience=1, gradient_steps=6, episodes_per_update=4)
        policy = compass(Point()).adapt(Point(), episodes=12, method=settings)
    else:
        policy = left_and_right().adapt(Corridor(), episodes=8, method=method)
    history = [[row["episodes"], row["steps"], row["mean_return"]] for row in policy.history]
    return policy.high_level_weights() | {"history": np.float32(history)}


def run(kind):
    phases = [{**each, "updates": min(each.get("updates", 1), 2)} for each in SHORT[kind][1]]
    with tempfile.TemporaryDirectory() as folder:
        result = train_short(kind, Path(folder) / "run", overrides={"phases": phases})
        steps, weights = outcome(result)
    return {k: v for k, v in weights.items() if "critic" not in k} | {"steps": [steps]}


PINS = {f"actions-{source}": partial(actions, source) for source in CHECKPOINTS}
PINS |= {f"update-{method}": partial(one_update, method) for method in UPDATES}
PINS |= {f"adapt-{name}": partial(adaptation, name) for name in (*UPDATES, "graph", "hindsight")}
PINS |= {f"run-{kind}": partial(run, kind) for kind in SHORT}


def schema_keys(annotation, outer=()):
    """Every key that a schema takes, at any depth, as "Class.key = default"."""
    if annotation in outer:  # A feature may hold a feature.
        return
    outer = (*outer, annotation)
    for name, field in getattr(annotation, "model_fields", {}).items():
        default = "" if field.is_required() else field.get_default(call_default_factory=True)
        plain = isinstance(default, str | int | float | None)
        yield f"{annotation.__name__}.{name} = {default if plain else '...'}"
        yield from schema_keys(field.annotation, outer)
    kinds = vars(annotation).get("kinds", {}) if isinstance(annotation, type) else {}
    for inner in (*typing.get_args(annotation), *kinds.values()):
        yield from schema_keys(inner, outer)


def surface():
    """A line for each public name, argument, flag and recipe key."""
    lines, calls = {*option_zoo.__all__, *methods.__all__}, {"train": train}
    for name in option_zoo.__all__:
        if inspect.isfunction(thing := getattr(option_zoo, name)):
            calls[name] = thing
            continue
        if not inspect.isclass(thing):
            continue
        members = {
            *(k for c in thing.__mro__ if "option_zoo" in c.__module__ for k in vars(c)),
            *getattr(thing, "__dataclass_fields__", ()),
        }
        for member in (each for each in members if each[0] != "_"):
            lines.add(f"{name}.{member}")
            if inspect.isfunction(function := getattr(thing, member, None)):
                calls[f"{name}.{member}"] = function
    for name, function in calls.items():
        for i, each in enumerate(inspect.signature(function).parameters.values()):
            place = "keyword" if each.kind == each.KEYWORD_ONLY else i
            default = "" if each.default is each.empty else f" = {each.default!r}"
            lines.add(f"{name}({place}: {each.name}{default})")
    for name, command in typer.main.get_command(app).commands.items():
        lines |= {f"option-zoo {name} {p.opts[0]} = {p.default}" for p in command.params}
    for schema in (Recipe, *(getattr(methods, name) for name in methods.__all__)):
        lines |= set(schema_keys(schema))
    return sorted(lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore", option_zoo.OptionZooWarning)
    FOLDER.mkdir(exist_ok=True)
    for name, record in PINS.items():
        if not (path := FOLDER / f"{name}.safetensors").exists():
            save_file({k: np.ascontiguousarray(v) for k, v in record().items()}, path)
    if not (path := FOLDER / "surface.json").exists():
        path.write_text(json.dumps(surface(), indent=0) + "\n")
