"""Checkpoint folders, the bundled zoo and model cards. Nothing here knows an algorithm."""
