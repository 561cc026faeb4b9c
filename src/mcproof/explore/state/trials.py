"""Makes one write between two snapshots, and confirms what a check concludes from them."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import has_outcome
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.known_values import marks_in
from mcproof.explore.explorer.operations import SAMPLE_FILE, PlannedCall
from mcproof.explore.explorer.places import ArgumentPlace
from mcproof.explore.explorer.reproduction import with_repro
from mcproof.explore.state.snapshots import StateSnapshot, can_watch
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.writes import says_it_is_a_draft, says_it_is_not_done_yet
from mcproof.model.iterators import interleaved
from mcproof.model.replies import payload
from mcproof.model.rule import Finding, Replay
from mcproof.model.server import Transport
from mcproof.model.values import Json, JsonObject
from mcproof.rules import reply_errors
from mcproof.rules.state import STAYS_READABLE

#: The seconds that an acknowledged write gets to become visible.
VISIBLE_WITHIN = 1.0
_MOST_VIEWS = 4
_MOST_READS = 16
_TRIES = 3
#: Each costs a pause, so a tool whose suspicions come to nothing this often is left alone.
_MOST_FALSE_SUSPICIONS = 2


class Given(NamedTuple):
    """A scalar in the arguments of a call."""

    call: MadeCall
    #: The names that lead to it.
    names: tuple[str, ...]
    value: Json

    @property
    def marks(self) -> set[str]:
        """Those that are new in this call."""
        return marks_in(self.value) & self.call.marks

    @property
    def label(self) -> str:
        return ".".join(self.names)


def names_of(place: ArgumentPlace) -> tuple[str, ...]:
    return tuple(step for step in place.path if isinstance(step, str))


def given_in(graph: ToolGraph, call: MadeCall) -> list[Given]:
    if call.step.operation is SAMPLE_FILE:
        return [Given(call, known.name, known.value) for known in call.values]
    return [Given(call, names_of(place), place.value) for place in graph.explorer.places_of(call) if place.is_a_scalar]


class Trial:
    """Some writes that prepare, a snapshot, the write under test, and another snapshot."""

    #: Set by `run`.
    call: MadeCall
    before: StateSnapshot
    after: StateSnapshot

    def __init__(self, graph: ToolGraph, *, is_thorough: bool = False, pause: float = 0) -> None:
        """A thorough trial makes every read that works, and not just a few that are known to show writes."""
        self.graph = graph
        self.attempt = Attempt(graph.explorer)
        self._is_thorough = is_thorough
        self._pause = pause

    async def run(
        self, step: PlannedCall, earlier: Sequence[PlannedCall] = (), reads: Sequence[PlannedCall] | None = None
    ) -> None:
        """Reads are aimed at the last of `earlier`, or else at the step's parents. Raises Abandoned and NotSent."""
        reads = self.reads_for(step) if reads is None else reads
        if not reads:
            raise Abandoned("no read shows what it writes")
        for each in (*earlier, *step.parents):
            await self.attempt.make(each)
        aim, step = tuple(earlier[-1:]) or step.parents, replace(step, may_fail=True)
        same = [replace(read, parents=aim if read.parents else ()) for read in reads if aim or not read.parents]
        self.before = await self.look(same)
        self.call = await self.attempt.do(step)
        if self.call.exchange.reply is None or reply_errors.obstacle(self.call.exchange):
            raise Abandoned("the write was not answered")
        await self.graph.explorer.pause(self._pause)
        self.after = await self.look(same)
        # The write may have made a new key, by which alone its effect can be read.
        for read in (replace(read, parents=(step,)) for read in reads if read.parents):
            plan = self.graph.plan(read, self.attempt.known_to(read))
            if plan and plan.fed and all(plan.arguments != made.arguments for made in self.after.reads.values()):
                self.after.reads |= (await self.look([read])).reads

    def reads_for(self, step: PlannedCall, *, every: bool = False) -> list[PlannedCall]:
        """Return the reads that show what the step or its ancestors write, those by a key first."""
        operations = {each.operation for each in step.lineage()}
        writes = [w for w in (*self.graph.writes, self.graph.sample) if w and w.step.operation in operations]
        views = sorted((view for write in writes for view in write.views), key=lambda view: not view.parents)
        is_thorough = every or (self._is_thorough and bool(views))
        others = [read for write in writes for read in write.reads] if is_thorough else []
        unique: dict[object, PlannedCall] = {}
        for read in (read for read in (*views, *others) if can_watch(read, step)):
            unique.setdefault((read.operation, bool(read.parents)), read)
        return list(unique.values())[: _MOST_READS if is_thorough else _MOST_VIEWS]

    async def look(self, reads: Iterable[PlannedCall]) -> StateSnapshot:
        snapshot = StateSnapshot({read: await self.attempt.do(read.sibling()) for read in reads})
        for read in snapshot.reads.values():
            if read.exchange.reply is None or reply_errors.obstacle(read.exchange):
                raise Abandoned("a read was not answered")
        return snapshot

    @cached_property
    def earlier(self) -> list[MadeCall]:
        """The writes that came before the one under test."""
        calls = self.attempt.calls.values()
        return [call for call in calls if call.step.operation.verb is not Verb.READ and call is not self.call]

    @cached_property
    def old(self) -> list[Given]:
        return [given for call in self.earlier for given in given_in(self.graph, call)]

    @cached_property
    def new(self) -> list[Given]:
        return given_in(self.graph, self.call)

    @property
    def name(self) -> str:
        return self.call.step.operation.name

    @property
    def is_pending(self) -> bool:
        """Whether the write's reply says that the work is still to be done. The status of a record does not."""
        reply = payload(self.call.exchange.result).value
        members = reply if isinstance(reply, dict) else {"": reply}
        texts = [value for value in members.values() if isinstance(value, str)]
        is_a_record = isinstance(reply, dict) and "id" in reply and bool(marks_in(texts))
        flags = [name for name, value in members.items() if value is True]
        said = " ".join([*texts, *flags])
        return not is_a_record and (says_it_is_not_done_yet(said) or says_it_is_a_draft(self.name, said))

    def with_repro(self, finding: Finding, read: MadeCall, *expected: JsonObject) -> Finding:
        """Give the finding the writes and one read as its steps, and what that read should have shown."""
        calls = self.attempt.leading_to(call.step for call in (*self.earlier, self.call, read))
        finding = replace(finding, exchange=read.exchange, subject=self.name)
        checks = {read: {"expect": list(expected)}} if expected else {}
        if self.call.step.mistake or self.call.step.extra:
            # The fix for an invalid value, or for a name that is taken, is to refuse the write.
            checks.setdefault(self.call, {"expect": [has_outcome("success", "refused")]})
        return with_repro(finding, calls, checks)


