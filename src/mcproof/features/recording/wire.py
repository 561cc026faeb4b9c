"""A wire with a recording at its far end. Nothing waits: a call that timed out does so at once."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from typing import Protocol

from mcproof.features.recording.format import (
    ENDINGS,
    INITIALIZED,
    OPENINGS,
    Line,
    as_sent,
    gist_of_answer,
    http_reply,
    outcome_of,
)
from mcproof.features.recording.matching import fits
from mcproof.model.exchange import Exchange, Frame, Kind, Outcome, Phase
from mcproof.model.protocol import LISTEN
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_object, objects_in
from mcproof.wire.base import Receiver, Wire
from mcproof.wire.framing import decode, encode

_OUTCOMES = {word: outcome for outcome, word in ENDINGS.items()}


class LineSource(Protocol):
    def line_for(self, exchange: Exchange) -> Line:
        """Raises NotRecorded."""

    def strayed(self, how: str) -> None:
        """The client has done something that was not recorded, and that no exchange can be blamed for."""


class ReplayWire(Wire):
    def __init__(self, opening: Line, source: LineSource) -> None:
        self.transport = Transport(opening["transport"])
        self._opening = opening
        self._source = source
        self._ids = itertools.count(1)
        self._subscription: Json = None
        self._answer: JsonObject = {}

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver

    async def close(self, *, at_once: bool = False) -> None:
        return

    async def delivered(self, exchange: Exchange, timeout: float) -> None:
        await asyncio.sleep(0)

    @property
    def session_id(self) -> str | None:
        return "recorded" if self._opening.get("session") else None

    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        """Raises NotRecorded."""
        if exchange is None:
            self._answer = outcome_of(decode(data).value)
            return
        if exchange.method == LISTEN:
            self._subscription = exchange.request.get("id")
        asyncio.get_running_loop().call_soon(self._play, exchange, self._line_for(exchange))

    def _line_for(self, exchange: Exchange) -> Line:
        if exchange.intent.phase not in (Phase.START, Phase.ERA):
            return self._source.line_for(exchange)
        # What followed a handshake must wait for its end.
        opening, waits = self._opening, self._opening["method"] == "initialize"
        if exchange.method == INITIALIZED:
            return {"notification": True, "after": opening.get("after")}
        return {**opening, "after": None} if waits and exchange.method in OPENINGS else opening

    def _play(self, exchange: Exchange, line: Line) -> None:
        if "http" in line:
            exchange.http = http_reply(line["http"])
        self._tell(line.get("before"), exchange, self._compare)
        if outcome := outcome_of(line):
            self._deliver({"jsonrpc": "2.0", "id": exchange.request.get("id"), **outcome}, Kind.RESPONSE, exchange)
        elif (ending := _OUTCOMES.get(line.get("ended", ""))) not in (None, Outcome.CLOSED):
            exchange.trouble = line.get("trouble", "")
            # A subscription is still open when its line ends.
            if ending is not None and (ending is not Outcome.UNAWAITED or exchange.intent.phase is Phase.LIVENESS):
                self._receiver.ended(exchange, ending)
        self._tell(line.get("after"), exchange, None)
        if "closed" in line:
            self._receiver.closed(line["closed"])

    def _tell(self, messages: Json, exchange: Exchange, on_answer: Callable[[JsonObject], None] | None) -> None:
        for kept in objects_in(messages):
            if (message := as_sent(kept, exchange.request, self._subscription)) is None:
                continue
            if "answer" not in kept:
                self._deliver(message, Kind.NOTIFICATION, None)
                continue
            self._deliver({**message, "id": next(self._ids)}, Kind.REQUEST, exchange if on_answer else None)
            if on_answer is not None:
                on_answer(kept)

    def _compare(self, question: JsonObject) -> None:
        """The reply that follows was given to the recorded answer, and says nothing of any other."""
        recorded, given = (gist_of_answer(as_object(it).get("result")) for it in (question["answer"], self._answer))
        if recorded and not fits(recorded, given):
            self._source.strayed(
                f"this answer to `{question['method']}` was never recorded: {quote(given)}. "
                f"The one that was: {quote(recorded)}"
            )

    def _deliver(self, message: JsonObject, kind: Kind, exchange: Exchange | None) -> None:
        self._receiver.received(Frame(encode(message), message, None, kind, exchange=exchange))
