"""The ROS 2 messages that we exchange, under the names that ROS gives them in DDS."""

from typing import Any

from cyclonedds.idl import make_idl_struct
from cyclonedds.idl.types import array, float32, float64, int32, sequence, uint32


def _message(path: str, /, **fields: Any) -> Any:
    package, name = path.split("/")
    return make_idl_struct(f"{name}_", f"{package}::msg::dds_::{name}_", fields)


_XYZ = dict.fromkeys("xyz", float64)
_COVARIANCE = array[float64, 36]

Time = _message("builtin_interfaces/Time", sec=int32, nanosec=uint32)
Header = _message("std_msgs/Header", stamp=Time, frame_id=str)
String = _message("std_msgs/String", data=str)
Vector3 = _message("geometry_msgs/Vector3", **_XYZ)
Point = _message("geometry_msgs/Point", **_XYZ)
Quaternion = _message("geometry_msgs/Quaternion", **_XYZ, w=float64)
Pose = _message("geometry_msgs/Pose", position=Point, orientation=Quaternion)
PoseStamped = _message("geometry_msgs/PoseStamped", header=Header, pose=Pose)
Twist = _message("geometry_msgs/Twist", linear=Vector3, angular=Vector3)
TwistStamped = _message("geometry_msgs/TwistStamped", header=Header, twist=Twist)
PoseWithCovariance = _message("geometry_msgs/PoseWithCovariance", pose=Pose, covariance=_COVARIANCE)
TwistWithCovariance = _message(
    "geometry_msgs/TwistWithCovariance", twist=Twist, covariance=_COVARIANCE
)
Odometry = _message(
    "nav_msgs/Odometry",
    header=Header,
    child_frame_id=str,
    pose=PoseWithCovariance,
    twist=TwistWithCovariance,
)
Transform = _message("geometry_msgs/Transform", translation=Vector3, rotation=Quaternion)
TransformStamped = _message(
    "geometry_msgs/TransformStamped", header=Header, child_frame_id=str, transform=Transform
)
Transforms = _message("tf2_msgs/TFMessage", transforms=sequence[TransformStamped])
LaserScan = _message(
    "sensor_msgs/LaserScan",
    header=Header,
    **dict.fromkeys(("angle_min", "angle_max", "angle_increment"), float32),
    **dict.fromkeys(("time_increment", "scan_time", "range_min", "range_max"), float32),
    ranges=sequence[float32],
    intensities=sequence[float32],
)
