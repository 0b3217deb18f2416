"""The front doors: what a user calls, as thin layers over the folders above."""
