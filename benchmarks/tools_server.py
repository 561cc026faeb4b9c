"""A correct server that costs next to nothing, with any number of six-field tools: `tools_server.py COUNT [LOG]`."""

import json
import sys

import echo_server

FIELDS = {
    "query": {"type": "string", "maxLength": 200},
    "limit": {"type": "integer", "minimum": 1, "maximum": 100},
    "score": {"type": "number"},
    "order": {"type": "string", "enum": ["new", "old", "best"]},
    "exact": {"type": "boolean"},
    "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 5},
}
FITS = {
    "query": lambda value: isinstance(value, str) and len(value) <= 200,
    "limit": lambda value: type(value) in (int, float) and value % 1 == 0 and 1 <= value <= 100,
    "score": lambda value: type(value) in (int, float),
    "order": lambda value: value in ("new", "old", "best"),
    "exact": lambda value: isinstance(value, bool),
    "tags": lambda value: isinstance(value, list) and len(value) <= 5 and all(isinstance(t, str) for t in value),
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["query"], "additionalProperties": False}
TOOLS = {
    f"search_{number}": {**echo_server.ECHO, "name": f"search_{number}", "inputSchema": SCHEMA}
    for number in range(int(sys.argv[1]))
}
#: The server's own log is the witness of how many calls came, and how many were different.
LOG = open(sys.argv[2], "a", buffering=1) if len(sys.argv) > 2 else None  # noqa: PTH123, SIM115


def answer(method: str, params: object, usual=echo_server.answer) -> dict:
    if method == "tools/list" and isinstance(params, dict) and "cursor" not in params:
        return {"result": {"tools": list(TOOLS.values())}}
    if method != "tools/call" or not isinstance(params, dict):
        return usual(method, params)
    arguments = params.get("arguments", {})
    if params.get("name") not in TOOLS or not isinstance(arguments, dict):
        return echo_server.error(-32602, "Name a tool, and give its arguments as an object")
    if LOG:
        print(json.dumps(arguments), file=LOG)
    valid = "query" in arguments and all(key in FITS and FITS[key](value) for key, value in arguments.items())
    text = "No matches." if valid else "The arguments do not fit the schema."
    return {"result": {"content": [{"type": "text", "text": text}], "isError": not valid}}


if __name__ == "__main__":
    echo_server.answer = answer
    echo_server.serve()
