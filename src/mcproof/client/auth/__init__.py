"""Signing in to protected servers. Only `tokens` and `store` load without the HTTP and OAuth libraries."""
