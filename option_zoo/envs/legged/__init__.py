"""Legged robots. A robot is apart from its tasks, and from the conditions that it meets."""
