"""Every bundled checkpoint's C controller against its ONNX file, under the sanitisers."""

import shutil

import pytest
from c_harness import largest_difference

from option_zoo import load_policy
from option_zoo.storage.zoo import bundled

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("cc"), reason="There is no C compiler."),
]


@pytest.mark.parametrize("source", [f"{n}@v{v}" for n, each in bundled().items() for v in each])
def test_the_c_controller_follows_the_onnx_file(source, tmp_path):
    """Between them, the three exports use every setting."""
    policy = load_policy(source)
    layout, robot = policy.config.architecture, policy.config.robot
    reordered = {"noise": "options", "drop_unread": True, "fault_action": "hold"}
    everything = {"noise": "all", "option_mask": True, "metadata": {"site": "lab"}}
    everything["fields"] = list(layout.observation.partition())[::-1]
    if not layout.action.choices:
        everything |= {"max_action_change": 0.1, "action_scale": -2, "action_offset": 0.3}
        reordered |= {"actuators": list(robot.actuators)[::-1]} if robot.actuators else {}
    for settings in ({}, reordered, everything):
        assert largest_difference(policy, tmp_path, **settings) < 1e-4
