"""Turns traffic into recording lines, and records all that a suite's tests receive."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from mcproof.engine.context import CaseLog
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.hooks import RecordableTest
from mcproof.engine.plan import ServerPlan, Step, Suite, Test
from mcproof.expect.assertions import AssertionContext
from mcproof.expect.targets import Facts
from mcproof.features.recording import observations
from mcproof.features.recording.cases import RecordingCaseLog
from mcproof.features.recording.format import ENDINGS, SESSION_HEADER, Line, Section, message_of, outcome_of, own_params
from mcproof.features.recording.observations import RAISED, SectionHeads, is_routine, server_fields_of
from mcproof.model.exchange import Exchange, Frame, Kind, Outcome, Phase, Session
from mcproof.model.protocol import ACKNOWLEDGED, LISTEN, MODERN
from mcproof.model.results import Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object, map_leaves
from mcproof.wire.base import Interception
from mcproof.wire.http_json import http_of
from mcproof.wire.process import ServerProcess

#: A server may log without end.
_MOST_MESSAGES = 10_000
_MOST_FINDINGS = 20
_STDERR_KEPT = 6000


class Recorder(ABC):
    """A Tap that turns one connection's traffic into lines. It does no I/O: a subclass stores them."""

    def __init__(self, server_fields: JsonObject) -> None:
        """`server_fields` has the members that name the server."""
        self.server_fields = server_fields
        self._pending: dict[Exchange, Line] = {}
        self._server_requests: dict[str, JsonObject] = {}

    @abstractmethod
    def _begin(self, exchange: Exchange, line: Line) -> None:
        """Store a new line, which is filled in until its exchange ends."""

    @abstractmethod
    def _on_unrelated_message(self, message: JsonObject) -> None:
        """Store a message of the server's that belongs to no request in flight."""

    def sent(self, exchange: Exchange) -> None:
        line = self._pending[exchange] = {**self.server_fields, "method": exchange.method}
        if (params := own_params(exchange.method, exchange.request.get("params"))) is not None:
            line["params"] = params
        if exchange.is_notification:
            line["notification"] = True
        self._begin(exchange, line)

    def opened(self, opening: Exchange, session: Session) -> None:
        return

    def closed(self, how: str) -> None:
        for line in self._pending.values():
            line["closed"] = how

    def received(self, frame: Frame) -> None:
        message = message_of(frame.value)
        if frame.kind is Kind.REQUEST:
            self._server_requests[compact(frame.value["id"])] = message
        line = self._pending.get(frame.exchange) if frame.exchange else None
        # A subscription's notifications are kept with the calls that caused them.
        if line is not None and line["method"] == LISTEN and message["method"] != ACKNOWLEDGED:
            line = next((line for line in reversed(self._pending.values()) if line["method"] != LISTEN), None)
        if line is None or line.get("notification") or line.get("routine"):
            self._on_unrelated_message(message)
        else:
            add_message(line, "before", message)

    def answered(self, answer: JsonObject) -> None:
        if (question := self._server_requests.pop(compact(answer.get("id")), None)) is not None:
            question["answer"] = outcome_of(answer)

    def ended(self, exchange: Exchange) -> None:
        line = self._pending.pop(exchange)
        if exchange.reply is not None:
            line |= outcome_of(exchange.reply) or {"result": None}
        elif not exchange.is_notification or exchange.outcome is Outcome.DROPPED:
            line["ended"] = ENDINGS[exchange.outcome]
            line |= {"trouble": exchange.trouble} if exchange.outcome is Outcome.DROPPED else {}
        if exchange.http is not None:
            line["http"] = http_of(exchange.http, with_body=exchange.http_refused and exchange.reply is None)


def add_message(line: Line, when: str, message: JsonObject) -> None:
    if len(messages := line.setdefault(when, [])) < _MOST_MESSAGES:
        messages.append(message)


def mark_opening(line: Line, opening: Exchange, session: Session) -> None:
    line |= {"transport": session.transport.value, "revision": session.revision}
    if opening.http is not None and SESSION_HEADER in opening.http.headers:
        line["session"] = True


