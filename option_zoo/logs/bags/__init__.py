"""ROS bags as tables, read by `rosbags`. `recordings.read_bags` is the way in."""
