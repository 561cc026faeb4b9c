"""A library's MCP server, written by hand, with five bugs that real servers often have."""

import contextlib
import json
import sys
import urllib.request
from typing import Any

BOOKS = {"Emma": [4, 5], "Middlemarch": [5, 5, 4], "Persuasion": [3]}
REVISIONS = ("2025-06-18", "2025-11-25")


def search_books(query: str) -> dict[str, Any]:
    found = [title for title in BOOKS if query.lower() in title.lower()]
    # Bug: the output schema promises an array, also when nothing is found.
    return {"books": found or None}


def count_ratings(title: str) -> dict[str, Any]:
    ratings: Any = BOOKS.get(title)
    # Bug: an unknown title gives None, and nobody checks.
    return {"ratings": len(ratings)}


def opening_hours(day: str) -> dict[str, Any]:
    # Bug: stdout belongs to the protocol.
    print("looking up the hours", flush=True)
    return {"hours": "closed" if day == "Sunday" else "9 to 17"}


def reserve_book(title: str) -> dict[str, Any]:
    request = urllib.request.Request("https://library.invalid/reservations", json.dumps({"title": title}).encode())
    # Bug: whatever the library's API says, the caller is told that all went well.
    with contextlib.suppress(OSError):
        urllib.request.urlopen(request, timeout=5).close()
    return {"reserved": True}


#: The function, its one argument, and the one field of its output.
TOOLS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "search_books": (search_books, "query", {"books": {"type": "array", "items": {"type": "string"}}}),
    "count_ratings": (count_ratings, "title", {"ratings": {"type": "integer"}}),
    "opening_hours": (opening_hours, "day", {"hours": {"type": "string"}}),
    "reserve_book": (reserve_book, "title", {"reserved": {"type": "boolean"}}),
}


class Refusal(Exception):
    """A JSON-RPC error, as its code and message."""


def list_tools() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "description": f"{name.replace('_', ' ').capitalize()}, by {argument}.",
            "inputSchema": {
                "type": "object",
                "properties": {argument: {"type": "string"}},
                "required": [argument],
            },
            "outputSchema": {"type": "object", "properties": output, "required": list(output)},
            "annotations": {} if name == "reserve_book" else {"readOnlyHint": True, "openWorldHint": False},
        }
        for name, (_, argument, output) in TOOLS.items()
    ]


def call_tool(name: object, arguments: object) -> dict[str, Any]:
    if not isinstance(name, str) or name not in TOOLS or not isinstance(arguments, dict):
        raise Refusal(-32602, "Name one of the tools, and give its arguments as an object")
    function, argument, _ = TOOLS[name]
    if not isinstance(arguments.get(argument), str):
        return {"content": [{"type": "text", "text": f"`{argument}` must be a string"}], "isError": True}
    try:
        output = function(arguments[argument])
    except Exception as error:
        raise Refusal(-32603, str(error)) from error
    return {"content": [{"type": "text", "text": json.dumps(output)}], "structuredContent": output}


def handle(method: str, params: object) -> dict[str, Any]:
    if not isinstance(params, dict) or "cursor" in params:
        raise Refusal(-32602, "Invalid params")
    if method == "initialize":
        asked = params.get("protocolVersion")
        return {
            "protocolVersion": asked if asked in REVISIONS else REVISIONS[-1],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "library", "version": "1.0"},
        }
    if method == "ping":
        return {}
    if method == "tools/list":
        return {"tools": list_tools()}
    if method == "tools/call":
        return call_tool(params.get("name"), params.get("arguments", {}))
    raise Refusal(-32601, "Method not found")


def serve() -> None:
    for line in sys.stdin.buffer:
        # Bug: one line that is not JSON ends the whole server.
        message = json.loads(line.decode(errors="replace"))
        reply = {"jsonrpc": "2.0", "id": message.get("id") if isinstance(message, dict) else None}
        try:
            if not isinstance(message, dict) or not isinstance(message.get("method"), str):
                raise Refusal(-32600, "Invalid request")
            if "id" not in message:
                continue
            reply["result"] = handle(message["method"], message.get("params", {}))
        except Refusal as refusal:
            reply["error"] = dict(zip(("code", "message"), refusal.args, strict=True))
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