def add_finding(line: Line, finding: Finding) -> None:
    """Store a finding, since a replay cannot judge again: the rules need bytes and timing that a line lacks."""
    kept: JsonObject = {"rule": finding.rule.id, "verdict": finding.verdict.value, "message": finding.message}
    logged = finding.stderr or (finding.exchange.stderr if finding.exchange else "")
    stderr = logged[-_STDERR_KEPT:] if finding.verdict is Verdict.FAIL else ""
    optional = {"cause": finding.cause, "fix": finding.fix, "sdk": finding.sdk, "stderr": stderr}
    kept |= {name: value for name, value in optional.items() if value}
    kept["subject"] = finding.reported_subject or ""
    if kept not in (findings := line.setdefault("findings", [])) and len(findings) < _MOST_FINDINGS:
        findings.append(kept)


@dataclass(eq=False)
class RecordedTest:
    """One run of one test, unmasked."""

    test: Test | None
    section: Section
    result: Result | None = None
    is_over: bool = False
    #: The test reached a server, or made a request of something else.
    has_traffic: bool = False
    #: Its calls that have not ended.
    in_flight: dict[Exchange, Line] = field(default_factory=dict)
    case_logs: list[RecordingCaseLog] = field(default_factory=list)


_RECORDED_TEST: ContextVar[RecordedTest | None] = ContextVar("recorded_test", default=None)


class _ServerRecorder(Recorder):
    """Records one server's connections, which come one after another or, in a technique, side by side."""

    def __init__(self, server_fields: JsonObject, outside_tests: RecordedTest) -> None:
        super().__init__(server_fields)
        self._outside_tests = self._test_record = outside_tests
        #: Where messages and findings go that belong to no call in flight.
        self._latest: tuple[Line, RecordedTest] | None = None
        self._opening: Line | None = None
        self._lines: dict[Exchange, tuple[Line, RecordedTest]] = {}

    def _begin(self, exchange: Exchange, line: Line) -> None:
        test_record = _RECORDED_TEST.get() or self._outside_tests
        if test_record is not self._test_record:
            self._test_record, self._lines = test_record, {}
        if "skip" in test_record.section.head and not is_routine(exchange):
            return
        self._lines[exchange] = line, test_record
        if exchange.intent.phase in (Phase.START, Phase.ERA):
            # How the revision was found out depends on how fast the server started. Only the outcome is kept.
            line["routine"] = True
            return
        if is_routine(exchange):
            line["routine"] = True
        else:
            self._latest = line, test_record
        if not line.get("routine") and not exchange.is_notification and exchange.method != LISTEN:
            test_record.in_flight[exchange] = line
            for each in test_record.in_flight.values() if len(test_record.in_flight) > 1 else ():
                each["together"] = True
        test_record.section.lines.append(line)

    def ended(self, exchange: Exchange) -> None:
        super().ended(exchange)
        if exchange in self._lines:
            self._lines[exchange][1].in_flight.pop(exchange, None)

    def opened(self, opening: Exchange, session: Session) -> None:
        test_record = _RECORDED_TEST.get() or self._outside_tests
        # A server that lacks `server/discover` has had one made up for it.
        made_up = {"result": {"supportedVersions": [MODERN], **as_object(opening.result)}}
        line = (
            self._lines[opening][0]
            if opening in self._lines
            else {**self.server_fields, "method": opening.method, **made_up}
        )
        mark_opening(line, opening, session)
        line.pop("routine", None)
        self._opening = self._opening or line
        self._latest = line, test_record
        test_record.section.lines.append(line)

    def _on_unrelated_message(self, message: JsonObject) -> None:
        if self._latest is not None and not self._latest[1].is_over:
            add_message(self._latest[0], "after", message)

    def closed(self, how: str) -> None:
        if not self._pending and self._latest is not None and "revision" not in self._latest[0]:
            self._latest[0]["closed"] = how
        super().closed(how)

    def note(self, finding: Finding) -> None:
        exchange = finding.exchange
        at = self._lines.get(exchange) if exchange and exchange.intent.phase not in (Phase.START, Phase.ERA) else None
        line = next(
            (line for line, test_record in filter(None, (at, self._latest)) if not test_record.is_over), self._opening
        )
        if line is not None:
            add_finding(line, finding)


