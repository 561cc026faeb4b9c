"""One connection to a server. Every frame and every exchange passes through here to the observer."""

import asyncio
import base64
import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mcproof import __version__
from mcproof.client.failures import LONGEST_PAUSE, MOST_BUSY_REPLIES, requested_pause
from mcproof.client.routing import Router
from mcproof.model import clock, codes
from mcproof.model.exchange import Death, Exchange, Flaw, Frame, Kind, Match, Observer, Outcome, Session
from mcproof.model.garbage import note_garbage
from mcproof.model.protocol import CAPABILITIES_KEY, CLIENT_INFO_KEY, VERSION_KEY, is_modern
from mcproof.model.server import HEADER_TOKEN, Transport
from mcproof.model.values import Json, JsonObject, as_object, as_text
from mcproof.wire import debug
from mcproof.wire.base import ANSWERING, NotRecorded, Tap, Wire
from mcproof.wire.framing import encode, kind_of

CAPABILITIES: JsonObject = {"elicitation": {}, "roots": {}, "sampling": {}}

_SAMPLE: JsonObject = {
    "role": "assistant",
    "content": {"type": "text", "text": "This reply comes from mcproof, not from a model."},
    "model": "mcproof",
    "stopReason": "endTurn",
}
CLIENT_INFO = {"name": "mcproof", "version": __version__}
VERSION_HEADER = "MCP-Protocol-Version"
_PLAIN_VALUE = re.compile(r"(?!=\?base64\?.*\?=$)(?:[!-~](?:[ -~]*[!-~])?)?")
#: Progress restarts a request's timeout, up to this many times over.
_PATIENCE_WITH_PROGRESS = 6
#: Seconds to wait for the right reply, after one with a wrong id.
_STRAY_GRACE = 0.5
_MESSAGES_KEPT = 1000


class Answers:
    """Our answers when a server asks for input, whether by a request or in an `input_required` result.

    Without a script, every elicitation is declined, and the only root is the scratch folder.
    """

    def __init__(self, scratch: Path | None) -> None:
        self._roots = [{"uri": scratch.resolve().as_uri(), "name": "scratch"}] if scratch else []
        self._script: dict[str, deque[JsonObject]] = {}
        #: The capabilities that the server has used.
        self.asked: set[str] = set()

    @contextmanager
    def scripted(self, results: Mapping[str, Iterable[JsonObject]]) -> Iterator[dict[str, deque[JsonObject]]]:
        """Give these results first during the block. Yields those that are still to be asked for, by method."""
        left = {method: deque(given) for method, given in results.items()}
        self._script |= left
        try:
            yield left
        finally:
            for method in left:
                self._script.pop(method, None)

    def to(self, method: str, capabilities: JsonObject = CAPABILITIES) -> JsonObject | None:
        """Return the result, or None for a method that a client with these capabilities does not serve."""
        if (needed := method.partition("/")[0]) in CAPABILITIES:
            if needed not in capabilities:
                return None
            self.asked.add(needed)
        if scripted := self._script.get(method):
            return scripted.popleft()
        match method:
            case "ping":
                return {}
            case "roots/list":
                return {"roots": self._roots}
            case "elicitation/create":
                return {"action": "decline"}
            case "sampling/createMessage":
                return _SAMPLE
        return None


def usual_meta(revision: str, capabilities: JsonObject) -> JsonObject:
    """Return the members of `_meta` that every request has in this revision."""
    if not is_modern(revision):
        return {}
    return {
        VERSION_KEY: revision,
        CAPABILITIES_KEY: capabilities,
        CLIENT_INFO_KEY: CLIENT_INFO,
    }


def params_for(session: Session, params: Json, meta: JsonObject | None = None) -> Json:
    """Add the revision's own `_meta` to the params. The caller's members take precedence."""
    meta = usual_meta(session.revision, session.client_capabilities) | (meta or {})
    if not meta or not isinstance(params, dict | None):
        return params
    params = params or {}
    return {**params, "_meta": {**meta, **as_object(params.get("_meta"))}}


