"""The subjects of a transcript test: an MCP server, or a Python adapter.

For a server, each message becomes a call, and another call reads the state. An adapter runs in its own process, so it
may hang, exit, or need another Python.
"""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from mcproof.engine.context import TechniqueContext
from mcproof.expect.assertions import capture_all
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Target
from mcproof.features.transcripts.plan import KIND_KEYS, Adapter, MappedCall, Message, ServerMapping
from mcproof.model import clock
from mcproof.model.errors import CouldNotRun, StartError, Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing, look_up, parsed
from mcproof.model.replies import classify, payload, texts_of
from mcproof.model.templates import as_words, fill
from mcproof.model.text import did_you_mean, fence, quote, series
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_integer
from mcproof.rules import reply_errors
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

#: These statuses refuse the sender. Any other obstacle says nothing about the message.
_DENIALS = (401, 403)

_RUNNER = Path(__file__).with_name("adapter_runner.py")
#: Seconds for an adapter's imports, the same as for a server's start.
_START_TIMEOUT = 60.0


class SubjectError(Exception):
    """The subject broke, or has no mapping for the fixture. The test fails."""


class Answer(NamedTuple):
    accepted: bool
    #: The refusal's error code, where its place is known.
    code: str | None = None
    #: How the subject refused, in words for a report.
    how: str = ""
    #: Where the code's place is unknown: the whole refusal, in which the code may be any word.
    text: str = ""

    def has_code(self, code: str) -> bool:
        return code == self.code or re.search(rf"(?<!\w){re.escape(code)}(?!\w)", self.text) is not None


class TranscriptSubject(Protocol):
    """The receiver of a fixture's messages. Each method may raise SubjectError."""

    #: The calls that reproduce the latest answer.
    exchanges: list[Exchange]

    async def begin(self, header: JsonObject) -> None: ...

    async def deliver(self, message: Message) -> Answer: ...

    async def state(self, *, final: bool) -> Json:
        """Return the subject's state. Unless the read is `final`, a missing state reads as null."""


