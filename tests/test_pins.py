"""Every checkpoint acts as it did when it was released."""

import numpy as np
import pytest
from pins import CHECKPOINTS, FOLDER, actions
from safetensors.numpy import load_file

from option_zoo.storage.zoo import bundled


@pytest.mark.parametrize("source", CHECKPOINTS)
def test_the_actions_are_as_released(source):
    expected, found = load_file(FOLDER / f"actions-{source}.safetensors"), actions(source)
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=0, atol=1e-5, err_msg=key)


def test_every_checkpoint_is_pinned():
    assert {f"{n}@v{v}" for n, each in bundled().items() for v in each} == set(CHECKPOINTS)
