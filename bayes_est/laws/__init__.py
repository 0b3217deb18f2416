"""Closed-form distributions over parameters and over new data, in NumPy and SciPy alone."""
