"""One run of one test: the servers that it has reached, and all that it has seen and found."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any, NamedTuple

from mcproof.client.client import Client
from mcproof.engine.suites.calls import send, step_for
from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.fleet import Fleet
from mcproof.engine.suites.hosts import Host, Witness
from mcproof.engine.suites.plan import Step, Test
from mcproof.expect.assertions import Context, Shortfall
from mcproof.model.exchange import Exchange, Intent, Phase
from mcproof.model.rule import Finding, Rule
from mcproof.model.values import Json, JsonObject
from mcproof.techniques.blocks import CaseLog
from mcproof.wire.process import Child


class Reached(NamedTuple):
    host: Host
    client: Client
    witness: Witness


class Trial:
    """It is also the `Surroundings` of its blocks."""

    def __init__(self, test: Test, estate: Estate, fleet: Fleet, context: Context, seed: int) -> None:
        self.test = test
        self.estate = estate
        self.context = context
        self.seed = seed
        self.intent = Intent(consent=True, phase=Phase.TEST, test=test.id)
        self.shortfalls: list[Shortfall] = []
        #: Each passive `fail`, with the step that drew it.
        self.faults: list[tuple[Step, Finding]] = []
        #: The calls up to the first that failed, and the server of the last of them.
        self.exchanges: list[Exchange] = []
        #: Those that a parallel step sent together with the one before.
        self.overlapping: list[Exchange] = []
        self.host: Host | None = None
        self.stderr = ""
        #: The last call of each of its steps, clean-up aside.
        self.answers: list[tuple[Step, Exchange]] = []
        #: The calls of its blocks that count as coverage, each with its server's name.
        self.exercised: list[tuple[str, Exchange]] = []
        #: From its blocks: what they measured, what they left out, and what they could not put to the test.
        self.measures: dict[str, Json] = {}
        self.remarks: list[str] = []
        self.undecided: list[str] = []
        #: Its failure stands, whatever other trials show.
        self.decisive = False
        #: An earlier test's call ended the server under it, and its own calls are safe to send again.
        self.runs_again = False
        self.captured: dict[str, Json] = {}
        self.witnesses: dict[Host, Witness] = {}
        #: Every call, and whatever else that assertions could see.
        self.calls: list[Exchange] = []
        self.seen: list[Json] = []
        self._fleet = fleet

    @property
    def failed(self) -> bool:
        return bool(self.shortfalls or self.faults)

    def messages(self) -> Iterator[Json]:
        """All that its assertions could see."""
        for exchange in (part for call in (*self.calls, *self.exchanges) for part in (*call.after, call)):
            yield from (exchange.request, exchange.reply, *exchange.messages)
        for witness in self.witnesses.values():
            yield from witness.notifications
        yield from self.seen

    def host_of(self, server: str, identity: str = "") -> Host:
        return self._fleet.host(self.test, server or self.test.server, identity)

    async def arrive(self, host: Host) -> Reached:
        """Raises StartError or NotSent."""
        witness = self.witnesses.get(host)
        if witness is not None:
            # What a server does while it starts again is not this test's doing.
            host.visit.witness = None
        client = await host.client()
        await client.ready()
        if witness is None:
            witness = self.witnesses[host] = Witness(self.test, host.log, host.log.stderr_mark)
        elif witness.log is not host.log:
            witness.log, witness.mark = host.log, 0
        host.visit.witness = witness
        self.host = self.host or host
        return Reached(host, client, witness)

    async def reach(self, server: str = "", identity: str = "") -> Client:
        return (await self.arrive(self.host_of(server, identity))).client

    def process_of(self, server: str = "") -> Child | None:
        return self.host_of(server).process

    def waives(self, rule: Rule, server: str = "") -> bool:
        name = server or self.test.server
        return any(host.visit.waives(rule) for host in self.witnesses if host.plan.name == name)

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        return self.estate.case_log(block, settings)

    async def shared(self, key: Hashable, make: Callable[[], AbstractAsyncContextManager[Any]]) -> Any:
        return await self.estate.shared(key, make)

    async def call(self, written: Mapping[str, Json], server: str = "", identity: str = "") -> Exchange:
        host, client, _ = await self.arrive(self.host_of(server, identity))
        step = replace(step_for(written, host), unlisted=bool(written.get("unlisted")))
        self.calls.append(exchange := await send(step, host, client, self.intent, self.context.variables))
        return exchange
