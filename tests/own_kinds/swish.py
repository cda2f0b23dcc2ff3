"""A new activation."""

from option_zoo.runtime.networks import ACTIVATIONS

ACTIVATIONS["swish"] = lambda ops: lambda x: x * ops.sigmoid(x)
