"""Programs keep working: acting, adapting, training and the public surface are as released."""

import json

import numpy as np
import pytest
from pins import CHECKPOINTS, FOLDER, PINS, surface
from safetensors.numpy import load_file

from option_zoo.storage.zoo import bundled


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize("name", PINS)
def test_a_pin_holds(name):
    expected, found = load_file(FOLDER / f"{name}.safetensors"), PINS[name]()
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        # An update is held to a share of its largest weight, where that is above 1.
        limit = 1e-5 if name.startswith("actions") else 1e-4 * max(1, abs(values).max())
        np.testing.assert_allclose(found[key], values, rtol=0, atol=limit, err_msg=key)


def test_every_checkpoint_is_pinned():
    assert {f"{n}@v{v}" for n, each in bundled().items() for v in each} == set(CHECKPOINTS)


def test_nothing_has_left_the_public_surface():
    released = json.loads((FOLDER / "surface.json").read_text())
    # With no `private`, a new repository is still public, and one that exists stays as it is.
    kept = {each.replace("private = False", "private = None") for each in released}
    assert kept - set(surface()) == set()
