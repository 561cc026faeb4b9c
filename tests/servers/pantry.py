"""A server of jars, over stdio. They are kept in pantry.json, and each call is added to pantry.log."""

import json
import sys
import uuid
from pathlib import Path

STORE = Path("pantry.json")
jars = json.loads(STORE.read_text()) if STORE.exists() else {"theirs-1": {"name": "Plums", "contents": "plums"}}
tools = {}


def tool(*parameters, **annotations):
    def register(run):
        schema = {"type": "object", "properties": {p: {"type": "string"} for p in parameters}, "required": parameters}
        tools[run.__name__] = run, {"name": run.__name__, "inputSchema": schema, "annotations": annotations}

    return register


def jar(jar_id):
    if jar_id not in jars:
        raise ValueError(f"Jar {jar_id} was not found.")
    return jars[jar_id]


@tool("name", "contents")
def create_jar(name, contents):
    if any(each["name"] == name for each in jars.values()):
        raise ValueError("That name already exists.")
    jars[jar_id := str(uuid.uuid4())] = {"name": name, "contents": contents}
    return {"id": jar_id}


@tool(readOnlyHint=True, openWorldHint=False)
def list_jars():
    return [{"id": jar_id, "name": each["name"]} for jar_id, each in jars.items()]


@tool("jar_id", readOnlyHint=True, openWorldHint=False)
def get_jar(jar_id):
    return jar(jar_id)


@tool("jar_id", readOnlyHint=True)
def get_jar_price(jar_id):
    return {"price": len(jar(jar_id)["name"])}


@tool("jar_id", "contents")
def update_jar(jar_id, contents):
    jar(jar_id)["contents"] = contents
    return {"updated": True}


@tool("jar_id")
def delete_jar(jar_id):
    jar(jar_id)
    del jars[jar_id]
    return {"deleted": True}


if "labels" in sys.argv:

    @tool("jar_id", readOnlyHint=True, openWorldHint=False)
    def get_jar_label(jar_id):
        jar(jar_id)
        raise ValueError("The label has faded.")


if "seals" in sys.argv:

    @tool("jar_id", readOnlyHint=True, openWorldHint=False)
    def get_jar_seal(jar_id):
        return {jar(jar_id)["name"]: {"hash": jar_id[::-1]}}

    @tool("jar_id", "hash")
    def update_jar_seal(jar_id, hash):
        if jar(jar_id) and hash != jar_id[::-1]:
            raise ValueError("The hash does not match. Call get_jar_seal first.")
        return {"updated": True}


@tool("word", readOnlyHint=True, openWorldHint=False)
def open_cellar(word):
    if word != "${sesame}":
        raise ValueError("The cellar stays shut.")
    return {"open": True}


@tool("path", readOnlyHint=True, openWorldHint=False)
def read_csv(path):
    return {"rows": Path(path).read_text().splitlines()}


def answer(method, params):
    if method == "initialize":
        about = {"name": "pantry", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "resources": {}}, "serverInfo": about}
    if method == "tools/call":
        with Path("pantry.log").open("a") as log:
            print(json.dumps(params), file=log)
        try:
            value = tools[params["name"]][0](**params.get("arguments", {}))
        except (ValueError, OSError) as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        STORE.write_text(json.dumps(jars))
        return {"content": [{"type": "text", "text": json.dumps(value)}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": json.dumps(jar(params["uri"].rpartition("/")[2]))}]}
    return {
        "ping": {},
        "tools/list": {"tools": [definition for _, definition in tools.values()]},
        "resources/list": {"resources": []},
        "resources/templates/list": {"resourceTemplates": [{"name": "jar", "uriTemplate": "pantry://jars/{jar_id}"}]},
    }[method]


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        try:
            reply = {"result": answer(request["method"], request.get("params", {}))}
        except (KeyError, ValueError) as error:
            reply = {"error": {"code": -32601 if isinstance(error, KeyError) else -32002, "message": str(error)}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
