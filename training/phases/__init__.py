"""The phases that train options. A new one is a file and a name in the import below."""

from . import aims, famp, moc, moc_goals, moc_replay, sharpen, skill_model, survey, warm_start  # noqa: F401
