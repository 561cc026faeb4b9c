"""Guesses from names and English text. Each module exports questions, never its word lists."""
