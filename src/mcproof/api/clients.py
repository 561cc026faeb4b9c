"""The clients that tests use, and their replies. The passive rules judge all their traffic."""

import asyncio
import copy
import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from types import TracebackType
from typing import Any, Self, TypeAlias, TypeVar, cast

from mcproof.api import background
from mcproof.api.findings import NoAnswer, raise_or_warn, text_of
from mcproof.api.servers import ServerLike, globs, server_of
from mcproof.api.session import CallResult, ClientSession
from mcproof.client.client import ProtocolClient as Protocol
from mcproof.display.terminal import escape
from mcproof.expect.facts import facts_of_exchange
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Listing
from mcproof.model.errors import StartError, UsageError
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.paths import Missing
from mcproof.model.replies import classify
from mcproof.model.text import clip, compact, fence
from mcproof.model.values import Json, JsonObject, as_object

_Value = TypeVar("_Value")
_Work: TypeAlias = Coroutine[Any, Any, CallResult[_Value]]
#: The results to give when the server asks for something, in order, by method.
Answers: TypeAlias = Mapping[str, Sequence[JsonObject]]

OUTSIDE_CALLS = "Found outside any call, as at start-up or shutdown:"


class Reply:
    """A server's answer, as it came. Asking for a part that it lacks raises AssertionError, saying what came."""

    def __init__(self, exchange: Exchange, mask: Callable[[str], str]) -> None:
        self._exchange = exchange
        self._mask = mask

    def __repr__(self) -> str:
        said = fence(compact(self._exchange.result)) if self.ok else classify(self._exchange).reason
        return f"<Reply {clip(escape(self._mask(said)), 300)}>"

    @property
    def ok(self) -> bool:
        """Whether the reply is a result, and `isError` is not set."""
        return self._exchange.succeeded

    @property
    def result(self) -> JsonObject:
        __tracebackhide__ = True
        return as_object(self._fact("result"))

    @property
    def error(self) -> JsonObject | None:
        """The JSON-RPC error, if it is one."""
        return self._exchange.error

    @property
    def text(self) -> str:
        """The text blocks of a tool's result, a resource or a prompt, with a newline between."""
        __tracebackhide__ = True
        return str(self._fact("text"))

    @property
    def json(self) -> Json:
        """The first text block that is a JSON object or array, parsed."""
        __tracebackhide__ = True
        return self._fact("json")

    @property
    def structured(self) -> Json:
        __tracebackhide__ = True
        if "structuredContent" not in self.result:
            raise AssertionError(f"there is no `structuredContent` in {self!r}")
        return self.result["structuredContent"]

    @property
    def status(self) -> int | None:
        """The HTTP status. None over stdio."""
        return self._exchange.http.status if self._exchange.http else None

    @property
    def seconds(self) -> float:
        return float(self._fact("latency_ms")) / 1000

    @property
    def notifications(self) -> list[JsonObject]:
        """The notifications that came while the call was in flight."""
        rounds = (*self._exchange.after, self._exchange)
        return [message for part in rounds for message in part.messages if "id" not in message]

    @property
    def asked(self) -> list[JsonObject]:
        """The `method` and `params` of each thing that the server asked of the client."""
        return list(self._fact("asked"))

    def _fact(self, name: str) -> Json:
        __tracebackhide__ = True
        try:
            return facts_of_exchange(self._exchange)[name]()
        except Missing as missing:
            raise AssertionError(escape(self._mask(str(missing)))) from None


class _Base:
    def __init__(self, server: ServerLike, *, waive: str | Sequence[str] = (), **settings: Any) -> None:
        """`waive` has globs for the ids of rules that are not to be reported. `settings` are those of `server_of`."""
        self._session = ClientSession(server_of(server, **settings), globs(waive))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {escape(self._session.name)}>"

    @classmethod
    def _sharing(cls, session: ClientSession) -> Self:
        """Return a client of a session that something else opens and ends."""
        client = cls.__new__(cls)
        client._session = session
        return client

    @property
    def revision(self) -> str:
        return self._session.client.session.revision

    @property
    def capabilities(self) -> JsonObject:
        return self._session.client.session.capabilities

    @property
    def server_info(self) -> JsonObject:
        return self._session.client.session.server_info

    @property
    def instructions(self) -> str:
        return self._session.client.session.instructions

    def _call(
        self, tool: str, arguments: Mapping[str, Json] | None, timeout: float | None, answers: Answers | None
    ) -> _Work[Reply]:
        return self._request("tools/call", {"name": tool, "arguments": dict(arguments or {})}, timeout, answers)

    def _prompt(self, name: str, arguments: Mapping[str, str] | None) -> _Work[Reply]:
        return self._request("prompts/get", {"name": name, "arguments": dict(arguments or {})})

    def _request(
        self, method: str, params: Json, timeout: float | None = None, answers: Answers | None = None
    ) -> _Work[Reply]:
        __tracebackhide__ = True
        params = _as_json(params)

        async def work(client: Protocol, intent: Intent) -> Reply:
            with client.connector.answers.scripted(answers or {}):
                exchange = await _send(client, method, params, intent, timeout)
            if (exchange.reply is None and not exchange.http_refused) or exchange.needs_input:
                raise Missing(f"`{method}`: {classify(exchange).reason}")
            return Reply(exchange, self._session.redactor.prose)

        return self._session.call(work)

    def _list(self, listing: Listing) -> _Work[list[JsonObject]]:
        async def work(client: Protocol, intent: Intent) -> list[JsonObject]:
            if not client.session.offers(listing.capability):
                return []
            found = await client.load(listing)
            if f"`{listing.method}`" in client.catalog_gaps():
                raise Missing(client.catalog_gaps())
            # A copy, since the rules check later replies against the originals.
            return copy.deepcopy(found.items)

        return self._session.call(work)


