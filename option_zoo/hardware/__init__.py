"""What runs on a robot's own computer. It needs NumPy, onnxruntime and a driver's transport."""

from option_zoo.hardware.controller import open_file
from option_zoo.hardware.driver import Body, Connection, Driver, Reading

__all__ = ["Body", "Connection", "Driver", "Reading", "open_file"]
