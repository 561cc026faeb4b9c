"""The echo server on the official Python SDK. With a port, it serves Streamable HTTP."""

import sys

from mcp.server.mcpserver import MCPServer

app = MCPServer("echo", log_level="WARNING")


@app.tool()
def echo(text: str) -> str:
    """Returns its text."""
    return text


app.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else app.run()
