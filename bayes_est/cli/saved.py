"""The `predict` and `update` commands."""

COMMANDS = ()
