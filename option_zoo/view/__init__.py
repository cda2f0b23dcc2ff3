"""Watching and steering a policy, or replaying a log, on a page in the browser."""
