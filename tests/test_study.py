"""The FAMP study's saved runs are whole, and its intervals are right."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def study(monkeypatch):
    """Imports one of the study's modules."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks/famp_study")
    return import_module


def test_every_entry_has_a_curve_for_each_seed_and_group(study):
    wanted = [
        (name, seed, group)
        for name, entry in study("entries").ENTRIES.items()
        for seed in entry.seeds
        for group in entry.domain.groups
    ]
    assert sorted(curve[:3] for curve in study("saved").read_curves()) == sorted(wanted)


def test_intervals_against_known_answers(study):
    interval = study("report").interval
    # One resample of three in 27 is all the least value, which is more than 2.5% of them.
    assert interval([1, 2, 6]) == (1, 6)
    # The mean of 100 signs has a standard deviation of 0.1, and is close to normal.
    assert interval(np.resize([-1, 1], 100)) == pytest.approx((-0.196, 0.196), abs=0.02)
