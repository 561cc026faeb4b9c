"""Replays a suite: a recording answers in the place of servers, stubs and commands."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath

from mcproof.engine.context import CaseLog
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.hooks import RecordableTest
from mcproof.engine.plan import ServerPlan, Step, Suite, Test, flattened
from mcproof.expect.assertions import AssertionContext
from mcproof.expect.targets import Facts
from mcproof.features.recording import observations
from mcproof.features.recording.cases import ReplayCaseLog
from mcproof.features.recording.format import (
    INITIALIZED,
    OPENINGS,
    OUTCOME_OF_ENDING,
    Line,
    Section,
    key_of,
    opening_among,
    outcome_of,
    own_params,
)
from mcproof.features.recording.masking import Aliases
from mcproof.features.recording.matching import Playback, ReplayCursor, fits, never_recorded
from mcproof.features.recording.observations import RAISED, SectionHeads, aliases_of, is_routine, server_fields_of
from mcproof.features.recording.player import LinePlayer
from mcproof.model.errors import Skipped
from mcproof.model.exchange import Exchange, Frame, Kind, Outcome, Phase
from mcproof.model.protocol import LISTEN
from mcproof.model.results import Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Auth, Server, Transport
from mcproof.model.text import quote, series
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.rules import RULES
from mcproof.wire.base import Interception, NotRecorded, Receiver, Wire
from mcproof.wire.framing import decode, encode
from mcproof.wire.http_json import http_reply
from mcproof.wire.process import ServerProcess

_RECORD_AGAIN = "Record it again"
_NO_LIMIT = 10**9


@dataclass
class ReplayedTest:
    """One run of one test."""

    cursor: ReplayCursor
    test_run: RecordableTest | None = None
    #: How the test has departed from the recording since its last step, and whether that ever failed it.
    strays: list[str] = field(default_factory=list)
    has_strayed: bool = False
    #: The line that answered each of its own calls.
    lines: dict[Exchange, Line] = field(default_factory=dict)


_REPLAY: ContextVar[ReplayedTest | None] = ContextVar("replay", default=None)


class _RecordedAnswers:
    """Finds the recorded answers of one server."""

    def __init__(self, server_fields: JsonObject, opening: Line, outside_tests: ReplayedTest) -> None:
        self._server_fields = server_fields
        self.opening = opening
        self._outside_tests = outside_tests
        self._findings: dict[Exchange, list[JsonObject]] = {}
        self._reported: set[int] = set()

    def line_for(self, exchange: Exchange) -> Line:
        """Returns the recorded line that answers the request. Raises NotRecorded."""
        replay = _REPLAY.get() or self._outside_tests
        asked = {**self._server_fields, "method": exchange.method}
        asked["params"] = own_params(exchange.method, exchange.request.get("params"))
        if not is_routine(exchange):
            line = replay.lines[exchange] = _recorded_answer(replay, asked)
        elif found := replay.cursor.routine(asked):
            line = found
        elif exchange.intent.phase is Phase.LIVENESS or exchange.is_notification:
            line = {} if exchange.is_notification else {"result": {}}
        else:
            raise NotRecorded(never_recorded(asked, ()))
        if "findings" in line and not (is_routine(exchange) and id(line) in self._reported):
            self._reported.add(id(line))
            self._findings[exchange] = line["findings"]
        return line

    def report_unrecorded(self, how: str) -> None:
        """Reports that the client did something unrecorded which belongs to no one exchange."""
        (_REPLAY.get() or self._outside_tests).strays.append(how)

    def findings_of(self, exchange: Exchange) -> Iterator[Finding]:
        kept = self._findings.pop(exchange, ())
        opens = exchange.intent.phase is Phase.START and id(self.opening) not in self._reported
        if opens:
            self._reported.add(id(self.opening))
            kept = self.opening.get("findings", ())
        for each in kept:
            # A later release of ours may have dropped the rule.
            if rule := RULES.get(each["rule"]):
                rest = {key: each[key] for key in ("cause", "subject", "sdk", "fix", "stderr") if key in each}
                yield Finding(rule, Verdict(each["verdict"]), each["message"], None if opens else exchange, **rest)


class ReplayEnvironment(SuiteEnvironment):
    repeats_calls = waits = starts_servers = False

    def __init__(self, suite: Suite, overrides: Mapping[str, Json], sections: list[Section], name: str) -> None:
        super().__init__(suite, overrides)
        #: Report what the passive rules found when the recording was made.
        self.with_findings = True
        #: Replacement lines, by the `id` of the line that each replaces.
        self.altered: dict[int, Line] = {}
        #: Called for each run of a test as it ends, with its section's head.
        self.on_run: Callable[[JsonObject, ReplayedTest, Result], None] = lambda *_: None
        self.aliases = Aliases()
        self.outside = self._ask
        self._name = _name_in(sections, name)
        self._sections = sections
        self._heads = SectionHeads(self, self._name)

    @property
    def _replay(self) -> ReplayedTest:
        return _REPLAY.get() or self._outside_tests

    async def _set_up_all(self) -> None:
        """Load the recording instead of running set-up. The stubs get placeholder addresses."""
        ports = enumerate(self.suite.stubs, 1)
        self.variables["stubs"] = {name: {"url": f"http://127.0.0.1:{port}", "port": port} for port, name in ports}
        suite_head = next((s.head for s in self._sections if s.key[:2] == (self._name, None)), {})
        self.variables |= aliases_of(self, self.secrets().names).reveal(suite_head.get("variables", {}))
        self._learn_secrets()
        self.aliases = aliases_of(self, self.secrets().names)
        self._load()

    def _load(self) -> None:
        reveal = self.aliases.reveal
        sections = [Section(each.head, each.lines) for each in self._sections]
        # Another suite's lines serve only a suite that has none, as after it was renamed.
        own = [section for section in sections if section.head.get("suite", self._name) == self._name]
        sections = own if any("suite" in section.head for section in own) else sections
        names = {line["server"] for section in sections for line in section.lines if "method" in line}
        rename = {"server": next(iter(self.suite.servers))} if len(names) == len(self.suite.servers) == 1 else {}
        for section in sections:
            section.head = {
                **reveal(section.head),
                **{k: section.head[k] for k in ("suite", "test") if k in section.head},
            }
            section.lines = [reveal(line) | (rename if "method" in line else {}) for line in section.lines]
        self._by_key = {section.key: section for section in sections if "test" in section.head}
        tests = {key_of(self._heads.of(test))[:2] for test in self.suite.tests}
        orphans = [s for s in sections if "proxy" in s.head or ("test" in s.head and s.key[:2] not in tests)]
        self._playback = Playback(sections, orphans)
        self._outside_tests = ReplayedTest(ReplayCursor(self._playback, None, may_borrow=False, may_repeat=False))

    async def start(
        self, plan: ServerPlan, server: Server, context: AssertionContext, process: ServerProcess
    ) -> Server:
        return server

    def intercept(self, server: Server, cell: str, identity: str, *, fresh: bool) -> tuple[Server, Interception]:
        server_fields = server_fields_of(server.name or "", cell, identity, fresh=fresh)
        replay = self._replay
        own = replay.cursor.section.lines if fresh and replay.cursor.section else self._playback.index.lines
        lines = [
            line
            for line in own
            if "method" in line and [line["server"], line.get("as")] == [*server_fields.values(), None][:2]
        ]
        if not lines:
            known = dict.fromkeys(_label(line) for line in self._playback.index.lines if "method" in line)
            has = f" It has {series(list(known))}." if known else ""
            raise NotRecorded(f"the server {_label(server_fields)} was never recorded{' for this test' * fresh}.{has}")
        opening = opening_among(lines)
        if server.protocol not in (None, opening["revision"]):
            raise NotRecorded(
                f"the server {_label(server_fields)} was recorded in {opening['revision']}, not {server.protocol}"
            )
        source = _RecordedAnswers(server_fields, opening, self._outside_tests)
        policy = replace(server.policy, max_calls=_NO_LIMIT, rate=_NO_LIMIT)
        transport, revision = Transport(opening["transport"]), opening["revision"]
        return replace(server, transport=transport, protocol=revision, auth=Auth(), policy=policy), Interception(
            replay_wire=partial(ReplayWire, source),
            recorded_findings=source.findings_of if self.with_findings else lambda _: (),
        )

    @contextmanager
    def running(self, test_run: RecordableTest, result: Result) -> Iterator[None]:
        head = self._heads.next_of(test_run.test)
        replay = ReplayedTest(self._cursor_for(test_run.test, head), test_run)
        replay.cursor.altered = self.altered
        if replay.cursor.section is not None:
            test_run.assertion_context.variables |= replay.cursor.section.head.get("variables", {})
        before = _REPLAY.set(replay)
        try:
            yield
        finally:
            _REPLAY.reset(before)
            self.on_run(head, replay, result)

    def _cursor_for(self, test: Test, head: JsonObject) -> ReplayCursor:
        """Raises Skipped."""
        first, section = self._by_key.get(key_of(self._heads.of(test))), self._by_key.get(key_of(head))
        setting = observations.setting_of(test)
        if reason := observations.why_unreplayable(test) or (first.head.get("skip") if first else ""):
            raise Skipped(f"not replayed: {reason}")
        if section is not None and not fits(section.head.get("apart", {}), setting):
            raise Skipped(f"not replayed: its `fresh` or `stubs` are not those that were recorded. {_RECORD_AGAIN}")
        has_blocks = any(step.blocks for step in flattened(test.steps))
        return ReplayCursor(self._playback, section, may_borrow=not setting and not test.trials, may_repeat=has_blocks)

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        return ReplayCaseLog(self._replay.cursor, block, settings)

    def strays(self, *, excused: bool) -> list[str]:
        replay = self._replay
        strays, replay.strays = replay.strays, []
        if strays and not excused and replay.test_run is not None:
            replay.has_strayed = replay.test_run.decisive = True
        return strays

    def looked_at(self, step: Step, facts: Facts) -> Facts:
        replay, replayed = self._replay, dict(facts)
        for request in observations.requests_of(step, replay.test_run.test) if replay.test_run else ():
            line = replay.cursor.seen({"outside": observations.KIND, "request": request})
            # Notifications are also in the lines of the calls.
            if (root := request["target"]) in facts and (line is not None or root != "notifications"):
                replayed[root] = partial(_as_seen, root, facts[root], line)
        return replayed

    async def _ask(self, kind: str, request: Json, live: Callable[[], Awaitable[Json]], /) -> Json:
        line = _recorded_answer(self._replay, {"outside": kind, "request": request})
        if raised := RAISED.get(line.get("raised", "")):
            raise raised(line.get("trouble", ""))
        return copy.deepcopy(line.get("response"))


def _recorded_answer(replay: ReplayedTest, asked: Line) -> Line:
    """Return the line for a call. NotRecorded is also noted for the step, as a technique may blame the server."""
    try:
        return replay.cursor.call(asked)
    except NotRecorded as error:
        replay.strays.append(str(error))
        if replay.test_run is not None:
            # The message quotes it, so `--redact` has to see it.
            replay.test_run.seen.append(asked)
        raise


def _as_seen(root: str, fact: Callable[[], Json], line: Line | None) -> Json:
    live = fact()
    if line is None:
        what = "those headers" if root == "http" else f"`{root}`"
        raise Skipped(f"not replayed: this step did not look at {what} when it was recorded. {_RECORD_AGAIN}")
    if root != "http":
        return line.get("response")
    return {**live, "headers": {**live["headers"], **as_object(as_object(line.get("response")).get("headers"))}}


def _label(server_fields: JsonObject) -> str:
    return f"`{server_fields['server']}`" + (f" ({server_fields['as']})" if "as" in server_fields else "")


def _name_in(sections: list[Section], name: str) -> str:
    """Return the suite's name in the recording. If the recording was moved, match by the file name."""
    known = {section.head["suite"] for section in sections if "suite" in section.head}
    alike = [other for other in known if PurePosixPath(other).name == PurePosixPath(name).name]
    return str(alike[0]) if name not in known and len(alike) == 1 else name


