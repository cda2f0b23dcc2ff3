"""Adapting: the one place that steps a user's environment to learn, and counts the budget."""
