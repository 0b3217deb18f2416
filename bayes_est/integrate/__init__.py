"""Integrating unknowns out of a model's graph, given the others."""
