"""Learning a task on top of the skill model, and choosing options in imagination."""
