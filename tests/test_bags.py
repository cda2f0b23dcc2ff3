"""ROS bags, as robots write them."""

import shutil

import numpy as np
import pytest
from robot_logs import (
    GO2,
    TOPICS,
    Habits,
    Recorder,
    assert_same,
    logged,
    read,
    recorded,
    values,
)

from option_zoo import OptionZooError, OptionZooWarning
from option_zoo.logs.text import zstd


@pytest.fixture
def ant():
    return logged(episodes=2, steps=30)


HABITS = {
    "plain": Habits(),
    "sqlite": Habits(storage="SQLITE3"),
    "no definitions": Habits(storage="HUMBLE"),
    "ROS 1": Habits(storage="ROS1"),
    "sensors held up": Habits(sensor_delay=3),
    "held up for longer than a step": Habits(sensor_delay=40),
    "stamps unset": Habits(sensor_clock=None),
    "stamps from the robot's boot": Habits(sensor_clock=-1e11, sensor_delay=3),
    "stamps ahead": Habits(sensor_clock=80),
    "commands held up": Habits(stamped_commands=True, command_delay=8, reward_at=1),
    "commands resent": Habits(sends=10),
    "resent while it rests": Habits(sends=4, rest=20, resting_commands=True),
    "held while it rests": Habits(rest=20, resting_commands=True),
    "reward with its own command": Habits(reward_at=0),
    "reward just before the next": Habits(reward_at=24.7),
    "reward just after the next": Habits(reward_at=25.2),
    "option on change": Habits(option_on_change=True),
    "prefixed joints": Habits(joint_name="ant/{}_joint"),
    "two publishers and a gripper": Habits(publishers=2, gripper=True),
    "fast simulation": Habits(speed=7, stamped_commands=True),
    "fast simulation, no stamps": Habits(speed=7, sensor_clock=None),
    "slow simulation, resent": Habits(speed=0.4, sensor_clock=None, sends=5),
}


@pytest.mark.parametrize("name", HABITS)
def test_a_bag_gives_the_episodes_that_its_csv_does(name, ant, tmp_path):
    policy, frame = ant
    path = recorded(frame, HABITS[name]).write(tmp_path / ("a.bag" if "ROS" in name else "a"))
    assert_same(read(path, policy, columns=TOPICS), read(frame, policy))


def test_a_controller_that_repeats_an_action_still_takes_a_step_each_period(ant, tmp_path):
    policy, frame = ant
    actions = [name for name in frame if name.startswith("action")]
    frame.loc[11:17, actions] = frame.loc[10, actions].to_numpy(float)
    for sends in (1, 10):
        bag = recorded(frame, Habits(sends=sends))
        bag.publish("/policy", 0, bag.new("std_msgs/String", frame.policy[0]))
        path = bag.write(tmp_path / f"{sends}")
        assert_same(read(path, policy, columns=TOPICS), read(frame, policy))


def split(bag, folder, times, suffix):
    folder.mkdir()
    for i, (start, stop) in enumerate(zip([-9, *times], [*times, 1e9], strict=True)):
        path = bag.write(folder.parent / f"part{i}{suffix * (suffix == '.bag')}", start, stop)
        file = path if path.is_file() else next(path.glob(f"*{suffix}"))
        shutil.move(file, folder / f"run_{9 + i}{suffix}")
    return folder


@pytest.mark.parametrize(("storage", "suffix"), [("ROS1", ".bag"), ("MCAP", ".mcap")])
def test_a_split_recording_is_one(storage, suffix, ant, tmp_path):
    policy, frame = ant
    bag = recorded(frame, Habits(storage=storage, option_on_change=True))
    folder = split(bag, tmp_path / "run", [249.5, 1010], suffix)
    for source in (folder, sorted(folder.iterdir())):  # That lists run_9 last.
        assert_same(read(source, policy, columns=TOPICS), read(frame, policy))


