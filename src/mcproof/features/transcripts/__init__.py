"""Runs JSON fixtures of messages against a server or a Python adapter."""
