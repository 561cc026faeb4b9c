"""Opens connections to one server: detects its transport and revision, and performs the handshake."""

import itertools
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

from mcproof.client.availability import Availability
from mcproof.client.connection import CAPABILITIES, CLIENT_INFO, VERSION_HEADER, Answers, Connection, params_for
from mcproof.client.failures import MOST_BUSY_REPLIES, retry_delay, start_error, with_advice
from mcproof.client.policy import CallPolicy
from mcproof.model import clock, codes
from mcproof.model.catalog import PROMPTS, RESOURCES, TOOLS
from mcproof.model.errors import StartError
from mcproof.model.exchange import Death, Exchange, Frame, Intent, Kind, Observer, Outcome, Phase, Session
from mcproof.model.protocol import MODERN, NEWEST_HANDSHAKE, REVISIONS, SERVER_INFO_KEY, is_modern
from mcproof.model.rule import Finding
from mcproof.model.server import INSECURE, Server, Transport, is_confidential
from mcproof.model.text import quote
from mcproof.model.values import JsonObject, as_list, as_object, as_text
from mcproof.wire import debug
from mcproof.wire.base import Interception, Wire
from mcproof.wire.process import ServerProcess
from mcproof.wire.python_sdks import is_of_version_1
from mcproof.wire.stdio import StdioWire

if TYPE_CHECKING:
    from mcproof.client.auth.tokens import TokenProvider


#: Smaller ids are left for probes to choose.
FIRST_ID = 101
_START = Intent(phase=Phase.START)
_DISCOVERY = Intent(
    "`server/discover`",
    phase=Phase.ERA,
    fix="Answer a method that you do not know with -32601, also before `initialize`: clients of 2026-07-28 "
    "open with this one. If the server is built on an SDK, upgrade it.",
)
#: Seconds to wait for `server/discover` before also sending `initialize`. A slow start looks like
#: no reply, so both stay open and the answers decide.
_HEAD_START = {Transport.STDIO: 0.3, Transport.HTTP: 1.0}
_LATE_DISCOVERY = 0.2
#: Under `--debug` the clock runs during that head start, so the start timeout has to outlast it.
_LIFTED_START = 10.0
_BUSY_RETRIES = 2


class Judge(Observer, Protocol):
    """An observer that applies the passive rules. See `rules.monitor.Monitor`."""

    tools_that_worked: set[str]
    refusals: dict[str, JsonObject]
    reply_tokens: Counter[str]

    def findings(
        self, claims: Callable[[Finding, Session], bool] | None = None
    ) -> AbstractContextManager[list[Finding]]: ...

    def sink(self, finding: Finding, session: Session) -> None: ...


class Held:
    """An observer that buffers a connection's first traffic until the revision to judge it by is known."""

    def __init__(self) -> None:
        self.events: list[Frame | Exchange | Death] = []

    def _keep(self, event: Frame | Exchange | Death, session: Session) -> None:
        if len(self.events) < 1000 or not isinstance(event, Frame):
            self.events.append(event)

    frame: Callable[..., None] = _keep
    exchange: Callable[..., None] = _keep
    death: Callable[..., None] = _keep

    def release(self, observer: Observer, session: Session) -> None:
        for event in self.events:
            if isinstance(event, Frame):
                observer.frame(event, session)
            elif isinstance(event, Exchange):
                observer.exchange(event, session)
            else:
                observer.death(event, session)


