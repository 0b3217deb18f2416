"""Conjugate laws, and the block that joins one to its data. NumPy and SciPy alone."""
