"""Importing a module of the user's own, which they have named as `module:name`."""

import importlib
import sys
from pathlib import Path
from typing import Any

from option_zoo.base.errors import OptionZooError

# The attribute in which an environment that such a function made keeps its name and arguments.
ORIGIN = "_option_zoo_origin"


def imported(named: str, beside: Path = Path()) -> Any:
    """None if the module has no such name. It may also lie in `beside`, or in this folder."""
    module_name, _, name = named.partition(":")
    # The folders stay on the path: the module may import its neighbours when it is called.
    folders = map(str, dict.fromkeys([beside.resolve(), Path.cwd()]))
    sys.path += [folder for folder in folders if folder not in sys.path]
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (ImportError, TypeError, ValueError) as error:
        where = "in" if beside == Path() else "beside the recipe or in"
        raise OptionZooError(
            f"Cannot import {module_name!r} for {named!r}: {error}. "
            f"Install it, or put it {where} the working directory."
        ) from error
    return getattr(module, name, None)
