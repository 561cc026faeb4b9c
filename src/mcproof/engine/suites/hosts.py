"""A suite's servers while it runs: each is started when first needed, and then reused."""

import contextlib
import time
from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from mcproof.client.client import Client
from mcproof.engine.ledger import as_binding
from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.plan import Cell, ServerPlan, Test
from mcproof.engine.visit import Visit
from mcproof.model.catalog import LISTINGS, TOOLS
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Death, Exchange, Frame, Kind, Session
from mcproof.model.results import Result, ServerSummary, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server
from mcproof.model.values import JsonObject
from mcproof.redaction.results import Redactor
from mcproof.rules.monitor import Monitor
from mcproof.rules.server import SURVIVES
from mcproof.rules.table import RULES
from mcproof.wire.base import NotRecorded, ReplayedServer, TappedServer, Wire
from mcproof.wire.process import Child

_CALLS_KEPT = 4096
_NOTIFICATIONS_KEPT = 10_000


@dataclass
class Witness:
    """What a server does while one test runs."""

    test: Test
    #: Where its stderr comes from, and how much of it there had been when the test began.
    log: Wire | Child
    mark: int
    faults: list[Finding] = field(default_factory=list)
    notifications: list[JsonObject] = field(default_factory=list)


@dataclass(slots=True)
class AnsweredCall:
    test: Test
    target: str | None
    request: JsonObject
    started: float
    #: It only reads, so sending it again does no harm.
    repeatable: bool
    #: The server was seen to live for a moment after it.
    is_confirmed: bool = False


class SeenDeath(NamedTuple):
    finding: Finding
    at: float
    #: What the process had answered before, oldest first.
    calls: list[AnsweredCall]
    #: The test that it was reported to, if one was running.
    during: Test | None


@dataclass
class History:
    """What it takes to trace a server's death to a call that was answered before it."""

    calls: deque[AnsweredCall] = field(default_factory=lambda: deque(maxlen=_CALLS_KEPT))
    deaths: list[SeenDeath] = field(default_factory=list)
    #: The tools, resources and prompts after whose first call the server was watched.
    watched: set[str] = field(default_factory=set)


def only_reads(exchange: Exchange, session: Session) -> bool:
    if exchange.method != "tools/call":
        return exchange.method in ("resources/read", "prompts/get", "ping", *LISTINGS)
    tool = session.tool_of(exchange)
    return tool is not None and tool.hint("readOnlyHint") is True


class _Listener(Monitor):
    def __init__(self, visit: "SuiteVisit") -> None:
        super().__init__(visit.record)
        self._visit = visit

    def frame(self, frame: Frame, session: Session) -> None:
        if frame.kind is Kind.NOTIFICATION:
            self._hear(frame)
        super().frame(frame, session)

    def exchange(self, exchange: Exchange, session: Session) -> None:
        witness = self._visit.witness
        if witness and exchange.intent.test and exchange.reply is not None and self._diverted is None:
            repeatable = only_reads(exchange, session)
            call = AnsweredCall(witness.test, exchange.target, exchange.request, exchange.started, repeatable)
            self._visit.history.calls.append(call)
        super().exchange(exchange, session)

    def death(self, death: Death, session: Session) -> None:
        super().death(death, session)
        self._visit.history.calls.clear()

    def _hear(self, notification: Frame) -> None:
        witness = self._visit.witness
        if witness and len(witness.notifications) < _NOTIFICATIONS_KEPT:
            witness.notifications.append(notification.value)


class _Recaller(_Listener):
    """In a replay the rules' findings are those that were recorded. They judge only for a technique that asks."""

    def __init__(self, visit: "SuiteVisit", server: ReplayedServer) -> None:
        super().__init__(visit)
        self._findings_of = server.findings_of

    def frame(self, frame: Frame, session: Session) -> None:
        if self._diverted is not None:
            super().frame(frame, session)
        elif frame.kind is Kind.NOTIFICATION:
            self._hear(frame)

    def exchange(self, exchange: Exchange, session: Session) -> None:
        for finding in self._findings_of(exchange):
            self.sink(finding, session)
        if self._diverted is not None:
            super().exchange(exchange, session)

    def death(self, death: Death, session: Session) -> None:
        if self._diverted is not None:
            super().death(death, session)


class SuiteVisit(Visit):
    """A passive `fail` goes to the test that is running. With none, as at start-up, it goes to the ledger."""

    def __init__(self, server: Server, redactor: Redactor, waive: tuple[str, ...], history: History) -> None:
        self.server = server
        self.history = history
        super().__init__(server, redactor)
        self.witness: Witness | None = None
        self._waive = waive

    def observer(self) -> Monitor:
        return _Recaller(self, self.server) if isinstance(self.server, ReplayedServer) else _Listener(self)

    def waives(self, rule: Rule, test: Test | None = None) -> bool:
        test = test or (self.witness.test if self.witness else None)
        waived = (*self._waive, *(test.waive if test else ()))
        return any(fnmatchcase(rule.id, glob) for glob in waived)

    def record(self, finding: Finding, session: Session) -> None:
        if finding.verdict is Verdict.PASS:
            return
        is_traced = finding.rule is SURVIVES and self._keep_death(finding)
        if not finding.verdict.is_finding:
            return
        if isinstance(self.server, TappedServer):
            self.server.on_finding(finding)
        if self.waives(finding.rule) or (is_traced and self.witness is None):
            return
        enforce = self.witness.test.enforce if self.witness else ()
        enforced = any(fnmatchcase(finding.rule.id, glob) for glob in enforce)
        if self.witness is None or not (enforced or as_binding(finding, session).verdict is Verdict.FAIL):
            super().record(finding, session)
        elif len(self.witness.faults) < 100 or all(known.rule is not finding.rule for known in self.witness.faults):
            self.witness.faults.append(finding)

    def _keep_death(self, finding: Finding) -> bool:
        """Returns whether an answered call may have caused it. A lost session, which is a warning, is not traced."""
        if not self.history.calls or finding.verdict is Verdict.WARN or self.dialer.signed_out:
            return False
        during = self.witness.test if self.witness else None
        self.history.deaths.append(SeenDeath(finding, time.perf_counter(), list(self.history.calls), during))
        return True


