"""Sends single messages to a server within the call policy, and reconnects once a connection has ended."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from mcproof.client.connection import Connection, params_for
from mcproof.client.connector import Connector
from mcproof.client.history import History, note_outcome
from mcproof.client.policy import HANDFUL
from mcproof.model import codes
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Death, Exchange, Intent, Outcome, Phase, Session
from mcproof.model.protocol import CALL_METHODS
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import Json, JsonObject
from mcproof.wire.network import listeners_on
from mcproof.wire.process import Child
from mcproof.wire.stdio import StdioWire

PLAIN = Intent()
LIVENESS = Intent(phase=Phase.LIVENESS)
#: How long a server that has just hung gets to show that it still serves.
AFTER_A_HANG = 1.0


class Sender:
    """The part of a `ProtocolClient` that neither retries a request nor checks that the server is alive."""

    def __init__(self, connector: Connector, connection: Connection) -> None:
        self.connector = connector
        self.server = connector.server
        self.call_policy = connector.call_policy
        #: A message has been sent since the latest liveness check.
        self.unconfirmed = False
        #: The end of an event stream, until we know whether the server ended with it.
        self.lost_stream: Death | None = None
        self._reconnecting = asyncio.Lock()
        self._sent_on: dict[Exchange, Connection] = {}
        self._use(connection)

    def _use(self, connection: Connection) -> None:
        self.connection = connection
        self._history = History(self) if self.connector.keeps_history else None
        self._listeners: tuple[int, ...] | None = None
        if connection.session.transport is Transport.SSE:
            connection.on_death = self._lose_stream

    def adopt(self, connection: Connection) -> None:
        """Go on with a connection that was opened for this client, whose last one has ended."""
        # Results are kept by revision, and a faulty server may agree to another one each time.
        connection.session.tools, connection.session.revision = self.session.tools, self.session.revision
        self._use(connection)

    def _lose_stream(self, death: Death) -> None:
        self.lost_stream = death

    def _report_lost_stream(self, *, session_only: bool = False) -> None:
        death, self.lost_stream = self.lost_stream, None
        if death is not None:
            self.connector.observer.death(replace(death, session_only=session_only), self.session)

    @property
    def session(self) -> Session:
        return self.connection.session

    @property
    def process(self) -> Child | None:
        """The server's current process, if we started it."""
        wire = self.connection.wire
        return wire.child if isinstance(wire, StdioWire) else self.connector.process.child

    def findings(
        self, claims: Callable[[Finding, Session], bool] | None = None
    ) -> contextlib.AbstractContextManager[list[Finding]]:
        """Collect what the passive rules find on this server during a block. See `Monitor.findings`."""
        return self.connector.observer.findings(claims)

    def pass_on(self, finding: Finding) -> None:
        """Report a finding that `findings` withheld, as the passive rules would have."""
        self.connector.observer.sink(finding, self.session)

    async def close(self, *, at_once: bool = False) -> None:
        """Close the connection. The next request connects again."""
        self._report_lost_stream()
        await self.connection.close(at_once=at_once)

    def _session_expired(self, exchange: Exchange) -> bool:
        """Whether the server answered 404 in a session, which it may end at any time."""
        return exchange.http is not None and exchange.http.status == 404 and self.connection.wire.has_session

    def timeout_for(self, exchange: Exchange) -> float:
        return self.server.tool_timeouts.get(exchange.subject or "", self.server.timeout)

    def message(self, method: str, params: Json = None, id: Json = None, *, progress: bool = False) -> JsonObject:
        """Build a request in this revision's form."""
        id = next(self.connector.ids) if id is None else id
        message = {"jsonrpc": "2.0", "id": id, "method": method}
        params = params_for(self.session, params, {"progressToken": f"progress-{id}"} if progress else None)
        return message if params is None else {**message, "params": params}

    async def begin(
        self,
        method: str,
        params: Json = None,
        intent: Intent = PLAIN,
        *,
        id: Json = None,
        progress: bool = False,
        after: tuple[Exchange, ...] = (),
    ) -> Exchange:
        """Send a request without waiting. `finish` or `give_up` must follow."""
        if self.connection.ended_by:
            with self.call_policy.budget.charged() if method in CALL_METHODS else contextlib.nullcontext():
                await self.ready()
        return await self.send(Exchange(self.message(method, params, id, progress=progress), intent, after=after))

    async def send(self, exchange: Exchange, headers: Mapping[str, str] | None = None) -> Exchange:
        """Send any message at all, if the policy and the budget allow. `finish` or `give_up` must follow."""
        tool = self.session.tool_of(exchange)
        if tool and not exchange.intent.consent:
            if self.session.transport is Transport.STDIO:
                # Over HTTP, our own connections come with the calls.
                await self.call_policy.network.rule_out_chance()
            self.call_policy.admit(tool, self.session.revision)
        if exchange.method in CALL_METHODS:
            self.call_policy.budget.refuse_if_spent()
            self.call_policy.budget.start(exchange)
        try:
            await self.connector.availability.spend()
            await self.ready()
        except NotSent:
            self.call_policy.budget.stop(exchange)
            raise
        if tool and self.call_policy.watches_network and not (exchange.intent.consent or exchange.intent.timed):
            self.call_policy.network.start(
                exchange, self._processes(), closely=self.call_policy.calls[tool.name] < HANDFUL
            )
        if exchange.method in CALL_METHODS and self.server.stand_in is not None:
            self.server.stand_in.begin(exchange)
        if tool:
            self.call_policy.calls[tool.name] += 1
        self._sent_on[exchange] = self.connection
        self.unconfirmed |= exchange.intent is not LIVENESS
        self.connection.send(exchange, headers)
        if self._history is not None:
            self._history.add(exchange, self._sent_on)
        return exchange

    def _processes(self) -> tuple[int, ...]:
        """The ids of a local server's processes, without their descendants. Empty if they cannot be found."""
        if isinstance(wire := self.connection.wire, StdioWire):
            return (wire.child.pid,)
        if self.server.app is not None:
            return (os.getpid(),)
        if self._listeners is None:
            address = urlsplit(self.server.url or "")
            port = address.port or (443 if address.scheme == "https" else 80)
            self._listeners = listeners_on(port) if self.server.url and not self.connector.replays else ()
        return self._listeners

    def _release(self, exchange: Exchange) -> Connection:
        """End the wait for an exchange, and return the connection that it was sent on."""
        self.call_policy.budget.stop(exchange)
        self.call_policy.network.stop(exchange)
        note_outcome(exchange)
        if self.server.stand_in is not None:
            self.server.stand_in.end(exchange)
        return self._sent_on.pop(exchange)

    async def deliver(self, exchange: Exchange) -> None:
        """Wait until the server has a message that was sent. If the session had expired, send it in a new one."""
        await self.connection.wire.delivered(exchange, self.server.timeout)
        if self._session_expired(exchange) and exchange.code != codes.METHOD_NOT_FOUND:
            expired = self.connection
            await self.close()
            await self.ready()
            await self.connector.availability.spend()
            expired.forget(exchange)
            exchange.outcome, exchange.reply, exchange.http = Outcome.PENDING, None, None
            self._sent_on[exchange] = self.connection
            self.connection.send(exchange)
            await self.connection.wire.delivered(exchange, self.server.timeout)

    async def notify(
        self, method: str, params: Json = None, intent: Intent = PLAIN, after: tuple[Exchange, ...] = ()
    ) -> Exchange:
        """Send a notification. `give_up` must follow, once any wrong answer to it has had time to come."""
        message = {"jsonrpc": "2.0", "method": method, **({} if params is None else {"params": params})}
        exchange = await self.send(Exchange(message, intent, after=after))
        patience = min(AFTER_A_HANG, self.server.timeout) if intent is LIVENESS else self.server.timeout
        await self.connection.wire.delivered(exchange, patience)
        return exchange

    def give_up(self, exchange: Exchange) -> Exchange:
        """Stop waiting for the reply, without reporting a hang."""
        self._release(exchange).report(exchange)
        return exchange

    def forget(self, exchange: Exchange) -> None:
        """Stop waiting for the reply, and keep the exchange from the rules."""
        self._sent_on[exchange].forget(exchange)
        self.give_up(exchange)

    async def cancel(self, exchange: Exchange, intent: Intent) -> None:
        """Cancel a request in the way that the revision and the transport have for it."""
        exchange.cancelled = True
        if self.session.modern and self.session.transport is Transport.HTTP:
            self.connection.wire.abandon(exchange)
        else:
            params = {"requestId": exchange.request.get("id")}
            # A copy, so that remembering the cancellation does not keep a large reply that crosses with it.
            self.give_up(await self.notify("notifications/cancelled", params, intent, after=(replace(exchange),)))

    async def ready(self, *, may_restart: bool = True) -> None:
        """Connect again if the connection has ended. Raises NotSent if the server is gone for good.

        Without `may_restart`, a dead process behind a URL is left dead, so that it is told from a lost session.
        """
        if not self.connection.ended_by:
            return
        async with self._reconnecting:
            old = self.connection
            if not old.ended_by:
                return
            await old.close(at_once=True)
            self.call_policy.refuse_if_stopped()
            try:
                self.adopt(await self._reconnect(old.session.revision, may_restart))
            except StartError as error:
                self._report_lost_stream()
                raise self.connector.availability.give_up(error) from None
            self._report_lost_stream(session_only=True)

    async def _reconnect(self, revision: str, may_restart: bool) -> Connection:
        """Raises StartError, or NotSent for a server that a later attempt will restart."""
        connector = self.connector
        try:
            return await connector.open(revision, patience=connector.restart_patience)
        except StartError as error:
            if not connector.restarts_process:
                raise
            self._report_lost_stream()
            if not may_restart:
                raise NotSent(str(error)) from None
        await connector.process.restart()
        return await connector.open(revision, patience=connector.restart_patience)
