"""The plain server, with tools that do what a suite tells them to. It takes the same flags.

With $PORT it serves HTTP there, and /health too. With $PUPPET_REFUSES it prints that and exits with status 2.
"""

import json
import os
import signal
import socketserver
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "plain"))

import habits
import toolbox
from rpc import Refusal, Silence, text
from settings import log

STARTED = time.time()
_notes = {}
_counts = []
_CONFIRM = {"message": "Delete it?", "requestedSchema": {"type": "object", "properties": {"sure": {"type": "boolean"}}}}


def _json(value):
    return text(json.dumps(value))


def reply(call, **result):
    return result


def mirror(call, **arguments):
    return _json(arguments)


def refuse(call):
    raise Refusal(-32602, "Not today")


def env(call, name):
    return text(os.environ.get(name, ""))


def where(call):
    return _json({"pid": os.getpid(), "cwd": str(Path.cwd())})


def count(call):
    _counts.append(1)
    return _json({"count": len(_counts)})


def create(call):
    id = max(_notes, default=6) + 1
    _notes[id] = True
    return _json({"id": id})


def notes(call):
    return _json(list(_notes))


def delete(call, id, ask=False):
    if ask and call.modern and "inputResponses" not in call.params:
        return {
            "resultType": "input_required",
            "inputRequests": {"q": {"method": "elicitation/create", "params": _CONFIRM}},
        }
    if ask:
        answer = (
            call.params["inputResponses"]["q"] if call.modern else call.peer.ask(call, "elicitation/create", _CONFIRM)
        )
        if answer["action"] != "accept" or not answer["content"]["sure"]:
            return text("Kept.")
    return text("Deleted.") if _notes.pop(id, False) else text("No such note.", isError=True)


def speak(call, stdout="", stderr="", after=0):
    def write():
        for words, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
            if words:
                print(words, file=stream, flush=True)

    threading.Timer(after, write).start() if after else write()
    call.progress(1)
    if call.peer.log_level or call.meta.get("io.modelcontextprotocol/logLevel"):
        call.notify("message", level="info", data="speaking")
    return text("Said.")


def fetch(call, path, body=None):
    from http.client import HTTPConnection

    connection = HTTPConnection(os.environ["API"].removeprefix("http://"), timeout=0.5)
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), {"X-Key": "k"})
        response = connection.getresponse()
        status, retry = response.status, response.headers["Retry-After"]
        return _json({"status": status, "retry": retry, "body": json.loads(response.read())})
    except (OSError, ValueError) as error:
        return text(type(error).__name__, isError=True)
    finally:
        connection.close()


def crash(call, after=0):
    print("the puppet falls", file=sys.stderr, flush=True)
    threading.Timer(after, os._exit, [1]).start() if after else os._exit(1)
    return text("Soon.")


def hang(call):
    log("hanging")
    raise Silence


def nap(call, seconds):
    log("napping")
    time.sleep(seconds)
    return text("Awake.")


def freeze(call):
    os.kill(os.getpid(), signal.SIGSTOP)
    # The signal takes a moment to stop this thread.
    raise Silence


_TOOLS = {
    tool.__name__: tool
    for tool in (
        reply,
        mirror,
        refuse,
        env,
        where,
        count,
        create,
        notes,
        delete,
        speak,
        fetch,
        crash,
        hang,
        nap,
        freeze,
    )
}


def _call(call):
    if call.name not in _TOOLS:
        raise Refusal(-32602, f"Unknown tool: {call.name}")
    return _TOOLS[call.name](call, **call.params.get("arguments", {}))


def _list(call):
    return {"tools": [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in _TOOLS]}


def _serve_http(port):
    from over_streamable import Streamable

    class Handler(Streamable):
        def do_GET(self):
            if self.path != "/health":
                return super().do_GET()
            log("health")
            _counts.append(1)
            return self.reply(200, {"commit": "new" if len(_counts) > 2 else "old", "started": STARTED})

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    Server(("127.0.0.1", port), Handler).serve_forever()


toolbox.HANDLERS.update({"tools/list": _list, "tools/call": _call})
log("start", pid=os.getpid())
habits.at_start()
if reason := os.environ.get("PUPPET_REFUSES"):
    print(reason, file=sys.stderr)
    sys.exit(2)
if banner := os.environ.get("PUPPET_BANNER"):
    print(banner, flush=True)
if "PORT" in os.environ:
    _serve_http(int(os.environ["PORT"]))
else:
    import over_stdio

    over_stdio.serve()