def headers_for(session: Session, exchange: Exchange) -> dict[str, str]:
    """Return the headers that mirror a request's body. In a session with a handshake, the wire adds its own."""
    if session.transport is not Transport.HTTP or not session.modern:
        return {}
    headers = {VERSION_HEADER: session.revision}
    if exchange.method:
        headers["Mcp-Method"] = _header_value(exchange.method)
    if exchange.target is not None:
        headers["Mcp-Name"] = _header_value(exchange.target)
    elif exchange.method.startswith("tasks/") and isinstance(task := exchange.params.get("taskId"), str):
        headers["Mcp-Name"] = _header_value(task)
    if tool := session.tool_of(exchange):
        headers.update(_param_headers(tool.input_schema, exchange.params.get("arguments")))
    return headers


def _param_headers(schema: JsonObject, arguments: Json) -> Iterator[tuple[str, str]]:
    for key, value in as_object(arguments).items():
        inner = as_object(as_object(schema.get("properties")).get(key))
        name = inner.get("x-mcp-header")
        # JSON has one kind of number, so 1.0 is an integer.
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        if isinstance(value, dict):
            yield from _param_headers(inner, value)
        elif isinstance(name, str) and HEADER_TOKEN.fullmatch(name) and isinstance(value, str | int):
            yield f"Mcp-Param-{name}", _header_value(value if isinstance(value, str) else str(value).lower())


def _header_value(text: str) -> str:
    return text if _PLAIN_VALUE.fullmatch(text) else in_base64(text)


