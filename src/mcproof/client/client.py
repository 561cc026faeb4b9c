"""A client of one server in one revision. It reconnects after a crash or a hang."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from mcproof.client.connection import Connection, params_for
from mcproof.client.connector import Connector
from mcproof.client.failures import LONGEST_PAUSE, requested_pause
from mcproof.client.paging import Ending, Walk, walk
from mcproof.client.policy import BUDGETED, HANDFUL
from mcproof.model import codes
from mcproof.model.catalog import LISTINGS, TEMPLATES, TOOLS, Catalog, Listing, Tool
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Death, Exchange, Intent, Outcome, Phase, Session
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import fence
from mcproof.model.values import Json, JsonObject, as_object, as_text
from mcproof.wire.network import listeners_on
from mcproof.wire.process import Child
from mcproof.wire.stdio import StdioWire

PLAIN = Intent()
_LIVENESS = Intent(phase=Phase.LIVENESS)
_MOST_ROUNDS = 10
_RETRIES = 2
#: How long a server that has just hung gets to show that it still serves.
_AFTER_A_HANG = 1.0
#: A longer listing is not used as a liveness check: fetching it after each tool would take quadratic time.
_LONGEST_CHECKED = 100


class ProtocolClient:
    """Sends requests within the call policy, keeps the catalog, and checks that the server is still alive."""

    def __init__(self, connector: Connector, connection: Connection) -> None:
        self.connector = connector
        self.server = connector.server
        self.call_policy = connector.call_policy
        self.catalog = Catalog()
        self.walks: dict[Listing, Walk] = {}
        self._reconnecting = asyncio.Lock()
        self._unconfirmed = False
        self._sent_on: dict[Exchange, Connection] = {}
        #: The end of an event stream, until we know whether the server ended with it.
        self._lost_stream: Death | None = None
        self._use(connection)

    def _use(self, connection: Connection) -> None:
        self.connection = connection
        self._listeners: tuple[int, ...] | None = None
        if connection.session.transport is Transport.SSE:
            connection.on_death = self._lose_stream

    def _lose_stream(self, death: Death) -> None:
        self._lost_stream = death

    def _report_lost_stream(self, *, session_only: bool = False) -> None:
        death, self._lost_stream = self._lost_stream, None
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

    async def load(self, listing: Listing) -> Walk:
        """Fetch all the pages of a listing into the catalog."""
        if listing is TOOLS:
            self.connection.tools_changed = False
        found = self.walks[listing] = await walk(self.request, listing, local=self.server.is_local)
        self.catalog.items[listing.key] = found.items
        if listing is TOOLS:
            tools = self.session.tools
            for name, definition in self.catalog.named(TOOLS).items():
                if name not in tools or tools[name].definition != definition:
                    tools[name] = Tool(name, definition)
            self.call_policy.note_tools(tools)
        return found

    async def load_catalog(self) -> Catalog:
        """Fetch every listing that the server's capabilities declare."""
        for listing in LISTINGS.values():
            if self.session.offers(listing.capability):
                await self.load(listing)
        return self.catalog

    def catalog_gaps(self) -> str:
        """Return which listings were not read to their end, and why. Empty if all were."""
        return "; ".join(
            f"`{listing.method}` "
            + (
                f"failed: {fence(last.complaint or last.trouble or 'no answer')}"
                if not last.succeeded
                else "did not end"
            )
            for listing, found in self.walks.items()
            if found.ending is not Ending.COMPLETE
            # Having resources does not oblige a server to have templates.
            and ((last := found.pages[-1]).code != codes.METHOD_NOT_FOUND or listing is not TEMPLATES)
        )

    async def call_tool(
        self, name: str, arguments: Json, intent: Intent = PLAIN, *, progress: bool = False
    ) -> Exchange:
        if self.connection.tools_changed:
            await self.load(TOOLS)
        return await self.request("tools/call", {"name": name, "arguments": arguments}, intent, progress=progress)

    async def request(
        self,
        method: str,
        params: Json = None,
        intent: Intent = PLAIN,
        *,
        id: Json = None,
        progress: bool = False,
        timeout: float | None = None,
    ) -> Exchange:
        """Send a request and wait for its final reply, `input_required` rounds included. Raises NotSent."""
        earlier: tuple[Exchange, ...] = ()
        answers: JsonObject = {}
        retries, over_stdio = 0, self.session.transport is Transport.STDIO
        while True:
            sent = {**as_object(params), **answers} if answers else params
            before = self.connection.latest
            exchange = await self.begin(method, sent, intent, id=id, progress=progress, after=earlier)
            await self.connection.settle(exchange, timeout or self.timeout_for(exchange))
            if retries < _RETRIES and not over_stdio and await self._deserves_a_retry(exchange, retries):
                connection = self._release(exchange)
                (connection.report if _was_dropped_in_use(exchange, before) else connection.forget)(exchange)
                retries += 1
                continue
            await self.finish(exchange)
            if not exchange.needs_input or len(earlier) >= _MOST_ROUNDS:
                return exchange
            earlier, answers, id = (*earlier, exchange), self._answer(as_object(exchange.result)), None

    def _answer(self, asked: JsonObject) -> JsonObject:
        answers = {"requestState": asked["requestState"]} if "requestState" in asked else {}
        if requests := as_object(asked.get("inputRequests")):
            answers["inputResponses"] = {
                key: self.connector.answers.to(as_text(as_object(request).get("method"))) or {}
                for key, request in requests.items()
            }
        else:
            self.call_policy.hold_off(0.05)
        return answers

    async def _deserves_a_retry(self, exchange: Exchange, retries: int) -> bool:
        """Whether the request met a harmless HTTP failure, such as a rate limit, and can safely be sent again."""
        if (pause := requested_pause(exchange)) is not None:
            return pause <= LONGEST_PAUSE and not self.connector.availability.cut_short
        if retries:
            return False
        if exchange.outcome is Outcome.DROPPED:
            # An idle connection may be closed just as we use it. Only a harmless request can be repeated.
            tool = self.session.tool_of(exchange)
            return (tool is None or not self.call_policy.access(tool).writes) and await self.confirm_alive()
        if self._session_expired(exchange):
            await self.close()
            return True
        return False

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
        if exchange.method in BUDGETED:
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
        if tool:
            self.call_policy.calls[tool.name] += 1
        self._sent_on[exchange] = self.connection
        self._unconfirmed |= exchange.intent is not _LIVENESS
        self.connection.send(exchange, headers)
        return exchange

    def _processes(self) -> tuple[int, ...]:
        """The ids of a local server's processes, without their descendants. Empty if they cannot be found."""
        if isinstance(wire := self.connection.wire, StdioWire):
            return (wire.child.pid,)
        if self._listeners is None:
            address = urlsplit(self.server.url or "")
            port = address.port or (443 if address.scheme == "https" else 80)
            self._listeners = listeners_on(port) if self.server.url and not self.connector.replays else ()
        return self._listeners

    def _release(self, exchange: Exchange) -> Connection:
        """End the wait for an exchange, and return the connection that it was sent on."""
        self.call_policy.budget.stop(exchange)
        self.call_policy.network.stop(exchange)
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
        patience = min(_AFTER_A_HANG, self.server.timeout) if intent is _LIVENESS else self.server.timeout
        await self.connection.wire.delivered(exchange, patience)
        return exchange

    async def finish(self, exchange: Exchange) -> Exchange:
        """Wait for the answer, let the rules judge it, and recover if it hung."""
        if exchange.outcome is Outcome.PENDING:
            await self._sent_on[exchange].settle(exchange, self.timeout_for(exchange))
        connection = self._release(exchange)
        if exchange.outcome is Outcome.DROPPED and not await self.confirm_alive():
            exchange.outcome = Outcome.CLOSED
        connection.report(exchange)
        if exchange.outcome in (Outcome.TIMED_OUT, Outcome.STILL_WORKING) and not connection.ended_by:
            if exchange.method == "tools/call":
                self.call_policy.stuck.add(exchange.subject or "")
            with contextlib.suppress(NotSent):
                # Sent as a liveness check, so that a death which only now shows is attributed to the request.
                await self.cancel(exchange, _LIVENESS)
                if await self._check_liveness(min(_AFTER_A_HANG, self.server.timeout)) is not None:
                    await connection.close(at_once=True)
        return exchange

    def give_up(self, exchange: Exchange) -> Exchange:
        """Stop waiting for the reply, without reporting a hang."""
        self._release(exchange).report(exchange)
        return exchange

    async def cancel(self, exchange: Exchange, intent: Intent) -> None:
        """Cancel a request in the way that the revision and the transport have for it."""
        exchange.cancelled = True
        if self.session.modern and self.session.transport is Transport.HTTP:
            self.connection.wire.abandon(exchange)
        else:
            params = {"requestId": exchange.request.get("id")}
            self.give_up(await self.notify("notifications/cancelled", params, intent, after=(exchange,)))

    async def confirm_alive(self, *, again: bool = False, suspect: Exchange | None = None) -> bool:
        """Whether the server still serves after the latest message. If not, that is reported.

        It asks the server only once for each message, unless told to ask `again`. A `suspect` from another
        connection takes the blame in the latest message's place.
        """
        connection = self.connection
        if not connection.ended_by:
            how = await self._check_liveness(self.server.timeout) if self._unconfirmed or again else None
            self._unconfirmed = False
            if how is None:
                return True
            if not connection.ended_by:
                return await self._recover(connection, how, suspect)
        if self._lost_stream is not None:
            self._lost_stream = replace(self._lost_stream, suspect=suspect or self._lost_stream.suspect)
            with contextlib.suppress(NotSent):
                await self.ready()
        return False

    async def _recover(self, connection: Connection, how: str, suspect: Exchange | None) -> bool:
        """Report a failed check, unless the session had merely expired. Returns whether it had."""
        death = Death(how, suspect or connection.latest, connection.recent_stderr())
        await connection.close(at_once=True)
        if self.session.transport is not Transport.STDIO:
            with contextlib.suppress(NotSent):
                await self.ready()
                if await self._check_liveness(self.server.timeout) is None:
                    death = replace(death, session_only=True)
        # A 404 is not a death even if we may send no more, and so could not try a new session.
        expired = "HTTP 404" in how and (
            death.session_only or bool(self.connector.availability.cut_short and not self.connector.availability.lost)
        )
        if not expired:
            self.connector.observer.death(death, connection.session)
        return expired

    @property
    def known_request(self) -> str:
        """The method of the cheapest request known to work. `ping` is the last resort: SDKs answer it from
        a layer that may outlive the rest of the server."""
        firsts = [found.pages[0] for found in self.walks.values() if found.pages[0].reply is not None]
        best = min(firsts, key=lambda page: (not page.succeeded, len(self._items(page))), default=None)
        if best is not None and (best.succeeded or not self.session.modern):
            return best.method
        return "server/discover" if self.session.modern else "ping"

    def _items(self, page: Exchange) -> list[JsonObject]:
        return self.catalog.of(LISTINGS[page.method])

    async def _check_liveness(self, timeout: float, retry: bool = True) -> str | None:
        """Send a request that is known to work. Returns how it failed, or None if it did not."""
        method, connection = self.known_request, self.connection
        if method in LISTINGS and len(self.walks[LISTINGS[method]].items) > _LONGEST_CHECKED:
            method = "server/discover" if self.session.modern else "ping"
        checks = [await self.begin(method, intent=_LIVENESS)]
        try:
            await connection.wait(checks, min(timeout, 1.0))
            if checks[0].outcome is Outcome.PENDING and timeout > 1.0:
                # A process that has crashed may still sit in a read of stdin, until one more line comes.
                checks.append(await self.begin(method, intent=_LIVENESS))
                await connection.wait(checks, timeout - 1.0)
        finally:
            for exchange in checks:
                if exchange.outcome is Outcome.DROPPED:
                    # It is tried again, or becomes a death. Either way it is not a finding of its own.
                    self._sent_on[exchange].forget(exchange)
                self.give_up(exchange)
        check = next((exchange for exchange in checks if exchange.outcome is not Outcome.UNAWAITED), None)
        if check is None:
            return "stopped answering"
        if check.outcome is Outcome.DROPPED and retry and not connection.ended_by:
            return await self._check_liveness(timeout, retry=False)
        if requested_pause(check) is not None:
            return None
        if check.reply is None and not check.http_refused:
            return f"stopped answering ({check.trouble})" if check.trouble else "stopped answering"
        worked = method not in LISTINGS or self.walks[LISTINGS[method]].pages[0].succeeded
        if check.refused and worked and method != "ping":
            status = f"HTTP {check.http.status} " if check.http and check.http_refused else ""
            return f"began to refuse `{method}` ({status}{fence(check.complaint)})"
        return None

    async def ready(self) -> None:
        """Connect again if the connection has ended. Raises NotSent if the server is gone for good."""
        if not self.connection.ended_by:
            return
        async with self._reconnecting:
            old = self.connection
            if not old.ended_by:
                return
            await old.close(at_once=True)
            self.call_policy.refuse_if_stopped()
            try:
                self._use(await self.connector.open(old.session.revision, patience=self.connector.restart_patience))
            except StartError as error:
                self._report_lost_stream()
                raise self.connector.availability.give_up(error) from None
            self._report_lost_stream(session_only=True)
            self.session.tools = old.session.tools


def _was_dropped_in_use(exchange: Exchange, before: Exchange | None) -> bool:
    """Whether the server dropped a connection in use. It may close only one that is idle or follows a refusal."""
    if exchange.outcome is not Outcome.DROPPED:
        return False
    is_in_use = before is not None and before.succeeded and exchange.started - before.started - before.elapsed < 0.5
    return is_in_use or exchange.http is not None
