"""The base of both HTTP transports: a task for each POST, refusals, and event streams."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from mcproof.model import clock
from mcproof.model.exchange import Exchange, Frame, HttpChange, Intent, Kind, Outcome
from mcproof.model.server import Server
from mcproof.wire.base import ANSWERING, Receiver, Wire, presenting
from mcproof.wire.framing import MAX_UNSENT, Event, EventReader, EventTooLarge, decode, too_large
from mcproof.wire.http_session import NETWORK_ERRORS, HttpSession, describe, read_body, reply_of

EVENT_STREAM = "text/event-stream"
_REFUSAL_KEPT = 256 * 1024
#: How much of an event stream is parsed in one turn of the event loop.
_SLICE = 32 * 1024
#: How much of a response stream is still read once its request is over.
_MOST_UNWANTED = 256 * 1024
#: Each answer to a request of the server's takes a connection, and while it waits about this much memory.
_ANSWERS_AT_ONCE, _BYTES_AN_ANSWER = 32, 4096


class HttpWire(Wire):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._is_open = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._posts: dict[Exchange, asyncio.Task[None]] = {}
        self._answering = asyncio.Semaphore(_ANSWERS_AT_ONCE)
        self._unsent = 0

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._http = HttpSession(self._server)
        self._is_open = True

    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        if exchange is not None:
            task = self._posts[exchange] = self._spawn(self._send(data, exchange, headers))
            task.add_done_callback(lambda _: self._posts.pop(exchange))
        elif self._unsent <= MAX_UNSENT:
            self._unsent += len(data) + _BYTES_AN_ANSWER
            self._spawn(self._answer(data, headers))

    async def _answer(self, data: bytes, headers: Mapping[str, str]) -> None:
        try:
            async with self._answering:
                await self._send(data, None, headers)
        finally:
            self._unsent -= len(data) + _BYTES_AN_ANSWER

    async def _send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        try:
            if exchange is None or exchange.change is None:
                await self._post(data, exchange, headers)
            else:
                await self._send_changed(data, exchange, headers)
        except NETWORK_ERRORS as error:
            if exchange is not None:
                exchange.trouble = describe(error)
                exchange.unread = exchange.http is None and isinstance(error, aiohttp.ClientConnectorError)
                self._receiver.ended(exchange, Outcome.DROPPED)

    @abstractmethod
    async def _post(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None: ...

    @abstractmethod
    async def _send_changed(self, data: bytes, exchange: Exchange, headers: Mapping[str, str]) -> None: ...

    @asynccontextmanager
    async def _changed(
        self, url: URL, headers: Mapping[str, str], data: bytes, exchange: Exchange
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Makes the request with the exchange's change, and records the status."""
        assert exchange.change is not None
        change, tokens = exchange.change, self._server.tokens
        # A 401 is an answer to the change, and no reason to renew the token.
        token = await tokens.current() if tokens else None
        presented: dict[str, str | None] = {"Authorization": f"Bearer {token}"} if token else {}
        for name, value in change.headers.items():
            presented[name.title()] = None
            presented[name if change.as_spelt else name.title()] = value
        # A connection of its own: a server that refuses early may mistake the unread body for the next request.
        http = HttpSession(self._server)
        try:
            with presenting(presented):
                response = await http.request(
                    change.method, url.with_user(None) if token else url, headers, data or None
                )
            async with response:
                exchange.http = reply_of(response)
                yield response
        finally:
            await http.close()

    async def _send_for_status(self, headers: Mapping[str, str], exchange: Exchange) -> None:
        """Sends a GET or a DELETE, for its status. A stream that it opens is closed at once."""
        async with self._changed(self._http.url, headers, b"", exchange) as response:
            if exchange.http_refused:
                await self._read_refusal(response, exchange)
        self._receiver.ended(exchange, Outcome.NO_ANSWER)

    def _begin_listening(self) -> Exchange:
        intent = Intent("a GET for the event stream")
        self.listening = Exchange({}, intent, b"", change=HttpChange("GET", {}), started=time.perf_counter())
        return self.listening

    async def delivered(self, exchange: Exchange, timeout: float) -> None:
        if task := self._posts.get(exchange):
            await clock.wait([task], timeout)

    def abandon(self, exchange: Exchange) -> None:
        if task := self._posts.get(exchange):
            task.cancel()

    async def close(self, *, at_once: bool = False) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._is_open:
            await self._http.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _read_refusal(self, response: aiohttp.ClientResponse, exchange: Exchange) -> None:
        """Read a refusal's body. It is not judged as a message, but a JSON-RPC error in it becomes the reply."""
        assert exchange.http is not None
        exchange.http.body = await read_body(response, _REFUSAL_KEPT)
        frame = decode(exchange.http.body)
        answered = frame.kind is Kind.RESPONSE and "error" in frame.value
        if answered:
            exchange.reply = frame.value
        self._receiver.ended(exchange, Outcome.ANSWERED if answered else Outcome.NO_ANSWER)

    def _note_answer(self, response: aiohttp.ClientResponse, data: bytes) -> None:
        """Keep the response to our answer to a server's request, and notify the receiver if it was refused."""
        self.latest_answer = Exchange({}, ANSWERING, data, http=reply_of(response))
        if response.status >= 300:
            self._receiver.ended(self.latest_answer, Outcome.NO_ANSWER)

    async def _events(
        self, response: aiohttp.ClientResponse, reader: EventReader, exchange: Exchange | None = None
    ) -> AsyncIterator[tuple[Event, str | None]]:
        """Yields each event with its own id, if any. Disconnects from a flood that outlasts its `exchange`."""
        unwanted = 0
        async for chunk in response.content.iter_chunked(_SLICE):
            try:
                events = reader.feed(chunk)
            except EventTooLarge:
                self._deliver_frame(too_large(), exchange)
                continue
            for pair in zip(events, reader.own_ids, strict=True):
                yield pair
            if exchange is not None and exchange.outcome is not Outcome.PENDING:
                unwanted += len(chunk)
                if unwanted > _MOST_UNWANTED:
                    if exchange.http is not None and exchange.http.stream is not None:
                        exchange.http.stream.abandoned = True
                    return
            if len(chunk) == _SLICE:
                # More is waiting, and reading it would give no other stream and no timeout a turn.
                await asyncio.sleep(0)

    def _deliver(self, data: bytes, carrier: Exchange | None, event_id: str | None = None) -> None:
        # An event with no data only primes the stream for resumption.
        if data.strip():
            self._deliver_frame(decode(data), carrier, event_id)

    def _deliver_frame(self, frame: Frame, carrier: Exchange | None, event_id: str | None = None) -> None:
        frame.carrier, frame.event_id = carrier, event_id
        frame.ordered = carrier is None or carrier is not self.listening
        frame.exchange = carrier if frame.ordered else None
        self._receiver.received(frame)
