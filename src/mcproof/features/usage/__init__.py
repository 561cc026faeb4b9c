"""`mcproof report --usage`: what the calls in recordings add up to."""
