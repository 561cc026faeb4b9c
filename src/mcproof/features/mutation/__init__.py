"""Whether a suite would notice a changed reply."""