def _as_json(params: Json) -> Json:
    """Return the params as they will be sent, with no tuple or NaN, since the rules judge a reply by its request."""
    __tracebackhide__ = True
    try:
        return json.loads(json.dumps(params, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The arguments are not JSON: {error}") from None


async def _send(client: Protocol, method: str, params: Json, intent: Intent, timeout: float | None) -> Exchange:
    if method == "tools/call" and client.connection.tools_changed:
        await client.load(TOOLS)
    return await client.request(method, params, intent, progress=method == "tools/call", timeout=timeout)


def _value_of(outcome: CallResult[_Value]) -> _Value:
    __tracebackhide__ = True
    raise_or_warn(outcome.findings, stacklevel=4)
    if outcome.problem:
        raise NoAnswer(escape(outcome.problem))
    return cast(_Value, outcome.value)


def _require_started(opening: CallResult[None]) -> None:
    __tracebackhide__ = True
    if opening.findings:
        raise StartError(text_of(opening.findings))


def _report_at_exit(ending: CallResult[None], error: BaseException | None) -> None:
    """Report the findings at the end of a `with` block, as a note on its exception if it raised one."""
    __tracebackhide__ = True
    if error is None:
        raise_or_warn(ending.findings, OUTSIDE_CALLS, stacklevel=4)
    elif ending.findings:
        error.add_note(f"{OUTSIDE_CALLS}\n{text_of(ending.findings)}")


class Client(_Base):
    """A client of one server, used in a `with` block. A call that breaks a rule raises RuleBroken."""

    def __enter__(self) -> Self:
        """Start the server and connect. Raises StartError."""
        __tracebackhide__ = True
        _require_started(background.run(self._session.open()))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        _report_at_exit(background.run(self._session.finish(at_once=error is not None)), error)

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Json] | None = None,
        *,
        timeout: float | None = None,
        answers: Answers | None = None,
    ) -> Reply:
        __tracebackhide__ = True
        return _value_of(background.run(self._call(tool, arguments, timeout, answers)))

    def read(self, uri: str) -> Reply:
        __tracebackhide__ = True
        return _value_of(background.run(self._request("resources/read", {"uri": uri})))

    def prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> Reply:
        __tracebackhide__ = True
        return _value_of(background.run(self._prompt(name, arguments)))

    def request(self, method: str, params: JsonObject | None = None, *, timeout: float | None = None) -> Reply:
        __tracebackhide__ = True
        return _value_of(background.run(self._request(method, params, timeout)))

    def tools(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(background.run(self._list(TOOLS)))

    def resources(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(background.run(self._list(RESOURCES)))

    def templates(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(background.run(self._list(TEMPLATES)))

    def prompts(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(background.run(self._list(PROMPTS)))


async def _awaited(work: _Work[_Value]) -> CallResult[_Value]:
    """Await the work on the background loop, so that a connection can outlast one test's loop."""
    return await asyncio.wrap_future(background.submit(work))


class AsyncClient(_Base):
    """A client for asyncio, used in an `async with` block. Its calls may overlap."""

    async def __aenter__(self) -> Self:
        """Start the server and connect. Raises StartError."""
        __tracebackhide__ = True
        _require_started(await _awaited(self._session.open()))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        _report_at_exit(await _awaited(self._session.finish(at_once=error is not None)), error)

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Json] | None = None,
        *,
        timeout: float | None = None,
        answers: Answers | None = None,
    ) -> Reply:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._call(tool, arguments, timeout, answers)))

    async def read(self, uri: str) -> Reply:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._request("resources/read", {"uri": uri})))

    async def prompt(self, name: str, arguments: Mapping[str, str] | None = None) -> Reply:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._prompt(name, arguments)))

    async def request(self, method: str, params: JsonObject | None = None, *, timeout: float | None = None) -> Reply:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._request(method, params, timeout)))

    async def tools(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._list(TOOLS)))

    async def resources(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._list(RESOURCES)))

    async def templates(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._list(TEMPLATES)))

    async def prompts(self) -> list[JsonObject]:
        __tracebackhide__ = True
        return _value_of(await _awaited(self._list(PROMPTS)))
