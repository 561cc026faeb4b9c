"""Starts the proxy that suits a server, and relays a command's stdin, stdout and stderr."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import TypeVar

from mcproof.features.proxy.conversation import Conversation
from mcproof.features.proxy.traffic import ProxyTraffic
from mcproof.model.errors import StartError, UsageError
from mcproof.model.exchange import Outcome
from mcproof.model.server import INSECURE, Server, Transport, is_confidential
from mcproof.wire.framing import LineReader
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_Result = TypeVar("_Result")


class _Relayed(Child):
    """A child whose stdout and stderr are also copied to ours."""

    def _receive(self, data: bytes) -> None:
        _pass_on(_STDOUT, data)
        super()._receive(data)

    def _keep(self, data: bytes) -> None:
        _pass_on(_STDERR, data)
        super()._keep(data)


async def relay_stdio(server: Server, traffic: ProxyTraffic) -> None:
    """Relays until the server exits, or until cancelled. The end of stdin is passed on for the server to act on."""
    loop, conversation = asyncio.get_running_loop(), Conversation(traffic, Transport.STDIO)
    connection, server_lines, host_lines = conversation.connection, LineReader(), LineReader()
    host_left = False

    def from_server(data: bytes) -> None:
        with traffic.guarded():
            for frame in server_lines.feed(data):
                connection.received(frame)

    def from_host(data: bytes) -> None:
        nonlocal host_left
        if not data:
            host_left = True
            closing.append(loop.create_task(child.close_stdin(0)))
        child.write(data)
        with traffic.guarded():
            frames = host_lines.feed(data) if data else host_lines.finish()
            for exchange in [exchange for frame in frames for exchange in conversation.from_client(frame)]:
                if exchange.is_notification or exchange.raw is not None:
                    connection.ended(exchange, Outcome.UNAWAITED)

    try:
        child = conversation.wire.child = await _Relayed.start_server(server, from_server)
    except StartError as error:
        traffic.start_error = error
        return
    closing: list[asyncio.Task[bool]] = []
    threading.Thread(target=_read_stdin, args=[loop, from_host], daemon=True).start()
    try:
        await asyncio.wait([child.exited, child.stdout_closed], return_when=asyncio.FIRST_COMPLETED)
        await child.wait_for_output(1.0)
        status = child.exited.result() if child.exited.done() else None
        how = "closed its stdout" if status is None else describe_exit(status)
        with traffic.guarded():
            for frame in server_lines.finish():
                connection.received(frame)
            if not host_left:
                connection.closed(how, orderly=status == 0)
        if not conversation.is_open and (status or not host_left):
            traffic.start_error = StartError(f"the server {how} before it answered", stderr=child.stderr_since(0))
    finally:
        conversation.close()
        await child.stop(0)


def _read_stdin(loop: asyncio.AbstractEventLoop, on_data: Callable[[bytes], None]) -> None:
    """Runs in a thread, since stdin may be a file or a console. Empty bytes say that it has ended."""
    data = b"-"
    # The loop closes first if the server exits before the host does.
    with contextlib.suppress(RuntimeError):
        while data:
            try:
                data = _retry_if_blocked(partial(os.read, _STDIN, 64 * 1024))
            except OSError:
                data = b""
            loop.call_soon_threadsafe(on_data, data)


def _pass_on(fd: int, data: bytes) -> None:
    # A host that has stopped listening also closes stdin, which ends the session.
    with contextlib.suppress(OSError):
        rest = memoryview(data)
        while rest:
            rest = rest[_retry_if_blocked(partial(os.write, fd, rest)) :]


def _retry_if_blocked(transfer: Callable[[], _Result]) -> _Result:
    """Retries a read or write until it succeeds, since the host may have made the pipe non-blocking."""
    while True:
        try:
            return transfer()
        except BlockingIOError:
            time.sleep(0.002)


async def relay(
    server: Server, name: str | None, traffic: ProxyTraffic, port: int, on_ready: Callable[[str], None]
) -> None:
    """Relays until a command ends, or until cancelled. `port` and `on_ready` are for a URL. Raises UsageError."""
    if server.url and server.auth.secrets and not is_confidential(server.url):
        raise UsageError(f"{server.address}: {INSECURE}")
    async with AsyncExitStack() as stack:
        try:
            server = await stack.enter_async_context(server.provider()) if server.provider else server
        except StartError as error:
            traffic.start_error = error
            return
        finally:
            traffic.describe(server, name)
        if server.url is None:
            await relay_stdio(server, traffic)
        else:
            from mcproof.features.proxy.http import relay_http

            await relay_http(server, traffic, port, on_ready)
