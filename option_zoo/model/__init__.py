"""The options model: its configuration, its networks and the call-and-return step."""
