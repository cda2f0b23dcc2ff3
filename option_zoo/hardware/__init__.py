"""What runs on a robot's own computer. It imports no other room but `base`."""
