"""The `classify` command."""

COMMANDS = ()
