"""A correct wrapper of a REST API with 25 tools, on the Python SDK. Its API's host does not exist."""

import logging
import os
from typing import Any
from urllib.parse import quote

import httpx2 as httpx
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

logging.disable(logging.CRITICAL)
server = MCPServer("tracker")
client = httpx.AsyncClient(
    base_url="https://api.tracker.invalid", headers={"Authorization": f"Bearer {os.environ['API_KEY']}"}
)


async def api(method: str, *segments: str, **fields: object) -> Any:
    path = "/".join(quote(segment, safe="", errors="replace") for segment in segments)
    given: Any = {name: value for name, value in fields.items() if value is not None}
    try:
        if method == "GET":
            return (await client.get(path, params=given)).raise_for_status().json()
        return (await client.request(method, path, json=given or None)).raise_for_status().json()
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError):
        raise ToolError("The request to the tracker failed.") from None


def add_tools(kind: str) -> None:
    reads = ToolAnnotations(read_only_hint=True)

    @server.tool(f"list_{kind}s", annotations=reads)
    async def search(query: str | None = None, limit: int = 20) -> Any:
        return (await api("GET", f"{kind}s", query=query, limit=limit))["items"]

    @server.tool(f"get_{kind}", annotations=reads)
    async def get(id: str) -> Any:
        return await api("GET", f"{kind}s", id)

    @server.tool(f"create_{kind}")
    async def create(name: str, description: str | None = None) -> Any:
        return await api("POST", f"{kind}s", name=name, description=description)

    @server.tool(f"update_{kind}")
    async def update(id: str, name: str | None = None, description: str | None = None) -> Any:
        return await api("PATCH", f"{kind}s", id, name=name, description=description)

    @server.tool(f"delete_{kind}")
    async def delete(id: str) -> Any:
        return await api("DELETE", f"{kind}s", id)


for kind in ("issue", "project", "label", "milestone", "team"):
    add_tools(kind)
server.run()
