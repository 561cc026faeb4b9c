"""Stands between HTTP clients and a URL, and works out which conversation each request belongs to."""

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
from mcproof.features.recording.format import OPENINGS, SESSION_HEADER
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

# Works out which conversation each HTTP request is part of, and reads the messages in its response. No I/O.


#: What a client that sends no version header is taken to speak.
_ASSUMED = "2025-03-26"


@dataclass(eq=False)
class Overheard:
    """One request, and as much of its response as has come."""

    method: str
    conversation: Conversation | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    #: The name that its conversation is kept under. Empty for one that ends with the request.
    key: str = ""
    reply: HttpReply | None = None
    reader: EventReader | None = None
    body: bytearray = field(default_factory=bytearray)

    @property
    def has_response(self) -> bool:
        return self.reply is not None


class Conversations:
    def __init__(self, watch: ProxyTraffic) -> None:
        self._watch = watch
        #: By session id or, over HTTP+SSE, by the endpoint to POST to.
        self._lasting: dict[str, Conversation] = {}
        self._passing: set[Conversation] = set()
        #: What clients without a session last agreed on, by whether that was in 2026-07-28.
        self._sessionless: dict[bool, Session] = {}

    def hear(self, request: web.Request, body: bytes) -> Overheard:
        overheard = Overheard(request.method)
        with self._watch.overhearing():
            frame, version = decode(body), request.headers.get(VERSION_HEADER, _ASSUMED)
            endpoint, session_id = _key_of(request.rel_url), request.headers.get(SESSION_HEADER, "")
            overheard.key = endpoint if endpoint in self._lasting else session_id
            if session_id and session_id not in self._lasting:
                self._lasting[session_id] = Conversation(self._watch, Transport.HTTP, hint=version)
            overheard.conversation = self._lasting.get(overheard.key)
            if request.method != "POST" or frame.kind is Kind.OTHER:
                return overheard
            if overheard.conversation is None and frame.kind is Kind.RESPONSE:
                for conversation in self._passing:
                    conversation.answered(frame.value)
                return overheard
            if overheard.conversation is None:
                opens = as_object(frame.value).get("method") in OPENINGS
                session = None if opens else self._sessionless.get(is_modern(version))
                overheard.conversation = Conversation(self._watch, Transport.HTTP, session, version)
                self._passing.add(overheard.conversation)
            overheard.exchanges = overheard.conversation.from_client(frame)
        return overheard

    def began(self, overheard: Overheard, reply: HttpReply) -> None:
        overheard.reply = reply
        for exchange in overheard.exchanges:
            exchange.http = reply
        if reply.status < 300 and reply.media_type == EVENT_STREAM:
            overheard.reader = EventReader()
        if overheard.conversation is not None and not overheard.key and SESSION_HEADER in reply.headers:
            self._keep(overheard, reply.headers[SESSION_HEADER], overheard.conversation)

    def _keep(self, overheard: Overheard, key: str, conversation: Conversation) -> None:
        self._passing.discard(conversation)
        overheard.key, overheard.conversation, self._lasting[key] = key, conversation, conversation

    def more(self, overheard: Overheard, chunk: bytes) -> None:
        if overheard.reader is None:
            overheard.body += chunk if len(overheard.body) <= MAX_MESSAGE else b""
            return
        with self._watch.overhearing():
            try:
                for event in overheard.reader.feed(chunk):
                    self._take(overheard, event)
            except EventTooLarge:
                overheard.reader = None
                self._end(overheard, Outcome.UNAWAITED)

    def _take(self, overheard: Overheard, event: Event) -> None:
        if event.name == "endpoint" and overheard.conversation is None:
            key = _key_of(URL(event.data.decode(errors="replace").strip()))
            self._keep(overheard, key, Conversation(self._watch, Transport.SSE))
        elif event.name == "message" and event.data.strip():
            self._deliver(overheard, event.data)

    def _deliver(self, overheard: Overheard, data: bytes) -> None:
        if (conversation := overheard.conversation) is None:
            return
        frame, session = decode(data), conversation.connection.session
        if len(overheard.exchanges) == 1 and session.transport is Transport.HTTP:
            frame.carrier = frame.exchange = overheard.exchanges[0]
        frame.ordered = overheard.method == "POST" or session.transport is Transport.SSE
        conversation.connection.received(frame)
        if conversation.is_open and not overheard.key:
            self._sessionless[session.modern] = session

    def finish(self, overheard: Overheard, trouble: str, *, host_left: bool) -> None:
        conversation, reply = overheard.conversation, overheard.reply
        if conversation is None:
            return
        with self._watch.overhearing():
            if reply is not None and overheard.reader is None and not trouble and not host_left:
                self._take_body(overheard, reply)
            by_stream = conversation.connection.session.transport is Transport.SSE
            resumable = overheard.reader is not None and overheard.reader.last_id
            if by_stream and reply is not None and reply.status < 300:
                self._end(overheard, Outcome.UNAWAITED, only_notifications=True)
            elif not resumable:
                for exchange in overheard.exchanges:
                    exchange.trouble, exchange.cancelled = trouble, exchange.cancelled or host_left
                unjudged = host_left or len(overheard.body) > MAX_MESSAGE
                self._end(
                    overheard, Outcome.UNAWAITED if unjudged else Outcome.DROPPED if trouble else Outcome.NO_ANSWER
                )
            over = overheard.method == ("GET" if by_stream else "DELETE") and reply is not None and reply.status < 300
            if over or not overheard.key:
                self._lasting.pop(overheard.key, None)
                self._passing.discard(conversation)
                conversation.hang_up()

    def _take_body(self, overheard: Overheard, reply: HttpReply) -> None:
        reply.body = bytes(overheard.body)
        if not overheard.exchanges or len(reply.body) > MAX_MESSAGE:
            return
        if reply.status < 300:
            if reply.body.strip() and ("json" in reply.media_type or reply.body.lstrip().startswith(b"{")):
                self._deliver(overheard, reply.body)
        elif (frame := decode(reply.body)).kind is Kind.RESPONSE and "error" in frame.value:
            # A refusal's body is no message, but a JSON-RPC error in it still says why.
            for exchange in overheard.exchanges:
                exchange.reply = frame.value
            self._end(overheard, Outcome.ANSWERED)

    def _end(self, overheard: Overheard, outcome: Outcome, *, only_notifications: bool = False) -> None:
        for exchange in overheard.exchanges if overheard.conversation else ():
            if overheard.conversation and (exchange.is_notification or not only_notifications):
                overheard.conversation.connection.ended(exchange, outcome)

    def close(self) -> None:
        for conversation in (*self._lasting.values(), *self._passing):
            conversation.hang_up()


def _key_of(url: URL) -> str:
    return url.path_qs.lstrip("./")


# Stands between HTTP clients and a URL. Bodies pass as they are, and streams piece by piece.


#: These concern one hop, or the form in which a body made it.
_OF_ONE_HOP = frozenset(
    """connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade expect host content-length accept-encoding""".split()  # noqa: SIM905
)


async def relay_http(server: Server, watch: ProxyTraffic, port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is cancelled. Raises UsageError."""
    token_provider = TokenProvider(server)
    token_provider.tell(watch.hide)
    try:
        # Without credentials of our own, a 401 is for the host to act on.
        upstream = HttpSession(replace(server, tokens=token_provider if token_provider.has_credentials else None))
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
    def __init__(self, server: Server, upstream: HttpSession, watch: ProxyTraffic) -> None:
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
