"""`settings`: the keys of methods and recipes, printed from their schemas.

A key's meaning is the docstring under its field or, for recipes, its entry in training/keys.toml.
"""

import inspect
import json
import textwrap
import tomllib
import typing
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from option_zoo.base import OptionZooError, Schema, suggest
from option_zoo.cli.arguments import Json, report
from option_zoo.runtime.spec.parts import Feature, Network, Termination

WIDTH = 100


def settings(
    name: Annotated[
        str | None, typer.Argument(help="A method, 'recipe', or a kind of phase or part.")
    ] = None,
    json: Json = False,
) -> None:
    """Print the settings of a method or the keys of a recipe. With no name, list the names."""
    groups = schemas()
    if name is None:
        names = {title: list(group) for title, group in groups.items()}
        lines = [f"{title}: {', '.join(group)}" for title, group in names.items()]
        report(names, json, "\n".join(lines))
        return
    known = {key: schema for group in groups.values() for key, schema in group.items()}
    if name not in known:
        raise OptionZooError(f"Nothing called {name!r} has settings. {suggest(name, known)}")
    summary, keys = summary_of(known[name]), list(keys_of(known[name]))
    lines = [textwrap.fill(summary, WIDTH), "", *map(_as_text, keys)]
    report({"name": name, "summary": summary, "keys": keys}, json, "\n".join(lines))


def schemas() -> dict[str, dict[str, type[Schema]]]:
    """All that has settings, by its name, under a title for its sort."""
    from option_zoo.methods import METHODS
    from option_zoo.training.base.trainer import Phase
    from option_zoo.training.run.recipe import Recipe

    groups: dict[str, Any] = {
        "Methods": METHODS,
        "Recipes": {"recipe": Recipe},
        "Phases": Phase.kinds,
        "Networks": Network.kinds,
        "Terminations": Termination.kinds,
        "Inputs": Feature.kinds,
    }
    internal = _meanings()["internal"]
    return {
        title: {name: group[name] for name in sorted(group) if name not in internal}
        for title, group in groups.items()
    }


@cache
def _meanings() -> dict[str, Any]:
    return tomllib.loads((files("option_zoo.training") / "keys.toml").read_text("utf-8"))


def summary_of(schema: type[Schema]) -> str:
    written = _meanings().get(schema.__name__, {}).get("_")
    return written or " ".join(inspect.cleandoc(schema.__doc__ or "").split())


def keys_of(schema: type[Schema], prefix: str = "") -> Iterator[dict[str, Any]]:
    """Each key with its default and meaning, and then the keys of any table that it holds."""
    for name, field in schema.model_fields.items():
        if name == "kind":
            continue
        key = {"key": prefix + name, "required": field.is_required()}
        yield key | {"default": _default(field), "meaning": _meaning(schema, name)}
        for step, inner in _tables_in(field.annotation):
            yield from keys_of(inner, f"{prefix}{name}.{step}")


def _default(field: FieldInfo) -> Any:
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    return {} if isinstance(value, Schema) else to_jsonable_python(value)


def _meaning(schema: type[Schema], name: str) -> str:
    """The nearest one, since a subclass may give a field another default and no new meaning."""
    for base in schema.__mro__:
        field = base.model_fields.get(name) if issubclass(base, Schema) else None
        written = _meanings().get(base.__name__, {}).get(name)
        if meaning := (field and field.description) or written:
            return " ".join(meaning.split())
    return ""


def _tables_in(annotation: Any, step: str = "") -> Iterator[tuple[str, type[Schema]]]:
    """The schemas in an annotation, each after its part of a dotted key. Kinds stand apart."""
    origin = typing.get_origin(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Schema):
        if not hasattr(annotation, "kinds"):
            yield step, annotation
        return
    for argument in typing.get_args(annotation):
        yield from _tables_in(argument, step + {dict: "NAME.", tuple: "N."}.get(origin, ""))


def _as_text(key: dict[str, Any]) -> str:
    if key["required"]:
        default = " (required)"
    else:
        default = "" if key["default"] in (None, {}) else f" = {json.dumps(key['default'])}"
    meaning = textwrap.fill(key["meaning"], WIDTH, initial_indent="    ", subsequent_indent="    ")
    return f"{key['key']}{default}\n{meaning}"
