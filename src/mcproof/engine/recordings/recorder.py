"""A suite's estate that notes all that its tests are told."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from mcproof.engine.recordings import glimpses
from mcproof.engine.recordings.cases import RecordingCaseLog
from mcproof.engine.recordings.reels import RAISED, Heads, is_routine, whom_of
from mcproof.engine.suites.estate import Estate, Launched
from mcproof.engine.suites.plan import ServerPlan, Step, Suite, Test
from mcproof.engine.suites.trial import Trial
from mcproof.expect.assertions import Context
from mcproof.expect.targets import Facts
from mcproof.model.exchange import Exchange, Phase, Session
from mcproof.model.results import Result
from mcproof.model.revisions import MODERN
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.subscriptions import LISTEN
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.techniques.blocks import CaseLog
from mcproof.wire.base import TappedServer
from mcproof.wire.recording.file import Section
from mcproof.wire.recording.lines import Line
from mcproof.wire.recording.scribe import Scribe, add_finding, add_message, mark_opening


@dataclass(eq=False)
class Shot:
    """One run of one test, unmasked."""

    test: Test | None
    section: Section
    result: Result | None = None
    is_over: bool = False
    #: It reached a server, or asked something else.
    was_told: bool = False
    #: Its calls that have not ended.
    in_flight: dict[Exchange, Line] = field(default_factory=dict)
    case_logs: list[RecordingCaseLog] = field(default_factory=list)


_SHOT: ContextVar[Shot | None] = ContextVar("shot", default=None)


class _Track(Scribe):
    """One host's connections, which come one after another or, in a technique, side by side."""

    def __init__(self, whom: JsonObject, rest: Shot) -> None:
        super().__init__(whom)
        self._rest = self._shot = rest
        #: Where messages and findings go that belong to no call in flight.
        self._latest: tuple[Line, Shot] | None = None
        self._opening: Line | None = None
        self._lines: dict[Exchange, tuple[Line, Shot]] = {}

    def _begin(self, exchange: Exchange, line: Line) -> None:
        shot = _SHOT.get() or self._rest
        if shot is not self._shot:
            self._shot, self._lines = shot, {}
        if "skip" in shot.section.head and not is_routine(exchange):
            return
        self._lines[exchange] = line, shot
        if exchange.intent.phase in (Phase.START, Phase.ERA):
            # How the revision was found out depends on how fast the server started. Only the outcome is kept.
            line["routine"] = True
            return
        if is_routine(exchange):
            line["routine"] = True
        else:
            self._latest = line, shot
        if not line.get("routine") and not exchange.is_notification and exchange.method != LISTEN:
            shot.in_flight[exchange] = line
            for each in shot.in_flight.values() if len(shot.in_flight) > 1 else ():
                each["together"] = True
        shot.section.lines.append(line)

    def ended(self, exchange: Exchange) -> None:
        super().ended(exchange)
        if exchange in self._lines:
            self._lines[exchange][1].in_flight.pop(exchange, None)

    def opened(self, opening: Exchange, session: Session) -> None:
        shot = _SHOT.get() or self._rest
        # A server that lacks `server/discover` has had one made up for it.
        made_up = {"result": {"supportedVersions": [MODERN], **as_object(opening.result)}}
        line = self._lines[opening][0] if opening in self._lines else {**self.whom, "method": opening.method, **made_up}
        mark_opening(line, opening, session)
        line.pop("routine", None)
        self._opening = self._opening or line
        self._latest = line, shot
        shot.section.lines.append(line)

    def _aside(self, message: JsonObject) -> None:
        if self._latest is not None and not self._latest[1].is_over:
            add_message(self._latest[0], "after", message)

    def closed(self, how: str) -> None:
        if not self._pending and self._latest is not None and "revision" not in self._latest[0]:
            self._latest[0]["closed"] = how
        super().closed(how)

    def note(self, finding: Finding) -> None:
        exchange = finding.exchange
        at = self._lines.get(exchange) if exchange and exchange.intent.phase not in (Phase.START, Phase.ERA) else None
        line = next((line for line, shot in filter(None, (at, self._latest)) if not shot.is_over), self._opening)
        if line is not None:
            add_finding(line, finding)


class RecordingEstate(Estate):
    repeats_calls = False

    def __init__(self, suite: Suite, overrides: Mapping[str, Json], name: str) -> None:
        super().__init__(suite, overrides)
        self.name = name
        self.shots: list[Shot] = []
        #: What is asked outside any test.
        self.rest = Shot(None, Section({}))
        self.captured_secrets: dict[str, str] = {}
        self.ports: list[int] = []
        self.heads = Heads(self, name)
        self.outside = self._ask

    async def start(self, plan: ServerPlan, server: Server, context: Context) -> Launched:
        self.ports += [context.variables["port"]] if f":{context.variables['port']}" in (server.url or "") else []
        return await super().start(plan, server, context)

    def dialled(self, server: Server, cell: str, identity: str, *, fresh: bool) -> Server:
        track = _Track(whom_of(server.name or "", cell, identity, fresh=fresh), self.rest)
        return TappedServer(**vars(server), tap=track, on_finding=track.note)

    @contextmanager
    def running(self, trial: Trial, result: Result) -> Iterator[None]:
        head, test = self.heads.next_of(trial.test), trial.test
        head |= {"apart": setting} if (setting := glimpses.setting_of(test)) else {}
        head |= {"skip": reason} if (reason := glimpses.why_unreplayable(test)) else {}
        self.shots.append(shot := Shot(test, Section(head), result))
        before = _SHOT.set(shot)
        try:
            yield
        finally:
            _SHOT.reset(before)
            for log in shot.case_logs:
                log.finish()
            shot.is_over, shot.was_told = True, bool(shot.section.lines or trial.witnesses)
            self.captured_secrets |= self.secrets(trial.captured).names if trial.captured else {}

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        shot = _SHOT.get() or self.rest
        shot.case_logs.append(log := RecordingCaseLog(shot.section, block, settings))
        return log

    def mark(self) -> int:
        return len((_SHOT.get() or self.rest).section.lines)

    def forget_since(self, mark: int) -> None:
        lines = (_SHOT.get() or self.rest).section.lines
        lines[mark:] = [line for line in lines[mark:] if line.get("routine") or "revision" in line]

    def looked_at(self, step: Step, facts: Facts) -> Facts:
        shot, watched = _SHOT.get(), dict(facts)
        for glimpse in glimpses.glimpses_of(step, shot.test) if shot and shot.test else ():
            if shot is not None and glimpse["target"] in facts:
                line = {"outside": glimpses.KIND, "request": glimpse}
                watched[glimpse["target"]] = partial(_noted, facts[glimpse["target"]], line, shot.section)
        return watched

    async def _ask(self, kind: str, request: Json, live: Callable[[], Awaitable[Json]], /) -> Json:
        # A caller may go on adding to what it has passed, as to a conversation.
        line, shot = {"outside": kind, "request": _copy(request)}, _SHOT.get() or self.rest
        shot.section.lines.append(line)
        try:
            response = await live()
        except tuple(RAISED.values()) as error:
            line["raised"] = next(word for word, kind_ in RAISED.items() if isinstance(error, kind_))
            line["trouble"] = str(error)
            raise
        line["response"] = _copy(response)
        return response


def _noted(fact: Callable[[], Json], line: Line, section: Section) -> Json:
    """The last look is the one that decided."""
    value = fact()
    if "response" not in line:
        section.lines.append(line)
    line["response"] = glimpses.narrowed(line["request"], value)
    return value


def _copy(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value
