"""Runs HTTP servers on loopback: for stubs, the mock, the proxy and the sign-in callback."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from mcproof.model.errors import UsageError
from mcproof.model.server import is_loopback
from mcproof.wire.framing import MAX_MESSAGE

#: A server under test may put a long generated value in a URL or a header.
_LONGEST_LINE = 2**20

# aiohttp logs a traceback for each malformed request, whose sender gets an error status anyway.
_LOG = logging.getLogger("mcproof.http")
_LOG.addHandler(logging.NullHandler())

SERVER_SETTINGS: dict[str, Any] = {
    "access_log": None,
    "logger": _LOG,
    "handler_cancellation": True,
    "max_line_size": _LONGEST_LINE,
    "max_field_size": _LONGEST_LINE,
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def relay(first: Streams, second: Streams) -> None:
    """Copy bytes both ways between two connections, until one of them ends."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()

    await asyncio.gather(copy(first[0], second[1]), copy(second[0], first[1]))


async def serve(handle: Handler, port: int, on_ready: Callable[[str], None], route: str = "/{path:.*}") -> None:
    """Serves until cancelled. `on_ready` is given the origin. Raises UsageError."""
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
