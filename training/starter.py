"""A commented recipe to start from, fitted to an environment's spaces."""

import json
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from string import Template
from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.envs.goals import Goals
from option_zoo.envs.introspection import spaces_of, time_limit
from option_zoo.runtime.heads import action_of
from option_zoo.spec.spaces import entries_of

from .base.family import Family

_TEMPLATES = Path(__file__).parent / "starters"


def starter_recipe(algorithm: str, env_name: str, kwargs: Mapping[str, Any]) -> str:
    with closing(Family(env_name, kwargs).make({})) as env:
        (observations, actions), limit = spaces_of(env), time_limit(env)
        if algorithm == "moc-her":
            Goals(env, "MOC-HER")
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
    template = Template((_TEMPLATES / f"{algorithm}.toml.in").read_text("utf-8"))
    return template.substitute(
        name=re.sub(r"[^a-z0-9]+", "-", f"{Path(env_name).name.lower()}-{algorithm}").strip("-"),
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
