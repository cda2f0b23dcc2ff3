"""The robot's ROS 2 topics. Each `subscribe_` gives a function for the newest value, or None."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from option_zoo.base import Array
from option_zoo.hardware.dds import join, newest
from option_zoo.hardware.geometry import heading_of
from option_zoo.hardware.odometry import Odometry
from option_zoo.hardware.orders import Goal, Say
from option_zoo.hardware.rays import Rays
from option_zoo.hardware.ros import messages as ros

ODOM, BODY = "odom", "base_link"  # Frames.
# Rough variances, so that a filter does not take our values as exact.
_COVARIANCE = np.diag([0.01, 0.01, 1e3, 1e3, 1e3, 0.01]).ravel().tolist()

_LATEST = Qos(Policy.Reliability.BestEffort)  # It hears reliable publishers too.
_RELIABLE = Qos(Policy.Reliability.Reliable(0))
_LATCHED = Qos(Policy.Reliability.Reliable(0), Policy.Durability.TransientLocal)


class Node:
    """It publishes odometry unless that comes from outside, and then takes goals in that frame."""

    def __init__(self, interface: str, domain: int, say: Say) -> None:
        self._participant, self._say = join(interface, domain), say
        self._frame, self._own_odometry = ODOM, True
        self._activity: str | None = None
        self._said: set[str] = set()
        self._writers: dict[str, Any] = {}

    def _topic(self, name: str, kind: Any) -> Any:
        return Topic(self._participant, f"rt/{name.lstrip('/')}", kind)

    def _subscribe(self, name: str, kind: Any, qos: Qos = _LATEST) -> Callable[[], Any]:
        reader = DataReader(self._participant, self._topic(name, kind), qos)
        return lambda: newest(reader)

    def _subscribe_sensor(self, name: str, kind: Any) -> Callable[[], Any]:
        """A source that repeats its stamp has frozen. One that stamps nothing cannot be judged."""
        receive, last = self._subscribe(name, kind), None

        def fresh() -> Any:
            nonlocal last
            message = receive()
            if message is None or message.header.stamp == last != ros.Time(0, 0):
                return None
            last = message.header.stamp
            return message

        return fresh

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say(text)

    def subscribe_velocities(self) -> Callable[[], Array | None]:
        plain = self._subscribe("cmd_vel", ros.Twist)
        stamped = self._subscribe("cmd_vel", ros.TwistStamped)

        def receive() -> Array | None:
            twist, message = plain(), stamped()
            if (twist := twist or (message and message.twist)) is None:
                return None
            return np.array([twist.linear.x, twist.linear.y, twist.angular.z])

        return receive

    def subscribe_goals(self) -> Callable[[], Goal | None]:
        poses = self._subscribe("goal_pose", ros.PoseStamped, _RELIABLE)

        def receive() -> Goal | None:
            if (message := poses()) is None:
                return None
            pose = _planar(message.pose)
            if (frame := message.header.frame_id) != self._frame:
                self._say(f"Refused a goal in the frame {frame!r}. Give it in {self._frame!r}.")
                pose[:] = np.nan  # It still cancels the last goal.
            return Goal(pose[:2], pose[2])

        return receive

    def subscribe_poses(self, topic: str) -> Callable[[], Array | None]:
        odometry = self._subscribe_sensor(topic, ros.Odometry)
        self._own_odometry = False

        def receive() -> Array | None:
            if (message := odometry()) is None:
                return None
            self._frame = message.header.frame_id
            return _planar(message.pose.pose)

        return receive

    def subscribe_ranges(self, topic: str, rays: Rays) -> Callable[[], Array | None]:
        scans = self._subscribe_sensor(topic, ros.LaserScan)

        def receive() -> Array | None:
            if (scan := scans()) is None:
                return None
            if rays.scanner is None and scan.header.frame_id != BODY:
                self._say_once(f"The scans are not in {BODY!r}. Place the scanner with --scanner.")
                return None
            if (ranges := rays.measure(scan)) is None:
                self._say_once("A scan had no valid beam along one of the rays, and was ignored.")
            return ranges

        return receive

    def advertise(self) -> None:
        topics = {"active_option": (ros.String, _LATCHED)}
        if self._own_odometry:
            topics |= {"odom": (ros.Odometry, _RELIABLE), "tf": (ros.Transforms, _RELIABLE)}
        for name, (kind, qos) in topics.items():
            self._writers[name] = DataWriter(self._participant, self._topic(name, kind), qos)

    def publish(self, odometry: Odometry, activity: str) -> None:
        if activity != self._activity:
            self._activity = activity
            self._writers["active_option"].write(ros.String(activity))
        if not self._own_odometry:
            return
        header = ros.Header(ros.Time(*divmod(time.time_ns(), 10**9)), ODOM)
        (x, y, heading), (forward, left, turning) = odometry.pose, odometry.velocity
        turn = ros.Quaternion(0, 0, math.sin(heading / 2), math.cos(heading / 2))
        if self._writers["odom"].get_matched_subscriptions():
            pose = ros.PoseWithCovariance(ros.Pose(ros.Point(x, y, 0), turn), _COVARIANCE)
            twist = ros.Twist(ros.Vector3(forward, left, 0), ros.Vector3(0, 0, turning))
            velocity = ros.TwistWithCovariance(twist, _COVARIANCE)
            self._writers["odom"].write(ros.Odometry(header, BODY, pose, velocity))
        if self._writers["tf"].get_matched_subscriptions():
            move = ros.TransformStamped(header, BODY, ros.Transform(ros.Vector3(x, y, 0), turn))
            self._writers["tf"].write(ros.Transforms([move]))


def _planar(pose: Any) -> Array:
    """Its heading is NaN if the quaternion is no rotation."""
    turn = pose.orientation
    quaternion = np.array([turn.w, turn.x, turn.y, turn.z])
    heading = heading_of(quaternion) if 0.5 < math.hypot(*quaternion) < 1.5 else math.nan
    return np.array([pose.position.x, pose.position.y, heading])
