"""Streamable HTTP: a POST for each message, answered by JSON or by an event stream."""

import asyncio
import contextlib
from collections.abc import Mapping

import aiohttp

from mcproof.model import clock
from mcproof.model.exchange import Exchange, Kind, Outcome, Stream
from mcproof.model.server import Server, Transport
from mcproof.wire.framing import MAX_MESSAGE, EventReader, decode
from mcproof.wire.http import EVENT_STREAM, HttpWire
from mcproof.wire.http_session import NETWORK_ERRORS, read_body, reply_of

_POST_HEADERS = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
_BODY_KEPT = 64 * 1024
_SESSION = "Mcp-Session-Id"
#: How long a stream is still read after its response, in case more follows.
_LINGER = 2.0


class StreamableWire(HttpWire):
    transport = Transport.HTTP

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        #: The headers that every request of a session opened by `initialize` carries.
        self._session: dict[str, str] = {}

    async def _post(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        headers = {**_POST_HEADERS, **self._session, **headers}
        split_at = exchange.split_at if exchange else 0
        async with await self._http.request("POST", self._http.url, headers, data, split_at) as response:
            if exchange is None:
                self._note_answer(response, data)
                return
            exchange.http = reply_of(response)
            if exchange.http_refused:
                await self._read_refusal(response, exchange)
                return
            if exchange.method == "initialize" and _SESSION in response.headers:
                self._session[_SESSION] = response.headers[_SESSION]
            if response.content_type == EVENT_STREAM:
                stream = exchange.http.stream = Stream()
                try:
                    await self._follow(response, exchange, stream)
                except asyncio.CancelledError:
                    stream.abandoned = True
                    raise
            else:
                exchange.http.body = await read_body(response, MAX_MESSAGE)
                # Some servers say "Accepted" beside a 202. That is not meant as a message.
                if "json" in response.content_type or exchange.http.body.lstrip().startswith(b"{"):
                    self._deliver(exchange.http.body, exchange)
                if exchange.reply is not None:
                    # The reply holds it all, and a second copy would double the memory that it takes.
                    exchange.http.body = exchange.http.body[:_BODY_KEPT]
        self._receiver.ended(exchange, Outcome.NO_ANSWER)

    async def _send_changed(self, data: bytes, exchange: Exchange, headers: Mapping[str, str]) -> None:
        assert exchange.change is not None
        if exchange.change.method != "POST":
            await self._send_for_status({"Accept": EVENT_STREAM, **self._session, **headers}, exchange)
            return
        headers = {**_POST_HEADERS, **self._session, **headers}
        async with self._changed(self._http.url, headers, data, exchange) as response:
            if exchange.http_refused:
                await self._read_refusal(response, exchange)
                return
            if response.content_type != EVENT_STREAM:
                _accept_response(await read_body(response, MAX_MESSAGE), exchange)
            elif not exchange.is_notification:
                async for event, _ in self._events(response, EventReader(), exchange):
                    if _accept_response(event.data, exchange):
                        break
        self._receiver.ended(exchange, Outcome.NO_ANSWER if exchange.reply is None else Outcome.ANSWERED)

    async def _follow(self, response: aiohttp.ClientResponse, exchange: Exchange, stream: Stream) -> None:
        """Reads a response stream, resuming it for as long as the server pauses it."""
        reader = await self._read(response, exchange, stream)
        last_id, pause = reader.last_id, reader.retry_ms
        while last_id and exchange.outcome is Outcome.PENDING:
            stream.resumed, stream.retry, stream.ended = True, pause is not None, False
            await asyncio.sleep(max(250 if pause is None else pause, 20) / 1000)
            async with await self._get({"Last-Event-ID": last_id}) as resumed:
                if resumed.status != 200 or resumed.content_type != EVENT_STREAM:
                    return
                reader = await self._read(resumed, exchange, stream)
            last_id, pause = reader.last_id or last_id, pause if reader.retry_ms is None else reader.retry_ms

    async def _read(self, response: aiohttp.ClientResponse, exchange: Exchange, stream: Stream) -> EventReader:
        reader, linger = EventReader(), None
        try:
            async with asyncio.timeout(None) as limit:
                async for event, id in self._events(response, reader, exchange):
                    if not stream.resumed:
                        stream.priming_id = reader.priming_id
                    if event.name == "message":
                        self._deliver(event.data, exchange, id)
                    if exchange.reply is not None and linger is None:
                        linger = clock.Timer(_LINGER, limit.reschedule, 0)
        except NETWORK_ERRORS:
            if exchange.reply is None and not reader.last_id:
                raise
            stream.cut = True
        finally:
            if linger is not None:
                linger.cancel()
        stream.ended = not limit.expired() and not stream.abandoned
        return reader

    async def _get(self, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        return await self._http.request("GET", self._http.url, {"Accept": EVENT_STREAM, **self._session, **headers})

    def adopt(self, headers: Mapping[str, str]) -> None:
        self._session.update(headers)

    @property
    def session_id(self) -> str | None:
        return self._session.get(_SESSION)

    async def listen(self) -> None:
        opened = asyncio.Event()
        self._spawn(self._listen(opened))
        # Some servers hold their headers back until they have an event to send.
        with contextlib.suppress(TimeoutError):
            async with clock.timeout(0.3):
                await opened.wait()

    async def _listen(self, opened: asyncio.Event) -> None:
        listening = self._begin_listening()
        with contextlib.suppress(*NETWORK_ERRORS):
            async with await self._get({}) as response:
                listening.http = reply_of(response)
                opened.set()
                if response.status == 200 and response.content_type == EVENT_STREAM:
                    async for event, id in self._events(response, EventReader()):
                        if event.name == "message":
                            self._deliver(event.data, listening, id)
        opened.set()

    async def close(self, *, at_once: bool = False) -> None:
        session, self._session = self._session, {}
        try:
            if _SESSION in session:
                with contextlib.suppress(*NETWORK_ERRORS):
                    async with (
                        clock.timeout(0.5 if at_once else 2),
                        await self._http.request("DELETE", self._http.url, session),
                    ):
                        pass
        finally:
            await super().close()


def _accept_response(data: bytes, exchange: Exchange) -> bool:
    """Accepts a response as the exchange's answer, without showing it to the rules."""
    frame = decode(data)
    if frame.kind is Kind.RESPONSE:
        exchange.reply = frame.value
    return exchange.reply is not None
