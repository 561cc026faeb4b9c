"""The state checks in order, each with a share of the time and of the calls."""

import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from functools import partial

from mcproof.heuristics.parameters import Role
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.words import series
from mcproof.rules.monitor import Monitor
from mcproof.rules.state import IDEMPOTENT, NO_LOST_WRITE, READ_ONLY, ROUND_TRIP
from mcproof.techniques.probes.base import Findings, Probing
from mcproof.techniques.state import read_only
from mcproof.techniques.state.idempotent import repeats
from mcproof.techniques.state.lab import Abandoned, Lab, Spent
from mcproof.techniques.state.learning import Chart, Write
from mcproof.techniques.state.lost_writes import races
from mcproof.techniques.state.round_trip import round_trips
from mcproof.techniques.state.sequences import run_sequences
from mcproof.techniques.state.shrinking import confirmed

_MOST_SCENES = 4
#: Of a limited number of calls, the rest is for fuzzing and the later probes.
_SHARE_OF_CALLS = 0.3
_SHARE_OF_TIME = 0.5


async def examine(probing: Probing) -> AsyncGenerator[Finding, None]:
    monitor = probing.client.dialer.observer
    assert isinstance(monitor, Monitor)
    with monitor.diverted() as drawn:
        lab = Lab(probing.client, probing.seed, drawn)
        examination = _Examination(probing, lab)
        try:
            async for finding in examination.run():
                yield finding
        finally:
            if lab.samples:
                lab.samples.remove()
            # What there was no chance to look into is still reported.
            for finding in [*drawn, *(f for key, (f, _) in lab.suspects.items() if key not in examination.done)]:
                monitor.sink(finding, probing.client.session)


class _Examination:
    def __init__(self, probing: Probing, lab: Lab) -> None:
        gate = probing.client.gate
        self._lab = lab
        self._chart = Chart(lab)
        self._remarks = probing.effort.remarks
        self._deadline = time.monotonic() + gate.budget.left * _SHARE_OF_TIME
        self._last_message = gate.sent + gate.messages_left * _SHARE_OF_CALLS
        self.done: set[object] = set()
        lab.avoided.update(
            action
            for action in (*self._chart.readers, *self._chart.writers)
            if action.is_tool and gate.calls[action.name] and action.tool not in probing.valid_calls
        )

    async def run(self) -> Findings:
        chart = self._chart
        # Each takes this part of what is left. Overlapping writes come last, since they may ruin the store.
        stages: list[tuple[str, Rule | None, float, Callable[[], Findings | Awaitable[None]]]] = [
            ("reading what is there", READ_ONLY, 1 / 4 if chart.writers else 2 / 3, self._browse),
            ("learning how the tools connect", None, 1 / 2, chart.learn),
            ("the check of read-only tools", READ_ONLY, 1 / 5, self._read_only),
            ("the check of idempotent tools", IDEMPOTENT, 1 / 4, self._idempotent),
            ("the check of round trips", ROUND_TRIP, 1 / 3, self._round_trips),
            ("sequences", None, 1 / 3, partial(run_sequences, self._lab, chart)),
            ("the check of overlapping writes", NO_LOST_WRITE, 1, self._races),
        ]
        stopped: dict[str, list[str]] = {}
        for name, rule, part, stage in stages:
            self._allow(part)
            try:
                if isinstance(work := stage(), Awaitable):
                    await work
                else:
                    async for finding in work:
                        yield finding
            except Spent as reason:
                stopped.setdefault(str(reason), []).append(name)
                if rule:
                    yield rule.skipped(str(reason))
            except Abandoned as reason:
                if rule:
                    yield rule.skipped(str(reason))
            if stage == self._browse:
                # What the first reads drew may be due to a write, which is yet to be learnt.
                continue
            self._allow(1 / 2, at_least=5)
            async for finding in confirmed(self._lab, chart, self.done):
                yield finding
        self._remarks += [
            f"The state checks stopped early in {series(names)}: {why}." for why, names in stopped.items()
        ]

    def _allow(self, part: float, at_least: float = 0) -> None:
        lab = self._lab
        seconds = (self._deadline + lab.waited - time.monotonic()) * part
        lab.allow(max(seconds, at_least), (self._last_message - lab.client.gate.sent) * part)

    async def _browse(self) -> Findings:
        await self._chart.browse()
        if READ_ONLY.applies(self._lab.client.session):
            async for finding in read_only.as_found(self._lab, self._chart):
                yield finding

    async def _read_only(self) -> Findings:
        for write in [write for write in self._chart.things if write.views][:_MOST_SCENES]:
            with contextlib.suppress(Abandoned):
                async for finding in read_only.of_new_things(self._lab, write):
                    yield finding

    def _idempotent(self) -> Findings:
        marked = [write for write in self._chart.writes if write.step.action.tool.hint("idempotentHint") is True]
        why = "no read shows the effect of a tool that is marked idempotent"
        return self._each_tool(IDEMPOTENT, marked, why, partial(repeats, self._lab, self._chart))

    def _round_trips(self) -> Findings:
        chart = self._chart
        writes = [write for write in chart.writes if write.views]
        if chart.sample and not any(fact.role is Role.PATH for write in writes for fact in write.example.facts):
            writes.append(chart.sample)
        why = "no read shows the plain text that a tool was given"
        return self._each_tool(ROUND_TRIP, writes, why, partial(round_trips, self._lab, chart))

    def _races(self) -> Findings:
        writes = [write for write in self._chart.writes if write.views]
        return self._each_tool(NO_LOST_WRITE, writes, "no read shows what a tool wrote", partial(races, self._lab))

    async def _each_tool(
        self, rule: Rule, writes: Iterable[Write], why_none: str, check: Callable[[Write], AsyncIterator[Finding]]
    ) -> Findings:
        """A tool that succeeds in several ways is checked in each, until one of them finds a fault."""
        faulted: set[str | None] = set()
        decided: set[str] = set()
        skips: dict[str, Finding] = {}
        for write in writes:
            name = write.step.action.name
            if name in faulted:
                continue
            with contextlib.suppress(Abandoned):
                async for finding in check(write):
                    if finding.verdict is Verdict.SKIP:
                        skips.setdefault(name, finding)
                        continue
                    decided.add(name)
                    if finding.verdict.is_finding:
                        faulted.add(finding.subject)
                    yield finding
        for name in skips:
            if name not in decided:
                yield skips[name]
        may_write = self._lab.client.gate.policy.allow_writes
        yield rule.skipped(why_none if may_write else "it needs --allow-writes, on a disposable instance")
