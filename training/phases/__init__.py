"""The phases that train options. A new one is a file and a name in the line below."""

from . import aims, famp, moc, moc_goals, moc_replay, sharpen, survey, warm_start  # noqa: F401
