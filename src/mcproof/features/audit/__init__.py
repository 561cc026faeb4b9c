"""Audits of what surrounds a server: docs, OpenAPI files, copied fixtures and security headers."""
