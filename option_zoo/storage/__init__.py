"""Checkpoint folders, the bundled zoo and model cards. Nothing here knows an algorithm."""

import option_zoo.runtime  # noqa: F401  (A config cannot be read before its kinds are known.)
