"""The method 'general': off-policy Q-learning over options, for any task."""
