"""What every other room uses: errors, schemas, seeds, threads and progress bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from option_zoo.base.arrays import Array
from option_zoo.base.errors import OptionZooError, suggest, warn, whole_number

__all__ = ["Array", "OptionZooError", "Schema", "parse", "suggest", "warn", "whole_number"]

if TYPE_CHECKING:
    from option_zoo.base.schema import Schema, parse
else:

    def __getattr__(name: str) -> Any:
        """Schemas need pydantic, which a robot's own computer may lack."""
        if name in ("Schema", "parse"):
            return getattr(import_module("option_zoo.base.schema"), name)
        raise AttributeError(f"module 'option_zoo.base' has no attribute {name!r}")
