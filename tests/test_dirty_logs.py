"""Logs of the ant, as robots really write them."""

import shutil

import numpy as np
import pandas as pd
import pytest
from tiny import same_tensors

import option_zoo
from option_zoo import OptionZooError, OptionZooWarning, evaluate_onnx, load_policy
from option_zoo.logs.reading import read_logs


def logged(source, folder, episodes=2, steps=400, **settings):
    policy = load_policy(source)
    policy.export_onnx(folder / "c.onnx", **{"noise": "options"} | settings)
    env = option_zoo.make_env(policy.config.env.id)
    log = folder / "log.csv"
    evaluate_onnx(folder / "c.onnx", env, episodes=episodes, max_episode_steps=steps, log=log)
    return policy, log


@pytest.fixture(scope="module")
def ant(tmp_path_factory):
    return logged("antmaze-famp-3opt@v2", tmp_path_factory.mktemp("ant"))


def frame_of(log):
    return pd.read_csv(log)


def real_steps(steps, clean):
    """Whether every step that is left, with what it led to, is one of the clean log's."""
    ours, theirs = (
        {
            row.tobytes()
            for row in np.hstack(
                [x.observations, x.next_observations, np.float32(x.rewards[:, None])]
            )
        }
        for x in (steps, clean)
    )
    return ours <= theirs


def cell(row, column, change):
    def damage(frame):
        frame[column] = frame[column].astype(object)
        frame.loc[row, column] = change(frame.loc[row, column])
        return frame

    return damage


@pytest.mark.parametrize(
    ("damage", "lost", "message"),
    [
        (cell(100, "position_0", lambda x: x + 1), 2, "1 damaged row .*position is a glitch"),
        (cell(slice(50, 53), "position_1", lambda x: x - 3), 5, "4 damaged rows"),
        (cell(100, "velocity_1", lambda x: np.nan), 2, "velocity_1 is not a finite"),
        (cell(100, "velocity_1", lambda x: 500), 2, "velocity_1 is a glitch"),
        (cell(100, "orientation_0", lambda x: 9), 2, "orientation is impossible"),
        (cell(100, "reward", lambda x: "oops"), 2, "reward is not a finite"),
        (cell(100, "reward", lambda x: 1e6), 2, "reward is a glitch"),
        (cell(100, "option", lambda x: 3), 2, "option is not 0 to 2"),
        (cell(100, "truncated", lambda x: 2), 2, "truncated is not 0 or 1"),
        (lambda frame: frame.drop(range(100, 300)), 201, "1 break"),
        (lambda frame: frame.drop(range(390, 410)), 21, "1 break"),
        (lambda frame: frame.assign(time=frame.index / 40).drop(100), 2, "1 break .*in time"),
        (
            lambda frame: frame.assign(time=pd.to_datetime(frame.index * 25, unit="ms")).drop(100),
            2,
            "in time",
        ),
    ],
)
def test_damage_is_dropped_and_no_step_spans_it(damage, lost, message, ant, tmp_path):
    policy, log = ant
    damage(frame_of(log)).to_csv(tmp_path / "dirty.csv", index=False)
    with pytest.warns(OptionZooWarning, match=message) as caught:
        steps = read_logs(tmp_path / "dirty.csv", policy).steps
    assert (len(caught), len(steps.rewards)) == (1, 800 - lost)
    assert real_steps(steps, read_logs(log, policy).steps)


def test_torn_and_garbled_rows(ant, tmp_path):
    policy, log = ant
    lines = log.read_bytes().splitlines()
    lines[30], lines[60] = lines[30][:90], lines[60][:70] + lines[61]
    lines[500], lines[600], lines[-1] = b"\xff\xfe junk", lines[0], lines[-1][:200] + bytes(300)
    (folder := tmp_path / "logs").mkdir()
    (folder / "a.csv").write_bytes(b"\n".join(lines))
    (folder / "b.csv").write_bytes(lines[0])
    with pytest.warns(OptionZooWarning, match="Dropped 5 damaged rows.*no steps in .*b.csv"):
        updated = policy.update(folder)
    assert updated.history[-1]["episodes"] == 2
    assert updated.history[-1]["steps"] > 785


def test_a_log_counts_once_however_it_comes_back(ant, tmp_path):
    policy, log = ant
    once = policy.update(log)
    once.save(tmp_path / "p")
    shutil.copy(log, tmp_path / "copy.csv")
    for start, again in (
        (policy, [log, tmp_path / "copy.csv"]),
        (load_policy(tmp_path / "p"), frame_of(log)),
    ):
        with pytest.warns(OptionZooWarning, match="Skipped what had been learned from before"):
            twice = start.update(again)
        assert same_tensors(twice, once) and twice.history == once.history
    with pytest.warns(OptionZooWarning, match="Skipped"):
        grown = policy.update(frame_of(log)[:400]).update(log)
    assert [row["steps"] for row in grown.history] == [400, 800]


@pytest.mark.parametrize(
    "settings",
    [{}, {"noise": "all"}, {"action_scale": -2, "action_offset": 1}, {"max_action_change": 0.4}],
)
def test_logs_that_name_no_options_are_judged_by_their_actions(settings, tmp_path):
    policy, log = logged("antmaze-famp-3opt@v2", tmp_path, 1, **settings)
    assert policy.update(frame_of(log).assign(policy="p-0123456789ab")).history


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("antmaze-famp-3opt@v1", "antmaze-famp-3opt@v2"),
        ("antmaze-famp-3opt@v2", "antmaze-famp-3opt@v1"),
        ("taxi-famp-4opt@v1", "taxi-famp-4opt@v2"),
    ],
)
def test_a_log_of_other_options_is_refused(theirs, ours, tmp_path):
    frame = frame_of(logged(theirs, tmp_path)[1])
    with pytest.raises(OptionZooError, match="with other options"):
        load_policy(ours).update(frame)
    with pytest.raises(OptionZooError, match="are not those of the options"):
        load_policy(ours).update(frame.drop(columns="policy"))


