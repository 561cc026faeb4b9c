"""The forms in which suites are written, which features build their own keys from."""
