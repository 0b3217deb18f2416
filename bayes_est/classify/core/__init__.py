"""What every classifier shares: rules, decisions, scores, checks and the report."""
