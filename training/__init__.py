"""Learning options from a recipe."""

from . import baselines, phases  # noqa: F401  (Importing a phase lets recipes name it.)
from .run.runner import train

__all__ = ["train"]
