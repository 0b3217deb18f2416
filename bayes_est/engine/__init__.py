"""Optimising and sampling PyMC models. The only code that reads PyTensor graphs."""
