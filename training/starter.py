"""A commented recipe to start from, fitted to an environment's spaces."""

import json
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from string import Template
from typing import Any

from option_zoo.errors import OptionZooError
from option_zoo.model.spaces import action_of, entries_of
from option_zoo.robot import spaces_of, time_limit

from .family import Family

_TEMPLATE = Template("""\
# Train with: option-zoo train THIS_FILE --out runs/$name
name = "$name"
description = ""
seed = 0

[tasks]
# A Gymnasium id, or module:function. The module may lie beside this file.
env = $env
# Keyword arguments that every task shares.
env_kwargs = $kwargs
$limit
# One table of keyword arguments for each task, as in [{ speed = 1 }, { speed = -1 }].
# Options come to differ only where the tasks call for different things: list at least two.
train = [{}]
# Tune on validation tasks. Test tasks are only ever scored.
validation = []
test = []

[model]
options = 2
initial_std = 0.5
initial_termination = 0.1

# Named slices of the observation. Split them, so that the options read only the robot's body and
# the high-level policy reads the task: then the options carry over to new tasks.
[model.fields]
$fields

[model.sub_policy]
$deep
inputs = [{ kind = "select", fields = $names }]

[model.termination]
$shallow
inputs = [{ kind = "select", fields = $names }]

# The natural gradient needs this one to have no hidden layers.
[model.high_level]
$linear
inputs = [{ kind = "select", fields = $names }]

# What `adapt` does by default, and FAMP's inner step.
[adaptation]
method = "natural_gradient"
episodes = 20
settings = { episodes_per_update = 2, step_size = 1.0, ridge = 10.0, discount = 0.97 }

# PPO on shared options, with a high-level policy for each task. An update takes
# tasks × envs_per_task × steps_per_batch × batches_per_update steps.
[[phases]]
kind = "warm_start"
updates = 8
envs_per_task = 32
steps_per_batch = 64
batches_per_update = 64
termination_target = 0.1

# Meta-learning for the return after inner_steps updates of a fresh high-level policy.
[[phases]]
kind = "famp"
updates = 30
tasks_per_update = 6
inner_steps = 2
learning_rate = 0.0003
learn_step_size = true

# For `option-zoo benchmark`.
[benchmark]
episodes = [0, 20]
evaluation_episodes = 10

# Your words for the model card: a sentence for each option, and lists of sentences.
[card]
options = []
training = []
departures = ["A warm start comes before FAMP, and the inner step is a natural gradient."]
limits = []
""")


def starter_recipe(env_name: str, kwargs: Mapping[str, Any]) -> str:
    with closing(Family(env_name, kwargs).make({})) as env:
        (observations, actions), limit = spaces_of(env), time_limit(env)
    entries = entries_of(observations)
    action_of(actions)  # Refuses actions that we cannot produce.
    fields = {
        e.key or "observation": {**({"key": e.key} if e.key else {}), "start": 0, "stop": e.size}
        for e in entries
    }
    layers = {"deep": "hidden = [64, 64]\n", "shallow": "hidden = [32]\n", "linear": ""}
    networks = {k: f'kind = "mlp"\n{v}normalize = true\nclip = 5' for k, v in layers.items()}
    if len(entries) == 1 and entries[0].first is not None:
        networks = dict.fromkeys(layers, 'kind = "table"')
    return _TEMPLATE.substitute(
        name=re.sub(r"[^a-z0-9]+", "-", f"{Path(env_name).name.lower()}-famp").strip("-"),
        env=_toml(env_name),
        kwargs=_toml(kwargs),
        limit=f"# Episodes end by themselves after {limit} steps.\n# max_episode_steps = {limit}"
        if limit
        else "# The environment has no known time limit.\nmax_episode_steps = 1000",
        fields="\n".join(f"{_key(name)} = {_toml(field)}" for name, field in fields.items()),
        names=_toml(list(fields)),
        **networks,
    )


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    """A value on one line, which tomli-w does not offer."""
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {_toml(each)}" for key, each in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str | int | float):
        raise OptionZooError(f"A recipe cannot hold the value {value!r}.")
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