class ServerSubject:
    def __init__(self, context: TechniqueContext, mapped: ServerMapping, messages: list[Message]) -> None:
        """Choose each message's call and identity. Raises SubjectError, before anything is sent, if one has none."""
        self._context = context
        self._mapped = mapped
        self._variables = context.test.assertion_context.variables
        self._routes = {message.number: (self._call_for(message), self._identity_of(message)) for message in messages}
        self.exchanges: list[Exchange] = []

    def _call_for(self, message: Message) -> MappedCall:
        calls, by = self._mapped.messages, self._mapped.by
        try:
            kind = message.kind if by is None else as_words(look_up(message.body, by))
        except Missing:
            kind = ""
        if call := calls.get(kind) or calls.get("*"):
            return call
        if not kind:
            places = series([f"`{key}`" for key in KIND_KEYS], last="or") if by is None else "member that `by` names"
            raise SubjectError(f"nothing maps {message}: it has no {places}")
        raise SubjectError(f"nothing maps {message}: `messages` has no `{kind}`.{did_you_mean(kind, calls)}")

    def _identity_of(self, message: Message) -> str:
        senders, sender = self._mapped.senders, as_text(message.body.get("sender"))
        if not senders:
            return self._context.identity
        if sender not in senders:
            raise SubjectError(f"nothing maps {message}: `senders` has no `{sender}`.{did_you_mean(sender, senders)}")
        return senders[sender]

    async def begin(self, header: JsonObject) -> None:
        for call in self._mapped.start:
            self.exchanges.append(exchange := await self._send(call, self._context.identity, "`start`"))
            if not exchange.succeeded:
                raise SubjectError(f"`start`: {classify(exchange).reason}")
            self._capture(call, exchange, "`start`")

    async def deliver(self, message: Message) -> Answer:
        call, identity = self._routes[message.number]
        is_repeat = self._variables.get("message") is message.body
        self._variables["message"] = message.body
        self.exchanges.append(exchange := await self._send(call, identity, str(message)))
        code = _code_at(self._mapped.error_code, exchange)
        if code is not None:
            return Answer(False, code, f"with {quote(code)}")
        if exchange.refused:
            text = _refusal_text(exchange) if self._mapped.error_code is None else ""
            return Answer(False, None, f"({classify(exchange).reason})", text)
        if not is_repeat:
            self._capture(call, exchange, str(message))
        return Answer(True)

    async def state(self, *, final: bool) -> Json:
        exchange = await self._send(self._mapped.state, self._context.identity, "`state`")
        if final:
            self.exchanges.append(exchange)
        try:
            if not exchange.succeeded:
                raise Missing(classify(exchange).reason)
            target = self._mapped.state_at
            state = (
                _state_in(as_object(exchange.result)) if target is None else target.find(facts_of_exchange(exchange))
            )
        except Missing as missing:
            if final:
                raise SubjectError(f"`state`: {missing}") from None
            return None
        return parsed(state) if isinstance(state, str) else state

    async def _send(self, call: MappedCall, identity: str, purpose: str) -> Exchange:
        try:
            exchange = await self._context.test.call(
                fill(call.written, self._variables), self._context.server, identity
            )
        except Missing as missing:
            raise SubjectError(f"{purpose}: {missing}") from None
        if exchange.needs_input or (exchange.result is None and not exchange.refused):
            self.exchanges.append(exchange)
            raise SubjectError(f"{purpose}: {classify(exchange).reason}")
        if (why := reply_errors.obstacle(exchange)) and not (exchange.http and exchange.http.status in _DENIALS):
            raise Undecided(f"{purpose}: {why}")
        return exchange

    def _capture(self, call: MappedCall, exchange: Exchange, purpose: str) -> None:
        test = self._context.test
        uncaptured = capture_all(call.capture, facts_of_exchange(exchange), test.assertion_context)
        test.captured |= {name: self._variables[name] for name in call.capture.keys() & self._variables}
        if uncaptured:
            raise SubjectError(f"{purpose}: {uncaptured[0].message}")


def _state_in(result: JsonObject) -> Json:
    """Return the reply's data. A fixture names members, so of `payload`'s wrappers only the Python SDKs' is dropped."""
    structured = result.get("structuredContent")
    if structured is None:
        return payload(result).value if texts_of(result) else ""
    return structured["result"] if as_object(structured).keys() == {"result"} else structured


def _code_at(target: Target | None, exchange: Exchange) -> str | None:
    """Return the error code at the target. A code there makes a refusal even of a result without `isError`."""
    try:
        code = target and target.find(facts_of_exchange(exchange))
    except Missing:
        return None
    return as_words(code) if code else None


def _refusal_text(refusal: Exchange) -> str:
    """Join all that may hold an error code: the message, status, `error.code`, `error.data` and structured content."""
    error, status = as_object(refusal.error), refusal.http.status if refusal.http and refusal.http_refused else None
    parts = (status, error.get("code"), error.get("data"), as_object(refusal.result).get("structuredContent"))
    return "\n".join([refusal.complaint, *(as_words(part) for part in parts if part is not None)])


