"""The wire of `run --replay`, with a recording in place of a server. A call that timed out does so at once."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from mcproof.features.recording.format import ENDINGS, INITIALIZED, OPENINGS, Line, outcome_of
from mcproof.features.recording.player import LinePlayer
from mcproof.model.exchange import Exchange, Frame, Kind, Outcome, Phase
from mcproof.model.protocol import LISTEN
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import JsonObject
from mcproof.wire.base import Receiver, Wire
from mcproof.wire.framing import decode, encode
from mcproof.wire.http_json import http_reply

_OUTCOMES = {word: outcome for outcome, word in ENDINGS.items()}


class LineSource(Protocol):
    def line_for(self, exchange: Exchange) -> Line:
        """Returns the recorded line that answers the request. Raises NotRecorded."""

    def report_unrecorded(self, how: str) -> None:
        """Reports that the client did something unrecorded which belongs to no one exchange."""


class ReplayWire(Wire):
    def __init__(self, opening: Line, source: LineSource) -> None:
        self.transport = Transport(opening["transport"])
        self._opening = opening
        self._source = source
        self._player = LinePlayer()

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
            self._player.answer = outcome_of(decode(data).value)
            return
        if exchange.method == LISTEN:
            self._player.subscription = exchange.request.get("id")
        asyncio.get_running_loop().call_soon(self._play, exchange, self._line_for(exchange))

    def _line_for(self, exchange: Exchange) -> Line:
        if exchange.intent.phase not in (Phase.START, Phase.ERA):
            return self._source.line_for(exchange)
        # The messages that followed a handshake must wait for `notifications/initialized`.
        opening, waits = self._opening, self._opening["method"] == "initialize"
        if exchange.method == INITIALIZED:
            return {"notification": True, "after": opening.get("after")}
        return {**opening, "after": None} if waits and exchange.method in OPENINGS else opening

    def _play(self, exchange: Exchange, line: Line) -> None:
        if "http" in line:
            exchange.http = http_reply(line["http"])
        # Our client answers each request of the server's as it is delivered, so the player never has to wait.
        for _ in self._player.play(line, exchange.request, _ToReceiver(self._receiver, exchange, self._source)):
            pass


@dataclass
class _ToReceiver:
    """The player's output for one exchange."""

    receiver: Receiver
    exchange: Exchange
    source: LineSource

    def send(self, message: JsonObject) -> None:
        self._deliver(message, self.exchange)

    def wrong_answer(self, method: str, recorded: JsonObject, given: JsonObject) -> None:
        self.source.report_unrecorded(
            f"this answer to `{method}` was never recorded: {quote(given)}. The one that was: {quote(recorded)}"
        )

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        if response is not None:
            self._deliver(response, self.exchange)
        elif (ending := _OUTCOMES.get(line.get("ended", ""))) not in (None, Outcome.CLOSED):
            self.exchange.trouble = line.get("trouble", "")
            # A subscription is still open when its line ends.
            if ending is not None and (ending is not Outcome.UNAWAITED or self.exchange.intent.phase is Phase.LIVENESS):
                self.receiver.ended(self.exchange, ending)
        for message in later:
            self._deliver(message, None)
        if "closed" in line:
            self.receiver.closed(line["closed"])

    def _deliver(self, message: JsonObject, exchange: Exchange | None) -> None:
        if "id" in message:
            kind = Kind.REQUEST if "method" in message else Kind.RESPONSE
        else:
            kind, exchange = Kind.NOTIFICATION, None
        self.receiver.received(Frame(encode(message), message, None, kind, exchange=exchange))
