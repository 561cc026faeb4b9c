"""What a server's tools do to its data: lost writes, mangled text and false annotations."""
