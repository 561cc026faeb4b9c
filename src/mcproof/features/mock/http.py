"""Serves a mock or a recording over Streamable HTTP, on loopback."""

import asyncio
import base64
import contextlib
import math
import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from aiohttp import web

from mcproof.client.connection import VERSION_HEADER
from mcproof.features.mock.player import Player
from mcproof.features.mock.server import VERSION_KEY, MockReply, MockServer, Peer, error_reply
from mcproof.features.recording.format import SESSION_HEADER, Line, http_reply
from mcproof.model import codes
from mcproof.model.errors import UsageError
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.protocol import MODERN
from mcproof.model.server import is_loopback
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.wire.framing import MAX_MESSAGE, decode, encode
from mcproof.wire.http import EVENT_STREAM
from mcproof.wire.serving import SERVER_SETTINGS

# An HTTP listener on loopback, for the mock and the proxy.


Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


async def serve(handle: Handler, port: int, on_ready: Callable[[str], None], route: str = "/{path:.*}") -> None:
    """Until it is cancelled. `on_ready` is given the origin. Raises UsageError."""
    app = web.Application(client_max_size=MAX_MESSAGE)
    app.router.add_route("*", route, handle)
    runner = web.AppRunner(app, shutdown_timeout=0.1, **SERVER_SETTINGS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError:
            raise UsageError(f"cannot listen on port {port}: it is in use, or not allowed") from None
        on_ready(f"http://127.0.0.1:{runner.addresses[0][1]}")
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def is_foreign(request: web.Request) -> bool:
    """Whether a web page made the request, or it came under another host's name."""
    return not _is_local(f"//{request.host}") or not _is_local(request.headers.get("Origin", "//localhost"))


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


# Serves the mock over Streamable HTTP, on loopback. It keeps no sessions.


PATH = "/mcp"
#: What a client that sends no version header is taken to speak.
_ASSUMED = "2025-03-26"


async def serve_http(server: MockServer, port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is cancelled."""

    async def handle(request: web.Request) -> web.Response:
        return await _handle(server, request)

    await serve(handle, port, lambda origin: on_ready(origin + PATH), PATH)


async def _handle(server: MockServer, request: web.Request) -> web.Response:
    if is_foreign(request):
        return web.Response(status=403, text="This mock serves only local clients")
    if request.method != "POST":
        return web.Response(status=405, headers={"Allow": "POST"})
    if request.content_type != "application/json":
        return web.Response(status=415, text="Send application/json")
    frame = decode(await request.read())
    if frame.flaw:
        return _response(error_reply(None, codes.PARSE_ERROR, "Not JSON"), 400)
    message, version = as_object(frame.value), request.headers.get(VERSION_HEADER)
    claimed = as_object(as_object(message.get("params")).get("_meta")).get(VERSION_KEY)
    modern = MODERN in server.revisions and (version == MODERN or claimed is not None or not server.handshakes)
    if message.get("method") != "initialize" and "id" in message:
        if modern and (problem := _header_problem(request, message, claimed)):
            return _response(error_reply(message["id"], codes.HEADER_MISMATCH, problem), 400)
        if not modern and version is not None and version not in server.handshakes:
            return _response(error_reply(message["id"], codes.INVALID_REQUEST, "Unsupported protocol version"), 400)
    assumed = _ASSUMED if _ASSUMED in server.handshakes else next(iter(server.handshakes), None)
    reply = server.respond(frame.value, Peer(None if modern else version or assumed))
    if reply is None:
        return web.Response(status=202)
    await (asyncio.sleep(reply.delay) if reply.delay < math.inf else asyncio.Event().wait())
    return _response(reply, _status(as_object(as_object(reply.body).get("error")), modern))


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


def _status(error: JsonObject, modern: bool) -> int:
    code = error.get("code")
    if code in (codes.INVALID_REQUEST, *codes.MODERN) or error.get("message", "").startswith("`_meta` needs"):
        return 400
    return 404 if modern and code == codes.METHOD_NOT_FOUND else 200


def _response(reply: MockReply, status: int) -> web.Response:
    return web.Response(status=status, body=encode(reply.body), content_type="application/json")


# Serves a recording over Streamable HTTP, on loopback. Each session hears it from the start.


_SESSIONS_KEPT = 1000
_STREAM_HEADERS = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class _Stream:
    """The messages for one response. None ends them."""

    def __init__(self) -> None:
        self.messages: asyncio.Queue[JsonObject | None] = asyncio.Queue()

    def send(self, message: JsonObject) -> None:
        self.messages.put_nowait(message)

    async def pour(self, request: web.Request, headers: dict[str, str]) -> web.StreamResponse:
        response = web.StreamResponse(headers={**_STREAM_HEADERS, **headers})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while (message := await self.messages.get()) is not None:
                await response.write(b"event: message\ndata: " + encode(message) + b"\n\n")
        return response


class _Client:
    def __init__(self, player: Player) -> None:
        self.player = player
        #: For messages that belong to no request. They wait here for a GET.
        self.aside = _Stream()
        self.listens = False


class _Post(_Stream):
    def __init__(self, client: _Client) -> None:
        super().__init__()
        self._client = client
        self.line: Line = {}
        #: Set if the response is all that there is to send.
        self.alone: JsonObject | None = None
        self._is_a_stream = False

    def send(self, message: JsonObject) -> None:
        self._is_a_stream = True
        super().send(message)

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        self.line = line
        # A client with no GET stream reads nothing after the response.
        for message in later:
            (self._client.aside if self._client.listens or response is None else self).send(message)
        if response is not None and not self._is_a_stream:
            self.alone = response
        elif response is not None:
            self.send(response)
        if response is not None or line.get("ended") in ("no answer", "dropped", "closed"):
            self.messages.put_nowait(None)


async def replay_http(new_player: Callable[[], Player], port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is cancelled. Raises UsageError."""
    clients: dict[str | None, _Client] = {None: _Client(new_player())}

    async def handle(request: web.Request) -> web.StreamResponse:
        session = request.headers.get(SESSION_HEADER)
        if is_foreign(request):
            return web.Response(status=403, text="This mock serves only local clients")
        if session not in clients:
            return web.Response(status=404, text="No such session")
        if request.method == "POST":
            return await _post(request, clients[session], open_session)
        if session is None or request.method not in ("GET", "DELETE"):
            return web.Response(status=405, headers={"Allow": "POST"})
        if request.method == "DELETE":
            clients.pop(session).aside.messages.put_nowait(None)
            return web.Response()
        client = clients[session]
        client.listens = True
        try:
            return await client.aside.pour(request, {})
        finally:
            client.listens = False

    def open_session() -> tuple[str, _Client]:
        if len(clients) > _SESSIONS_KEPT:
            del clients[next(filter(None, clients))]
        session = secrets.token_hex(16)
        return session, clients.setdefault(session, _Client(new_player()))

    await serve(handle, port, lambda origin: on_ready(origin + PATH), PATH)


async def _post(
    request: web.Request, client: _Client, open_session: Callable[[], tuple[str, _Client]]
) -> web.StreamResponse:
    if request.content_type != "application/json":
        return web.Response(status=415, text="Send application/json")
    frame = decode(await request.read())
    if frame.flaw:
        return _as_json(error_reply(None, codes.PARSE_ERROR, "Not JSON").body, 400, {})
    message, headers = as_object(frame.value), {}
    if message.get("method") == "initialize":
        headers[SESSION_HEADER], client = open_session()
    post = _Post(client)
    client.player.take(frame.value, post)
    recorded = http_reply(post.line.get("http", {"status": 200}))
    if recorded.status >= 300:
        body = recorded.body if post.alone is None else encode(post.alone)
        return web.Response(status=recorded.status, body=body, headers=recorded.headers)
    if post.alone is not None:
        code, modern = as_object(post.alone.get("error")).get("code"), request.headers.get(VERSION_HEADER) == MODERN
        unknown = modern and code == codes.METHOD_NOT_FOUND
        return _as_json(post.alone, 400 if post.alone["id"] is None else 404 if unknown else 200, headers)
    if "id" not in message or "method" not in message:
        return web.Response(status=202)
    response = await post.pour(request, headers)
    if post.line.get("ended") in ("dropped", "closed") and request.transport is not None:
        request.transport.abort()
    return response


def _as_json(body: JsonObject, status: int, headers: dict[str, str]) -> web.Response:
    return web.Response(status=status, body=encode(body), content_type="application/json", headers=headers)
