"""Replays the calls that led to a passive rule's finding, to find the shortest sequence that causes it."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import partial

from mcproof.explore.minimiser import MOST_COSTLY_STEPS, Minimiser
from mcproof.explore.state.explorer import Abandoned, Attempt, Explorer, MadeCall, identity_of
from mcproof.explore.state.graph import ToolGraph
from mcproof.explore.state.known_values import marks_in
from mcproof.explore.state.operations import SAMPLE_FILE, PlannedCall
from mcproof.explore.state.repro import with_repro
from mcproof.heuristics.tools import Verb
from mcproof.model.errors import NotSent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.rules.server import SURVIVES

_REPLAYS = 60
_MOST_WRITES = 3


async def confirmed(explorer: Explorer, graph: ToolGraph, done: set[object]) -> AsyncIterator[Finding]:
    """Yield each suspect that is not in `done`, minimised, and add it to `done`."""
    while waiting := [key for key in explorer.suspects if key not in done]:
        done.add(waiting[0])
        finding, calls = explorer.suspects[waiting[0]]
        # A late death shows in a later call, or in none.
        blamed = next((at for at, call in enumerate(calls) if call.exchange is finding.exchange), len(calls) - 1)
        while blamed + 1 < len(calls) and calls[blamed + 1].overlaps:
            blamed += 1
        if not calls or not (finding.verdict.is_fail_or_warn or finding.rule is SURVIVES):
            yield finding
            continue
        reproduction = _Reproduction(explorer, finding, calls[: blamed + 1])
        with contextlib.suppress(NotSent, Abandoned):
            await reproduction.run(graph)
        yield reproduction.outcome()


class _Reproduction:
    """Chooses which sequences the minimiser replays, and when the server needs a restart first."""

    def __init__(self, explorer: Explorer, finding: Finding, calls: list[MadeCall]) -> None:
        self._explorer = explorer
        self._calls = calls
        #: The steps that were sent at once.
        self._racing = {call.step for at, call in enumerate(calls) if any(c.overlaps for c in calls[at : at + 2])}
        self._minimiser = Minimiser(finding, self._replay, self._slowest, explorer.client.server.timeout)
        self._minimiser.replays_left = MOST_COSTLY_STEPS if self._minimiser.is_costly else _REPLAYS
        self._restarts_each_time = False
        self._has_finished = False

    def outcome(self) -> Finding:
        finding = self._minimiser.finding
        if self._minimiser.is_costly and not self._minimiser.is_confirmed:
            why = "but not when the calls were made again" if self._has_finished else "with no time to confirm it"
            return replace(finding, verdict=Verdict.INCONCLUSIVE, message=f"{finding.message}, {why}")
        if finding.exchange and finding.exchange.method == "resources/read" and self._calls[-1].fed:
            # The URI is new in each run, and a baseline needs a subject that is not.
            finding = replace(finding, subject=self._calls[-1].step.operation.name)
        sent = [call for call in self._calls if call.step.operation is not SAMPLE_FILE]
        return finding if len(sent) == 1 else with_repro(finding, self._calls)

    async def run(self, graph: ToolGraph) -> None:
        last = self._calls[-1]
        holds_our_data = marks_in(last.exchange.reply) - marks_in(last.arguments)
        if holds_our_data and not last.step.parents and (writes := graph.writes_shown_by(last.step.operation)):
            await self._find_the_write([write.step for write in writes[:_MOST_WRITES]], last.step)
        elif len(self._calls) > 1 or self._minimiser.is_costly:
            await self._drop_steps()

    async def _find_the_write(self, writes: list[PlannedCall], read: PlannedCall) -> None:
        """A list shows what any earlier call wrote, so the write to blame need not be among these calls."""
        explorer = self._explorer
        if explorer.keeps_its_data is None:
            await explorer.restart()
            explorer.keeps_its_data = bool((await Attempt(explorer, is_replay=True).do(read)).shown)
        # If data outlives a restart, any one write would seem enough, and on a new instance might not be.
        for write in writes if not explorer.keeps_its_data else ():
            await explorer.restart()
            if await self._minimiser.reproduces([write.afresh(), read]):
                return
        if not await self._minimiser.reproduces([*(write.afresh() for write in writes), read]):
            await self._drop_steps()

    async def _drop_steps(self) -> None:
        whole = [call.step for call in self._calls]
        needed = {*whole[-1].lineage(), *(step for racing in self._racing for step in racing.lineage())}
        writes = [call.step for call in self._calls if call.step.operation.verb is not Verb.READ and call.worked]
        with_writes = needed.union(*(step.lineage() for step in writes))
        starts = [[step for step in whole if step in kept] for kept in (needed, with_writes)] + [whole]
        steps = await self._fewest(starts, needed)
        await self._explorer.restart()
        if steps is None or not await self._minimiser.reproduces(steps):
            # What earlier replays left behind may have stood in for a step.
            self._minimiser.replays_left = 0 if self._minimiser.is_costly and steps is None else MOST_COSTLY_STEPS
            self._restarts_each_time = True
            await self._fewest(starts, needed)
        elif writes and len(steps) == 1 and not self._calls[0].arguments and steps[0].operation.verb is Verb.READ:
            # This same read caused no finding before those writes, so they have outlived the restart.
            await self._minimiser.reproduces(starts[1])
        self._has_finished = True

    async def _fewest(self, starts: list[list[PlannedCall]], needed: set[PlannedCall]) -> list[PlannedCall] | None:
        """Return the first of the starts that reproduces the finding, without each step that it can do without."""
        for at, steps in enumerate(starts):
            if (
                steps not in starts[:at]
                and self._minimiser.replays_left > 0
                and await self._minimiser.reproduces(steps)
            ):
                # One iterator serves every round, so that each step is tried only once.
                optional = (step for step in reversed(steps) if step not in needed)
                return await self._minimiser.shrink(steps, partial(_without_one, optional))
        return None

    def _slowest(self) -> float:
        return max((call.exchange.duration for call in self._calls if call.exchange.reply), default=0)

    async def _replay(self, finding: Finding, steps: list[PlannedCall], timeout: float | None) -> Finding | None:
        if self._restarts_each_time:
            await self._explorer.restart()
        attempt, wanted = Attempt(self._explorer, is_replay=True), identity_of(finding)[:3]
        attempt.timeout = timeout
        with contextlib.suppress(Abandoned):
            for step in steps:
                if step in self._racing and step not in attempt.calls:
                    await attempt.together([s for s in steps if s in self._racing and s.parents == step.parents])
                await attempt.do(step)
        await attempt.confirm_alive()
        alike = [f for f in attempt.findings if identity_of(f)[:3] == wanted and f.verdict.is_fail_or_warn]
        if not alike:
            return None
        self._calls = list(attempt.calls.values())
        return alike[-1]


def _without_one(optional: Iterator[PlannedCall], steps: list[PlannedCall]) -> Iterator[list[PlannedCall]]:
    """Yield the steps without each optional one in turn, and without those that depend on it."""
    for step in optional:
        if (fewer := [other for other in steps if step not in other.lineage()]) != steps:
            yield fewer
