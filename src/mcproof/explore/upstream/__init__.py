"""Judges the `upstream.*` rules: how a tool builds its requests to an API, and what it does when they fail."""
