"""A released version of a checkpoint never changes, and neither does what it does.

`fixtures/released.json` was written by the release that first shipped each one.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from option_zoo import load, load_policy, make_env
from option_zoo.storage.zoo import bundled, locate

RELEASED = json.loads((Path(__file__).parent / "fixtures/released.json").read_text())


def fingerprint(source):
    files = ((locate(source) / name).read_bytes() for name in ("config.json", "model.safetensors"))
    return hashlib.sha256(b"".join(files)).hexdigest()


def actions(source):
    """Deterministic ones, then sampled ones, on a fixed run of made-up observations."""
    policy, found = load_policy(source), []
    if "taxi" in source:
        env = make_env("option_zoo/Taxi-v0", task=4)
        policy, observations = policy.adapt(env, episodes=20), np.eye(72)[np.arange(40) * 7 % 72]
    else:
        observations = np.sin(np.arange(12 * 29)).reshape(12, 29) * ([20, 20] + [1] * 27)
    policy.seed(0)
    for deterministic in (True, False):
        state = None
        for obs in observations:
            action, state = policy.predict(obs, state, deterministic=deterministic)
            found += np.ravel(action).tolist()
    return found


BUNDLED = {f"{name}@v{version}" for name, versions in bundled().items() for version in versions}


@pytest.mark.parametrize("source", sorted(BUNDLED | RELEASED["files"].keys()))
def test_the_files_are_as_they_were(source):
    """A version that was deleted fails too."""
    assert fingerprint(source) == RELEASED["files"].get(source)
    assert source.endswith(f"@v{load(source).version}")


@pytest.mark.parametrize("source", RELEASED["actions"])
def test_an_earlier_version_gives_the_same_actions(source):
    np.testing.assert_allclose(actions(source), RELEASED["actions"][source], atol=1e-4)
