"""Breaking changes between two catalogs."""
