"""ROS 2 topics, over Cyclone DDS and with no ROS installed."""
