"""Metamorphic relations: how the replies to related calls must compare."""
