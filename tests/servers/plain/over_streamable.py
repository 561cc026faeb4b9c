"""Streamable HTTP in both eras. By default it has sessions, and answers in JSON unless a tool has more to say."""

import base64
import json
import os
import queue
import threading

from peer import Peer
from rpc import META, failure
from settings import HANDSHAKES, MODERN, OPTIONS, has, log
from web import Handler

_SESSION, _VERSION = "Mcp-Session-Id", "MCP-Protocol-Version"
_MODERN_STATUS = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}
_sessions = {}
_paused = {}
_expired_on = set()


def _object_in(body):
    try:
        message = json.loads(body)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}


def _decoded(value):
    """A mirrored header's text, or False if it has none that could match."""
    if value is None or not value.startswith("=?base64?"):
        return value if value is None or value.isascii() else False
    try:
        return base64.b64decode(value[9:-2]).decode()
    except ValueError:
        return False


class Streamable(Handler):
    def do_GET(self):
        if not self.admit():
            return
        if (outbox := _paused.pop(self.headers["Last-Event-ID"], None)) is None:
            self.reply(405)
            return
        log("resumed")
        self.open_stream()
        while (message := outbox.get()) is not None:
            self.event(message)

    def do_DELETE(self):
        if self.admit():
            self.reply(200 if _sessions.pop(self.headers[_SESSION], None) else 404 if HANDSHAKES else 405)

    def do_POST(self):
        if not self.admit():
            return
        message = _object_in(self.body)
        self._expire(message.get("method"))
        version, session = self.headers[_VERSION], self.headers[_SESSION]
        if self.route != "/mcp":
            self.reply(404)
        elif MODERN in OPTIONS.revisions and (
            version == MODERN or not HANDSHAKES or f"{META}protocolVersion".encode() in self.body
        ):
            self._serve_modern(message)
        elif message.get("method") == "initialize":
            peer, session = Peer(), os.urandom(8).hex()
            _sessions[session] = peer
            self._serve(peer, message, {} if has("stateless") else {_SESSION: session})
        elif version not in (None, *HANDSHAKES) or not (session or has("stateless")):
            self.reply(400, failure(None, -32600, "No session, or an unsupported version"))
        elif has("stateless") or session in _sessions:
            self._serve(_sessions.get(session) or Peer(version or "2025-03-26"), message)
        else:
            self.reply(404, failure(None, -32001, "Session not found"))

    def _expire(self, method):
        """Ends the session just as each method is first used."""
        opening = method in ("initialize", "notifications/initialized")
        if has("sessions-expire") and isinstance(method, str) and not opening and method not in _expired_on:
            _expired_on.add(method)
            _sessions.clear()

    def _serve_modern(self, message):
        params = message.get("params")
        if isinstance(params, dict) and isinstance(message.get("method"), str) and "id" in message:
            named = message["method"] in ("tools/call", "prompts/get", "resources/read")
            mirrored = {
                _VERSION: params.get("_meta", {}).get(f"{META}protocolVersion"),
                "Mcp-Method": message["method"],
                "Mcp-Name": params.get("name", params.get("uri")) if named else None,
            }
            if any(_decoded(self.headers[name]) != value for name, value in mirrored.items()):
                self.reply(
                    400, failure(message["id"], -32020, f"A header does not match the body, as {MODERN} demands")
                )
                return
        self._serve(Peer(), message, modern=True)

    def _serve(self, peer, message, headers=(), modern=False):
        is_request = "id" in message and "method" in message
        if has("pauses-streams") and message.get("method") == "tools/call":
            self._pause(peer)
            return
        if has("cancelling-ends-the-session") and is_request and getattr(peer, "has_ended", False):
            self.open_stream()
            return
        if message.get("method") == "notifications/cancelled":
            peer.has_ended = True
        streaming = False

        def send(outgoing):
            nonlocal streaming
            if not streaming:
                self.open_stream(headers)
                streaming = True
            self.event(outgoing)

        response = peer.read(self.body, None if has("json-only") else send)
        code = response.get("error", {}).get("code") if isinstance(response, dict) else None
        status = 400 if code in (-32700, -32600) else _MODERN_STATUS.get(code, 200) if modern else 200
        if modern and code == -32602 and response["error"]["message"].startswith("`_meta`"):
            status = 400
        if response is None and is_request:
            # With no response to send, the stream stays open until the client hangs up.
            if not streaming:
                self.open_stream(headers)
            self.rfile.read(1)
        elif streaming or (has("always-streams") and is_request and status == 200):
            send(response)
        else:
            self.reply(202 if response is None else status, response, headers)

    def _pause(self, peer):
        """Hang up after the priming event. The rest is there for a GET that names it."""
        id, outbox, body = os.urandom(8).hex(), queue.SimpleQueue(), self.body
        _paused[id] = outbox

        def work():
            outbox.put(peer.read(body, outbox.put))
            outbox.put(None)

        threading.Thread(target=work, daemon=True).start()
        self.open_stream()
        self.wfile.write(f"id: {id}\nretry: 10\ndata:\n\n".encode())
