"""The front doors that must know every family or classifier: those that start from a name, a
file or a graph."""

import bayes_est.families  # noqa: F401  (fills the registry)
