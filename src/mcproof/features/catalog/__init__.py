"""A server's catalog: listing it, calling one tool, saving it, and holding it to a policy."""
