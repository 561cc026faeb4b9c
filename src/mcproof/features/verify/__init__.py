"""`verify`: quick probes of a server's guards."""
