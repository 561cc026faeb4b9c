"""The probes of `check`: requests that put one rule of the protocol to the test."""
