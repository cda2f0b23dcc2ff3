"""The base of every configuration object, and validation errors in plain words."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from option_zoo.errors import OptionZooError, suggest


class Schema(BaseModel):
    """Frozen, finite, and with no keys but its own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return data

    def replace(self: "S", **changes: Any) -> "S":
        """A validated copy with some values changed."""
        return parse(type(self), {**dict(self), **changes}, "The new settings")


S = TypeVar("S", bound=Schema)


def parse(schema: type[S], data: Any, source: str) -> S:
    """Validate `data`, naming `source` and each bad key on failure."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        problems = list(_problems(error))[:5]
        raise OptionZooError(f"{source} cannot be used. " + " ".join(problems)) from None


def _problems(error: ValidationError) -> Iterator[str]:
    for item in error.errors():
        where = ".".join(map(str, item["loc"]))
        message = item["msg"].removeprefix("Value error, ")
        if item["type"] == "union_tag_invalid":
            message = (
                f"{item['ctx']['tag']!r} is not one of {item['ctx']['expected_tags']}. "
                "If it comes from a newer release, upgrade option-zoo"
            )
        elif item["type"] not in ("missing", "value_error"):
            message += f", not {item['input']!r:.60}"
        ending = "" if message.endswith((".", "?")) else "."
        yield f"{where}: {message}{ending}" if where else f"{message}{ending}"
