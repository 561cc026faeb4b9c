"""Bounds the connections and the memory that a server's requests can take, while they arrive and once they are kept."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import StreamReader, web

from mcproof.model.garbage import note_garbage
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import weight_of
from mcproof.wire.serving import SERVER_SETTINGS, Handler

#: Each takes one of this process's file descriptors, or three if it is relayed.
MOST_CONNECTIONS = 256
#: In bytes, for each of: the heads that are arriving, the bodies that are, and the requests that are kept.
ROOM = 48 * 2**20
_LARGEST_HEAD = 2 * 2**20
LARGEST_BODY = 16 * 2**20

_OnStreams = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def weight(request: UpstreamRequest) -> int:
    """Estimate the bytes that a request takes once its query and its body are parsed."""
    head = 2 * len(request.target) + sum(100 + len(name) + len(value) for name, value in request.headers.items())
    pairs = request.target.count("&") + request.body.count("&") * ("urlenc" in request.headers.get("content-type", ""))
    parsed = weight_of(request.body.encode()) if request.body.lstrip().startswith(("{", "[")) else 0
    return 500 + head + 200 * pairs + len(request.body) + parsed


class BoundedConnection(web.RequestHandler):
    """aiohttp bounds each line of a request's head, and not their sum."""

    def __init__(self, server: "BoundedServer", **settings: Any) -> None:
        super().__init__(server, **settings)
        self._server = server
        self._body: StreamReader | None = None
        self._head_bytes = self._body_bytes = self._received = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if len(self._server.connections) > MOST_CONNECTIONS:
            self._cut(f"over {MOST_CONNECTIONS} connections at once")

    def connection_lost(self, exc: BaseException | None) -> None:
        self.release()
        super().connection_lost(exc)
        note_garbage(self._received)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._body is None or self._body.is_eof():
            self._hold(self._head_bytes + len(data), self._body_bytes)
        if self._head_bytes > _LARGEST_HEAD or (self._head_bytes and self._server.head_bytes > ROOM):
            self._cut("more headers than a stub reads")
        else:
            super().data_received(data)

    def _cut(self, what: str) -> None:
        self._server.on_excess(what)
        self.release()
        if self.transport is not None:
            self.transport.abort()

    def _hold(self, head: int, body: int) -> None:
        self._server.head_bytes += head - self._head_bytes
        self._server.body_bytes += body - self._body_bytes
        self._head_bytes, self._body_bytes = head, body

    def release(self) -> None:
        self._hold(0, 0)

    async def read_body(self, request: web.BaseRequest, kept: int) -> bytes:
        """Return the body's first `kept` bytes, which count until `release`. Raises HTTPServiceUnavailable."""
        self._body, data, read = request.content, bytearray(), 0
        head = len(request.raw_path) + sum(len(name) + len(value) for name, value in request.raw_headers)
        self._hold(head, 0)
        try:
            async for chunk in request.content.iter_any():
                data += chunk[: kept - len(data)]
                self._hold(self._head_bytes, len(data))
                if self._server.body_bytes > ROOM:
                    self._server.on_excess(f"over {ROOM >> 20} MB of requests at once")
                    raise web.HTTPServiceUnavailable
                # The body may have no end.
                if (read := read + len(chunk)) >= LARGEST_BODY:
                    break
            return bytes(data)
        finally:
            # An exception keeps this frame for as long as the connection lingers.
            data.clear()


class BoundedServer(web.Server):
    def __init__(self, handle: Handler, on_excess: Callable[[str], None]) -> None:
        """`on_excess` is told what the client sent, when that is refused."""
        super().__init__(handle, **SERVER_SETTINGS)  # type: ignore[arg-type]
        self.on_excess = on_excess
        self.head_bytes = self.body_bytes = 0

    def __call__(self) -> BoundedConnection:
        return BoundedConnection(self, loop=self._loop, read_bufsize=2**16, **self._kwargs)


def relaying(relay: _OnStreams) -> _OnStreams:
    """Wrap the callback of `asyncio.start_server`, to close each connection at its end, or at once among too many."""
    writers: set[asyncio.StreamWriter] = set()

    async def bounded(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.add(writer)
        try:
            with contextlib.closing(writer), contextlib.suppress(OSError):
                if len(writers) <= MOST_CONNECTIONS:
                    await relay(reader, writer)
        finally:
            writers.remove(writer)

    return bounded
