"""A suite's running servers: one for each server, matrix cell and identity, started when first needed."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcproof.client.client import ProtocolClient
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.handle import ServerHandle
from mcproof.engine.plan import Cell, ServerPlan, Test, merged_settings
from mcproof.engine.results import as_binding
from mcproof.model.catalog import LISTINGS
from mcproof.model.exchange import Death, Exchange, Frame, Kind, Session
from mcproof.model.results import Result, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server
from mcproof.model.text import matches_any
from mcproof.model.values import JsonObject
from mcproof.redaction.results import Redactor
from mcproof.rules.monitor import Monitor
from mcproof.rules.server import SURVIVES
from mcproof.rules.table import RULES
from mcproof.sandbox import with_sandbox
from mcproof.wire.base import Wire
from mcproof.wire.process import Child

_CALLS_KEPT = 4096
_NOTIFICATIONS_KEPT = 10_000


@dataclass
class Observation:
    """A server's notifications, stderr and failures while one test runs."""

    test: Test
    #: The source of the server's stderr, and its length when the test began.
    log: Wire | Child
    mark: int
    faults: list[Finding] = field(default_factory=list)
    notifications: list[JsonObject] = field(default_factory=list)


@dataclass(slots=True)
class AnsweredCall:
    """A test's call that got a reply, kept in case the server dies soon after it."""

    test: Test
    target: str | None
    request: JsonObject
    started: float
    #: The call only reads, so sending it again does no harm.
    repeatable: bool
    #: The server was still alive a moment after the reply.
    is_confirmed: bool = False


class SeenDeath(NamedTuple):
    finding: Finding
    at: float
    #: The calls that the process had answered, oldest first.
    calls: list[AnsweredCall]
    #: The test that it was reported to, if one was running.
    during: Test | None


@dataclass
class CrashHistory:
    """The data needed to trace a server's death to a call that was answered before it."""

    calls: deque[AnsweredCall] = field(default_factory=lambda: deque(maxlen=_CALLS_KEPT))
    deaths: list[SeenDeath] = field(default_factory=list)
    #: The tools, resources and prompts after whose first call the server was watched.
    watched: set[str] = field(default_factory=set)


def only_reads(exchange: Exchange, session: Session) -> bool:
    """Whether the request is known to change nothing on the server."""
    if exchange.method != "tools/call":
        return exchange.method in ("resources/read", "prompts/get", "ping", *LISTINGS)
    tool = session.tool_of(exchange)
    return tool is not None and tool.hint("readOnlyHint") is True


class _SuiteMonitor(Monitor):
    """Also keeps the notifications and the answered calls of the running test."""

    def __init__(self, handle: "SuiteServer") -> None:
        super().__init__(handle.record)
        self._handle = handle

    def frame(self, frame: Frame, session: Session) -> None:
        if frame.kind is Kind.NOTIFICATION:
            self._keep_notification(frame)
        super().frame(frame, session)

    def exchange(self, exchange: Exchange, session: Session) -> None:
        observation = self._handle.observation
        if observation and exchange.intent.test and exchange.reply is not None and self.withheld is None:
            repeatable = only_reads(exchange, session)
            call = AnsweredCall(observation.test, exchange.target, exchange.request, exchange.started, repeatable)
            self._handle.history.calls.append(call)
        super().exchange(exchange, session)

    def death(self, death: Death, session: Session) -> None:
        super().death(death, session)
        self._handle.history.calls.clear()

    def _keep_notification(self, notification: Frame) -> None:
        observation = self._handle.observation
        if observation and len(observation.notifications) < _NOTIFICATIONS_KEPT:
            observation.notifications.append(notification.value)


class _ReplayMonitor(_SuiteMonitor):
    """Reports the recorded findings. The rules are applied afresh only while a technique collects findings."""

    def frame(self, frame: Frame, session: Session) -> None:
        if self.withheld is not None:
            super().frame(frame, session)
        elif frame.kind is Kind.NOTIFICATION:
            self._keep_notification(frame)

    def exchange(self, exchange: Exchange, session: Session) -> None:
        for finding in self._handle.interception.recorded_findings(exchange):
            self.sink(finding, session)
        if self.withheld is not None:
            super().exchange(exchange, session)

    def death(self, death: Death, session: Session) -> None:
        if self.withheld is not None:
            super().death(death, session)


