"""`run` against peers on DDS, each in a network namespace that has only loopback."""

import os
import subprocess
import sys

import dds_scenes
import fast_dds
import numpy as np
import pandas as pd
import pytest
from cyclonedds.idl._support import Endianness
from isolation import isolated, unshare
from marks import slow_except
from robot_files import planned, rewritten, toy

from option_zoo.hardware.go2 import messages
from option_zoo.hardware.go2.packing import checksum, library_type

REST = np.array([-0.1, 0.8, -1.5])


@pytest.fixture(scope="module")
def go2(tmp_path_factory):
    planned().export_onnx(path := tmp_path_factory.mktemp("dds") / "go2.onnx")
    return path


@pytest.fixture(scope="module")
def file(go2):
    if sys.platform != "linux" or unshare() is None:
        pytest.skip("A network namespace cannot be made here.")
    return toy(go2, go2.with_name("toy.onnx"), gets_up=False)


@pytest.fixture(scope="module")
def relay(file):
    if not (fast_dds.can_build() or os.environ.get("CI")):
        pytest.skip(fast_dds.LACKING)
    return fast_dds.build(file.parent)


def test_the_checksum_is_unitree_s():
    assert messages.command(0, 0, 3).record["crc"] == 0x98AA2881  # From Unitree's SDK.
    record = np.frombuffer(np.random.default_rng(0).bytes(812), messages.LOW_COMMAND)
    crc = 0xFFFFFFFF
    for word in record.view("<u4")[:-1].tolist():
        crc ^= word
        for _ in range(32):
            crc = (crc << 1 ^ 0x04C11DB7 * (crc >> 31)) & 0xFFFFFFFF
    assert checksum(record) == crc


@pytest.mark.parametrize(
    ("kind", "identifier"),
    [
        (messages.LowCommand, "52cc8eb0d427d692aa2b20a90540"),
        (messages.LowState, "08f239c471d3a27e67e7c7723184"),
    ],
)
def test_the_types_are_those_of_unitree_s_headers(kind, identifier):
    assert bytes(kind.__idl__.get_type_id().value).hex() == identifier


def test_messages_are_encoded_as_cyclone_s_library_does():
    state = np.zeros((), messages.LOW_STATE)
    state["motor_state"]["q"], state["motor_state"]["temperature"] = np.arange(20), 250
    state["imu_state"]["quaternion"], state["tick"], state["crc"] = (1, 2, 3, 4), 5, 6
    data = messages.LowState(state).serialize()
    plain = library_type(messages.LOW_STATE).deserialize(data)
    assert (plain.motor_state[19].q, plain.imu_state.quaternion[3], plain.crc) == (19, 4, 6)
    assert plain.serialize(use_version_2=False) == data
    for other in ({"use_version_2": True}, {"endianness": Endianness.Big}, {}):
        assert messages.LowState.deserialize(plain.serialize(**other)).record == state
    assert messages.reading_of(state, 0, simulator=False).temperature == -6


ONLY_THREE = """
import importlib.metadata, sys
for name in importlib.metadata.packages_distributions():
    if name not in ("numpy", "onnxruntime", "cyclonedds", "option_zoo"):
        sys.modules.setdefault(name, None)
from option_zoo.hardware import command, go2, open_file
from option_zoo.hardware.go2 import driver
from option_zoo.hardware.ros import node
print(open_file(sys.argv[1]).metadata.control_period)
"""


def test_it_needs_only_three_libraries(go2):
    assert subprocess.check_output([sys.executable, "-c", ONLY_THREE, go2], text=True) == "0.02\n"


IN_LOCKSTEP = {
    "stop": "the remote's stop",
    "bad": "joint_velocities is not finite",
    "fault": "the controller reported a fault",
    "tilt": "tilted past 45",
    "heat": "hot, at 81",
    "battery": "low, at 12",
    "signal": "SIGHUP",
    "watchdog": "the watchdog has died",
    "rival": "another program",
    "silence": "stale",
}


def check_passive(end, message):
    assert message in end["printed"]
    assert end["gains"] == [0, 60, 25, 0] and end["end"] == [0, 3]
    assert end["status"] != 0 and end["sound"] and end["caused"]


@pytest.mark.parametrize("cause", slow_except(IN_LOCKSTEP, "fault"))
def test_trouble_makes_it_passive(cause, file):
    check_passive(isolated(dds_scenes.trouble, file, cause, True), IN_LOCKSTEP[cause])


@pytest.mark.slow
def test_an_exception_makes_it_passive(file):
    check_passive(isolated(dds_scenes.exception, file), "a bug in the driver")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "messages"),
    [
        ("silence", ["stale"]),
        ("frozen", ["stale"]),
        ("pause", ["deadlines were missed", "or the watchdog", "stale"]),
        ("hung", ["watchdog has hung"]),
    ],
)
def test_trouble_in_real_time_makes_it_passive(cause, messages, file):
    for _ in range(5):  # On a busy machine it may rightly give up before the trouble begins.
        end = isolated(dds_scenes.trouble, file, cause, False)
        if found := [each for each in messages if end["caused"] and each in end["printed"]]:
            break
    assert found, end
    check_passive(end, found[0])


@pytest.mark.slow
def test_the_watchdog_outranks_the_loop_where_real_time_is_allowed(file):
    loop, watchdog, allowed = isolated(dds_scenes.priorities, file)
    assert watchdog > loop > 0 if allowed else loop == watchdog == 0


