"""A correct server with much to do: `scale_server.py requests|items|files N`. It needs only the standard library.

With `requests`, a tool sends N requests to its API, spread over its endpoints. With `items`, the server starts with N
notes, and lists them all. With `files`, each note is a file in the folder that it starts in.
"""

import http.client
import json
import sys
from pathlib import Path
from typing import Any

KIND, SIZE = sys.argv[1], int(sys.argv[2])
notes = {f"n{n}": {"id": f"n{n}", "title": f"Note {n}", "body": "Some text"} for n in range(SIZE * (KIND == "items"))}
if KIND == "files":
    notes = {file.stem: json.loads(file.read_text()) for file in sorted(Path().glob("*.json"))}


def store(id: str, note: dict[str, str] | None) -> Any:
    if note is None:
        del notes[id]
    else:
        notes[id] = note
    if KIND == "files":
        Path(f"{id}.json").write_text(json.dumps(note)) if note else Path(f"{id}.json").unlink()
    return note or {"deleted": id}


def sync_pages() -> Any:
    for number in range(SIZE):
        api = http.client.HTTPConnection("api.notes.invalid", timeout=5)
        api.request("GET", "/pages/" + "".join(chr(97 + int(digit)) for digit in str(number)))
        reply = api.getresponse()
        if reply.status != 200 or not reply.read():
            raise OSError(f"the API answered {reply.status}")
        api.close()
    return {"pages": SIZE}


ids = (f"m{number}" for number in range(10**9))
TOOLS: dict[str, tuple[list[str], Any]] = {
    "list_notes": ([], lambda: {"notes": list(notes.values())}),
    "get_note": (["id"], lambda id: notes[id]),
    "create_note": (["title", "body"], lambda **given: store(id := next(ids), {"id": id, **given})),
    "update_note": (["id", "title"], lambda id, title: store(id, notes[id] | {"title": title})),
    "delete_note": (["id"], lambda id: store(id, None)),
} | ({"sync_pages": ([], sync_pages)} if KIND == "requests" else {})


def describe(name: str, names: list[str]) -> Any:
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in names}, "required": names}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": name.startswith(("list", "get"))}}


def call(names: list[str], function: Any, given: Any) -> Any:
    try:
        if not all(isinstance(given.get(name), str) for name in names):
            raise ValueError(f"{', '.join(names)} must be text")
        text, failed = json.dumps(function(**{name: given[name] for name in names})), False
    except KeyError:
        text, failed = "No such note.", True
    except (OSError, ValueError, AttributeError, http.client.HTTPException) as error:
        text, failed = f"It failed: {error}", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def answer(method: str, params: Any) -> Any:
    if method == "initialize":
        about = {"name": "notes", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": [describe(name, names) for name, (names, _) in TOOLS.items()]}}
    if method != "tools/call":
        return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "No such method"}}
    if not isinstance(params, dict) or str(params.get("name")) not in TOOLS:
        return {"error": {"code": -32602, "message": "No such tool"}}
    return {"result": call(*TOOLS[params["name"]], params.get("arguments", {}))}


for line in sys.stdin.buffer:
    try:
        request = json.loads(line)
        reply = {"id": request["id"], **answer(request["method"], request.get("params", {}))}
    except (ValueError, KeyError, TypeError):
        continue
    print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
