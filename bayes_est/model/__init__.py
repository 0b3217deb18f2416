"""The abstract Family and its registry; taking in data, whole or in batches."""
