"""The methods with which the FAMP paper compares its own."""

from . import flat, iopg, mlsh  # noqa: F401
