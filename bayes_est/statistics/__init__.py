"""Centred, mergeable sufficient statistics, and the rows that they are made from."""
