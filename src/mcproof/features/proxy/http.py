"""Relays between HTTP clients and a URL. Bodies pass as they are, and streams piece by piece."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace

import aiohttp
from aiohttp import web
from yarl import URL

from mcproof.client.auth.tokens import TokenProvider
from mcproof.features.proxy.http_conversations import Conversations, RelayedRequest
from mcproof.features.proxy.traffic import ProxyTraffic
from mcproof.heuristics.secrets import secrets_of
from mcproof.model.errors import StartError
from mcproof.model.server import Server
from mcproof.wire.http_session import NETWORK_ERRORS, HttpSession, describe, reply_of
from mcproof.wire.serving import is_foreign, serve

#: Headers that concern one hop, or a body's encoding on it.
_HOP_BY_HOP = frozenset(
    """connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade expect host content-length accept-encoding""".split()  # noqa: SIM905
)


async def relay_http(server: Server, traffic: ProxyTraffic, port: int, on_ready: Callable[[str], None]) -> None:
    """Relays until cancelled. Raises UsageError."""
    token_provider = TokenProvider(server)
    token_provider.on_secret(traffic.hide)
    try:
        # Without credentials of our own, a 401 is for the host to act on.
        upstream = HttpSession(replace(server, tokens=token_provider if token_provider.has_credentials else None))
    except StartError as error:
        traffic.start_error = error
        return
    relay = _Relay(server, upstream, traffic)
    try:
        await serve(relay.handle, port, lambda origin: on_ready(origin + relay.server_url.raw_path))
    finally:
        relay.conversations.close()
        await upstream.close()


class _Relay:
    def __init__(self, server: Server, upstream: HttpSession, traffic: ProxyTraffic) -> None:
        self.server_url = upstream.url
        self.conversations = Conversations(traffic)
        self._address = server.address
        self._upstream = upstream
        self._traffic = traffic

    async def handle(self, request: web.Request) -> web.StreamResponse:
        # Requests go on with the user's credentials, so no web page may make one.
        if is_foreign(request):
            return web.Response(status=403, text="This proxy serves only local clients")
        body = await request.read()
        headers = {name: value for name, value in request.headers.items() if name.lower() not in _HOP_BY_HOP}
        headers = {name: value for name, value in headers.items() if name.lower() != "content-encoding"}
        for secret, name in secrets_of(Server(headers=headers, url=str(request.rel_url)), {}).items():
            self._traffic.hide(secret, name)
        relayed = self.conversations.on_request(request, body)
        trouble, host_left = "", False
        try:
            async with await self._upstream.request(
                request.method, self._target(request), headers, body or None
            ) as upstream:
                return await self._pass_on(upstream, request, relayed)
        except asyncio.CancelledError:
            host_left = True
            raise
        except NETWORK_ERRORS as error:
            trouble = describe(error)
            self._traffic.start_error = StartError(f"cannot reach {self._address}: {trouble}")
            if relayed.has_response and request.transport is not None:
                # A broken stream must reach the host as one.
                request.transport.abort()
            return web.Response(status=502, text=f"mcproof proxy: {self._traffic.start_error}")
        finally:
            self.conversations.on_end(relayed, trouble, host_left=host_left)

    def _target(self, request: web.Request) -> URL:
        """Returns the upstream URL. The user's query may hold a key, which the host need not know."""
        query = request.rel_url.raw_query_string
        if request.rel_url.raw_path == self.server_url.raw_path:
            query = "&".join(filter(None, (self.server_url.raw_query_string, query)))
        authority, path = self.server_url.raw_authority, request.rel_url.raw_path
        return URL.build(
            scheme=self.server_url.scheme, authority=authority, path=path, query_string=query, encoded=True
        )

    async def _pass_on(
        self, upstream: aiohttp.ClientResponse, request: web.Request, relayed: RelayedRequest
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=upstream.status, reason=upstream.reason)
        unpacked = "Content-Encoding" in upstream.headers
        for name, value in upstream.headers.items():
            if name.lower() == "location":
                value = value.replace(str(self.server_url.origin()), str(request.url.origin()), 1)
            if name.lower() not in (*_HOP_BY_HOP, "content-encoding"):
                response.headers.add(name, value)
        response.content_length = None if unpacked else upstream.content_length
        self.conversations.on_headers(relayed, reply_of(upstream))
        if not await _reached_the_host(response.prepare(request)):
            raise asyncio.CancelledError
        async for chunk in upstream.content.iter_any():
            # The chunk is parsed first, since the host's next request may overtake the end of this one.
            self.conversations.on_chunk(relayed, chunk)
            if not await _reached_the_host(response.write(chunk)):
                raise asyncio.CancelledError
        return response


async def _reached_the_host(writing: Awaitable[object]) -> bool:
    with contextlib.suppress(ConnectionError):
        await writing
        return True
    return False