class SuiteServer(ServerHandle):
    """One server of a suite as one identity sees it, or the fresh copy of it that a test asked for.

    A passive rule's failure goes to the running test. Outside a test, it becomes a result of its own.
    """

    def __init__(
        self,
        suite_env: SuiteEnvironment,
        plan: ServerPlan,
        redactor: Redactor,
        changes: JsonObject | None,
        *,
        cell: Cell | None,
        identity: str,
        is_fresh: bool,
        owner: "SuiteServer | None",
        prepare: Callable[[Server], Server],
    ) -> None:
        """For an identity, `owner` is the default identity's server, whose process behind the URL it shares."""
        super().__init__(suite_env.outline(plan, changes), redactor, owner, prepare)
        self.plan = plan
        self.cell = cell
        self.surface = cell.surface if cell else None
        self.identity = identity
        #: The server serves one test alone.
        self.is_fresh = is_fresh
        #: The actions that its surface has listed.
        self.actions: Container[str] = ()
        self.history = CrashHistory()
        self.observation: Observation | None = None
        self._suite_env = suite_env
        self._changes = changes

    @property
    def running(self) -> ProtocolClient | None:
        return self.clients[0] if self.clients else None

    @property
    def revision(self) -> str | None:
        return self.running.session.revision if self.running else None

    @property
    def log(self) -> Wire | Child:
        return self.process.child or self.clients[0].connection.wire

    @property
    def child(self) -> Child | None:
        return self.running.process if self.running else self.process.child

    async def launch(self) -> Server:
        server, context = self._suite_env.describe(self.plan, self._changes)
        server = self._prepare(server) if self._suite_env.starts_servers else server
        return await self._suite_env.start(self.plan, server, context, self.process)

    def adopt(self, launched: Server) -> None:
        if self.owner is not self:
            launched = replace(self._suite_env.describe(self.plan, self._changes)[0], url=launched.url)
        cell = self.cell.label if self.cell else ""
        self.configure(*self._suite_env.intercept(launched, cell, self.identity, fresh=self.is_fresh))

    async def close(self, *, at_once: bool = False) -> None:
        is_down = True
        try:
            is_down = bool(self.clients) and await self.is_down()
        finally:
            await super().close(at_once=at_once or is_down)

    def own_results(self) -> Iterator[Result]:
        """Yield the findings from outside any test, and every warning."""
        for result in self.results(RULES.values(), None):
            result.cell = self.cell.label if self.cell else None
            if self.identity and result.revision is None:
                result.cause, result.message = self.identity, f"as `{self.identity}`: {result.message}"
            yield result

    def observer(self) -> Monitor:
        return _ReplayMonitor(self) if self.interception.replay_wire else _SuiteMonitor(self)

    def waives(self, rule: Rule, test: Test | None = None) -> bool:
        """Whether the suite, the server or the test (by default the running one) waives the rule."""
        test = test or (self.observation.test if self.observation else None)
        return matches_any(rule.id, (*self._suite_env.suite.waive, *self.plan.waive, *(test.waive if test else ())))

    @contextlib.contextmanager
    def observing(self, observation: Observation) -> Iterator[None]:
        """Attribute what the server does during the block to a test."""
        with self.clients[0].findings(self._fails_the_test) as found:
            found += observation.faults
            self.observation, observation.faults = observation, found
            try:
                yield
            finally:
                self.observation = None

    def _fails_the_test(self, finding: Finding, session: Session) -> bool:
        if self.observation is None or self.waives(finding.rule):
            return False
        if fails := self.observation.test.enforces(finding) or as_binding(finding, session).verdict is Verdict.FAIL:
            self.interception.on_finding(finding)
            self._keep_death(finding)
        return fails

    def record(self, finding: Finding, session: Session) -> None:
        is_left_to_the_tracer = self._keep_death(finding) and self.observation is None
        if finding.verdict.is_fail_or_warn:
            self.interception.on_finding(finding)
            if not self.waives(finding.rule) and not is_left_to_the_tracer:
                super().record(finding, session)

    def _keep_death(self, finding: Finding) -> bool:
        """Keep a death if an answered call may have caused it, and return whether so. A lost session is not kept."""
        is_death = finding.rule is SURVIVES and finding.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE)
        if not is_death or not self.history.calls or self.connector.availability.signed_out:
            return False
        during = self.observation.test if self.observation else None
        self.history.deaths.append(SeenDeath(finding, time.perf_counter(), list(self.history.calls), during))
        return True


