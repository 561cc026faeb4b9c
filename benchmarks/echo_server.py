"""The least that a correct stdio server can be, so that a benchmark measures the client.

With `--no-annotations`, its tool does not say that it only reads.
"""

import json
import sys

REVISIONS = ("2025-06-18", "2025-11-25")
ECHO = {
    "name": "echo",
    "description": "Returns its text.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}


def error(code: int, message: str) -> dict:
    return {"error": {"code": code, "message": message}}


def call(arguments: object) -> dict:
    if not isinstance(arguments, dict):
        return error(-32602, "`arguments` must be an object")
    if not isinstance(arguments.get("text"), str):
        return {"result": {"content": [{"type": "text", "text": "`text` must be a string"}], "isError": True}}
    return {"result": {"content": [{"type": "text", "text": arguments["text"]}]}}


def answer(method: str, params: object) -> dict:
    if not isinstance(params, dict):
        return error(-32602, "`params` must be an object")
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            revision = asked if asked in REVISIONS else REVISIONS[-1]
            about = {"name": "echo", "version": "1.0.0"}
            return {"result": {"protocolVersion": revision, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return error(-32602, "Invalid cursor") if "cursor" in params else {"result": {"tools": [ECHO]}}
        case "tools/call":
            return call(params.get("arguments", {})) if params.get("name") == "echo" else error(-32602, "Unknown tool")
    return error(-32601, "Method not found")


def reply_to(line: bytes) -> dict | None:
    try:
        message = json.loads(line)
    except ValueError:
        return {"id": None, **error(-32700, "Parse error")}
    if not isinstance(message, dict):
        return {"id": None, **error(-32600, "Invalid request")}
    id = message.get("id") if type(message.get("id")) in (str, int) else None
    if message.get("jsonrpc") != "2.0" or not isinstance(message.get("method"), str):
        return {"id": id, **error(-32600, "Invalid request")}
    if "id" not in message:
        return None
    if id is None:
        return {"id": None, **error(-32600, "Invalid id")}
    return {"id": id, **answer(message["method"], message.get("params", {}))}


def serve() -> None:
    for line in sys.stdin.buffer:
        if reply := reply_to(line):
            sys.stdout.write(json.dumps({"jsonrpc": "2.0", **reply}) + "\n")
            sys.stdout.flush()


if __name__ == "__main__":
    if "--no-annotations" in sys.argv:
        del ECHO["annotations"]
    serve()
