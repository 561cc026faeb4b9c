"""What a wrapper of a few lines needs: a stdio server that starts at once, and an HTTP client."""

import inspect
import json
import os
import ssl
import sys
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

KEY = os.environ.get("API_KEY", "")
BASE = os.environ.get("API_URL", "https://api.pets.invalid/v1")
#: Functions to call once the current reply has been sent.
AFTER_REPLY = []
_TOOLS = {}
_TYPES = {str: "string", int: "integer", bool: "boolean", dict: "object"}
_TLS = ssl.create_default_context()


class Refusal(Exception):
    """Becomes an `isError` result."""


def part(value):
    return quote(str(value), safe="", errors="replace")


def request(method, path, body=None, headers=None, timeout=5):
    """Return the status and the JSON. The key is not passed on in a redirect, unless it is in `headers`."""
    data = None if body is None else json.dumps(body).encode()
    sent = Request(path if "://" in path else BASE + path, data, headers or {}, method=method)
    sent.add_unredirected_header("Authorization", f"Bearer {KEY}")
    try:
        with urlopen(sent, timeout=timeout, context=_TLS) as response:
            return response.status, json.loads(response.read() or "null")
    except HTTPError as error:
        return error.code, {"message": error.read().decode()}


def api(*arguments, **more):
    """Like `request`, but any failure is a refusal."""
    try:
        status, data = request(*arguments, **more)
    except Exception:
        raise Refusal("The API could not be reached.") from None
    if status >= 300:
        raise Refusal(f"The API answered {status}.")
    return data


def tool(function=None, read_only=False, **descriptions):
    """A parameter with no annotation is text, and one with a default is optional."""
    if function is None:
        return lambda function: tool(function, read_only, **descriptions)
    parameters = inspect.signature(function).parameters.values()
    properties = {each.name: {"type": _TYPES.get(each.annotation, "string")} for each in parameters}
    for name, description in descriptions.items():
        properties[name]["description"] = description
    required = [each.name for each in parameters if each.default is each.empty]
    schema = {"type": "object", "properties": properties, "required": required}
    definition = {"name": function.__name__, "description": function.__doc__ or "A tool.", "inputSchema": schema}
    _TOOLS[function.__name__] = definition | {"annotations": {"readOnlyHint": True} if read_only else {}}, function
    return None


reader = tool(read_only=True)


def _call(definition, function, given):
    schema = definition["inputSchema"]
    try:
        given = {name: given[name] for name in schema["properties"] if name in given}
        is_typed = all(_TYPES.get(type(given[name])) == schema["properties"][name]["type"] for name in given)
        if not is_typed or set(schema["required"]) - set(given):
            raise Refusal("An argument is missing, or has the wrong type.")
        data, failed = function(**given), False
    except Refusal as refusal:
        data, failed = str(refusal), True
    except Exception as error:
        data, failed = f"{type(error).__name__}: {error}", True
    return {
        "content": [{"type": "text", "text": data if isinstance(data, str) else json.dumps(data)}],
        "isError": failed,
    }


def _answer(method, params):
    if method == "initialize":
        about = {"name": "pets", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method in ("ping", "tools/list"):
        return {"result": {} if method == "ping" else {"tools": [definition for definition, _ in _TOOLS.values()]}}
    if method == "tools/call" and str(params.get("name")) in _TOOLS and isinstance(params.get("arguments", {}), dict):
        return {"result": _call(*_TOOLS[params["name"]], params.get("arguments", {}))}
    return {"error": {"code": -32602 if method == "tools/call" else -32601, "message": "There is no such thing"}}


def serve():
    for line in sys.stdin.buffer:
        try:
            message = json.loads(line)
            params = message.get("params")
            reply = {"id": message["id"], **_answer(message["method"], params if isinstance(params, dict) else {})}
        except (ValueError, KeyError, AttributeError, RecursionError):
            continue
        print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
        while AFTER_REPLY:
            AFTER_REPLY.pop()()
