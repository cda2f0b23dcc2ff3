"""Unitree's Go2, through its low-level interface."""
