"""Starts a fresh process of a server, and sends it messages that were sent before, as far as that does no harm."""

import asyncio
import contextlib
import json
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from mcproof.client.client import ProtocolClient
from mcproof.client.connection import headers_for, params_for
from mcproof.client.connector import FIRST_ID
from mcproof.client.history import is_owed_a_reply
from mcproof.client.policy import HANDFUL
from mcproof.engine.handle import GRACE, confirm_survival
from mcproof.expect.assertions import AssertionContext
from mcproof.explore.explorer.calls import SAMPLES
from mcproof.explore.replay.steps import CANCELLED, batches, meets_expectations, params_of
from mcproof.model import clock
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Exchange, Outcome, Sent
from mcproof.model.paths import Missing
from mcproof.model.protocol import CALL_METHODS
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import Json, JsonObject
from mcproof.schema.build import TOKEN, TOKEN_DIGITS

if TYPE_CHECKING:
    from mcproof.sandbox.launch import Sandbox
    from mcproof.standin.stand_in import StandIn

#: Members of `params` whose values only the process that gave them out can read.
_HANDLES = {"cursor", "taskId", "requestState", "inputResponses"}
#: Seconds to wait for an answer that need not come, and the longest pause between messages that overlap.
_GRACE = 0.15
_LEAST_PAUSE = 0.003
_SAMPLE = re.compile(TOKEN.pattern + SAMPLES)


@dataclass
class Observed:
    """What came of sending some calls once."""

    exchanges: list[Exchange] = field(default_factory=list)
    #: Those of the passive rules.
    findings: list[Finding] = field(default_factory=list)
    #: Every call was sent, and none that prepares for a later one was refused.
    is_complete: bool = False
    failed_an_assertion: bool = False
    died: bool = False


def why_no_restart(client: ProtocolClient) -> str:
    if client.session.transport is Transport.STDIO or (client.connector.process.has_started and client.server.is_local):
        return ""
    return "mcproof did not start this server, and cannot restart it"


class FreshProcess:
    """Uses the client that made the calls, so that its policy, its stand-in and its list of tools apply."""

    def __init__(self, client: ProtocolClient) -> None:
        self.client = client
        self._sandbox = cast("Sandbox", client.server.stand_in) if client.server.sandbox else None
        #: What the running process has been used for. None if it is of no further use.
        self._purpose: Hashable = None
        #: The calls that were sent again. The policy counts only those of tools.
        self._resent: Counter[str | None] = Counter()

    def writes(self, call: Sent) -> bool:
        tool = self.client.session.tool_of(call.message)
        return tool is not None and self.client.call_policy.access(tool).writes

    def objection(self, calls: list[Sent]) -> str:
        """Return why the calls may not, or cannot, be sent again. Empty if they may."""
        call_policy, counts = self.client.call_policy, Counter(call.message.target for call in calls)
        for message in (call.message for call in calls):
            if message.change is not None:
                return "it takes an HTTP request that is no ordinary message"
            if message.params.keys() & _HANDLES and not message.intent.made_up:
                return "it takes a cursor or a handle that only the earlier process knows"
            if self._sandbox:
                continue
            if (tool := self.client.session.tool_of(message)) is None:
                times = self._resent[message.target] + counts[message.target]
                if call_policy.upstream and message.method in CALL_METHODS - {"tools/call"} and times > HANDFUL:
                    return f"the server opens network connections, so a read is sent again only {HANDFUL} times"
                continue
            access = call_policy.access(tool)
            if access.withheld or (access.writes and not message.intent.self_contained):
                return "outside a sandbox, a write with values from the server is not sent again"
            if not access.sweep and call_policy.calls[tool.name] + counts[tool.name] > HANDFUL:
                return f"a tool that may reach the outside world gets only {HANDFUL} calls"
            if _SAMPLE.search(json.dumps(message.params)):
                return "its sample files are gone"
        return ""

    def is_ready_for(self, purpose: Hashable) -> bool:
        return purpose is not None and purpose == self._purpose and not self.client.connection.ended_by

    async def restart(self, purpose: Hashable, capabilities: JsonObject | None) -> None:
        """Raises NotSent."""
        client, connector = self.client, self.client.connector
        client.call_policy.budget.refuse_if_spent()
        self._purpose, usual = None, connector.capabilities
        # A process that is ended at once may leave a lock file, which only a new sandbox is free of.
        await client.close(at_once=self._sandbox is not None)
        try:
            if client.session.transport is not Transport.STDIO:
                await connector.process.restart()
                if connector.availability.lost and not connector.availability.signed_out:
                    # The client gave up on the server when the last process died.
                    client.call_policy.stop("")
            connector.capabilities = usual if capabilities is None else capabilities
            await client.ready()
        except StartError as error:
            raise NotSent(f"the server did not start again: {error}") from None
        finally:
            connector.capabilities = usual
        self._purpose = purpose

    async def send(self, calls: list[Sent], *, timeout: float, watch: float = 0, is_repeat: bool = False) -> Observed:
        """Send the calls, and wait for a death until `watch` seconds after the first. Raises NotSent.

        Names that we made up are replaced by new ones, wherever the old ones may have been stored.
        """
        if objection := self.objection(calls):
            raise NotSent(objection)
        client, connection, observed = self.client, self.client.connection, Observed()
        self._resent.update(call.message.target for call in calls)
        has_samples = await self._plant_samples(calls)
        renews = (is_repeat or not self._sandbox) and not has_samples and any(map(self.writes, calls))
        sending = _Sending(client, observed, timeout, renews=renews)
        # Some rules report a fault only once for each connection.
        client.session.memory.clear()
        started = clock.now()
        with client.findings() as observed.findings:
            with contextlib.suppress(Missing):
                observed.is_complete = await sending.send_all(calls)
            await confirm_survival(client, watch and max(watch - (clock.now() - started), GRACE))
        observed.died = bool(connection.ended_by)
        if any(exchange.outcome is Outcome.TIMED_OUT for exchange in observed.exchanges):
            self._purpose, observed.died = None, False
        return observed

    async def _plant_samples(self, calls: list[Sent]) -> bool:
        if self._sandbox is None or not self._sandbox.samples:
            return False
        named = set(TOKEN.findall(json.dumps([call.message.params for call in calls])))
        files = {path: data for path, data in self._sandbox.samples.items() if named >= set(TOKEN.findall(path))}
        for path, data in files.items():
            await self._sandbox.plant_bytes({path: data})
        return bool(files)


