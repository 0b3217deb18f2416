"""The `study` command."""

COMMANDS = ()