class ReplayWire(Wire):
    """A recording in place of a server. A call that timed out does so at once."""

    def __init__(self, source: _RecordedAnswers) -> None:
        self.transport = Transport(source.opening["transport"])
        self._opening = source.opening
        self._source = source
        self._player = LinePlayer()

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver

    async def close(self, *, at_once: bool = False) -> None:
        return

    async def delivered(self, exchange: Exchange, timeout: float) -> None:
        await asyncio.sleep(0)

    @property
    def session_id(self) -> str | None:
        return "recorded" if self._opening.get("session") else None

    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        """Raises NotRecorded."""
        if exchange is None:
            self._player.answer = outcome_of(decode(data).value)
            return
        if exchange.method == LISTEN:
            self._player.subscription = exchange.request.get("id")
        asyncio.get_running_loop().call_soon(self._play, exchange, self._line_for(exchange))

    def _line_for(self, exchange: Exchange) -> Line:
        if exchange.intent.phase not in (Phase.START, Phase.ERA):
            return self._source.line_for(exchange)
        # The messages that followed a handshake must wait for `notifications/initialized`.
        opening, waits = self._opening, self._opening["method"] == "initialize"
        if exchange.method == INITIALIZED:
            return {"notification": True, "after": opening.get("after")}
        return {**opening, "after": None} if waits and exchange.method in OPENINGS else opening

    def _play(self, exchange: Exchange, line: Line) -> None:
        if "http" in line:
            exchange.http = http_reply(line["http"])
        # Our client answers each request of the server's as it is delivered, so the player never has to wait.
        for _ in self._player.play(line, exchange.request, _ToReceiver(self._receiver, exchange, self._source)):
            pass


