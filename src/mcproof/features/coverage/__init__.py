"""What a suite exercises, of all that its servers offer."""
