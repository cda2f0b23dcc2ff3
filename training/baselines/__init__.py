"""The methods with which the FAMP paper compares its own."""