class _Sending:
    """One pass through some calls, with its own captures, request ids and names."""

    def __init__(self, client: ProtocolClient, observed: Observed, timeout: float, *, renews: bool) -> None:
        self._client = client
        self._observed = observed
        self._timeout = timeout
        self._tokens: dict[str, str] | None = defaultdict(lambda: secrets.token_hex(5)) if renews else None
        self._ids: dict[int, int] = {}
        self._context = AssertionContext()

    async def send_all(self, calls: list[Sent]) -> bool:
        """Return whether they were all sent. Raises NotSent, and Missing for a value that was not captured."""
        connection, stand_in = self._client.connection, cast("StandIn | None", self._client.server.stand_in)
        for batch in batches(calls):
            if connection.ended_by:
                return False
            with contextlib.ExitStack() as stack:
                effects = batch[-1].message.effects
                if stand_in is not None and effects is not None:
                    stack.enter_context(stand_in.behaving(effects.fault, effects.variation))
                exchanges = await self._send_together(batch)
            for call, exchange in zip(batch, exchanges, strict=False):
                step = self._renewed(call.step or {})
                self._observed.failed_an_assertion |= not meets_expectations(step, exchange, self._context)
                if step and exchange.refused and not (call.refused or "expect" in step or call in calls[-len(batch) :]):
                    return False
        return True

    async def _send_together(self, batch: list[Sent]) -> list[Exchange]:
        client, connection = self._client, self._client.connection
        sent: list[Exchange] = []
        awaited: list[Exchange] = []
        try:
            for call in batch:
                if sent and call.message.is_notification:
                    pause = call.message.started - batch[0].message.started
                    # Even the shortest timer would let the response come first.
                    await asyncio.sleep(min(pause, _GRACE) if pause > _LEAST_PAUSE else 0)
                if connection.ended_by:
                    break
                if sent and call.message.method == CANCELLED:
                    sent[0].cancelled = True
                sent.append(exchange := await self._send(call))
                outcome = call.message.outcome
                if outcome is Outcome.ANSWERED or (is_owed_a_reply(exchange) and outcome is not Outcome.PENDING):
                    awaited.append(exchange)
                else:
                    await connection.wire.delivered(exchange, self._timeout)
            for exchange in awaited:
                await connection.settle(exchange, self._timeout)
            if len(awaited) < len(sent) and await client.confirm_alive() and not sent[-1].is_notification:
                await connection.wait(sent[-1:], _GRACE)
        finally:
            for exchange in sent:
                client.give_up(exchange)
            self._observed.exchanges += sent
        return sent

    async def _send(self, call: Sent) -> Exchange:
        client, old = self._client, call.message
        request = self._renewed(old.request)
        if call.step is not None:
            params = params_for(client.session, params_of(self._renewed(call.step), self._context))
            request = client.message(old.method, params)
        elif old.raw is None and type(id := request.get("id")) is int and FIRST_ID <= id < 2**31:
            self._ids[id] = next(client.connector.ids)
            request = {**request, "id": self._ids[id]}
        elif old.method == CANCELLED and type(id := old.params.get("requestId")) is int:
            request = {**request, "params": {**old.params, "requestId": self._ids.get(id, id)}}
        exchange = Exchange(request, old.intent, old.raw, old.split_at)
        changed = {**headers_for(client.session, exchange), **(old.headers or {})}
        return await client.send(exchange, {name: value for name, value in changed.items() if value is not None})

    def _renewed(self, value: Json) -> Json:
        if (tokens := self._tokens) is None:
            return value
        return json.loads(TOKEN_DIGITS.sub(lambda digits: tokens[digits[0]], json.dumps(value)))
