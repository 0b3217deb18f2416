"""Arrays, labels, seeds and text: what every other folder builds on."""
