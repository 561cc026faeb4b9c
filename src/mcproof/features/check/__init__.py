"""`check` and `fuzz`, and baselines."""
