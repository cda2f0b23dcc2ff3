"""A hierarchy's tensors in torch, for likelihoods and gradients."""
