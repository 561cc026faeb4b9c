"""A server whose tool `find` misbehaves on some values of `word`: brittle.py crash|throw|hang WHEN [open-world]."""

import json
import os
import sys

HOW, WHEN, *FLAGS = sys.argv[1:]
TOOL = {
    "name": "find",
    "description": "Finds a word.",
    "inputSchema": {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
    "annotations": {"readOnlyHint": True, "openWorldHint": "open-world" in FLAGS},
}
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "brittle", "version": "1"},
}


def find(word):
    is_text = isinstance(word, str)
    if not {"empty": word == "", "invalid": not is_text, "text": is_text and word != "", "always": True}[WHEN]:
        said = "Nothing found." if is_text else "`word` must be text."
        return {"result": {"content": [{"type": "text", "text": said}], "isError": not is_text}}
    if HOW == "crash":
        os._exit(3)
    return {"error": {"code": -32603, "message": "KeyError: 'index'"}} if HOW == "throw" else None


def answer(method, params):
    if method == "tools/call":
        if params.get("name") == "find" and isinstance(arguments := params.get("arguments", {}), dict):
            return find(arguments.get("word"))
        return {"error": {"code": -32602, "message": "Invalid params"}}
    results = {"initialize": GREETING, "ping": {}, "tools/list": {"tools": [TOOL]}}
    return (
        {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "No such method"}}
    )


for line in sys.stdin:
    try:
        message = json.loads(line)
        id, method, params = message["id"], str(message["method"]), message.get("params")
    except (ValueError, KeyError, TypeError):
        continue
    if body := answer(method, params if isinstance(params, dict) else {}):
        print(json.dumps({"jsonrpc": "2.0", "id": id, **body}), flush=True)
