"""Follows the messages between an MCP host and its server, as if the host were our own client. It sends nothing."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime

from mcproof.client.connection import CAPABILITIES, Connection
from mcproof.client.connector import Held
from mcproof.features.proxy.traffic import ProxyTraffic
from mcproof.features.recording.format import CANCELLED, INITIALIZED, OPENINGS, SESSION_HEADER, Line, meta_of
from mcproof.features.recording.recorder import Recorder, add_finding, mark_opening
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.exchange import Exchange, Frame, Intent, Kind, Outcome, Phase, Session
from mcproof.model.protocol import (
    ACKNOWLEDGED,
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    META_PREFIX,
    MODERN,
    NEWEST_HANDSHAKE,
    REVISIONS,
    SERVER_INFO_KEY,
    VERSION_KEY,
)
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in
from mcproof.rules.monitor import Monitor
from mcproof.wire.base import Receiver, Wire
from mcproof.wire.framing import kind_of
from mcproof.wire.process import Child

_CALL = Intent(consent=True, phase=Phase.TEST)
_VIOLATION = Intent(consent=True, phase=Phase.TEST, violates_protocol=True)
_GARBAGE = Intent("something that is no message", violates_protocol=True, unreadable=True)
#: An opening is free to fail: that is how a client finds out what the server speaks.
_OPENING = Intent(phase=Phase.ERA)
#: The capabilities assumed when the opening was not seen. No rule fails or passes because of them.
_ASSUMED: JsonObject = {
    **{kind: {"listChanged": True, "subscribe": True} for kind in ("tools", "resources", "prompts")},
    "logging": {},
    "extensions": {f"{META_PREFIX}tasks": {}},
}


class _SilentWire(Wire):
    """Sends nothing, since the relay has already passed the bytes on."""

    child: Child | None = None

    async def open(self, receiver: Receiver) -> None:
        return

    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        return

    async def close(self, *, at_once: bool = False) -> None:
        return

    @property
    def stderr_mark(self) -> int:
        return self.child.stderr_mark if self.child else 0

    def stderr_since(self, mark: int) -> str:
        return self.child.stderr_since(mark) if self.child else ""


class Conversation(Recorder):
    """One process, one session, or one POST of a client that has no session."""

    def __init__(
        self, traffic: ProxyTraffic, transport: Transport, session: Session | None = None, hint: str = ""
    ) -> None:
        """`session` was opened earlier. `hint` is the revision to assume if none is, and no message names one."""
        super().__init__({"server": traffic.name})
        self.wire = _SilentWire()
        self.is_open = session is not None
        self._traffic = traffic
        self._hint = hint
        #: The name that the client gave in `initialize`.
        self._client = ""
        self._monitor = Monitor(self._record)
        session = session or Session(NEWEST_HANDSHAKE, transport, {}, secrets=traffic.secrets)
        self.connection = Connection(self.wire, session, self._monitor if self.is_open else Held(), None, tap=self)
        self._unwritten: dict[Exchange, Line] = {}
        #: The server's requests outside any call, which are written once they have their answers.
        self._unanswered: list[JsonObject] = []

    def from_client(self, frame: Frame) -> list[Exchange]:
        """Follows a frame from the client, and returns the exchanges that it begins."""
        if frame.kind is Kind.BATCH:
            return [each for item in frame.value for each in self.from_client(Frame(b"", item, None, kind_of(item)))]
        if frame.kind is Kind.RESPONSE:
            self.answered(frame.value)
            return []
        if frame.kind is Kind.OTHER or frame.flaw or not isinstance(frame.value["method"], str):
            exchange = Exchange(as_object(frame.value), _GARBAGE, frame.raw)
        else:
            exchange = Exchange(frame.value, self._intent(frame.value))
            self._apply_notification(exchange)
        self.connection.send(exchange)
        return [exchange]

    def _intent(self, message: JsonObject) -> Intent:
        id, params = message.get("id", 0), message.get("params", {})
        in_use = "id" in message and any(exchange.request.get("id") == id for exchange in self._pending)
        if message.get("jsonrpc") != "2.0" or type(id) not in (str, int) or not isinstance(params, dict) or in_use:
            return _VIOLATION
        if message["method"] in OPENINGS:
            return _OPENING
        return _CALL if self.is_open or self._hint or _claimed(message) or message["method"] == "ping" else _VIOLATION

    def _apply_notification(self, exchange: Exchange) -> None:
        self.connection.session.initialized |= exchange.method == INITIALIZED
        if exchange.method == CANCELLED:
            named = compact(exchange.params.get("requestId"))
            for call in [call for call in self._pending if compact(call.request.get("id", [])) == named]:
                call.cancelled = True
                self.connection.ended(call, Outcome.UNAWAITED)

    def close(self) -> None:
        for exchange in list(self._pending):
            self.connection.ended(exchange, Outcome.UNAWAITED)
        for exchange in list(self._unwritten):
            self._settle(exchange)
        self._write_requests(all_of_them=True)

    # The Recorder's hooks, which the connection calls.

    def _begin(self, exchange: Exchange, line: Line) -> None:
        self._unwritten[exchange] = line
        if exchange.method == "initialize":
            self._client = _name_in(exchange.params.get("clientInfo"))
        elif exchange.method == "tools/call":
            line["at"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            if client := _name_in(meta_of(exchange.request).get(CLIENT_INFO_KEY)) or self._client:
                line["client"] = client

    def _on_unrelated_message(self, message: JsonObject) -> None:
        if "answer" in message:
            self._unanswered.append(message)
        else:
            # Deferred, so that it is written after a reply that came just before it.
            asyncio.get_running_loop().call_soon(self._write, {**self.server_fields, "message": message})

    def received(self, frame: Frame) -> None:
        super().received(frame)
        if frame.value["method"] == "notifications/tools/list_changed":
            self.connection.session.tools = {}
        # A subscription may stay open for as long as the session does.
        if frame.value["method"] == ACKNOWLEDGED and frame.exchange in self._unwritten:
            assert frame.exchange is not None
            self._write({**self._unwritten.pop(frame.exchange), "ended": "not awaited"})

    def answered(self, answer: JsonObject) -> None:
        super().answered(answer)
        self._write_requests()

    def ended(self, exchange: Exchange) -> None:
        if "at" in (line := self._pending[exchange]):
            line["latency_ms"] = round(exchange.elapsed * 1000, 1)
        super().ended(exchange)
        if exchange.succeeded:
            self._learn(exchange, as_object(exchange.result))
        if exchange.method == "tools/call" and (name := exchange.target):
            self._traffic.called |= {name} if exchange.succeeded or name in self._traffic.tools else set()
            self._traffic.succeeded |= {name} if exchange.succeeded else set()
        # The rules have yet to see the frame that ended it.
        asyncio.get_running_loop().call_soon(self._settle, exchange)

    def _learn(self, exchange: Exchange, result: JsonObject) -> None:
        session, meta = self.connection.session, as_object(exchange.params.get("_meta"))
        offered = as_text(result.get("protocolVersion"))
        if exchange.method == "initialize" and exchange.intent is _OPENING:
            known = max((r for r in REVISIONS if r <= min(offered, NEWEST_HANDSHAKE)), default=REVISIONS[0])
            session.client_capabilities = as_object(exchange.params.get("capabilities"))
            self._open(known, exchange, result.get("serverInfo"))
        elif exchange.method == "server/discover" and MODERN in as_list(result.get("supportedVersions")):
            session.client_capabilities = as_object(meta.get(CAPABILITIES_KEY))
            self._open(MODERN, exchange, as_object(result.get("_meta")).get(SERVER_INFO_KEY))
        elif not self.is_open and exchange.intent is _CALL and exchange.method != "ping":
            revision = _claimed(exchange.request) or self._hint
            if revision in REVISIONS:
                session.client_capabilities, session.initialized = CAPABILITIES, True
                self._open(revision, None, None)
        if exchange.method == TOOLS.method:
            named = {tool["name"]: tool for tool in objects_in(result.get("tools")) if as_text(tool.get("name"))}
            session.tools |= {name: Tool(name, definition) for name, definition in named.items()}
            self._traffic.tools |= named.keys()

    def _open(self, revision: str, opening: Exchange | None, server_info: Json) -> None:
        session, held = self.connection.session, self.connection.observer
        session.revision, session.server_info = revision, as_object(server_info)
        session.capabilities = as_object(as_object(opening.result).get("capabilities")) if opening else _ASSUMED
        http = opening.http if opening else None
        session.has_state = session.transport is not Transport.HTTP or bool(http and SESSION_HEADER in http.headers)
        if opening is not None:
            opening.intent = Intent(phase=Phase.START)
            mark_opening(self._unwritten[opening], opening, session)
        self.is_open, self.connection.observer, self._traffic.sessions[revision] = True, self._monitor, session
        if isinstance(held, Held):
            held.release(self._monitor, session)

    def _record(self, finding: Finding, session: Session) -> None:
        if finding.verdict is not Verdict.PASS or session.capabilities is not _ASSUMED:
            self._traffic.record(finding, session)
        lines = self._unwritten
        if finding.verdict.is_fail_or_warn and lines:
            add_finding(lines[finding.exchange if finding.exchange in lines else next(reversed(lines))], finding)

    def _settle(self, exchange: Exchange) -> None:
        with self._traffic.guarded():
            self.connection.report(exchange)
            if (line := self._unwritten.pop(exchange, None)) is not None and exchange.intent is not _GARBAGE:
                self._write(line)

    def _write_requests(self, *, all_of_them: bool = False) -> None:
        for request in [each for each in self._unanswered if all_of_them or each["answer"] is not None]:
            self._unanswered = [each for each in self._unanswered if each is not request]
            self._write({**self.server_fields, "message": request})

    def _write(self, line: Line) -> None:
        if self._traffic.recording_writer is not None:
            self._traffic.recording_writer.write(line)


def _name_in(client_info: Json) -> str:
    return as_text(as_object(client_info).get("name"))


def _claimed(message: JsonObject) -> str:
    return as_text(meta_of(message).get(VERSION_KEY))