@dataclass
class _ToReceiver:
    """The player's output for one exchange."""

    receiver: Receiver
    exchange: Exchange
    source: _RecordedAnswers

    def send(self, message: JsonObject) -> None:
        self._deliver(message, self.exchange)

    def wrong_answer(self, method: str, recorded: JsonObject, given: JsonObject) -> None:
        self.source.report_unrecorded(
            f"this answer to `{method}` was never recorded: {quote(given)}. The one that was: {quote(recorded)}"
        )

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        if response is not None:
            self._deliver(response, self.exchange)
        elif (ending := OUTCOME_OF_ENDING.get(line.get("ended", ""))) not in (None, Outcome.CLOSED):
            self.exchange.trouble = line.get("trouble", "")
            # A subscription is still open when its line ends.
            if ending is not None and (ending is not Outcome.UNAWAITED or self.exchange.intent.phase is Phase.LIVENESS):
                self.receiver.ended(self.exchange, ending)
        for message in later:
            self._deliver(message, None)
        if "closed" in line:
            self.receiver.closed(line["closed"])

    def _deliver(self, message: JsonObject, exchange: Exchange | None) -> None:
        if "id" in message:
            kind = Kind.REQUEST if "method" in message else Kind.RESPONSE
        else:
            kind, exchange = Kind.NOTIFICATION, None
        self.receiver.received(Frame(encode(message), message, None, kind, exchange=exchange))
