"""A commented recipe to start from, fitted to an environment's spaces."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from string import Template
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.rollout.goals import KEYS, Goals
from option_zoo.rollout.introspection import spaces_of, time_limit
from option_zoo.runtime.heads import action_of
from option_zoo.runtime.spec.spaces import entries_of

from .base.family import Family, Task

_TEMPLATES = Path(__file__).parent / "starters"
_PLANNER = 'method = "planner"\nepisodes = 300\nsettings = { discount = 0.98 }'
# Copies of the environment that the warm start steps, over all tasks.
ENVS = 64
MOST_OPTIONS, MOST_PLANNED_STATES = 6, 600


def starter_recipe(
    algorithm: str,
    env_name: str,
    kwargs: Mapping[str, Any],
    tasks: Sequence[Task] = (),
    validation: Sequence[Task] = (),
) -> str:
    family, tasks = Family(env_name, kwargs), tasks or [{}]
    with closing(family.make(tasks[0])) as env:
        (observations, actions), limit = spaces_of(env), time_limit(env)
        if algorithm == "moc-her":
            Goals(env, "MOC-HER")
    for task in (*tasks[1:], *validation):  # A mistyped keyword shows now.
        family.make(task).close()
    entries, head = entries_of(observations), action_of(actions)
    fields: dict[str, Any] = {
        e.key or "observation": {**({"key": e.key} if e.key else {}), "start": 0, "stop": e.size}
        for e in entries
    }
    layers = {"deep": "hidden = [64, 64]\n", "shallow": "hidden = [32]\n", "linear": ""}
    networks = {k: f'kind = "mlp"\n{v}normalize = true\nclip = 5' for k, v in layers.items()}
    if table := len(entries) == 1 and entries[0].first is not None:
        networks = dict.fromkeys(layers, 'kind = "table"')
    body = choosing = [{"kind": "select", "fields": list(fields)}]
    options = head.choices or len(tasks)
    if len({fields[key]["stop"] if key in fields else -i for i, key in enumerate(KEYS)}) == 1:
        body = [{"kind": "select", "fields": [x for x in fields if x not in KEYS] or [KEYS[0]]}]
        choosing = [*body, {"kind": "difference", "fields": KEYS[::-1]}]
        options = head.choices or 2 * min(head.size, fields[KEYS[0]]["stop"])
    planned = table and head.choices and entries[0].size <= MOST_PLANNED_STATES
    replayed = not head.choices and head.bounded().all()
    return Template(_template(algorithm)).substitute(
        phase=_template("moc_replay" if replayed else "moc").rstrip(),
        name=re.sub(r"[^a-z0-9]+", "-", f"{Path(env_name).name.lower()}-{algorithm}").strip("-"),
        env=_toml(env_name),
        kwargs=_toml(kwargs),
        limit=f"# Episodes end by themselves after {limit} steps.\n# max_episode_steps = {limit}"
        if limit
        else "# The environment has no known time limit.\nmax_episode_steps = 1000",
        train=_toml(tasks),
        validation=_toml(validation),
        options=min(max(options, 2), MOST_OPTIONS),
        lean=2.0 if head.choices else 0.5,
        # Discrete actions, and steps toward a goal, are often right for one step only.
        termination=0.5 if head.choices or body is not choosing else 0.2,
        fields="\n".join(f"{_key(name)} = {_toml(field)}" for name, field in fields.items()),
        body=_toml(body),
        choosing=_toml(choosing),
        adaptation=_PLANNER if planned else 'method = "general"',
        envs_per_task=math.ceil(ENVS / len(tasks)),
        deterministic=_toml(not head.choices),
        **networks,
    )


def _template(name: str) -> str:
    return (_TEMPLATES / f"{name}.toml.in").read_text("utf-8")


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
