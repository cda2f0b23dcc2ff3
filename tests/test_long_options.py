"""The method 'general' where options last much longer than it holds them, or change nothing."""

import numpy as np
import pytest
from tiny import Corridor, left_and_right

from option_zoo.methods.general.values import WIDENING, OptionValues
from option_zoo.methods.general.windows import Windows
from option_zoo.runtime.geometry import Geometry


def fitted_gap(after, switch):
    """One state. Option 0 pays 1 a step and option 1 nothing, at a discount of 0.8."""
    episodes = left_and_right().adapt(Corridor(), episodes=0).evaluate(Corridor()).episodes
    values, rng = (
        OptionValues(Geometry(fields=("x",), values=(0,)), 1, 2, 8),
        np.random.default_rng(0),
    )
    values.start(rng.normal(size=(99, 1)), np.zeros(1, bool), episodes, rng)
    values.numbers["scale"][:], option, ones = 1, np.arange(64) % 2, np.ones(64)
    before = np.float32(rng.normal(size=(64, 1)))
    windows = Windows(
        before, after(before), option, 1.0 - option, ones, ones < 0, switch * ones, 0 * ones
    )
    for i in range(200):
        values.fit(windows, np.tile(np.arange(64), (5, 1)), 0.8, 0.02 / (1 + i / 40), 0)
    q = values._values(values._inputs(before)).mean((0, 2))
    return (q[0] - q[1]) * (1 - WIDENING)


@pytest.mark.parametrize("switch", [1, 0.5, 0])
def test_the_gap_between_options_is_the_pay_that_is_lost_until_one_ends(switch):
    gap = fitted_gap(lambda x: np.roll(x, 1), switch)
    assert gap == pytest.approx(1 / (1 - 0.8 * (1 - switch)), rel=0.2)


def test_an_option_that_changes_nothing_is_valued_as_if_it_went_on_for_ever():
    assert fitted_gap(lambda x: x, 1) == pytest.approx(1 / (1 - 0.8), rel=0.2)
