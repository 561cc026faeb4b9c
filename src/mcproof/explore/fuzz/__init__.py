"""Calls a tool with generated arguments, and shrinks what goes wrong."""
