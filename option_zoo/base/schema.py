"""The base of every configuration object, and validation errors in plain words."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from option_zoo.base.errors import OptionZooError, suggest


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
M = TypeVar("M", bound=BaseModel)


class Kinds(dict[str, type[S]]):
    """Schemas by their `kind`. A field that is annotated with `validator` takes any of them."""

    def add(self, schema: type[S]) -> None:
        kind = schema.model_fields["kind"].default
        if self.setdefault(kind, schema).__qualname__ != schema.__qualname__:
            raise OptionZooError(f"The kind {kind!r} is taken, by {self[kind].__name__}.")
        self[kind] = schema  # A notebook may define the same class again.

    @property
    def validator(self) -> BeforeValidator:
        return BeforeValidator(self.read)

    def read(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if not isinstance(kind := data.get("kind"), str) or kind not in self:
            raise ValueError(unknown_kind(kind, self))
        return self[kind].model_validate(data)


def unknown_kind(kind: Any, known: Iterable[str]) -> str:
    return (
        f"the kind {kind!r:.60} is not one of {', '.join(map(repr, known))}. Import the module "
        "that defines it or, if it comes from a newer release, upgrade option-zoo"
    )


def parse(schema: type[M], data: Any, source: str) -> M:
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
        if item["type"] not in ("missing", "value_error"):
            message += f", not {item['input']!r:.60}"
        ending = "" if message.endswith((".", "?")) else "."
        yield f"{where}: {message}{ending}" if where else f"{message}{ending}"
