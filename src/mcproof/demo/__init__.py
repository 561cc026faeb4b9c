"""A small server with bugs on purpose, and the rules that they break."""

import sys
from pathlib import Path

from mcproof.model.server import Server

SERVER = Server(command=(sys.executable, "-I", str(Path(__file__).with_name("library.py"))))
BUGS = frozenset({"tools.structured-conforms", "tool.no-internal-error", "stdio.stdout-only-mcp", "server.survives"})
#: This one is in a tool that writes, which is called only in a sandbox.
SANDBOX_BUGS = frozenset({"upstream.error-reported"})
