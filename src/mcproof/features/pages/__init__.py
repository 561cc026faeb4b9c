"""Generated pages: a server's reference, and its guarantees."""
