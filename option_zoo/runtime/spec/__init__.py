"""Validated data, and the interfaces that each kind of part fills. Nothing here acts."""
