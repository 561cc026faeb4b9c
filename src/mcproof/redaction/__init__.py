"""Keeps secrets out of all that leaves a run. `Secrets` finds them, and `Redactor` applies that to results."""
