"""A server that answers from a file or from a recording."""
