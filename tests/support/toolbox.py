"""Writes a stdio server whose tools have any schema, checks it in this process, and reads what it logged."""

import json
import sys
from pathlib import Path
from textwrap import dedent

from mcproof import api

from support.plain import check

_HEAD = """\
import json, os, re, sys, traceback

TOOLS, METHODS = {}, {}
S, N = {"type": "string"}, {"type": "integer"}

class Refused(Exception):
    pass

def tool(about="A tool.", reads=False, optional=(), hints=None, **properties):
    def register(function):
        schema = {"type": "object", "properties": properties, "required": [k for k in properties if k not in optional]}
        marks = hints or ({"readOnlyHint": True, "openWorldHint": False} if reads else {})
        definition = {"name": function.__name__, "description": about, "inputSchema": schema, "annotations": marks}
        TOOLS[function.__name__] = definition, function
        return function
    return register

def need(condition, refusal):
    if not condition:
        raise Refused(refusal)

def log(**event):
    with open(os.path.join(os.path.dirname(__file__), "log"), "a") as file:
        print(json.dumps(event), file=file)

def harm(condition, what):
    if condition:
        log(harm=str(what))
"""
_LOOP = """
TYPES = {"string": str, "integer": int, "array": list, "object": dict, "boolean": bool}

def call(name, given):
    schema, failed = TOOLS[name][0]["inputSchema"], True
    try:
        need(isinstance(given, dict) and set(schema["required"]) <= set(given), "A required argument is missing")
        given = {key: value for key, value in given.items() if key in schema["properties"]}
        need(all(type(v) is TYPES[schema["properties"][k]["type"]] for k, v in given.items()), "Wrong type")
        text, failed = TOOLS[name][1](**given) or "Done.", False
    except Refused as refusal:
        text = str(refusal)
    except Exception:
        text = traceback.format_exc()
    log(tool=name, given=given, worked=not failed)
    text = text if isinstance(text, str) else json.dumps(text)
    return {"content": [{"type": "text", "text": text}], "isError": failed}

def answer(method, params):
    if method == "initialize":
        offers = {"tools": {}, **({"resources": {}, "completions": {}} if METHODS else {})}
        about = {"name": "toolbox", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": about}}
    if method in ("ping", "tools/list"):
        return {"result": {} if method == "ping" else {"tools": [definition for definition, _ in TOOLS.values()]}}
    if method in METHODS:
        return {"result": METHODS[method](params)}
    if method == "tools/call" and str(params.get("name")) in TOOLS:
        return {"result": call(params["name"], params.get("arguments", {}))}
    return {"error": {"code": -32602 if method == "tools/call" else -32601, "message": "There is no such thing"}}

for line in sys.stdin.buffer:
    try:
        message = json.loads(line)
        params = message.get("params")
        reply = {"id": message["id"], **answer(message["method"], params if isinstance(params, dict) else {})}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        continue
    print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
"""


class Toolbox:
    """`tools` is Python, whose functions are marked `@tool(NAME=SCHEMA)`. They call `harm` where data would be lost."""

    def __init__(self, folder: Path, tools: str) -> None:
        self.folder = folder
        (folder / "toolbox.py").write_text(_HEAD + dedent(tools) + _LOOP, encoding="utf-8")
        self.command = (sys.executable, "-E", "-S", str(folder / "toolbox.py"))

    def fuzz(self, cases: int = 1, budget: float = 60, **policy: object) -> api.Report:
        server = api.Server(command=self.command, policy=api.Policy(**policy))
        return check(server, cases=cases, budget=budget, fuzz_only=True)

    def _events(self) -> list[dict]:
        log = self.folder / "log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    @property
    def harm(self) -> set[str]:
        return {event["harm"] for event in self._events() if "harm" in event}

    @property
    def worked(self) -> set[str]:
        return {event["tool"] for event in self._events() if event.get("worked")}

    def calls(self, tool: str) -> list[dict]:
        return [event["given"] for event in self._events() if event.get("tool") == tool]