class Connector:
    """Opens connections to one server, and holds what they share, such as credentials and the call policy."""

    def __init__(
        self,
        server: Server,
        observer: Judge,
        process: ServerProcess,
        interception: Interception,
        secrets: dict[str, str],
    ) -> None:
        """`secrets` has the name of each secret that the server must not reveal. Tokens are added as they arrive."""
        self._interception = interception
        #: The command behind the server's URL, which has a child only if we started it.
        self.process = process
        #: That command is started again when its server no longer answers.
        self.restarts_process = False
        #: Its clients keep what they send, so that a finding can be replayed with the calls that came before it.
        self.keeps_history = False
        #: None for a command.
        self.token_provider = _token_provider_for(server) if server.url else None
        self.server = replace(server, tokens=self.token_provider)
        self.observer = observer
        self.call_policy = CallPolicy(server)
        self.answers = Answers(server.policy.scratch)
        #: What new connections declare.
        self.capabilities = CAPABILITIES
        self.secrets = secrets
        if self.token_provider is not None:
            self.token_provider.on_secret(self.secrets.__setitem__)
        self.replays = interception.replay_wire is not None
        by_stdio = server.url is None and not self.replays
        self.transport = Transport.STDIO if by_stdio else server.transport or Transport.HTTP
        self.ids = itertools.count(FIRST_ID)
        self.lasting: dict[str, object] = {}
        self.availability = Availability(self.call_policy, self.token_provider, replays=self.replays)
        self.died_of_discovery = False
        self._discovery: Exchange | None = None
        self._discovery_timeout = max(server.start_timeout, _LIFTED_START if debug.lifts_timeouts else 0)
        self._busy_retries = _BUSY_RETRIES

    @property
    def restart_patience(self) -> float:
        """The seconds that reconnecting may take: the start timeout only if a process has to start again."""
        return self.server.start_timeout if self.transport is Transport.STDIO else self.server.timeout

    @asynccontextmanager
    async def fresh(self, revision: str, capabilities: JsonObject | None = None) -> AsyncIterator[Connection]:
        """Yield a connection on which nothing has been sent. It is closed only if the block raises."""
        wire, capabilities = self._wire(), self.capabilities if capabilities is None else capabilities
        session = Session(revision, self.transport, capabilities, secrets=self.secrets, lasting=self.lasting)
        connection = Connection(
            wire, session, Held(), self.answers, self.availability.note_status, self._interception.tap
        )
        try:
            await wire.open(connection)
            yield connection
        except BaseException:
            await connection.close(at_once=True)
            raise

    def _wire(self) -> Wire:
        if self._interception.replay_wire is not None:
            return self._interception.replay_wire()
        if self.server.app is not None:
            from mcproof.wire.in_process import InProcessWire

            return InProcessWire(self.server)
        if self.transport is Transport.STDIO:
            return StdioWire(self.server)
        # Imported late: aiohttp takes longer to load than a whole check over stdio.
        from mcproof.wire.sse import SseWire
        from mcproof.wire.streamable import StreamableWire

        return SseWire(self.server) if self.transport is Transport.SSE else StreamableWire(self.server)

    @property
    def ignored_discovery(self) -> bool:
        probe = self._discovery
        return probe is not None and probe.outcome is Outcome.UNAWAITED and probe.reply is None

    async def first(self) -> Connection:
        """Open a connection in the revision asked for, or else the newest one. Raises StartError."""
        if self.server.url and self.server.auth.secrets and not is_confidential(self.server.url):
            raise StartError(f"{self.server.address}: {INSECURE}")
        try:
            return await self._on_any_transport()
        except StartError as error:
            if self.token_provider is None or self.token_provider.refusal is None or error.wrong_transport:
                raise
            raise with_advice(error, self.token_provider) from None

    async def _on_any_transport(self) -> Connection:
        if self.server.url is None or self.server.transport is not None:
            return await self._first()
        order = [Transport.HTTP, Transport.SSE]
        if urlsplit(self.server.url).path.rstrip("/").endswith("/sse"):
            order.reverse()
        failures = {}
        for self.transport in order:
            try:
                return await self._first()
            except StartError as error:
                if not error.wrong_transport:
                    raise
                failures[self.transport] = error
        self.transport = Transport.HTTP
        raise failures[Transport.HTTP]

    async def _first(self) -> Connection:
        if self.server.protocol is not None:
            return await self.open(self.server.protocol, exactly=not self.replays)
        # `mcp` 1 would log 200 lines about `server/discover`, here among the user's own output.
        if self.transport is Transport.SSE or is_of_version_1(self.server.app):
            return await self.open(NEWEST_HANDSHAKE)
        try:
            return await self._detect_revision()
        except StartError as failure:
            return await self._without_discovery(failure)

    async def _detect_revision(self) -> Connection:
        async with self.fresh(MODERN) as connection:
            probe = self._discovery = await self._discover(connection, _HEAD_START[self.transport])
            greeting = None
            if not _is_discovery(probe):
                greeting = await self.send_initialize(connection, NEWEST_HANDSHAKE)
                await connection.wait([probe], _LATE_DISCOVERY if greeting.succeeded else self._time_left(probe))
                if _is_discovery(probe):
                    # It was our second opening of one connection, so a refusal does not show that the era is unspoken.
                    greeting.intent = replace(greeting.intent, phase=Phase.ERA)
            connection.report(probe)
            if greeting is not None and not _is_discovery(probe):
                if greeting.refused and (implied := await self._infer_discovery(connection, probe)):
                    return self._adopt(connection, implied)
                return await self.complete(connection, greeting)
            if greeting is None or greeting.refused:
                return self._adopt(connection, probe)
        # The server accepted `initialize` too, which may have switched this process to the old behaviour.
        await connection.close()
        return await self.open(MODERN)

    async def _without_discovery(self, failure: StartError) -> Connection:
        """Retry without `server/discover`. If the server then starts, report that this request ends it.

        The server has to fail twice, since a first start may fail for reasons of its own, such as a download.
        """
        probe = self._discovery
        if probe is None or self.transport is not Transport.STDIO or _is_discovery(probe):
            raise failure
        timed_out = self._time_left(probe) <= 0
        started = clock.now()
        try:
            patience = min(self.server.timeout, self.server.start_timeout) if timed_out else None
            connection = await self.open(NEWEST_HANDSHAKE, patience=patience)
        except StartError as second:
            raise (failure if timed_out else second) from None
        self._discovery_timeout = self._timeout_after_start_of(clock.now() - started)
        await connection.close(at_once=True)
        try:
            return await self._detect_revision()
        except StartError:
            connection = await self.open(NEWEST_HANDSHAKE)
        how = probe.trouble if probe.outcome is Outcome.CLOSED else "would not accept `initialize`"
        self.died_of_discovery = True
        self.observer.death(Death(how, probe, failure.stderr), connection.session)
        return connection

    def may_speak_other_era(self, session: Session) -> bool:
        answered_late = self._discovery is not None and _is_discovery(self._discovery)
        return self.server.protocol is None and (session.modern or answered_late)

    async def other_era(self, session: Session) -> Connection | None:
        """Open a connection in the other protocol generation, if the server speaks that too."""
        if not self.may_speak_other_era(session):
            return None
        if not session.modern:
            return await self.open(MODERN)
        async with self.fresh(NEWEST_HANDSHAKE) as connection:
            # The server may rightly not reply here, and that must not cost the whole start timeout.
            patience = self._timeout_after_start_of(self._discovery.elapsed if self._discovery else 0)
            greeting = await self.send_initialize(
                connection, NEWEST_HANDSHAKE, Intent("`initialize`", phase=Phase.ERA), patience
            )
            if greeting.succeeded and not is_modern(as_text(as_object(greeting.result).get("protocolVersion"))):
                return await self.complete(connection, greeting)
            if greeting.outcome is Outcome.CLOSED:
                self.observer.death(Death(greeting.trouble, greeting, greeting.stderr), session)
            elif greeting.error is not None and (greeting.http is None or greeting.http.status in (200, 400, 404)):
                # Only the error is judged: any HTTP status may carry it.
                refusal = Intent("`initialize`", violates_protocol=True, phase=Phase.START)
                self.observer.exchange(Exchange(greeting.request, refusal, reply=greeting.reply), session)
        await connection.close()
        return None

    async def open(self, revision: str, *, exactly: bool = False, patience: float | None = None) -> Connection:
        """Open a connection in a revision that is already known. Raises StartError."""
        with debug.lifted(self._timeout_or_default(patience)):
            return await self._open(revision, exactly, patience)

    async def _open(self, revision: str, exactly: bool, patience: float | None) -> Connection:
        async with self.fresh(revision) as connection:
            if is_modern(revision):
                probe = await self._discover(connection, self._timeout_or_default(patience))
                await connection.settle(probe, 0)
                connection.report(probe)
                found = probe if _is_discovery(probe) else await self._infer_discovery(connection, probe)
                if found is None:
                    raise self._failure(connection, probe)
                return self._adopt(connection, found)
            greeting = await self.send_initialize(connection, revision, patience=patience)
            offered = as_object(greeting.result).get("protocolVersion", revision)
            if exactly and offered != revision:
                message = f"the server does not speak {revision}: it offers {quote(offered)}"
                raise StartError(message, fix="Leave --protocol out, or name the revision that it offers.")
            return await self.complete(connection, greeting)

    async def ask(
        self, connection: Connection, method: str, params: JsonObject, intent: Intent, patience: float
    ) -> Exchange:
        """Send a request on a connection that no client has yet, and wait for its reply."""
        for retries_left in range(self._busy_retries, -1, -1):
            await self.availability.spend()
            request = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
            exchange = Exchange(request, intent)
            connection.send(exchange)
            await connection.wait([exchange], patience)
            if not retries_left or retry_delay(exchange) is None:
                break
            connection.forget(exchange)
        return exchange

    async def _discover(self, connection: Connection, patience: float) -> Exchange:
        return await self.ask(connection, "server/discover", params_for(connection.session, {}), _DISCOVERY, patience)

    async def _infer_discovery(self, connection: Connection, probe: Exchange) -> Exchange | None:
        connection.session.revision = MODERN
        params, patience = params_for(connection.session, {}), min(1.0, self.server.timeout)

        async def ask(method: str) -> Exchange:
            exchange = await self.ask(connection, method, params, Intent(phase=Phase.ERA), patience)
            connection.report(exchange)
            return exchange

        return await _implied_discovery(probe, ask)

    async def send_initialize(
        self, connection: Connection, version: str, intent: Intent = _START, patience: float | None = None
    ) -> Exchange:
        """Send `initialize`, and wait for the answer."""
        session = connection.session
        session.revision = version if version in REVISIONS else NEWEST_HANDSHAKE
        params = {
            "protocolVersion": version,
            "capabilities": session.client_capabilities,
            "clientInfo": CLIENT_INFO,
        }
        probe = self._discovery if connection.latest is self._discovery else None
        greeting = await self.ask(
            connection, "initialize", params, intent, 0 if probe else self._timeout_or_default(patience)
        )
        if probe is not None:
            await self._await_either(connection, probe, greeting)
        await connection.settle(greeting, 0)
        connection.report(greeting)
        return greeting

    async def _await_either(self, connection: Connection, probe: Exchange, greeting: Exchange) -> None:
        with debug.lifted(self._time_left(probe)):
            await connection.wait([probe, greeting], self._time_left(probe))
            if not _is_discovery(probe):
                await connection.wait([greeting], self._time_left(probe))
        # Once discovery has answered, the server is up, and may be one that ignores `initialize`.
        await connection.wait([greeting], 0.5 if _is_discovery(probe) else 0)

    def _timeout_or_default(self, patience: float | None) -> float:
        return self.server.start_timeout if patience is None else patience

    def _time_left(self, exchange: Exchange) -> float:
        return max(self._discovery_timeout - exchange.age, 0)

    def _timeout_after_start_of(self, seconds: float) -> float:
        """Return the timeout for connecting, given how long an earlier start took."""
        return min(2 * seconds + self.server.timeout, self.server.start_timeout)

    async def complete(self, connection: Connection, greeting: Exchange, judged_as: str = "") -> Connection:
        """Finish the handshake that `send_initialize` began. Raises StartError if it was not accepted."""
        if not greeting.succeeded:
            raise self._failure(connection, greeting)
        offered = min(_offered(greeting) or connection.session.revision, NEWEST_HANDSHAKE)
        known = max((revision for revision in REVISIONS if revision <= offered), default=REVISIONS[0])
        connection.session.revision = judged_as or known
        result = as_object(greeting.result)
        self._release(connection, greeting, result.get("serverInfo"))
        connection.wire.adopt({VERSION_HEADER: _offered(greeting) or connection.session.revision})
        for _ in range(self._busy_retries + 1):
            await self.availability.spend()
            initialized = Exchange({"jsonrpc": "2.0", "method": "notifications/initialized"}, _START)
            connection.send(initialized)
            connection.session.initialized = True
            await connection.wire.delivered(initialized, self.server.timeout)
            connection.report(initialized)
            if retry_delay(initialized) is None:
                break
        await connection.wire.listen()
        return connection

    def _adopt(self, connection: Connection, discovery: Exchange) -> Connection:
        result = as_object(discovery.result)
        connection.session.revision = MODERN
        discovery.intent = _START
        self._release(connection, discovery, as_object(result.get("_meta")).get(SERVER_INFO_KEY))
        return connection

    def _release(self, connection: Connection, opening: Exchange, server_info: object) -> None:
        session, held, result = connection.session, connection.observer, as_object(opening.result)
        session.opening, session.capabilities = result, as_object(result.get("capabilities"))
        session.server_info = as_object(server_info)
        session.has_state = self.transport is not Transport.HTTP or connection.wire.has_session
        session.instructions = as_text(result.get("instructions"))
        connection.observer = self.observer
        # A run that has begun is worth more patience than a first connection.
        self._busy_retries = MOST_BUSY_REPLIES
        if connection.tap is not None:
            connection.tap.opened(opening, session)
        if isinstance(held, Held):
            held.release(self.observer, session)

    def _failure(self, connection: Connection, exchange: Exchange) -> StartError:
        events = connection.observer.events if isinstance(connection.observer, Held) else []
        stray = [event.raw for event in events if isinstance(event, Frame) and event.kind is Kind.OTHER]
        return start_error(self.server, connection.wire, exchange, stray, self._discovery)


