"""What every other room uses: errors, schemas, seeds, threads and progress bars."""

from option_zoo.base.arrays import Array
from option_zoo.base.errors import OptionZooError, suggest, warn, whole_number
from option_zoo.base.schema import Schema, parse

__all__ = ["Array", "OptionZooError", "Schema", "parse", "suggest", "warn", "whole_number"]
