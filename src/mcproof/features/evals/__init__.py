"""Scores a tool or an agent over a corpus of cases."""
