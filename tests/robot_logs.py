"""Logs of the zoo's robots, and a recorder that writes one as a ROS bag."""

import functools
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import option_zoo
from option_zoo.logs.reading import read_logs

ANT, GO2 = "antmaze-famp-3opt@v2", "go2-famp-7opt@v1"


@functools.cache
def _logged(name, episodes, steps, settings):
    policy = option_zoo.load_policy(name)
    env = option_zoo.make_env(policy.config.env.id)
    with tempfile.TemporaryDirectory() as folder:
        file, log = Path(folder, "c.onnx"), Path(folder, "log.csv")
        policy.export_onnx(file, **{"noise": "options"} | dict(settings))
        option_zoo.evaluate_onnx(file, env, episodes=episodes, max_episode_steps=steps, log=log)
        return policy, pd.read_csv(log)


def logged(name=ANT, episodes=3, steps=100, **settings):
    """A policy, and its log as a DataFrame."""
    policy, frame = _logged(name, episodes, steps, tuple(settings.items()))
    return policy, frame.astype({"reward": float})


def read(source, policy, **settings):
    return read_logs(source, policy, **settings).steps


def assert_same(found, clean):
    for name in ("lengths", "options", "decided", "ended_by_task"):
        np.testing.assert_array_equal(getattr(found, name), getattr(clean, name), err_msg=name)
    for name in ("observations", "actions", "rewards", "final_observations"):
        np.testing.assert_allclose(getattr(found, name), getattr(clean, name), 1e-6, err_msg=name)


def values(row, name):
    return np.array([v for k, v in row.items() if k.startswith(f"{name}_")], float)


class Recorder:
    """Collects messages, with times in ms, and writes them as a bag."""

    EPOCH = 1_700_000_000 * 10**9

    def __init__(self, storage="MCAP", definitions=None):
        self.storage, self.messages = storage, []
        self.types = _types(storage == "ROS1", tuple((definitions or {}).items()))

    def new(self, kind, *parts):
        return self.types.types[kind.replace("/", "/msg/")](*parts)

    def header(self, stamp, frame=""):
        nanoseconds = 0 if stamp is None else self.EPOCH + round(1e6 * stamp)
        time = self.new("builtin_interfaces/Time", *divmod(nanoseconds, 10**9))
        return self.new("std_msgs/Header", *[0] * (self.storage == "ROS1"), time, frame)

    def array(self, numbers):
        layout = self.new("std_msgs/MultiArrayLayout", [], 0)
        return self.new("std_msgs/Float64MultiArray", layout, np.array(numbers, float))

    def joints(self, stamp, names, position, velocity=()):
        arrays = (np.array(each, float) for each in (position, velocity, ()))
        return self.new("sensor_msgs/JointState", self.header(stamp), list(names), *arrays)

    def publish(self, topic, time, message):
        self.messages.append((time, topic, message))

    def write(self, path, start=-np.inf, stop=np.inf):
        """ "HUMBLE" is SQLite with no definitions of types."""
        if self.storage == "ROS1":
            writer, serialise = rosbag1.Writer(path), self.types.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[self.storage.replace("HUMBLE", "SQLITE3")]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            serialise = self.types.serialize_cdr
        topics = {}
        with writer:
            for time, topic, message in sorted(self.messages, key=lambda each: each[0]):
                kind = message.__msgtype__
                if start <= time < stop:
                    if topic not in topics:
                        topics[topic] = writer.add_connection(topic, kind, typestore=self.types)
                    received = self.EPOCH + round(1e6 * time)
                    writer.write(topics[topic], received, serialise(message, kind))
        if self.storage == "HUMBLE":
            with closing(sqlite3.connect(next(path.glob("*.db3")))) as database, database:
                database.execute("DROP TABLE message_definitions")
                database.execute("UPDATE schema SET schema_version = 3")
        return path


@functools.cache
def _types(ros1, definitions):
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    for name, text in definitions:
        types.register(get_types_from_msg(text, name))
    return types


