"""The probes of `check`: each sends requests that test a few rules. `plan.py` lists them in the order that they run."""
