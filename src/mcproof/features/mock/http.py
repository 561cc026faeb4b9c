"""Serves a mock file or a recording over Streamable HTTP, on loopback."""

import asyncio
import base64
import contextlib
import math
import secrets
from collections.abc import Callable
from functools import partial

from aiohttp import web

from mcproof.client.connection import VERSION_HEADER
from mcproof.features.mock.replay import ReplaySession
from mcproof.features.mock.server import NO_REPLY, MockReply, MockServer, Peer, error_reply
from mcproof.features.recording.format import ASSUMED_REVISION, SESSION_HEADER, meta_of
from mcproof.model import codes
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.protocol import MODERN, VERSION_KEY
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.wire.framing import decode, encode
from mcproof.wire.http import EVENT_STREAM
from mcproof.wire.http_json import http_reply
from mcproof.wire.serving import is_foreign, serve

PATH = "/mcp"
_SESSIONS_KEPT = 1000
_STREAM_HEADERS = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}

#: Answers one POSTed message on its channel. Returns the status to use if a JSON response is all that it sends.
_Responder = Callable[[web.Request, Json, "_Post"], int]


async def serve_http(server: MockServer, port: int, on_ready: Callable[[str], None]) -> None:
    """Serves a mock file, with no sessions, until cancelled. Raises UsageError."""
    await _Endpoint(lambda: partial(_answer_from_file, server), has_sessions=False).serve(port, on_ready)


async def replay_http(new_player: Callable[[], ReplaySession], port: int, on_ready: Callable[[str], None]) -> None:
    """Serves a recording, from its start to each session, until cancelled. Raises UsageError."""
    await _Endpoint(lambda: partial(_answer_from_recording, new_player()), has_sessions=True).serve(port, on_ready)


class _Stream:
    """The messages for one event stream. None ends it."""

    def __init__(self) -> None:
        self.messages: asyncio.Queue[JsonObject | None] = asyncio.Queue()

    def send(self, message: JsonObject) -> None:
        self.messages.put_nowait(message)

    async def write_to(self, request: web.Request, headers: dict[str, str]) -> web.StreamResponse:
        response = web.StreamResponse(headers={**_STREAM_HEADERS, **headers})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while (message := await self.messages.get()) is not None:
                await response.write(b"event: message\ndata: " + encode(message) + b"\n\n")
        return response


class _Session:
    def __init__(self, responder: _Responder) -> None:
        self.responder = responder
        #: Messages that belong to no request wait here for a GET.
        self.get_stream = _Stream()
        self.is_listening = False


class _Post(_Stream):
    """The Channel of one POST. Its response becomes an event stream only if there is more than one message to send."""

    def __init__(self, session: _Session) -> None:
        super().__init__()
        self._session = session
        self.reply = NO_REPLY
        self.is_a_stream = False

    @property
    def error(self) -> JsonObject:
        return as_object(as_object(self.reply.body).get("error"))

    def send(self, message: JsonObject) -> None:
        self.is_a_stream = True
        super().send(message)

    def finish(self, reply: MockReply) -> None:
        self.reply = reply
        # A client with no GET stream reads nothing after the response.
        stream = self._session.get_stream if self._session.is_listening or reply.body is None else self
        for message in reply.later:
            stream.send(message)
        if reply.body is not None and self.is_a_stream:
            self.send(reply.body)
        if reply.body is not None or reply.recorded.get("ended") in ("no answer", "dropped", "closed"):
            self.messages.put_nowait(None)


