"""A correct server for any release of `mcp` 1.x, so that whatever goes wrong is the SDK's doing."""

import asyncio

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

server = FastMCP("subject")


@server.tool()
def shout(words: str) -> str:
    """Say it in capitals."""
    return words.upper()


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
async def slow() -> str:
    """Take long enough to be cancelled on the way."""
    await asyncio.sleep(0.5)
    return "done"


server.run()