def test_the_watchdog_and_the_log_outlive_a_kill(file, go2, tmp_path):
    flags = "--goal", "50,0", "--log", tmp_path / "run.csv"
    end = isolated(dds_scenes.trouble, go2, "kill", True, *flags)
    check_passive(end, "")
    assert end["writers"] == 2
    log = pd.read_csv(tmp_path / "run.csv")
    assert len(log) >= 5 and log.notna().all(axis=None)


def test_sport_mode_is_released_and_the_remote_starts_it(file):
    end = isolated(dds_scenes.start, file, "mcf", 0, 90)
    assert end["calls"] == [1001, 1005, 1003, 1001], end
    assert end["gains"] == [0, 60, 25, 60, 0] and end["status"] == 0 and end["writers"] == 1


@pytest.mark.parametrize(
    ("mode", "rivals", "charge", "message"),
    slow_except(
        [("", 1, 90, "Another program"), ("mcf", 1, 90, "Another program"), ("mcf", 0, 5, "low")],
        ("", 1, 90, "Another program"),
    ),
)
def test_a_refused_start_disturbs_nothing(mode, rivals, charge, message, file):
    end = isolated(dds_scenes.start, file, mode, rivals, charge)
    assert message in end["printed"] and end["status"] == 1
    assert end["end"] is None and set(end["calls"]) <= {1001}


@pytest.mark.slow
def test_a_robot_that_still_stands_is_not_dropped(file):
    end = isolated(dds_scenes.stubborn, file)
    assert "refused to lie down" in end["printed"]
    assert end["calls"] == [1001, 1005] and end["end"] is None


def steering(end, seconds):
    """What the toy's option `drive` read as its last three values."""
    return (10 * (np.array(end["targets"][round(seconds * 10)]) - REST - 0.1)).round(4).tolist()


@pytest.mark.parametrize("kind", slow_except(["Twist", "TwistStamped"], "Twist"))
def test_it_takes_velocities_from_fast_dds_and_publishes_to_it(kind, file, relay):
    twist = {"linear": {"x": 9.0, "y": -0.25}, "angular": {"z": 0.125}}
    sent = [("cmd_vel", twist | {"twist": twist}, 2.5, 4.5)]
    topics = {"cmd_vel": f"geometry_msgs/msg/{kind}"}
    end = isolated(dds_scenes.ros, file, relay, topics, ["--seconds", "3"], sent)
    assert steering(end, 4.4) == [1.5, -0.25, 0.125] and steering(end, 5) == [0, 0, 0]
    assert end["options"][-3:] == ["drive", "standing", "lying_down"] and end["status"] == 0
    assert end["frames"] == [["odom", "base_link"]] * 2
    assert end["x"][0] == pytest.approx(end["x"][1]) and end["x"][0] != 0


@pytest.mark.slow
def test_it_takes_goals_odometry_and_scans_from_fast_dds(file, relay, tmp_path):
    def read_ranges(fields):
        fields[-1]["name"] = "ranges"

    def columns(names):
        names[37:37] = "ranges_0", "ranges_1", "ranges_2"

    path = rewritten(
        file, tmp_path / "c.onnx", fields=read_ranges, commands={}, log_columns=columns
    )
    in_map = {"header": {"frame_id": "map"}}
    place = {"position": {"x": 7.0, "y": 8.0}, "orientation": {"z": 0.6, "w": 0.8}}
    goal = {"pose": {"position": {"x": 1.0, "y": 2.0}, "orientation": {"w": 1.0}}}
    scan = {"angle_min": -1, "angle_increment": 1 / 64, "range_max": 9.0}
    scan |= {"ranges": [1.0] * 43 + [np.inf] * 43 + [0.5] * 43, "header": {"frame_id": "base_link"}}
    sent = [
        ("slam", in_map | {"pose": {"pose": place}}, 2, 8),
        ("scan", scan, 2, 5),
        ("scan", scan | {"header": {"frame_id": "base_link", "stamp": {"sec": 1}}}, 5, 9),
        ("goal_pose", goal | {"header": {"frame_id": "odom"}}, 3.2, 3.3),
        ("goal_pose", goal | in_map, 4, 4.1),
    ]
    topics = {"slam": "nav_msgs/msg/Odometry", "scan": "sensor_msgs/msg/LaserScan"}
    topics["goal_pose"] = "geometry_msgs/msg/PoseStamped"
    flags = ["--odometry", "/slam", "--rays", "-1,0,1", "--ray-length", "2", "--seconds", "4"]
    end = isolated(dds_scenes.ros, path, relay, topics, [*flags, "--log", tmp_path / "l.csv"], sent)
    log = pd.read_csv(tmp_path / "l.csv")
    first = log.iloc[0]
    assert "Refused a goal in the frame 'odom'" in end["printed"] and 4 <= first.time < 4.3
    assert first[["desired_goal_0", "desired_goal_1"]].tolist() == [1, 2]
    pose = first[["achieved_goal_0", "achieved_goal_1", "heading_0"]].tolist()
    assert pose == pytest.approx([7, 8, 2 * np.arctan2(0.6, 0.8)], abs=0.01)
    assert steering(end, 4.8) == pytest.approx([1, 2, 0.5], abs=0.01)
    assert 5.4 < log.time.max() < 5.8  # The scanner's stamp froze at 5 s.
    assert end["gains"] == [0, 60, 25, 60, 0] and end["frames"] == []
