"""Probes of a protected server: its guard, and the OAuth metadata that it publishes."""