def test_the_whole_files_of_a_cut_recording_count(ant, tmp_path):
    policy, frame = ant
    folder = split(recorded(frame, Habits()), tmp_path / "run", [990], ".mcap")
    (folder / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  vers")
    last = folder / "run_10.mcap"
    (folder / "run_10.mcap.zstd").write_bytes(zstd.compress(whole := last.read_bytes()))
    last.unlink()
    assert_same(read(folder, policy, columns=TOPICS), read(frame, policy))

    (folder / "run_10.mcap.zstd").unlink()
    last.write_bytes(whole[:5000])
    with pytest.warns(OptionZooWarning, match="run_10.mcap cannot be read.*mcap recover"):
        steps = read(folder, policy, columns=TOPICS)
    # The last command's reward was in the file that is lost.
    np.testing.assert_array_equal(steps.rewards, frame.reward[:38])
    with pytest.raises(OptionZooError, match="cannot be read as a ROS bag"):
        read(last, policy, columns=TOPICS)


def test_two_recordings_on_one_simulated_clock_stay_apart(ant, tmp_path):
    policy, frame = ant
    for name, rows in (("a.bag", frame[:30]), ("b.bag", frame[30:])):
        recorded(rows, Habits(storage="ROS1")).write(tmp_path / name)
    assert_same(read(tmp_path, policy, columns=TOPICS), read(frame, policy))


def test_a_sensor_that_falls_silent_is_not_held(ant, tmp_path):
    policy, frame = ant
    bag = recorded(frame, Habits())
    bag.messages = [x for x in bag.messages if not (x[1] == "/odom" and 100 < x[0] < 400)]
    with pytest.warns(OptionZooWarning, match="Dropped 10 damaged rows .*position_0"):
        read(bag.write(tmp_path / "a"), policy, columns=TOPICS)


def copies(topic, offsets, change=lambda bag, message: message):
    def add(bag):
        for time, _, message in [x for x in bag.messages if x[1] == topic]:
            for offset in offsets:
                bag.publish(topic, time + offset, change(bag, message))

    return add


def moved(topic, change):
    def move(bag):
        bag.messages = [(change(t) if x == topic else t, x, m) for t, x, m in bag.messages]

    return move


def one_copy(bag):
    bag.messages += [x for x in bag.messages if x[1] == "/reward" and 500 < x[0] < 525]


@pytest.mark.parametrize(
    "change",
    [
        copies("/cmd", [0.01]),
        one_copy,
        moved("/reward", lambda time: 590 + time / 1000 if 500 < time < 590 else time),
        moved("/done", lambda time: time - 12),
    ],
)
def test_messages_that_are_doubled_or_held_up_keep_their_steps(change, ant, tmp_path):
    policy, frame = ant
    change(bag := recorded(frame, Habits(reward_at=12)))
    assert_same(read(bag.write(tmp_path / "a"), policy, columns=TOPICS), read(frame, policy))


def unnamed(bag, message):
    return bag.joints(None, [], message.position, message.velocity)


def other_robot(bag, message):
    return bag.joints(
        None, [f"b/{x[2:]}" for x in message.name], message.position, message.velocity
    )


def zeros(bag, message):
    return bag.joints(None, message.name, np.zeros(8))


@pytest.mark.parametrize(
    ("habits", "change", "columns", "message"),
    [
        (Habits(), None, {"/odometry.pose": "height"}, "no topic.*/odom"),
        (Habits(), None, {"/odom.pose.place": "height"}, "nothing at 'pose.place'"),
        (Habits(), None, {"/odom.twist.covariance": "height"}, "height needs 1"),
        (Habits(joint_name="{}_motor"), None, {}, "no joint .* has the name hip_1, ankle_1"),
        (
            Habits(joint_name="a/{}"),
            copies("/robot/joint_states", [0.1], other_robot),
            {},
            "a/.* and b/.* could both be",
        ),
        (Habits(gripper=True), None, {"/robot/joint_states.position[0]": "height"}, "by name"),
        (Habits(), copies("/robot/joint_states", [9], unnamed), {}, "name their joints and some"),
        (Habits(reward_at=33), None, {}, "seem to come a step late"),
        (Habits(), copies("/cmd", [9], zeros), {}, "a different command every"),
        (Habits(sends=3), copies("/reward", [-8, -4]), {}, "3 rewards for each step"),
        (Habits(reward_at=1, command_delay=2), None, {}, "may be for their steps or for those"),
    ],
)
def test_what_is_ambiguous_is_refused(habits, change, columns, message, ant, tmp_path):
    policy, frame = ant
    bag = recorded(frame[:30], habits)
    if change:
        change(bag)
    with pytest.raises(OptionZooError, match=message):
        read(bag.write(tmp_path / "a"), policy, columns=TOPICS | columns)


def test_joints_and_transforms_can_be_picked_by_name(ant, tmp_path):
    policy, frame = ant
    bag = recorded(frame, Habits(joint_name="{}_motor"))
    turn = bag.new("geometry_msgs/Quaternion", 0, 0, 0, 1)
    for step, row in enumerate(frame.to_dict("records")):
        for child, place in (("base", values(row, "position")), ("camera", (7, 7))):
            move = bag.new("geometry_msgs/Vector3", *place, 0)
            parts = bag.header(25 * step - 1, "map"), child
            parts += (bag.new("geometry_msgs/Transform", move, turn),)
            transforms = [bag.new("geometry_msgs/TransformStamped", *parts)]
            bag.publish("/tf", 25 * step + 2, bag.new("tf2_msgs/TFMessage", transforms))
    path = bag.write(tmp_path / "a")
    columns = {k: v for k, v in TOPICS.items() if v != "position" and "joint" not in v}
    for part, ours in (("position", "joint_angles"), ("velocity", "joint_velocities")):
        joints = (f"{joint}_{leg}_motor" for leg in "1234" for joint in ("hip", "ankle"))
        columns[tuple(f"/robot/joint_states.{part}[{name}]" for name in joints)] = ours
    by_name = {"/tf.transforms[base].transform.translation": "position"}
    assert_same(read(path, policy, columns=columns | by_name), read(frame, policy))
    by_place = {"/tf.transforms[0].transform.translation": "position"}
    with pytest.raises(OptionZooError, match="map, base in some messages and of map, camera"):
        read(path, policy, columns=columns | by_place)


ROBOT_TYPES = {
    "robot/msg/Motor": "uint8 mode\nfloat32 q\nfloat32 dq\n",
    "robot/msg/Imu": "float32[4] quaternion  # w first\nfloat32[3] gyroscope\n",
    "robot/msg/LowState": "Imu imu\nMotor[20] motors\n",
    "robot/msg/LowCmd": "Motor[20] motors\n",
}


def test_custom_types_are_read_from_their_msg_files(tmp_path):
    policy, frame = logged(GO2)
    frame, bag = frame[:20], Recorder("HUMBLE", ROBOT_TYPES)

    def motors(angles, speeds):
        pairs = zip(np.pad(angles, (0, 8)), np.pad(speeds, (0, 8)), strict=True)
        return [bag.new("robot/Motor", 1, *pair) for pair in pairs]

    for step, row in enumerate(frame.to_dict("records")):
        now = 20 * step
        imu = bag.new("robot/Imu", *(np.float32(values(row, x)) for x in ("orientation", "gyro")))
        state = motors(values(row, "joint_angles"), values(row, "joint_velocities"))
        bag.publish("/lowstate", now - 1, bag.new("robot/LowState", imu, state))
        command = bag.new("robot/LowCmd", motors(values(row, "action"), np.zeros(12)))
        for offset in range(0, 20, 2):
            bag.publish("/lowcmd", now + offset, command)
        for name in ("achieved_goal", "heading", *["desired_goal"] * (step == 0)):
            bag.publish(f"/{name}", now - 1, bag.array(values(row, name)))
        for name, offset in (("option", 0), ("decided", 0), ("reward", 9), ("terminated", 9)):
            bag.publish(f"/{name}", now + offset, bag.array([row[name]]))
    path = bag.write(tmp_path / "run")
    columns = {
        "/lowstate.imu.quaternion": "orientation",
        "/lowstate.imu.gyroscope": "gyro",
        "/lowstate.motors[:12].q": "joint_angles",
        "/lowstate.motors[:12].dq": "joint_velocities",
        "/lowcmd.motors[:12].q": "action",
        "none": "truncated",
    }
    with pytest.raises(OptionZooError, match="does not define its type robot/msg/Low.*\\.msg"):
        read(path, policy, columns=columns)
    (package := tmp_path / "workspace/robot/msg").mkdir(parents=True)
    for name, text in ROBOT_TYPES.items():
        (package / f"{name.split('/')[-1]}.msg").write_text(text)
    clean = read(frame, policy)
    assert_same(read([path, tmp_path / "workspace"], policy, columns=columns), clean)
    shutil.copytree(package, path, dirs_exist_ok=True)
    assert_same(read(path / "run.db3", policy, columns=columns), clean)
    (path / "Motor.msg").write_text("float32 q\nfloat32 dq\n")
    with pytest.raises(OptionZooError, match="do not fit the .msg files"):
        read(path, policy, columns=columns)


def test_a_computed_reward_sees_the_state_in_which_the_task_ended(ant, tmp_path):
    policy, frame = ant
    bag = recorded(frame[:21], Habits())
    sensors = ("/odom", "/robot/joint_states")
    bag.messages = [x for x in bag.messages if x[0] < 490 or x[1] in sensors]
    bag.publish("/terminated", 499.5, bag.new("std_msgs/Bool", True))
    columns = {k: v for k, v in TOPICS.items() if v != "truncated"} | {"none": "truncated"}
    path = bag.write(tmp_path / "a")
    steps = read(path, policy, columns=columns, reward=lambda now, after: after["height"])
    np.testing.assert_allclose(steps.rewards, frame.height_0[1:21], rtol=1e-6)
    assert steps.ended_by_task.tolist() == [True]