class Host:
    """One server of a suite as one identity sees it, or the fresh copy of it that a test asked for."""

    def __init__(
        self,
        estate: Estate,
        plan: ServerPlan,
        redactor: Redactor,
        changes: JsonObject | None = None,
        *,
        cell: Cell | None = None,
        identity: str = "",
        owner: "Host | None" = None,
    ) -> None:
        """The `owner` has the process behind the URL, which its identities share."""
        self.cell = cell
        self.surface = cell.surface if cell else None
        self.identity = identity
        self.plan = plan
        #: It serves one test alone.
        self.is_fresh = False
        #: What its surface has listed.
        self.actions: Container[str] = ()
        self.history = History()
        self._estate = estate
        self._redactor = redactor
        self._changes = changes
        self._owner = owner or self
        self._sharers: list[Host] = owner._sharers if owner else []
        self._sharers.append(self)
        self._launched: Server | None = None
        self._dialled: Server | None = None
        self._visits: list[SuiteVisit] = []
        self._child: Child | None = None
        #: The command has exited, and the server that it launched lives on.
        self._detached = False

    @property
    def visit(self) -> SuiteVisit:
        return self._visits[-1]

    @property
    def revision(self) -> str | None:
        return self.running.session.revision if self.running else None

    @property
    def running(self) -> Client | None:
        return self.visit.clients[0] if self._visits and self.visit.clients else None

    @property
    def log(self) -> Wire | Child:
        return self._owner._child or self.visit.clients[0].connection.wire

    @property
    def process(self) -> Child | None:
        return self._owner._child or (getattr(self.log, "child", None) if self.running else None)

    async def client(self) -> Client:
        """Raises StartError, and at once if it has failed to start before."""
        if self._visits and self.visit.start_error is not None:
            raise self.visit.start_error
        if await self._is_down():
            await self._owner._end_process()
        if self.running is not None and self._dialled is self._owner._launched:
            return self.running
        try:
            server = self._dialled = await self._owner._launch()
            if self._owner is not self:
                server = replace(self._estate.describe(self.plan, self._changes)[0], url=server.url)
        except StartError as error:
            self._begin(self._estate.outline(self.plan, self._changes)).start_error = error
            raise
        server = self._estate.dialled(server, self.cell.label if self.cell else "", self.identity, fresh=self.is_fresh)
        client = await self._begin(server).connect()
        if client.session.offers("tools"):
            # A host that was recorded through the proxy need not have asked.
            with contextlib.suppress(NotRecorded):
                await client.load(TOOLS)
        return client

    async def _launch(self) -> Server:
        if self._launched is None:
            self._launched, self._child = await self._estate.launch(self.plan, self._changes)
        return self._launched

    async def _is_down(self) -> bool:
        """Whether a server that we started behind a URL needs a new process. Over stdio, the client sees to that."""
        owner = self._owner
        if owner._child is None:
            return False
        clients = [host.running for host in self._sharers if host.running and host._dialled is owner._launched]
        if owner._child.exited.done() and not owner._detached and not any(c.connection.ended_by for c in clients):
            # It ended with no call in flight, so nothing has reported that yet.
            with contextlib.suppress(NotSent):
                owner._detached = not clients or await clients[0].confirm_alive(again=True)
        for client in (client for client in clients if client.connection.ended_by):
            # The crash or the hang has its finding, and is no reason to give up on the run.
            client.dialer.lost = None
        return any(client.connection.ended_by for client in clients)

    async def _end_process(self) -> None:
        try:
            for host in self._sharers:
                if host._visits:
                    await host.visit.close(at_once=True)
        finally:
            await self._stop_child()

    async def _stop_child(self) -> None:
        child, self._child, self._launched, self._detached = self._child, None, None, False
        if child is not None:
            await child.stop(0)

    def _begin(self, server: Server) -> SuiteVisit:
        visit = SuiteVisit(server, self._redactor, (*self._estate.suite.waive, *self.plan.waive), self.history)
        self._visits.append(visit)
        return visit

    async def close(self, *, at_once: bool = False) -> None:
        try:
            if self._visits:
                await self.visit.close(at_once=await self._is_down() or at_once)
        finally:
            await self._stop_child()

    def summaries(self) -> Iterator[ServerSummary]:
        return (summary for visit in self._visits for summary in visit.summaries())

    def results(self) -> Iterator[Result]:
        """What the rules found outside any test, and every warning."""
        for visit in self._visits:
            for result in visit.results(list(RULES.values()), None):
                result.cell = self.cell.label if self.cell else None
                if self.identity and visit.start_error is not None:
                    result.cause, result.message = self.identity, f"as `{self.identity}`: {result.message}"
                yield result