JOINTS = [f"{joint}_{leg}" for leg in "1234" for joint in ("hip", "ankle")]
TOPICS = {
    "/odom.pose.pose.position": "position",
    "/odom.pose.pose.position.z": "height",
    "/odom.pose.pose.orientation": "orientation",
    "/odom.twist.twist.linear": "velocity",
    "/odom/twist/twist/angular": "angular_velocity",
    "/robot/joint_states.position": "joint_angles",
    "/robot/joint_states.velocity": "joint_velocities",
    "/cmd.position": "action",
    "/done": "truncated",
}


@dataclass
class Habits:
    """How an ant's nodes publish. Times are in ms from a step's command; its period is 25."""

    storage: str = "MCAP"
    sensor_delay: float = 0  # The most by which a sensor's message is held up.
    sensor_clock: float | None = 0  # What its stamps are off by, or None if they are unset.
    command_delay: float = 0
    stamped_commands: bool = False
    sends: int = 1  # Of each command.
    rest: int = 0  # Periods between episodes,
    resting_commands: bool = False  # in which the last command may be resent.
    reward_at: float = 20
    zero_rewards: bool = True  # Whether those are published.
    option_on_change: bool = False
    joint_name: str = "{}"
    publishers: int = 1  # Among which the joints are shared.
    gripper: bool = False
    speed: float = 1  # Of a simulation, against the recorder's clock.
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0), repr=False)


def recorded(frame, habits):
    """The ant's log as its nodes would publish it."""
    bag, rng = Recorder(habits.storage), habits.rng
    new, order = bag.new, rng.permutation(8)
    actuators = [name.removeprefix("action_") for name in frame if name.startswith("action_")]
    now, option = 0, None

    def publish(topic, offset, message):
        bag.publish(topic, (now + offset) / habits.speed, message)

    for row in frame.to_dict("records"):
        stamp = None if habits.sensor_clock is None else now - 1 + habits.sensor_clock
        w, *xyz = values(row, "orientation")
        point = new("geometry_msgs/Point", *values(row, "position"), row["height_0"])
        pose = new("geometry_msgs/Pose", point, new("geometry_msgs/Quaternion", *xyz, w))
        speeds = (new("geometry_msgs/Vector3", *values(row, x)) for x in ("velocity", "angular"))
        pose = new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = new("geometry_msgs/Twist", *speeds)
        twist = new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        sensed = [("/odom", new("nav_msgs/Odometry", bag.header(stamp), "", pose, twist))]
        for some in np.split(order, habits.publishers):
            names = [habits.joint_name.format(JOINTS[i]) for i in some]
            state = (values(row, name)[some] for name in ("joint_angles", "joint_velocities"))
            sensed.append(("/robot/joint_states", bag.joints(stamp, names, *state)))
        if habits.gripper:
            sensed.append(("/robot/joint_states", bag.joints(stamp, ["finger_joint"], [0.01])))
        for topic, message in sensed:
            publish(topic, rng.uniform(0, habits.sensor_delay) * (now > 0) - 1, message)

        periods = 1 + row["truncated"] * habits.rest * habits.resting_commands
        for offset in np.arange(habits.sends * periods) * 25 / habits.sends:
            stamp = now + offset if habits.stamped_commands else None
            command = bag.joints(stamp, actuators[::-1], values(row, "action")[::-1])
            publish("/cmd", offset + rng.uniform(0, habits.command_delay), command)
        publish("/decided", 0.1, new("std_msgs/Bool", bool(row["decided"])))
        if row["option"] != option or not habits.option_on_change:
            publish("/option", -0.1, new("std_msgs/Int32", option := row["option"]))
        if row["reward"] or habits.zero_rewards:
            publish("/reward", habits.reward_at, new("std_msgs/Float64", row["reward"]))
        if row["truncated"]:
            publish("/done", habits.reward_at, new("std_msgs/Bool", True))
        now += 25 * (1 + row["truncated"] * habits.rest)
    return bag