def _offered(greeting: Exchange) -> str:
    offered = as_text(as_object(greeting.result).get("protocolVersion"))
    return offered if offered.isascii() and offered.isprintable() else ""


def _is_discovery(exchange: Exchange) -> bool:
    """Whether the reply is a real discovery. Some older servers answer any method with an empty result."""
    result = as_object(exchange.result)
    if "supportedVersions" in result:
        return MODERN in as_list(result["supportedVersions"])
    return "resultType" in result and "capabilities" in result


def _token_provider_for(server: Server) -> "TokenProvider":
    from mcproof.client.auth.tokens import TokenProvider

    return server.tokens if isinstance(server.tokens, TokenProvider) else TokenProvider(server)


async def _implied_discovery(discovery: Exchange, ask: Callable[[str], Awaitable[Exchange]]) -> Exchange | None:
    """Recognise a server of 2026-07-28 that lacks `server/discover`, so that it can be checked all the same.

    Returns the discovery that its listings imply, or None if it does not serve them as that revision does.
    """
    if discovery.code != codes.METHOD_NOT_FOUND:
        return None
    capabilities: JsonObject = {}
    meta = None
    for listing in (TOOLS, RESOURCES, PROMPTS):
        page = await ask(listing.method)
        result = as_object(page.result)
        if page.reply is None or (page.succeeded and "resultType" not in result):
            return None
        if page.succeeded:
            capabilities[listing.capability], meta = {}, result.get("_meta")
    reply = {"result": {"capabilities": capabilities, "_meta": meta}}
    return Exchange(discovery.request, discovery.intent, reply=reply) if capabilities else None