class ServerPool:
    """Creates the SuiteServer that a test asks for, shares it between tests, and closes it."""

    server_class = SuiteServer

    def __init__(self, suite_env: SuiteEnvironment, redactor: Redactor) -> None:
        #: Every server that was asked for, for the report.
        self.suite_servers: list[SuiteServer] = []
        self._suite_env = suite_env
        self._redactor = redactor
        #: By the server's name, the identity, and the id of a test that has a fresh server.
        self._open: dict[tuple[str, str, int], SuiteServer] = {}

    def prepare(self, server: Server) -> Server:
        """See `ServerHandle`."""
        return with_sandbox(server)

    def plan_of(self, test: Test, server: str) -> ServerPlan:
        in_cell = test.cell is not None and test.cell.server.name == server
        return test.cell.server if test.cell and in_cell else self._suite_env.suite.servers[server]

    def get(self, test: Test, server: str, identity: str = "") -> SuiteServer:
        fresh = test.fresh if server == test.server else None
        key = server, identity, 0 if fresh is None else id(test)
        if key not in self._open:
            plan, owner = self.plan_of(test, server), None
            cell = test.cell if test.cell and plan is test.cell.server else None
            if identity:
                plan = _as_identity(plan, fresh or {}, self._suite_env.suite.identities[identity])
                fresh, owner = None, self.get(test, server) if "url" in plan.settings else None
            self._open[key] = self.server_class(
                self._suite_env,
                plan,
                self._redactor,
                fresh,
                cell=cell,
                identity=identity,
                is_fresh=bool(key[2]),
                owner=owner,
                prepare=self.prepare,
            )
            self.suite_servers.append(self._open[key])
        return self._open[key]

    def in_the_way_of(self, test: Test, servers: set[str]) -> list[SuiteServer]:
        """Return the open servers of other cells, which must close first: two cells may use one port or file."""
        return [
            suite_server
            for (server, _, fresh), suite_server in self._open.items()
            if server in servers
            and not fresh
            and suite_server.cell is not (test.cell if server == test.server else None)
        ]

    def shared(self) -> list[SuiteServer]:
        return [suite_server for key, suite_server in self._open.items() if not key[2]]

    def instances_of(self, suite_server: SuiteServer) -> list[SuiteServer]:
        """The same server as each identity sees it."""
        name, _, fresh = next(key for key, each in self._open.items() if each is suite_server)
        return [each for key, each in self._open.items() if (key[0], key[2]) == (name, fresh)]

    def fresh_for(self, test: Test) -> list[SuiteServer]:
        return [suite_server for key, suite_server in self._open.items() if key[2] == id(test)]

    async def close(self, suite_servers: list[SuiteServer] | None = None, *, at_once: bool = False) -> None:
        suite_servers = list(self._open.values()) if suite_servers is None else suite_servers
        self._open = {
            key: suite_server for key, suite_server in self._open.items() if suite_server not in suite_servers
        }
        try:
            # Identities disconnect first, while the process that they share is still running.
            await asyncio.gather(
                *(suite_server.close(at_once=at_once) for suite_server in suite_servers if suite_server.identity)
            )
        finally:
            await asyncio.gather(
                *(suite_server.close(at_once=at_once) for suite_server in suite_servers if not suite_server.identity)
            )


def _as_identity(plan: ServerPlan, fresh: JsonObject, identity: JsonObject) -> ServerPlan:
    """Return the plan with an identity's headers (HTTP) or process settings (stdio), less the server's credentials."""
    settings = merged_settings(plan.settings, fresh)
    settings.pop("auth", None)
    settings["headers"] = {k: v for k, v in settings["headers"].items() if k.lower() != "authorization"}
    wanted = ("headers", "auth") if "url" in settings else ("env", "args")
    own = {key: value for key, value in identity.items() if key in wanted}
    if "args" in own:
        own["args"] = [*settings.get("args", ()), *own["args"]]
    return replace(plan, settings=merged_settings(settings, own))
