"""Runs the state checks in order, each with a share of the time and of the calls, as probes of `check`."""

import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from functools import partial

from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.calls import Abandoned, Spent
from mcproof.explore.explorer.graph import Recipe, ToolGraph
from mcproof.explore.explorer.reproduction import confirmed
from mcproof.explore.explorer.technique import SECONDS_TO_SHRINK, exploring, find_recipes
from mcproof.explore.state import annotations, bad_writes, edited_files, listings, numbers, updates
from mcproof.explore.state.annotations import repeats
from mcproof.explore.state.lost_writes import races
from mcproof.explore.state.round_trip import round_trips
from mcproof.explore.state.sequences import run_sequences
from mcproof.explore.state.trials import TrialCheck, run_trials
from mcproof.explore.state.variations import FullWrites, Variations
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.tools import Verb
from mcproof.model.iterators import interleaved
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import series
from mcproof.probes.base import Findings, probe
from mcproof.probes.tools import each_tool
from mcproof.rules.state import IDEMPOTENT, NO_LOST_WRITE, OF_STATE, OF_WRITES, READ_ONLY, ROUND_TRIP, STAYS_READABLE

_OF_EFFECTS = tuple(rule for rule in OF_WRITES if rule is not STAYS_READABLE)
#: Why the rules are skipped outside a sandbox, which no longer holds once they have been tried inside one.
NOT_ALLOWED = _NO_TOOL, _NEEDS_WRITES = "no tool may be called", "it needs --allow-writes, on a disposable instance"
_MOST_ENTITIES = 4
#: Of a limited number of calls, the rest is for fuzzing and the later probes.
_SHARE_OF_CALLS = 0.3
_SHARE_OF_TIME = 0.5


async def examine(context: TechniqueContext) -> AsyncGenerator[Finding, None]:
    with exploring(context) as graph:
        await find_recipes(context, graph)
        async for finding in _StateChecks(context, graph).run():
            yield finding