class AdapterProcess:
    """Runs an adapter for one fixture after another, and restarts it if a fixture ends the process."""

    def __init__(self, adapter: Adapter, environment: Mapping[str, str]) -> None:
        self.lock = asyncio.Lock()
        self._adapter = adapter
        self._environment = {name: value for name, value in environment.items() if name not in os.environ}
        self._child: Child | None = None
        self._line = bytearray()
        self._answered: asyncio.Future[bytes] | None = None
        self._unusable = ""

    async def ready(self) -> None:
        """Start the process if needed. Raises CouldNotRun, without retrying once a start has failed."""
        adapter = self._adapter
        if not self._unusable and (self._child is None or self._child.exited.done()):
            await self.stop(0)
            command = [adapter.python, str(_RUNNER), str(adapter.file)]
            try:
                self._child = await Child.start(command, self._environment, adapter.file.parent, self._read)
                await self.ask("load", timeout=max(_START_TIMEOUT, adapter.timeout))
            except (StartError, SubjectError) as error:
                self._unusable = f"{adapter.file.name} cannot be loaded: {error}"
        if self._unusable:
            raise CouldNotRun(self._unusable)

    def _read(self, data: bytes) -> None:
        self._line += data
        if data.endswith(b"\n"):
            last, self._line = bytes(self._line.splitlines()[-1]), bytearray()
            # Python may print at start-up, before the runner has redirected stdout.
            if last.startswith(b'{"problem"') and self._answered is not None and not self._answered.done():
                self._answered.set_result(last)

    async def ask(self, method: str, argument: Json = None, *, timeout: float | None = None) -> Json:
        """Call a method of `adapter_runner.AdapterRunner`, and return its value. Raises SubjectError."""
        child, timeout = self._child, timeout or self._adapter.timeout
        assert child is not None
        answered = self._answered = asyncio.get_running_loop().create_future()
        child.write(json.dumps([method, argument]).encode() + b"\n")
        try:
            await clock.wait([answered, child.stdout_closed], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise SubjectError(await _why_no_reply(child, timeout))
        finally:
            # A late reply would be mistaken for the reply to the next request.
            if not answered.done():
                await self.stop(0)
        reply = json.loads(answered.result())
        if problem := reply["problem"]:
            raise SubjectError(f"the adapter {problem[0]}{': ' + fence(problem[1]) if problem[1] else ''}")
        return reply["value"]

    @property
    def is_running(self) -> bool:
        return self._child is not None

    async def stop(self, grace: float) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.stop(grace)


async def _why_no_reply(child: Child, timeout: float) -> str:
    if not child.stdout_closed.done():
        return f"the adapter gave no answer in {timeout:g} s"
    await child.wait_for_output()
    how = describe_exit(child.exited.result()) if child.exited.done() else "closed its output"
    last = child.stderr_since(0).strip().rpartition("\n")[2]
    return f"the adapter {how}" + (f": {fence(last)}" if last else "")


@asynccontextmanager
async def adapter_process(adapter: Adapter, environment: Mapping[str, str]) -> AsyncIterator[AdapterProcess]:
    process = AdapterProcess(adapter, environment)
    try:
        yield process
    finally:
        await process.stop(1.0)


class AdapterSubject:
    def __init__(self, process: AdapterProcess) -> None:
        self._process = process
        self.exchanges: list[Exchange] = []

    async def begin(self, header: JsonObject) -> None:
        await self._process.ready()
        await self._ask("begin", header, "nothing maps this fixture")

    async def deliver(self, message: Message) -> Answer:
        returned = await self._ask("deliver", message.body, str(message))
        if returned is None or returned is True:
            return Answer(True)
        if returned is False or returned == "":
            return Answer(False, how="with no code")
        if not isinstance(returned, str) and not is_integer(returned):
            raise SubjectError(
                f"{message}: `deliver` returned {quote(returned)}, and must return None, False or an error code"
            )
        return Answer(False, returned if isinstance(returned, str) else str(int(returned)), f"with {quote(returned)}")

    async def state(self, *, final: bool) -> Json:
        try:
            return await self._ask("state", None, "the state cannot be read")
        except SubjectError:
            if final or not self._process.is_running:
                raise
            return None

    async def end(self) -> None:
        if self._process.is_running:
            await self._ask("end", None, "`close` failed")

    async def _ask(self, method: str, argument: Json, purpose: str) -> Json:
        try:
            return await self._process.ask(method, argument)
        except SubjectError as error:
            raise SubjectError(f"{purpose}: {error}") from None
