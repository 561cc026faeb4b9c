"""Relays between HTTP clients and a URL, and works out which conversation each request is part of.

Bodies pass as they are, and streams piece by piece.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import aiohttp
from aiohttp import web
from yarl import URL

from mcproof.client.auth.tokens import TokenProvider
from mcproof.client.connection import VERSION_HEADER
from mcproof.features.proxy.conversation import Conversation
from mcproof.features.proxy.traffic import ProxyTraffic
from mcproof.features.recording.format import ASSUMED_REVISION, OPENINGS, SESSION_HEADER
from mcproof.heuristics.secrets import secrets_of
from mcproof.model.errors import StartError
from mcproof.model.exchange import Exchange, HttpReply, Kind, Outcome, Session
from mcproof.model.protocol import is_modern
from mcproof.model.server import Server, Transport
from mcproof.model.values import as_object
from mcproof.wire.framing import MAX_MESSAGE, Event, EventReader, EventTooLarge, decode
from mcproof.wire.http import EVENT_STREAM
from mcproof.wire.http_session import NETWORK_ERRORS, HttpSession, describe, reply_of
from mcproof.wire.serving import is_foreign, serve

#: Headers that concern one hop, or a body's encoding on it.
_HOP_BY_HOP = frozenset(
    """connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade expect host content-length accept-encoding content-encoding""".split()  # noqa: SIM905
)


@dataclass(eq=False)
class RelayedRequest:
    """One request, and as much of its response as has come."""

    method: str
    conversation: Conversation | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    #: The name that its conversation is kept under. Empty for one that ends with the request.
    key: str = ""
    reply: HttpReply | None = None
    reader: EventReader | None = None
    body: bytearray = field(default_factory=bytearray)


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
            if relayed.reply is not None and request.transport is not None:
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
            if name.lower() not in _HOP_BY_HOP:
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


class Conversations:
    def __init__(self, traffic: ProxyTraffic) -> None:
        self._traffic = traffic
        #: By session id or, over HTTP+SSE, by the endpoint to POST to.
        self._with_session: dict[str, Conversation] = {}
        self._one_off: set[Conversation] = set()
        #: The latest state negotiated by clients without a session id, by whether that was in 2026-07-28.
        self._sessionless: dict[bool, Session] = {}

    def on_request(self, request: web.Request, body: bytes) -> RelayedRequest:
        relayed = RelayedRequest(request.method)
        with self._traffic.guarded():
            frame, version = decode(body), request.headers.get(VERSION_HEADER, ASSUMED_REVISION)
            endpoint, session_id = _key_of(request.rel_url), request.headers.get(SESSION_HEADER, "")
            relayed.key = endpoint if endpoint in self._with_session else session_id
            if session_id and session_id not in self._with_session:
                self._with_session[session_id] = Conversation(self._traffic, Transport.HTTP, hint=version)
            relayed.conversation = self._with_session.get(relayed.key)
            if request.method != "POST" or frame.kind is Kind.OTHER:
                return relayed
            if relayed.conversation is None and frame.kind is Kind.RESPONSE:
                for conversation in self._one_off:
                    conversation.answered(frame.value)
                return relayed
            if relayed.conversation is None:
                opens = as_object(frame.value).get("method") in OPENINGS
                session = None if opens else self._sessionless.get(is_modern(version))
                relayed.conversation = Conversation(self._traffic, Transport.HTTP, session, version)
                self._one_off.add(relayed.conversation)
            relayed.exchanges = relayed.conversation.from_client(frame)
        return relayed

    def on_headers(self, relayed: RelayedRequest, reply: HttpReply) -> None:
        relayed.reply = reply
        for exchange in relayed.exchanges:
            exchange.http = reply
        if reply.status < 300 and reply.media_type == EVENT_STREAM:
            relayed.reader = EventReader()
        if relayed.conversation is not None and not relayed.key and SESSION_HEADER in reply.headers:
            self._keep(relayed, reply.headers[SESSION_HEADER], relayed.conversation)

    def _keep(self, relayed: RelayedRequest, key: str, conversation: Conversation) -> None:
        self._one_off.discard(conversation)
        relayed.key, relayed.conversation, self._with_session[key] = key, conversation, conversation

    def on_chunk(self, relayed: RelayedRequest, chunk: bytes) -> None:
        if relayed.reader is None:
            relayed.body += chunk if len(relayed.body) <= MAX_MESSAGE else b""
            return
        with self._traffic.guarded():
            try:
                for event in relayed.reader.feed(chunk):
                    self._on_event(relayed, event)
            except EventTooLarge:
                relayed.reader = None
                self._end(relayed, Outcome.UNAWAITED)

    def _on_event(self, relayed: RelayedRequest, event: Event) -> None:
        if event.name == "endpoint" and relayed.conversation is None:
            key = _key_of(URL(event.data.decode(errors="replace").strip()))
            self._keep(relayed, key, Conversation(self._traffic, Transport.SSE))
        elif event.name == "message" and event.data.strip():
            self._deliver(relayed, event.data)

    def _deliver(self, relayed: RelayedRequest, data: bytes) -> None:
        if (conversation := relayed.conversation) is None:
            return
        frame, session = decode(data), conversation.connection.session
        if len(relayed.exchanges) == 1 and session.transport is Transport.HTTP:
            frame.carrier = frame.exchange = relayed.exchanges[0]
        frame.ordered = relayed.method == "POST" or session.transport is Transport.SSE
        conversation.connection.received(frame)
        if conversation.is_open and not relayed.key:
            self._sessionless[session.modern] = session

    def on_end(self, relayed: RelayedRequest, trouble: str, *, host_left: bool) -> None:
        conversation, reply = relayed.conversation, relayed.reply
        if conversation is None:
            return
        with self._traffic.guarded():
            if reply is not None and relayed.reader is None and not trouble and not host_left:
                self._on_body(relayed, reply)
            by_stream = conversation.connection.session.transport is Transport.SSE
            resumable = relayed.reader is not None and relayed.reader.last_id
            if by_stream and reply is not None and reply.status < 300:
                self._end(relayed, Outcome.UNAWAITED, only_notifications=True)
            elif not resumable:
                for exchange in relayed.exchanges:
                    exchange.trouble, exchange.cancelled = trouble, exchange.cancelled or host_left
                unjudged = host_left or len(relayed.body) > MAX_MESSAGE
                self._end(relayed, Outcome.UNAWAITED if unjudged else Outcome.DROPPED if trouble else Outcome.NO_ANSWER)
            over = relayed.method == ("GET" if by_stream else "DELETE") and reply is not None and reply.status < 300
            if over or not relayed.key:
                self._with_session.pop(relayed.key, None)
                self._one_off.discard(conversation)
                conversation.close()

    def _on_body(self, relayed: RelayedRequest, reply: HttpReply) -> None:
        reply.body = bytes(relayed.body)
        if not relayed.exchanges or len(reply.body) > MAX_MESSAGE:
            return
        if reply.status < 300:
            if reply.body.strip() and ("json" in reply.media_type or reply.body.lstrip().startswith(b"{")):
                self._deliver(relayed, reply.body)
        elif (frame := decode(reply.body)).kind is Kind.RESPONSE and "error" in frame.value:
            # A refusal's body is no message, but a JSON-RPC error in it still says why.
            for exchange in relayed.exchanges:
                exchange.reply = frame.value
            self._end(relayed, Outcome.ANSWERED)

    def _end(self, relayed: RelayedRequest, outcome: Outcome, *, only_notifications: bool = False) -> None:
        for exchange in relayed.exchanges if relayed.conversation else ():
            if relayed.conversation and (exchange.is_notification or not only_notifications):
                relayed.conversation.connection.ended(exchange, outcome)

    def close(self) -> None:
        for conversation in (*self._with_session.values(), *self._one_off):
            conversation.close()


def _key_of(url: URL) -> str:
    return url.path_qs.lstrip("./")