#: Runs the trial that it is given, on things that it makes anew each time, and judges it.
TrialCheck = Callable[[Trial], Awaitable[list[Finding]]]


async def run_trials(graph: ToolGraph, checks: dict[str, Iterable[TrialCheck]]) -> AsyncIterator[Finding]:
    """Take each tool's checks in turn, so that a short budget is shared. A tool gets one finding for each rule."""
    reported: set[object] = set()
    doubts = Counter[str]()
    for name, check in interleaved([zip(repeat(name), each) for name, each in checks.items()]):
        if doubts[name] >= _MOST_FALSE_SUSPICIONS:
            continue
        findings = await _judged(Trial(graph), check)
        for finding in findings:
            if not finding.verdict.is_fail_or_warn:
                yield finding
        if suspects := [f for f in findings if f.verdict.is_fail_or_warn and (f.rule, f.subject) not in reported]:
            faults = await _confirmed(graph, check, suspects)
            doubts[name] += not faults
            for finding in faults:
                if (key := (finding.rule, finding.subject)) not in reported:
                    reported.add(key)
                    yield finding


async def _judged(trial: Trial, check: TrialCheck) -> list[Finding]:
    findings = []
    with contextlib.suppress(Abandoned):
        findings = await check(trial)
    # Otherwise a listing would soon be too long to show what a later trial makes.
    await trial.graph.undo(trial.attempt)
    return findings


async def _confirmed(graph: ToolGraph, check: TrialCheck, suspects: list[Finding]) -> list[Finding]:
    """Keep the findings that every read bears out after a pause, and again on a new process."""
    if suspects[0].rule is STAYS_READABLE:
        # The store may be beyond use, and only a new sandbox mends that.
        await graph.explorer.restart()
        return suspects
    for pause in (0, VISIBLE_WITHIN):
        if pause:
            await graph.explorer.restart()
        causes = {(finding.rule, finding.cause) for finding in suspects}
        # A new process may give out ids again that it held before, and those do not count as ours.
        for _ in range(_TRIES):
            if again := await _judged(Trial(graph, is_thorough=True, pause=pause), check):
                break
        if not (suspects := [f for f in again if f.verdict.is_fail_or_warn and (f.rule, f.cause) in causes]):
            break
    is_on_a_new_process = graph.explorer.client.session.transport is Transport.STDIO
    return [replace(each, replay=Replay(1, 1)) for each in suspects] if is_on_a_new_process else suspects
