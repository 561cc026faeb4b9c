"""Text for a terminal, which reporters and features share."""
