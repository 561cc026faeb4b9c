"""Writes suites: from a live server, from a recording, and from findings."""
