"""Stands between HTTP clients and a URL. Bodies pass as they are, and streams piece by piece."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

import aiohttp
from aiohttp import web
from yarl import URL

from mcproof.client.auth.keeper import Keeper
from mcproof.heuristics.secrets import secrets_of
from mcproof.mock.listening import is_foreign, serve
from mcproof.mock.proxy.requests import Conversations, Overheard
from mcproof.mock.proxy.watch import Watch
from mcproof.model.errors import StartError
from mcproof.model.server import Server
from mcproof.wire.http_session import NETWORK_ERRORS, HttpSession, describe, reply_of

#: These concern one hop, or the form in which a body made it.
_OF_ONE_HOP = frozenset(
    """connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade expect host content-length accept-encoding""".split()  # noqa: SIM905
)


async def relay_http(server: Server, watch: Watch, port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is cancelled. Raises UsageError."""
    keeper = Keeper(server)
    keeper.tell(watch.hide)
    try:
        # Without credentials of our own, a 401 is for the host to act on.
        upstream = HttpSession(replace(server, tokens=keeper if keeper.has_credentials else None))
    except StartError as error:
        watch.start_error = error
        return
    relay = _Relay(server, upstream, watch)
    try:
        await serve(relay.handle, port, lambda origin: on_ready(origin + relay.home.raw_path))
    finally:
        relay.conversations.close()
        await upstream.close()


class _Relay:
    def __init__(self, server: Server, upstream: HttpSession, watch: Watch) -> None:
        self.home = upstream.url
        self.conversations = Conversations(watch)
        self._address = server.address
        self._upstream = upstream
        self._watch = watch

    async def handle(self, request: web.Request) -> web.StreamResponse:
        # Requests go on with the user's credentials, so no web page may make one.
        if is_foreign(request):
            return web.Response(status=403, text="This proxy serves only local clients")
        body = await request.read()
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _OF_ONE_HOP}
        headers = {name: value for name, value in headers.items() if name.lower() != "content-encoding"}
        for secret, name in secrets_of(Server(headers=headers, url=str(request.rel_url)), {}).items():
            self._watch.hide(secret, name)
        overheard = self.conversations.hear(request, body)
        trouble, host_left = "", False
        try:
            async with await self._upstream.request(
                request.method, self._target(request), headers, body or None
            ) as got:
                return await self._pass_on(got, request, overheard)
        except asyncio.CancelledError:
            host_left = True
            raise
        except NETWORK_ERRORS as error:
            trouble = describe(error)
            self._watch.start_error = StartError(f"cannot reach {self._address}: {trouble}")
            if overheard.has_response and request.transport is not None:
                # A broken stream must reach the host as one.
                request.transport.abort()
            return web.Response(status=502, text=f"mcproof proxy: {self._watch.start_error}")
        finally:
            self.conversations.finish(overheard, trouble, host_left=host_left)

    def _target(self, request: web.Request) -> URL:
        """The query that the user gave may hold a key, which the host need not know."""
        query = request.rel_url.raw_query_string
        if request.rel_url.raw_path == self.home.raw_path:
            query = "&".join(filter(None, (self.home.raw_query_string, query)))
        authority, path = self.home.raw_authority, request.rel_url.raw_path
        return URL.build(scheme=self.home.scheme, authority=authority, path=path, query_string=query, encoded=True)

    async def _pass_on(
        self, got: aiohttp.ClientResponse, request: web.Request, overheard: Overheard
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=got.status, reason=got.reason)
        unpacked = "Content-Encoding" in got.headers
        for name, value in got.headers.items():
            if name.lower() == "location":
                value = value.replace(str(self.home.origin()), str(request.url.origin()), 1)
            if name.lower() not in (*_OF_ONE_HOP, "content-encoding"):
                response.headers.add(name, value)
        response.content_length = None if unpacked else got.content_length
        self.conversations.began(overheard, reply_of(got))
        if not await _reached_the_host(response.prepare(request)):
            raise asyncio.CancelledError
        async for chunk in got.content.iter_any():
            # It is heard first, since the host's next request may overtake the end of this one.
            self.conversations.more(overheard, chunk)
            if not await _reached_the_host(response.write(chunk)):
                raise asyncio.CancelledError
        return response


async def _reached_the_host(writing: Awaitable[object]) -> bool:
    with contextlib.suppress(ConnectionError):
        await writing
        return True
    return False