@pytest.mark.parametrize(
    "name", ["fetchpush-mocher-3opt", "antmaze-v5-famp-4opt", "taxi-famp-4opt"]
)
def test_a_clean_log_loses_nothing(name, tmp_path):
    policy, log = logged(name, tmp_path, 6, 100)
    frame = frame_of(log).drop(columns="policy")
    assert len(read_logs(frame, policy).steps.rewards) == len(frame)


def write_bag(path, frame, joints, storage):
    """Odometry at twice the controller's rate, and the joints at three times, in another order."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if storage is None else Stores.LATEST)

    def new(kind, *values, **named):
        return store.types[kind.replace("/", "/msg/")](*values, **named)

    def vector(*values):
        return new("geometry_msgs/Vector3", *values)

    stamp = new("builtin_interfaces/Time", 0, 0)
    head = new("std_msgs/Header", *[0] * (storage is None), stamp, "")
    layout, spread = new("std_msgs/MultiArrayLayout", [], 0), np.zeros(36)
    if storage is None:
        writer, serialise = rosbag1.Writer(path), store.serialize_ros1
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        serialise = store.serialize_cdr
    topics = {}

    def publish(topic, time, message):
        if topic not in topics:
            topics[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
        writer.write(
            topics[topic], 10**18 + round(1e6 * time), serialise(message, message.__msgtype__)
        )

    with writer:
        for step, row in enumerate(frame.to_dict("records")):

            def of(prefix, row=row):
                return np.array(
                    [value for key, value in row.items() if key.startswith(prefix)], float
                )

            now, (w, *xyz) = 25 * step, of("orientation")
            point = new("geometry_msgs/Point", *of("position"), *of("height"))
            pose = new("geometry_msgs/Pose", point, new("geometry_msgs/Quaternion", *xyz, w))
            twist = new("geometry_msgs/Twist", vector(*of("velocity")), vector(*of("angular")))
            parts = (
                new(f"geometry_msgs/{k}WithCovariance", v, spread)
                for k, v in (("Pose", pose), ("Twist", twist))
            )
            odometry = new("nav_msgs/Odometry", head, "", *parts)
            state = (
                np.ascontiguousarray(of(x)[::-1]) for x in ("joint_angles", "joint_velocities")
            )
            joint_state = new("sensor_msgs/JointState", head, joints[::-1], *state, np.zeros(0))
            for topic, early, message in [
                *(("/odom", x, odometry) for x in (14.5, 2)),
                *(("/robot/joint_states", x, joint_state) for x in (17, 9, 1)),
                ("/cmd", 0, new("std_msgs/Float64MultiArray", layout, of("action"))),
                ("/option", -0.1, new("std_msgs/Int32", row["option"])),
                ("/decided", -0.1, new("std_msgs/Bool", bool(row["decided"]))),
                ("/reward", -20, new("std_msgs/Float64", row["reward"])),
                *[("/done", -20, new("std_msgs/Bool", True))] * row["truncated"],
            ]:
                publish(topic, now - early, message)


TOPICS = {
    "/odom.pose.pose.position": "position",
    "/odom.pose.pose.position.z": "height",
    "/odom.pose.pose.orientation": "orientation",
    "/odom.twist.twist.linear": "velocity",
    "/odom/twist/twist/angular": "angular_velocity",
    "/robot/joint_states.position": "joint_angles",
    "/robot/joint_states.velocity": "joint_velocities",
    "/cmd": "action",
    "/done": "truncated",
}


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3", None])
def test_a_bag_gives_the_policy_that_its_csv_does(storage, ant, tmp_path):
    policy, log = ant
    path = tmp_path / ("run" if storage else "run.bag")
    write_bag(path, frame_of(log), list(policy.config.robot.joints[1:]), storage)
    for source in {path, *path.glob("*.mcap")}:
        assert same_tensors(policy.update(source, columns=TOPICS), policy.update(log))
    for wrong, message in (
        ({"/odometry.pose": "height"}, "no topic.*/odom"),
        ({"/odom.pose.place": "height"}, "nothing at 'pose.place'"),
        ({"/odom.twist.covariance": "height"}, "height needs 1"),
    ):
        with pytest.raises(OptionZooError, match=message):
            policy.update(path, columns=TOPICS | wrong)
    (tmp_path / "torn.mcap").write_bytes(b"not a bag")
    with pytest.raises(OptionZooError, match="cannot be read as a ROS bag"):
        policy.update(tmp_path / "torn.mcap", columns=TOPICS)


def test_nuls_after_the_last_whole_row_cost_no_step(ant, tmp_path):
    policy, log = ant
    (padded := tmp_path / "padded.csv").write_bytes(log.read_bytes() + bytes(4096))
    with pytest.warns(OptionZooWarning, match="Dropped 1 damaged row"):
        steps = read_logs(padded, policy).steps
    clean = read_logs(log, policy).steps
    assert len(steps.rewards) == len(clean.rewards)
    assert real_steps(steps, clean)


def test_a_long_log_is_summed_in_pieces_to_the_same_policy(ant, monkeypatch):
    policy, log = ant
    whole = policy.update(log).high_level_weights()["weight_0"]
    monkeypatch.setattr("option_zoo.methods.motion.PIECE", 150)
    pieces = policy.update(log).high_level_weights()["weight_0"]
    np.testing.assert_allclose(pieces, whole, atol=2e-3 * abs(whole).max())