def in_base64(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


class Connection:
    """Tracks the exchanges in flight on one wire, and answers the server's requests."""

    def __init__(
        self,
        wire: Wire,
        session: Session,
        observer: Observer,
        answers: Answers | None,
        on_answer: Callable[[Exchange], None] = lambda _: None,
        tap: Tap | None = None,
    ) -> None:
        """With no `answers`, the server's requests are left for someone else to answer."""
        self.wire = wire
        self.tap = tap
        self.session = session
        self.observer = observer
        #: How the connection ended. Empty while it is open.
        self.ended_by = ""
        #: The server has said that its tools are no longer those that we listed.
        self.tools_changed = False
        #: Called at the connection's end in the observer's place, if set.
        self.on_death: Callable[[Death], None] | None = None
        self._answers = answers
        self._on_answer = on_answer
        self._router = Router()
        self._waiters: dict[Exchange, asyncio.Future[None]] = {}
        self._stderr_marks: dict[Exchange, int] = {}
        self._latest_stderr_mark = 0
        self._answers_refused = 0
        self._progressed: dict[Exchange, float] = {}

    @property
    def latest(self) -> Exchange | None:
        return self._router.latest

    def send(self, exchange: Exchange, headers: Mapping[str, str] | None = None) -> None:
        exchange.stalled_before, exchange.started = clock.stalled(), time.perf_counter()
        exchange.revision, exchange.capabilities = self.session.revision, self.session.client_capabilities
        if headers is not None:
            usual = headers_for(self.session, exchange)
            exchange.headers = {
                name: headers.get(name) for name in {**usual, **headers} if headers.get(name) != usual.get(name)
            }
        self._stderr_marks[exchange] = self.wire.stderr_mark
        self._waiters[exchange] = asyncio.get_running_loop().create_future()
        self._router.sent(exchange)
        if self.tap is not None:
            self.tap.sent(exchange)
        if self._router.latest is exchange:
            self._latest_stderr_mark = self._stderr_marks[exchange]
        if self.ended_by:
            exchange.trouble = self.ended_by
            self.ended(exchange, Outcome.CLOSED)
            return
        data = encode(exchange.request) if exchange.raw is None else exchange.raw
        debug.show_message("->", data, exchange.intent)
        try:
            self.wire.send(data, exchange, headers_for(self.session, exchange) if headers is None else headers)
        except NotRecorded:
            self.forget(exchange)
            self.ended(exchange, Outcome.UNAWAITED)
            raise

    async def wait(self, exchanges: list[Exchange], seconds: float) -> None:
        """Wait until one of the exchanges ends or the time is up. Unlike `settle`, this times nothing out."""
        waiters = [self._waiters[exchange] for exchange in exchanges if exchange in self._waiters]
        if len(waiters) == len(exchanges):
            await clock.wait(waiters, seconds, asyncio.FIRST_COMPLETED)

    async def settle(self, exchange: Exchange, timeout: float) -> None:
        """Wait for the exchange to end, and end it as timed out if it does not."""
        waiter = self._waiters.get(exchange)
        if waiter is None:
            return
        # A closure that names itself would be a cycle, and keep the reply alive until the next garbage collection.
        timers: list[clock.Timer] = []
        timers.append(clock.Timer(timeout, self._expire, exchange, timeout, timers))
        is_owed = exchange.method and not exchange.intent.violates_protocol
        try:
            with debug.lifted(timeout if is_owed else 0, unless=lambda: exchange.misaddressed):
                await waiter
        finally:
            timers.pop().cancel()

    def _expire(self, exchange: Exchange, timeout: float, timers: list[clock.Timer]) -> None:
        quiet_for = clock.now() - self._progressed.get(exchange, -math.inf)
        if quiet_for >= timeout:
            self.ended(exchange, Outcome.TIMED_OUT)
        elif exchange.age >= timeout * _PATIENCE_WITH_PROGRESS:
            self.ended(exchange, Outcome.STILL_WORKING)
        else:
            timers[0] = clock.Timer(timeout - quiet_for, self._expire, exchange, timeout, timers)

    def report(self, exchange: Exchange) -> None:
        """Show the exchange to the observer, once. If it is still open, we no longer wait for it."""
        if exchange in self._waiters:
            self.ended(exchange, Outcome.UNAWAITED)
        if exchange in self._stderr_marks:
            exchange.stderr = self.wire.stderr_since(self._stderr_marks.pop(exchange))
            self.observer.exchange(exchange, self.session)

    def forget(self, exchange: Exchange) -> None:
        """Drop an exchange that says nothing about the server, and is about to be tried again."""
        self._stderr_marks.pop(exchange, None)

    def recent_stderr(self) -> str:
        """Return the server's stderr since the latest message."""
        return self.wire.stderr_since(self._latest_stderr_mark)

    async def close(self, *, at_once: bool = False) -> None:
        self._end_all("we hung up", Outcome.UNAWAITED)
        await self.wire.close(at_once=at_once)

    # The methods of `Receiver`, which the wire calls, and their helpers.

    def received(self, frame: Frame) -> None:
        debug.show_message("<-", frame.raw)
        note_garbage(len(frame.raw))
        self._dispatch(frame)

    def _dispatch(self, frame: Frame) -> None:
        if frame.kind is Kind.BATCH:
            self.observer.frame(frame, self.session)
            for item in frame.value:
                self._dispatch(
                    Frame(frame.raw, item, None, kind_of(item), exchange=frame.exchange, ordered=frame.ordered)
                )
            return
        self._router.route(frame)
        exchange = frame.exchange
        if frame.kind is Kind.RESPONSE and exchange is not None:
            self._on_response(frame, exchange)
        elif frame.kind in (Kind.REQUEST, Kind.NOTIFICATION):
            self._on_message(frame, exchange)
        elif frame.flaw is Flaw.TOO_LARGE and exchange is not None:
            self.ended(exchange, Outcome.UNAWAITED)
        self.observer.frame(frame, self.session)

    def _on_response(self, frame: Frame, exchange: Exchange) -> None:
        if frame.match is Match.UNKNOWN:
            # Treating it as the reply avoids a timeout, and a second finding for the same fault.
            clock.Timer(_STRAY_GRACE, self._answer, exchange, frame.value)
            exchange.misaddressed = frame.value
        elif frame.match is not Match.AFTER_ANSWER:
            self._answer(exchange, frame.value)

    def _answer(self, exchange: Exchange, reply: JsonObject) -> None:
        if exchange.reply is None:
            exchange.reply = reply
            self.ended(exchange, Outcome.ANSWERED)

    def _on_message(self, frame: Frame, exchange: Exchange | None) -> None:
        method = as_text(frame.value["method"])
        self.tools_changed |= method == "notifications/tools/list_changed"
        if exchange is not None and exchange in self._waiters:
            if len(exchange.messages) < _MESSAGES_KEPT:
                exchange.messages.append(frame.value)
            if method == "notifications/progress" and frame.match is not Match.UNKNOWN:
                self._progressed[exchange] = clock.now()
        if self.tap is not None:
            self.tap.received(frame)
        asks = frame.kind is Kind.REQUEST and not method.startswith("notifications/")
        if asks and self._answers is not None and not self.ended_by:
            result = self._answers.to(method, self.session.client_capabilities)
            body: JsonObject = {"result": result}
            if result is None:
                body = {"error": {"code": codes.METHOD_NOT_FOUND, "message": "Method not found"}}
            answer = {"jsonrpc": "2.0", "id": frame.value["id"], **body}
            if self.tap is not None:
                self.tap.answered(answer)
            self._send_answer(encode(answer))

    def _answer_later(self, data: bytes, pause: float) -> None:
        """Resend an answer that the server was too busy to accept. A call that waits for it has not hung."""
        self._answers_refused += 1
        if pause > LONGEST_PAUSE or self._answers_refused >= MOST_BUSY_REPLIES:
            for exchange in list(self._waiters):
                self.ended(exchange, Outcome.STILL_WORKING)
            return
        self._progressed.update(dict.fromkeys(self._waiters, clock.now() + pause))
        clock.Timer(pause, self._send_answer, data)

    def _send_answer(self, data: bytes) -> None:
        if not self.ended_by:
            debug.show_message("->", data)
            self.wire.send(data, None, {})

    def ended(self, exchange: Exchange, outcome: Outcome) -> None:
        if outcome in (Outcome.ANSWERED, Outcome.NO_ANSWER):
            self._on_answer(exchange)
        if exchange.intent is ANSWERING and (pause := requested_pause(exchange)) is not None:
            self._answer_later(exchange.raw or b"", pause)
        waiter = self._waiters.pop(exchange, None)
        if waiter is None:
            return
        if outcome is Outcome.NO_ANSWER and exchange.misaddressed is not None:
            exchange.reply, outcome = exchange.misaddressed, Outcome.ANSWERED
        exchange.outcome = outcome
        if exchange.http is not None and exchange.http_refused:
            debug.show_message(f"<- HTTP {exchange.http.status}", b"" if exchange.reply else exchange.http.body)
        exchange.stalled = clock.stalled() - exchange.stalled_before
        exchange.elapsed = time.perf_counter() - exchange.started
        self._router.ended(exchange)
        self._progressed.pop(exchange, None)
        if self.tap is not None:
            self.tap.ended(exchange)
        if not waiter.done():
            waiter.set_result(None)

    def closed(self, how: str, *, orderly: bool = False) -> None:
        if not self.ended_by:
            if self.tap is not None:
                self.tap.closed(how)
            debug.show("#", f"the server {how}")
            self._end_all(how, Outcome.CLOSED)
            death = Death(how, self.latest, self.recent_stderr(), orderly=orderly)
            if self.on_death is None:
                self.observer.death(death, self.session)
            else:
                self.on_death(death)

    def _end_all(self, how: str, outcome: Outcome) -> None:
        self.ended_by = self.ended_by or how
        for exchange in list(self._waiters):
            exchange.trouble = how
            self.ended(exchange, outcome)
