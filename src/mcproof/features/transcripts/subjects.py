"""The subjects of a transcript test: a Python adapter in a process of its own, or an MCP server."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from mcproof.engine.technique import Bench
from mcproof.expect.assertions import capture_all
from mcproof.expect.facts import facts_of_exchange, failure_of, texts_of
from mcproof.expect.targets import Target
from mcproof.features.transcripts.plan import KIND_KEYS, Adapter, Answer, Derailed, Mapped, MappedCall, Message
from mcproof.model import clock
from mcproof.model.errors import CouldNotRun, StartError, Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing, look_up, parsed
from mcproof.model.templates import as_words, fill
from mcproof.model.text import did_you_mean, fence, quote, series
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_integer
from mcproof.rules import reply_errors
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

# A Python adapter as the subject. It runs in a process of its own, so it may hang, exit, or need another Python.


_RUNNER = Path(__file__).with_name("adapter_runner.py")
#: For an adapter's imports, as for a server's start.
_START_TIMEOUT = 60.0


class AdapterProcess:
    """It serves one fixture after another, and starts again if one of them ends it."""

    def __init__(self, adapter: Adapter, environment: Mapping[str, str]) -> None:
        self.turn = asyncio.Lock()
        self._adapter = adapter
        self._environment = {name: value for name, value in environment.items() if name not in os.environ}
        self._child: Child | None = None
        self._line = bytearray()
        self._answered: asyncio.Future[bytes] | None = None
        self._unusable = ""

    async def ready(self) -> None:
        """Raises CouldNotRun, and at once if it has before."""
        adapter = self._adapter
        if not self._unusable and (self._child is None or self._child.exited.done()):
            await self.stop(0)
            command = [adapter.python, str(_RUNNER), str(adapter.file)]
            try:
                self._child = await Child.start(command, self._environment, adapter.file.parent, self._read)
                await self.ask("load", timeout=max(_START_TIMEOUT, adapter.timeout))
            except (StartError, Derailed) as error:
                self._unusable = f"{adapter.file.name} cannot be loaded: {error}"
        if self._unusable:
            raise CouldNotRun(self._unusable)

    def _read(self, data: bytes) -> None:
        self._line += data
        if data.endswith(b"\n"):
            last, self._line = bytes(self._line.splitlines()[-1]), bytearray()
            # Python may print something of its own as it starts, before the runner can keep that apart.
            if last.startswith(b'{"problem"') and self._answered is not None and not self._answered.done():
                self._answered.set_result(last)

    async def ask(self, verb: str, argument: Json = None, *, timeout: float | None = None) -> Json:
        """Raises Derailed."""
        child, timeout = self._child, timeout or self._adapter.timeout
        assert child is not None
        answered = self._answered = asyncio.get_running_loop().create_future()
        child.write(json.dumps([verb, argument]).encode() + b"\n")
        try:
            await clock.wait([answered, child.stdout_closed], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not answered.done():
                raise Derailed(await _fate_of(child, timeout))
        finally:
            # A late answer would be taken for that of the next question.
            if not answered.done():
                await self.stop(0)
        reply = json.loads(answered.result())
        if problem := reply["problem"]:
            raise Derailed(f"the adapter {problem[0]}{': ' + fence(problem[1]) if problem[1] else ''}")
        return reply["value"]

    @property
    def is_running(self) -> bool:
        return self._child is not None

    async def stop(self, patience: float) -> None:
        child, self._child = self._child, None
        if child is not None:
            await child.stop(patience)


async def _fate_of(child: Child, timeout: float) -> str:
    if not child.stdout_closed.done():
        return f"the adapter gave no answer in {timeout:g} s"
    await child.last_words()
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


class Adapted:
    def __init__(self, process: AdapterProcess) -> None:
        self._process = process
        self.exchanges: list[Exchange] = []

    async def begin(self, header: JsonObject) -> None:
        await self._process.ready()
        await self._ask("begin", header, "nothing maps this fixture")

    async def deliver(self, message: Message) -> Answer:
        said = await self._ask("deliver", message.body, str(message))
        if said is None or said is True:
            return Answer(True)
        if said is False or said == "":
            return Answer(False, how="with no code")
        if not isinstance(said, str) and not is_integer(said):
            raise Derailed(f"{message}: `deliver` returned {quote(said)}, and must return None, False or an error code")
        return Answer(False, said if isinstance(said, str) else str(int(said)), f"with {quote(said)}")

    async def state(self, *, final: bool) -> Json:
        try:
            return await self._ask("state", None, "the state cannot be read")
        except Derailed:
            if final or not self._process.is_running:
                raise
            return None

    async def end(self) -> None:
        if self._process.is_running:
            await self._ask("end", None, "`close` failed")

    async def _ask(self, verb: str, argument: Json, purpose: str) -> Json:
        try:
            return await self._process.ask(verb, argument)
        except Derailed as error:
            raise Derailed(f"{purpose}: {error}") from None


# An MCP server as the subject: each message becomes a call, and one more call reads the state.


#: A guard's way to refuse a sender, where any other obstacle says nothing of the message.
_DENIALS = (401, 403)


class Served:
    def __init__(self, bench: Bench, mapped: Mapped, messages: list[Message]) -> None:
        """Raises Derailed, before anything is sent, if a message has no call."""
        self._bench = bench
        self._mapped = mapped
        self._variables = bench.test.context.variables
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
            raise Derailed(f"nothing maps {message}: it has no {places}")
        raise Derailed(f"nothing maps {message}: `messages` has no `{kind}`.{did_you_mean(kind, calls)}")

    def _identity_of(self, message: Message) -> str:
        senders, sender = self._mapped.senders, as_text(message.body.get("sender"))
        if not senders:
            return self._bench.identity
        if sender not in senders:
            raise Derailed(f"nothing maps {message}: `senders` has no `{sender}`.{did_you_mean(sender, senders)}")
        return senders[sender]

    async def begin(self, header: JsonObject) -> None:
        for call in self._mapped.start:
            self.exchanges.append(exchange := await self._send(call, self._bench.identity, "`start`"))
            if not exchange.succeeded:
                raise Derailed(f"`start`: {failure_of(exchange)}")
            self._capture(call, exchange, "`start`")

    async def deliver(self, message: Message) -> Answer:
        call, identity = self._routes[message.number]
        again = self._variables.get("message") is message.body
        self._variables["message"] = message.body
        self.exchanges.append(exchange := await self._send(call, identity, str(message)))
        code = _code_at(self._mapped.error_code, exchange)
        if code is not None:
            return Answer(False, code, f"with {quote(code)}")
        if exchange.refused:
            said = _all_said_in(exchange) if self._mapped.error_code is None else ""
            return Answer(False, None, f"({failure_of(exchange)})", said)
        if not again:
            self._capture(call, exchange, str(message))
        return Answer(True)

    async def state(self, *, final: bool) -> Json:
        exchange = await self._send(self._mapped.state, self._bench.identity, "`state`")
        if final:
            self.exchanges.append(exchange)
        try:
            if not exchange.succeeded:
                raise Missing(failure_of(exchange))
            target = self._mapped.state_at
            state = _data_of(exchange) if target is None else target.find(facts_of_exchange(exchange))
        except Missing as missing:
            if final:
                raise Derailed(f"`state`: {missing}") from None
            return None
        return parsed(state) if isinstance(state, str) else state

    async def _send(self, call: MappedCall, identity: str, purpose: str) -> Exchange:
        try:
            exchange = await self._bench.test.call(fill(call.written, self._variables), self._bench.server, identity)
        except Missing as missing:
            raise Derailed(f"{purpose}: {missing}") from None
        if exchange.needs_input or (exchange.result is None and not exchange.refused):
            self.exchanges.append(exchange)
            raise Derailed(f"{purpose}: {failure_of(exchange)}")
        if (why := reply_errors.obstacle(exchange)) and not (exchange.http and exchange.http.status in _DENIALS):
            raise Undecided(f"{purpose}: {why}")
        return exchange

    def _capture(self, call: MappedCall, exchange: Exchange, purpose: str) -> None:
        test = self._bench.test
        uncaptured = capture_all(call.capture, facts_of_exchange(exchange), test.context)
        test.captured |= {name: self._variables[name] for name in call.capture.keys() & self._variables}
        if uncaptured:
            raise Derailed(f"{purpose}: {uncaptured[0].message}")


def _data_of(exchange: Exchange) -> Json:
    result = as_object(exchange.result)
    structured = result.get("structuredContent")
    if structured is None:
        return "\n".join(texts_of(result))
    # The Python SDKs wrap what is no object of a known shape.
    return structured["result"] if as_object(structured).keys() == {"result"} else structured


def _code_at(target: Target | None, exchange: Exchange) -> str | None:
    """A code in that place makes a refusal even of a result that is not flagged as one."""
    try:
        code = target and target.find(facts_of_exchange(exchange))
    except Missing:
        return None
    return as_words(code) if code else None


def _all_said_in(refusal: Exchange) -> str:
    """Servers put a code in `error.code`, in `error.data`, in structured content, in a sentence or in the status."""
    error, status = as_object(refusal.error), refusal.http.status if refusal.http and refusal.http_refused else None
    parts = (status, error.get("code"), error.get("data"), as_object(refusal.result).get("structuredContent"))
    return "\n".join([refusal.complaint, *(as_words(part) for part in parts if part is not None)])
