"""Runs the work of every command: starts servers, runs techniques and steps, and builds results."""
