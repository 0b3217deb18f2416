"""What a fit gives back: estimates, posteriors and tables, in the user's names and units."""
