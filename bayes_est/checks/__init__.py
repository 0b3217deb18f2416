"""Evidence that the numbers are right."""
