"""The saved format, and writing a file safely."""
