"""Checks of what tools do to a server's data: lost writes, mangled text and false annotations."""
