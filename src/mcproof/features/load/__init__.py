"""Latency, errors and memory under load, and rate limits."""
