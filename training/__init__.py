"""Learning options from a recipe."""

from .runner import train

__all__ = ["train"]
