"""A run: its recipe, its folder and the one runner."""
