"""Reads the files that users write: YAML, its variables, the forms of its values, and hosts' lists of servers."""
