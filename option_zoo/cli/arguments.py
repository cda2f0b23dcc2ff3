"""Arguments and output that commands share."""

import ast
import json
import tomllib
from contextlib import suppress
from typing import Annotated, Any

import typer

from option_zoo.base import OptionZooError
from option_zoo.base.errors import printable

Source = Annotated[
    str, typer.Argument(help="A name in the zoo, NAME@vN, a folder, or hf://OWNER/REPO[@vN].")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress bar.")]
EnvId = Annotated[
    str | None,
    typer.Option(
        "--env", help="A Gymnasium id or MODULE:FUNCTION. Default: the one it was made on."
    ),
]
EnvArgs = Annotated[
    list[str] | None,
    typer.Option("--env-arg", metavar="KEY=VALUE", help="An argument for the environment."),
]
Task = Annotated[int | None, typer.Option(help="Short for --env-arg task=N.")]
AllowImport = Annotated[
    bool,
    typer.Option(
        "--allow-import",
        help="Let the model's recipe or environment import its module, or read its files.",
    ),
]
ControlPeriod = Annotated[
    float | None,
    typer.Option(help="Accept an environment with this period, in seconds, and not the options'."),
]
ActionLimits = Annotated[
    str | None,
    typer.Option(help="What other limits mean: clip (the same units) or rescale (the same range)."),
]
MaxEpisodeSteps = Annotated[int | None, typer.Option(help="Cut episodes at this length.")]


def key_values(settings: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs. A value is read as TOML or as a Python literal, or else as text."""
    parsed: dict[str, Any] = {}
    for setting in settings or ():
        key, equals, text = map(str.strip, setting.partition("="))
        if not (key and equals):
            raise OptionZooError(f"Expected KEY=VALUE, not {setting!r}.")
        parsed[key] = text
        with suppress(ValueError, SyntaxError):
            parsed[key] = ast.literal_eval(text)
        with suppress(ValueError):
            parsed[key] = tomllib.loads(f"value = {text}")["value"]
    return parsed


def refuse_flags(values: dict[str, Any], when: str) -> None:
    """A flag that would be ignored is a mistake."""
    for name, value in values.items():
        if value is not None:
            raise OptionZooError(f"--{name} has no meaning {when}.")


def words(text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]


def numbers(flag: str, text: str | None) -> list[int]:
    try:
        return [int(word) for word in words(text)]
    except ValueError:
        raise OptionZooError(f"{flag} takes whole numbers, as in 0,8,20; not {text!r}.") from None


def report(data: Any, as_json: bool, text: str) -> None:
    print(json.dumps(data, indent=2) if as_json else printable(text))


def columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def records(rows: list[dict[str, str]]) -> str:
    header = list(dict.fromkeys(key for row in rows for key in row))
    return columns([header, *([row.get(key, "") for key in header] for row in rows)])
