"""Techniques that make up calls of tools: fuzzing, relations and the state checks."""
