"""Guesses from names and English text. Each module exports functions that answer a question, never its word lists."""