class RecordingEnvironment(SuiteEnvironment):
    """Runs a suite live, and records its tests."""

    repeats_calls = False

    def __init__(self, suite: Suite, overrides: Mapping[str, Json], name: str) -> None:
        super().__init__(suite, overrides)
        self.name = name
        self.test_records: list[RecordedTest] = []
        #: The requests made outside any test.
        self.outside_tests = RecordedTest(None, Section({}))
        self.captured_secrets: dict[str, str] = {}
        self.ports: list[int] = []
        self.heads = SectionHeads(self, name)
        self.outside = self._ask

    @property
    def _test_record(self) -> RecordedTest:
        return _RECORDED_TEST.get() or self.outside_tests

    async def start(
        self, plan: ServerPlan, server: Server, context: AssertionContext, process: ServerProcess
    ) -> Server:
        self.ports += [context.variables["port"]] if f":{context.variables['port']}" in (server.url or "") else []
        return await super().start(plan, server, context, process)

    def intercept(self, server: Server, cell: str, identity: str, *, fresh: bool) -> tuple[Server, Interception]:
        recorder = _ServerRecorder(server_fields_of(server.name or "", cell, identity, fresh=fresh), self.outside_tests)
        return server, Interception(tap=recorder, on_finding=recorder.note)

    @contextmanager
    def running(self, test_run: RecordableTest, result: Result) -> Iterator[None]:
        head, test = self.heads.next_of(test_run.test), test_run.test
        head |= {"apart": setting} if (setting := observations.setting_of(test)) else {}
        head |= {"skip": reason} if (reason := observations.why_unreplayable(test)) else {}
        self.test_records.append(test_record := RecordedTest(test, Section(head), result))
        before = _RECORDED_TEST.set(test_record)
        try:
            yield
        finally:
            _RECORDED_TEST.reset(before)
            for log in test_record.case_logs:
                log.finish()
            test_record.is_over = True
            test_record.has_traffic = bool(test_record.section.lines or test_run.has_connected)
            self.captured_secrets |= self.secrets(test_run.captured).names if test_run.captured else {}

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        self._test_record.case_logs.append(log := RecordingCaseLog(self._test_record.section, block, settings))
        return log

    def mark(self) -> int:
        return len(self._test_record.section.lines)

    def forget_since(self, mark: int) -> None:
        lines = self._test_record.section.lines
        lines[mark:] = [line for line in lines[mark:] if line.get("routine") or "revision" in line]

    def looked_at(self, step: Step, facts: Facts) -> Facts:
        test_record, watched = self._test_record, dict(facts)
        for request in observations.requests_of(step, test_record.test) if test_record.test else ():
            if request["target"] in facts:
                line = {"outside": observations.KIND, "request": request}
                watched[request["target"]] = partial(_record_fact, facts[request["target"]], line, test_record.section)
        return watched

    async def _ask(self, kind: str, request: Json, live: Callable[[], Awaitable[Json]], /) -> Json:
        # A caller may go on adding to what it has passed, as to a conversation.
        line = {"outside": kind, "request": map_leaves(request, lambda leaf: leaf)}
        self._test_record.section.lines.append(line)
        try:
            response = await live()
        except tuple(RAISED.values()) as error:
            line["raised"] = next(word for word, kind_ in RAISED.items() if isinstance(error, kind_))
            line["trouble"] = str(error)
            raise
        line["response"] = map_leaves(response, lambda leaf: leaf)
        return response


def _record_fact(fact: Callable[[], Json], line: Line, section: Section) -> Json:
    """Return the fact, and record it. A later reading replaces this one, since the last decides the step."""
    value = fact()
    if "response" not in line:
        section.lines.append(line)
    line["response"] = observations.narrowed(line["request"], value)
    return value
