"""Turns suite files into plans, with the keys of the core and of every feature."""
