"""Passes an MCP host's traffic to its server, judges it, and records it."""
