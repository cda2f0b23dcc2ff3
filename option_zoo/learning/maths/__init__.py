"""Pure functions of tensors. Episodes lie end to end along the first axis, with no padding."""
