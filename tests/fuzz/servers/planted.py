"""A hand-written server with a bug in most tools: `planted.py TOOL...`. With $MENDED set, it has none."""

import json
import os
import sys
import threading
import time
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import jsonschema_rs

TEXT, FLAG, NUMBER, WHOLE = ({"type": name} for name in ("string", "boolean", "number", "integer"))
TOOLS = {}


def record(**properties):
    required = [name for name in properties if not name.endswith("_")]
    properties = {name.rstrip("_"): schema for name, schema in properties.items()}
    return {"type": "object", "properties": properties, "required": required}


def tool(**properties):
    """A name that ends in `_` is optional."""
    return lambda run: TOOLS.setdefault(run.__name__, (run, record(**properties)))


def bug(condition):
    return None["boom"] if condition else "Done."


@tool(page={**WHOLE, "minimum": 1, "maximum": 37}, note_=TEXT)
def bound(page, **_):
    return bug(page == 37)


@tool(size={"enum": ["s", "m", "l"]}, colour={"enum": ["red", "green", "blue"]}, gift_=FLAG, rush_=FLAG)
def combination(size, colour, gift=False, rush=False, **_):
    return bug((size, colour, gift, rush) == ("l", "green", True, False))


@tool(text=TEXT, note_=TEXT)
def blank(text, **_):
    return text[0]


@tool(text=TEXT)
def long(text, **_):
    return bug(len(text) > 255)


@tool(text=TEXT)
def foreign(text, **_):
    return bug(not text.isascii())


@tool(low=NUMBER, high=NUMBER)
def extremes(low, high, **_):
    return bug(low + high == float("inf"))


@tool(low=NUMBER, high=NUMBER)
def opposites(low, high, **_):
    return bug(high - low == float("inf"))


@tool(order_=record(lines={"type": "array", "items": record(amount=WHOLE, note_=TEXT)}))
def nested(order=None, **_):
    return bug(order and any(line["amount"] == 0 for line in order["lines"]))


@tool(view_=record(mode={"enum": list("abcdefgh")}, order={"enum": list("stuvwxyz")}, wide=FLAG))
def inner_combination(view=None, **_):
    return bug(view and (view["mode"], view["order"], view["wide"]) == ("g", "x", True))


@tool(day={**TEXT, "format": "date"})
def tomorrow(day, **_):
    try:
        return str(date.fromisoformat(day) + timedelta(1))
    except ValueError:
        return "That is no date."


@tool(text=TEXT, items_={"type": "array", "items": WHOLE})
def twofold(text, items=(1,), **_):
    return bug(" " in text) + str(items[0])


@tool(text=TEXT, note_=TEXT)
def crash(text, **_):
    return os._exit(1) if "\n" in text else "Done."


@tool(count=WHOLE, note_=TEXT)
def late_crash(count, **_):
    if count == 0:
        threading.Timer(0.01, os._exit, [1]).start()
    return "Done."


@tool(count=WHOLE, note_=TEXT)
def hang(count, **_):
    return None if count < 0 else "Done."


@tool(samples={**WHOLE, "minimum": 1, "maximum": 3})
def stuck_at_most(samples, **_):
    return None if samples == 3 else "Done."


@tool(samples={**WHOLE, "minimum": 1, "maximum": 60})
def patient(samples, **_):
    # Waiting that long would hold up the next request too.
    return None if samples > 10 else time.sleep((samples - 1) * 0.15) or "Done."


@tool(text=TEXT)
def leak(text, **_):
    return "Done." if text else f"The key is {os.environ['API_TOKEN']}"


@tool(path=TEXT)
def write(path, **_):
    try:
        Path(path).write_text("Written.")
    except OSError:
        return "It cannot be written."
    return bug(path.endswith(".txt"))


@tool(text=TEXT)
def slow(text, **_):
    time.sleep(0.02)
    return "Done."


@tool(text=TEXT)
def sound(text, **_):
    return "Done."


@tool(count={**WHOLE, "minimum": 5, "maximum": 4})
def impossible(**_):
    return "Done."


@cache
def validator(name):
    return jsonschema_rs.Draft202012Validator(TOOLS[name][1], validate_formats=False)


def call(name, arguments):
    if not validator(name).is_valid(arguments):
        return {"result": {"content": [{"type": "text", "text": "That does not fit the schema."}], "isError": True}}
    try:
        said = "Done." if "MENDED" in os.environ else TOOLS[name][0](**arguments)
    except Exception as error:
        return {"error": {"code": -32603, "message": str(error)}}
    return None if said is None else {"result": {"content": [{"type": "text", "text": said}]}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "planted", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        marks = {"annotations": {"destructiveHint": False}}
        tools = [{"name": name, "description": name, "inputSchema": TOOLS[name][1], **marks} for name in sys.argv[1:]]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        if "CALLS" in os.environ:
            with Path(os.environ["CALLS"]).open("a") as log:
                print(json.dumps(params), file=log)
        return call(params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": "Method not found"}}


for request in map(json.loads, sys.stdin.buffer):
    if "id" in request and (reply := answer(request["method"], request.get("params"))):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
