"""Keeps secrets out of a run's output. `Secrets` finds them in text, and `Redactor` masks them in results."""
