"""A server played by the test itself, behind the real Connection and Monitor. No process and no socket."""

import asyncio
import inspect
import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pytest

from mcproof.client.connection import CAPABILITIES, Answers, Connection
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, HttpReply, Intent, Outcome, Session
from mcproof.model.protocol import META_PREFIX, MODERN, NEWEST_HANDSHAKE
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.rules.monitor import Monitor
from mcproof.wire.base import Receiver, Wire
from mcproof.wire.framing import LineReader, decode

PLAIN = Intent()
GARBAGE = Intent("garbage", violates_protocol=True, unreadable=True)
SERVER_INFO = {"name": "memory", "version": "1"}
_CACHEABLE = ("/list", "/read", "/discover")


class MemoryWire(Wire):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.sent: list[bytes] = []
        self.stderr = ""
        self._lines = LineReader()

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        self.sent.append(data)

    async def close(self, *, at_once: bool = False) -> None:
        return

    def deliver(self, data: bytes, carrier: Exchange | None, ordered: bool) -> None:
        stdio = self.transport is Transport.STDIO
        for frame in self._lines.feed(data + b"\n") if stdio else [decode(data)]:
            frame.exchange, frame.ordered = None if stdio else carrier, ordered
            self._receiver.received(frame)

    @property
    def stderr_mark(self) -> int:
        return len(self.stderr)

    def stderr_since(self, mark: int) -> str:
        return self.stderr[mark:]


def message(**members) -> dict:
    return {"jsonrpc": "2.0", **members}


def text(words: str) -> dict:
    return {"type": "text", "text": words}


def tool(name: str = "find", **fields) -> dict:
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


class Talk:
    """One conversation. Its helpers play a correct server, except in what the test passes to them."""

    def __init__(self, revision: str = NEWEST_HANDSHAKE, transport: Transport = Transport.STDIO, **session) -> None:
        session = {"client_capabilities": CAPABILITIES, "initialized": True, **session}
        self.session = Session(revision, transport, **session)
        self.findings: list[Finding] = []
        self.wire = MemoryWire(transport)
        monitor = Monitor(lambda finding, _: self.findings.append(finding))
        self.connection = Connection(self.wire, self.session, monitor, Answers(None))
        self._ids = itertools.count(1)

    @property
    def said(self) -> set[tuple[str, Verdict]]:
        """Every verdict other than a pass, with its rule's id."""
        return {(found.rule.id, found.verdict) for found in self.findings if found.verdict is not Verdict.PASS}

    # The client's side.

    def send(self, request: dict, intent: Intent = PLAIN, raw: bytes | None = None) -> Exchange:
        exchange = Exchange(request, intent, raw)
        self.connection.send(exchange)
        return exchange

    def ask(self, method: str = "ping", params: dict | None = None, intent: Intent = PLAIN, **members) -> Exchange:
        return self.send(
            message(**{"id": next(self._ids), "method": method, "params": params or {}, **members}), intent
        )

    def notify(self, method: str = "notifications/initialized") -> Exchange:
        return self.send(message(method=method))

    def garble(self) -> Exchange:
        return self.send({}, GARBAGE, b"{oops")

    def end(self, exchange: Exchange, outcome: Outcome = Outcome.UNAWAITED) -> Exchange:
        self.connection.ended(exchange, outcome)
        self.connection.report(exchange)
        return exchange

    # The server's side.

    def write(self, *values, on: Exchange | None = None, ordered: bool = True) -> None:
        """Each value as JSON, or as it is if it is bytes. Over HTTP, `on` is the request that carries it."""
        for value in values:
            self.wire.deliver(value if isinstance(value, bytes) else json.dumps(value).encode(), on, ordered)

    def answer(self, exchange: Exchange, **members) -> Exchange:
        self.write(message(**{"id": exchange.request["id"], **members}), on=exchange)
        return self.end(exchange)

    def result(self, method: str, result: dict, params: dict | None = None, *, omit: str = "") -> Exchange:
        """Ask, and get this result, with what the revision wants around it except for `omit`."""
        around = {"resultType": "complete", "_meta": {f"{META_PREFIX}serverInfo": SERVER_INFO}}
        around |= {"ttlMs": 0, "cacheScope": "private"} if method.endswith(_CACHEABLE) else {}
        around.pop(omit, None)
        return self.answer(self.ask(method, params), result={**around, **result} if self.session.modern else result)

    def error(self, code, words: str = "Refused", *, params: dict | None = None, **more) -> Exchange:
        return self.answer(self.ask("prompts/get", params), error={"code": code, "message": words, **more})

    def refuse(self, exchange: Exchange, status: int, body: bytes = b"") -> Exchange:
        """End an HTTP response that holds no message."""
        exchange.http = HttpReply(status, {}, body)
        return self.end(exchange, Outcome.NO_ANSWER)

    def list_tools(self, *tools) -> Exchange:
        return self.result("tools/list", {"tools": list(tools)})

    def begin_call(self, arguments: dict | None = None, **definition) -> Exchange:
        self.session.tools["find"] = Tool("find", tool(**definition))
        return self.ask("tools/call", {"name": "find", "arguments": arguments or {}})

    def call(self, result: dict, arguments: dict | None = None, **definition) -> Exchange:
        self.session.tools["find"] = Tool("find", tool(**definition))
        return self.result("tools/call", result, {"name": "find", "arguments": arguments or {}})

    def fail_call(self, words: str, arguments: dict | None = None, **definition) -> Exchange:
        return self.call({"content": [text(words)], "isError": True}, arguments, **definition)


Script = Callable[[Talk], object]


def play(script: Script, **setting) -> Talk:
    async def run() -> Talk:
        talk = Talk(**setting)
        await talk.wire.open(talk.connection)
        if inspect.isawaitable(outcome := script(talk)):
            await outcome
        return talk

    return asyncio.run(run())


@dataclass
class Case:
    """A script that breaks one rule and no other, and its near miss, which breaks none."""

    rule: str
    verdict: str
    fires: Script
    quiet: Script
    setting: dict = field(default_factory=dict)

    def said_of(self, script: Script) -> set[tuple[str, Verdict]]:
        return play(script, **self.setting).said


IN_MODERN = {"revision": MODERN}
OVER_HTTP = {"transport": Transport.HTTP}


def each_of(cases: list[Case]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.rule)
