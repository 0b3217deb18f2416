"""How estimators behave over many samples from a known truth."""
