"""Distributions of parameters and of new data, on one base that supplies SciPy's methods."""
