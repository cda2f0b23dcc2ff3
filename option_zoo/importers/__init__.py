"""Other people's policies, turned into our own spec and tensors."""