class _Endpoint:
    """The Streamable HTTP transport. Each session has its own responder, and requests outside any share one."""

    def __init__(self, new_responder: Callable[[], _Responder], *, has_sessions: bool) -> None:
        self._new_responder = new_responder
        self._has_sessions = has_sessions
        self._sessions: dict[str | None, _Session] = {None: _Session(new_responder())}

    async def serve(self, port: int, on_ready: Callable[[str], None]) -> None:
        await serve(self._handle, port, lambda origin: on_ready(origin + PATH), PATH)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if is_foreign(request):
            return web.Response(status=403, text="This mock serves only local clients")
        session_id = request.headers.get(SESSION_HEADER) if self._has_sessions else None
        if (session := self._sessions.get(session_id)) is None:
            return web.Response(status=404, text="No such session")
        if request.method == "POST":
            return await self._post(request, session)
        if session_id is None or request.method not in ("GET", "DELETE"):
            return web.Response(status=405, headers={"Allow": "POST"})
        if request.method == "DELETE":
            self._sessions.pop(session_id).get_stream.messages.put_nowait(None)
            return web.Response()
        session.is_listening = True
        try:
            return await session.get_stream.write_to(request, {})
        finally:
            session.is_listening = False

    def _open_session(self) -> tuple[str, _Session]:
        if len(self._sessions) > _SESSIONS_KEPT:
            del self._sessions[next(filter(None, self._sessions))]
        session_id = secrets.token_hex(16)
        return session_id, self._sessions.setdefault(session_id, _Session(self._new_responder()))

    async def _post(self, request: web.Request, session: _Session) -> web.StreamResponse:
        if request.content_type != "application/json":
            return web.Response(status=415, text="Send application/json")
        frame = decode(await request.read())
        if frame.flaw:
            return _json_response(error_reply(None, codes.PARSE_ERROR, "Not JSON").body, 400, {})
        message, headers = as_object(frame.value), {}
        if self._has_sessions and message.get("method") == "initialize":
            headers[SESSION_HEADER], session = self._open_session()
        post = _Post(session)
        status = session.responder(request, frame.value, post)
        if delay := post.reply.delay:
            await (asyncio.sleep(delay) if delay < math.inf else asyncio.Event().wait())
        only_message = None if post.is_a_stream else post.reply.body
        recorded = http_reply(post.reply.recorded.get("http", {"status": 200}))
        if recorded.status >= 300:
            body = recorded.body if only_message is None else encode(only_message)
            return web.Response(status=recorded.status, body=body, headers=recorded.headers)
        if only_message is not None:
            return _json_response(only_message, status, headers)
        if "id" not in message or "method" not in message:
            return web.Response(status=202)
        response = await post.write_to(request, headers)
        if post.reply.recorded.get("ended") in ("dropped", "closed") and request.transport is not None:
            request.transport.abort()
        return response


def _json_response(body: Json, status: int, headers: dict[str, str]) -> web.Response:
    return web.Response(status=status, body=encode(body), content_type="application/json", headers=headers)


def _answer_from_recording(player: ReplaySession, request: web.Request, message: Json, post: _Post) -> int:
    player.receive(message, post)
    if as_object(post.reply.body).get("id") is None:
        return 400
    is_unknown = post.error.get("code") == codes.METHOD_NOT_FOUND
    return 404 if is_unknown and request.headers.get(VERSION_HEADER) == MODERN else 200


def _answer_from_file(server: MockServer, request: web.Request, value: Json, post: _Post) -> int:
    message, version = as_object(value), request.headers.get(VERSION_HEADER)
    claimed = meta_of(message).get(VERSION_KEY)
    modern = MODERN in server.revisions and (version == MODERN or claimed is not None or not server.handshakes)
    if message.get("method") != "initialize" and "id" in message:
        if modern and (problem := _header_problem(request, message, claimed)):
            post.finish(error_reply(message["id"], codes.HEADER_MISMATCH, problem))
            return 400
        if not modern and version is not None and version not in server.handshakes:
            post.finish(error_reply(message["id"], codes.INVALID_REQUEST, "Unsupported protocol version"))
            return 400
    assumed = ASSUMED_REVISION if ASSUMED_REVISION in server.handshakes else next(iter(server.handshakes), None)
    post.finish(server.respond(value, Peer(None if modern else version or assumed)) or NO_REPLY)
    code = post.error.get("code")
    if code in (codes.INVALID_REQUEST, *codes.MODERN) or post.error.get("message", "").startswith("`_meta` needs"):
        return 400
    return 404 if modern and code == codes.METHOD_NOT_FOUND else 200


def _header_problem(request: web.Request, message: JsonObject, claimed: Json) -> str:
    exchange = Exchange(message, Intent())
    wanted = {VERSION_HEADER: claimed or MODERN, "Mcp-Method": exchange.method, "Mcp-Name": exchange.subject}
    for name, value in wanted.items():
        if value and _decoded(request.headers.get(name, "")) != value:
            return f"The header {name} is missing, or does not match the body"
    return ""


def _decoded(value: str) -> str | None:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value if value.isascii() else None
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None
