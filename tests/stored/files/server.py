"""The server that the stored files describe. `rate` has a bug, and so does `shout`."""

import json
import os
import sys
import urllib.request

BIRDS = ["barn owl", "snowy owl", "wren"]
NOTES = {}
TEXT = {"type": "string", "maxLength": 40}


def search(query, limit=10):
    return {"birds": [bird for bird in BIRDS if query.strip().lower() in bird][:limit]}


def rate(stars):
    return {"share": 1 / stars}


def shout(text):
    return {"text": text}


def forecast():
    key = os.environ["BIRDS_API_KEY"]
    request = urllib.request.Request(os.environ["BIRDS_API"] + "/today", headers={"X-Key": key})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return {**json.load(reply), "account": key}


def add_note(text):
    id = next((id for id in NOTES if NOTES[id] == text), f"note-{len(NOTES) + 1001}")
    NOTES[id] = text
    return {"id": id}


def get_note(id):
    return {"text": NOTES.get(id)}


def count_notes():
    return {"count": len(NOTES)}


#: Each tool's description and arguments. Only the first argument is required.
TOOLS = {
    search: ("Find birds by a part of their name.", {"query": TEXT, "limit": {"type": "integer", "minimum": 1}}),
    rate: ("Turn a number of stars into a share.", {"stars": {"type": "integer", "minimum": 0}}),
    shout: ("Repeat a text in capitals.", {"text": TEXT}),
    forecast: ("Say which bird is likely today.", {}),
    add_note: ("Keep a note, and return its id.", {"text": TEXT}),
    get_note: ("Read the note with this id.", {"id": TEXT}),
    count_notes: ("Count the notes.", {}),
}


def describe(tool):
    description, properties = TOOLS[tool]
    schema = {"type": "object", "properties": properties, "required": [*properties][:1], "additionalProperties": False}
    hints = {"readOnlyHint": tool is not add_note, "destructiveHint": False, "openWorldHint": tool is forecast}
    return {"name": tool.__name__, "description": description, "inputSchema": schema, "annotations": hints}


def is_valid(value, schema):
    if schema.get("type") == "string":
        return isinstance(value, str) and len(value) <= schema["maxLength"]
    return bool(schema) and type(value) is int and value >= schema["minimum"]


def call(name, arguments):
    tool = next((tool for tool in TOOLS if tool.__name__ == name), None)
    if tool is None or not isinstance(arguments, dict):
        return {"error": {"code": -32602, "message": "Unknown tool, or arguments that are not an object"}}
    properties = TOOLS[tool][1]
    wrong = [
        key for key in [*[*properties][:1], *arguments] if not is_valid(arguments.get(key), properties.get(key, {}))
    ]
    if wrong:
        return {"result": {"content": [{"type": "text", "text": f"Invalid argument: {wrong[0]}"}], "isError": True}}
    try:
        return {"result": {"content": [{"type": "text", "text": json.dumps(tool(**arguments))}]}}
    except ZeroDivisionError as error:
        return {"error": {"code": -32603, "message": f"ZeroDivisionError: {error}"}}


def answer(method, params):
    if method == "initialize":
        info = {"name": "birds", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": [describe(tool) for tool in TOOLS]}}
    if method == "tools/call":
        return call(params.get("name"), params.get("arguments", {}))
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin.buffer:
    try:
        message = json.loads(line)
        reply = {"id": message["id"], **answer(message["method"], message.get("params", {}))}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        continue
    print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