class _StateChecks:
    def __init__(self, context: TechniqueContext, graph: ToolGraph) -> None:
        call_policy = context.client.call_policy
        self._explorer = graph.explorer
        self._graph = graph
        self._remarks = context.effort.remarks
        self._deadline = time.monotonic() - graph.explorer.waited + call_policy.budget.left * _SHARE_OF_TIME
        self._last_message = call_policy.sent + call_policy.messages_left * _SHARE_OF_CALLS

    async def run(self) -> Findings:
        graph = self._graph
        # Each takes this part of what is left. Overlapping and invalid writes come last, since they may ruin the store.
        stages: list[tuple[str, tuple[Rule, ...], float, Callable[[], Findings | Awaitable[None]]]] = [
            ("reading what is there", (READ_ONLY,), 1 / 4 if graph.writers else 2 / 3, self._browse),
            ("learning which reads show each write", (), 1 / 2, graph.survey),
            ("the check of what each write does", _OF_EFFECTS, 1 / 3, self._effects),
            ("the check of read-only tools", (READ_ONLY,), 1 / 5, self._read_only),
            ("the check of idempotent tools", (IDEMPOTENT,), 1 / 4, self._idempotent),
            ("the check of round trips", (ROUND_TRIP,), 1 / 3, self._round_trips),
            ("sequences", (), 1 / 4, partial(run_sequences, graph)),
            ("the check of overlapping writes", (NO_LOST_WRITE,), 2 / 3, self._races),
            ("the check of invalid writes", (STAYS_READABLE,), 1, self._invalid_writes),
        ]
        stopped: dict[str, list[str]] = {}
        for name, rules, part, stage in stages:
            self._allow(part)
            try:
                if isinstance(work := stage(), Awaitable):
                    await work
                else:
                    async for finding in work:
                        yield finding
            except Spent as reason:
                stopped.setdefault(str(reason), []).append(name)
                for rule in rules:
                    yield rule.skipped(str(reason))
            except Abandoned as reason:
                for rule in rules:
                    yield rule.skipped(str(reason))
            if stage == self._browse:
                # A finding of the first reads may be due to a write, which is yet to be learnt.
                continue
            self._allow(1 / 2, at_least=SECONDS_TO_SHRINK)
            async for finding in confirmed(graph):
                yield finding
        self._remarks += [
            f"The state checks stopped early in {series(names)}: {why}." for why, names in stopped.items()
        ]

    def _allow(self, part: float, at_least: float = 0) -> None:
        explorer = self._explorer
        seconds = (self._deadline + explorer.waited - time.monotonic()) * part
        explorer.allow(max(seconds, at_least), (self._last_message - explorer.client.call_policy.sent) * part)

    async def _browse(self) -> Findings:
        if READ_ONLY.applies(self._explorer.client.session):
            async for finding in annotations.as_found(self._graph):
                yield finding

    async def _read_only(self) -> Findings:
        for write in [write for write in self._graph.entities if write.views][:_MOST_ENTITIES]:
            with contextlib.suppress(Abandoned):
                async for finding in annotations.of_new_entities(self._explorer, write):
                    yield finding

    def _effects(self) -> Findings:
        full = FullWrites(self._graph)

        def checks_of(each: Variations) -> Iterator[TrialCheck]:
            changes = iter(()) if each.operation.verb is Verb.DELETE else updates.checks_of(each, full)
            others = (edited_files.checks_of, bad_writes.valid_checks_of, numbers.checks_of)
            return interleaved([changes, listings.checks_of(each, full), *(checks(each) for checks in others)])

        return self._trials(_OF_EFFECTS, checks_of, "no read is known to show that effect of a write")

    def _invalid_writes(self) -> Findings:
        return self._trials((STAYS_READABLE,), bad_writes.invalid_checks_of, "no invalid write was accepted")

    async def _trials(
        self, rules: tuple[Rule, ...], checks_of: Callable[[Variations], Iterator[TrialCheck]], why_none: str
    ) -> Findings:
        ways: dict[str, list[Iterator[TrialCheck]]] = {}
        for write in self._graph.writes:
            ways.setdefault(write.step.operation.name, []).append(checks_of(Variations(self._graph, write)))
        async for finding in run_trials(self._graph, {name: interleaved(each) for name, each in ways.items()}):
            yield finding
        for rule in rules:
            yield self._skipped(rule, why_none)

    def _skipped(self, rule: Rule, why: str) -> Finding:
        may_write = self._explorer.client.call_policy.policy.allow_writes
        return rule.skipped(why if may_write else _NEEDS_WRITES)

    def _idempotent(self) -> Findings:
        marked = [write for write in self._graph.writes if write.step.operation.tool.hint("idempotentHint") is True]
        why = "no read shows the effect of a tool that is marked idempotent"
        return self._each_tool(IDEMPOTENT, marked, why, partial(repeats, self._graph))

    def _round_trips(self) -> Findings:
        graph = self._graph
        writes = [write for write in graph.writes if write.views]
        if graph.sample and not any(known.role is Role.PATH for write in writes for known in write.example.values):
            writes.append(graph.sample)
        why = "no read shows the plain text that a tool was given"
        return self._each_tool(ROUND_TRIP, writes, why, partial(round_trips, graph))

    def _races(self) -> Findings:
        writes = [write for write in self._graph.writes if write.step.operation.verb is not Verb.DELETE]
        writes.sort(key=lambda write: not write.views)
        return self._each_tool(NO_LOST_WRITE, writes, "no read shows what a tool wrote", partial(races, self._explorer))

    async def _each_tool(
        self, rule: Rule, writes: Iterable[Recipe], why_none: str, check: Callable[[Recipe], AsyncIterator[Finding]]
    ) -> Findings:
        """A tool that succeeds in several ways is checked in each, until one of them finds a fault."""
        faulted: set[str | None] = set()
        decided: set[str] = set()
        skips: dict[str, Finding] = {}
        for write in writes:
            name = write.step.operation.name
            if name in faulted:
                continue
            with contextlib.suppress(Abandoned):
                async for finding in check(write):
                    if finding.verdict is Verdict.SKIP:
                        skips.setdefault(name, finding)
                        continue
                    decided.add(name)
                    if finding.verdict.is_fail_or_warn:
                        faulted.add(finding.subject)
                    yield finding
        for name in skips:
            if name not in decided:
                yield skips[name]
        yield self._skipped(rule, why_none)


@probe(*OF_STATE, late=True, needs=(each_tool,))
async def state_with_writes(context: TechniqueContext) -> Findings:
    """Runs early with --allow-writes: other probes' overlapping calls may corrupt a store, and fuzzing fills it."""
    if context.client.call_policy.policy.allow_writes:
        async for finding in _once(context):
            yield finding


@probe(*OF_STATE, late=True, needs=(each_tool,))
async def state_as_found(context: TechniqueContext) -> Findings:
    """Runs without --allow-writes, after the other probes that share a tool's handful of calls."""
    if not context.client.call_policy.policy.allow_writes:
        async for finding in _once(context):
            yield finding


async def _once(context: TechniqueContext) -> Findings:
    effort, session = context.effort, context.client.session
    # Tools behave alike in each revision, so a second round would only double the time.
    if effort.state_checked_in:
        why = f"judged once, in revision {effort.state_checked_in}"
    elif not any(context.client.call_policy.can_spare(tool, 1) for tool in session.tools.values()):
        why = _NO_TOOL
    else:
        effort.state_checked_in = session.revision
        async with aclosing(examine(context)) as findings:
            async for finding in findings:
                yield finding
        return
    for rule in OF_STATE:
        yield rule.skipped(why)
