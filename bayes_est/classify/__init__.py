"""Classifiers that model each class's data, and the decisions that follow from them."""
