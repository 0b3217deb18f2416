"""The classifier of documents."""
