"""Makes the shortest sequence of what a passive rule found, and replays it on a fresh server."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from mcproof.heuristics.tools import Verb
from mcproof.model.errors import NotSent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.rules.server import RESPONDS, SURVIVES
from mcproof.techniques.state.actions import SAMPLE_FILE, Step
from mcproof.techniques.state.facts import marks_in
from mcproof.techniques.state.lab import Abandoned, Call, Lab, Trial, identity_of
from mcproof.techniques.state.learning import Chart
from mcproof.techniques.state.stories import told

#: Each step of shrinking a crash or a hang costs a restart or a wait.
_COSTLY_REPLAYS = 6
_REPLAYS = 60
_MOST_WRITES = 3


async def confirmed(lab: Lab, chart: Chart, done: set[object]) -> AsyncIterator[Finding]:
    """Each suspect that is not among those `done`, which it adds to."""
    while waiting := [key for key in lab.suspects if key not in done]:
        done.add(waiting[0])
        finding, calls = lab.suspects[waiting[0]]
        # A late death shows in a later call, or in none.
        blamed = next((at for at, call in enumerate(calls) if call.exchange is finding.exchange), len(calls) - 1)
        while blamed + 1 < len(calls) and calls[blamed + 1].overlaps:
            blamed += 1
        if not calls or not (finding.verdict.is_finding or finding.rule is SURVIVES):
            yield finding
            continue
        shrinker = _Shrinker(lab, finding, calls[: blamed + 1])
        with contextlib.suppress(NotSent, Abandoned):
            await shrinker.run(chart)
        yield shrinker.outcome()


class _Shrinker:
    def __init__(self, lab: Lab, finding: Finding, calls: list[Call]) -> None:
        self._lab = lab
        self._first = self._finding = finding
        self._calls = calls
        #: The steps that were sent at once.
        self._racing = {call.step for at, call in enumerate(calls) if any(c.overlaps for c in calls[at : at + 2])}
        self._is_costly = finding.rule in (SURVIVES, RESPONDS)
        self._replays_left = _COSTLY_REPLAYS if self._is_costly else _REPLAYS
        self._came_again: bool | None = None

    def outcome(self) -> Finding:
        finding = self._finding
        if self._is_costly and not self._came_again:
            why = (
                "but not when the calls were made again" if self._came_again is False else "with no time to confirm it"
            )
            return replace(finding, verdict=Verdict.INCONCLUSIVE, message=f"{finding.message}, {why}")
        if finding.rule is RESPONDS:
            finding = replace(finding, message=self._first.message)
        if finding.exchange and finding.exchange.method == "resources/read" and self._calls[-1].fed:
            # The URI is new in each run, and a baseline needs a subject that is not.
            finding = replace(finding, subject=self._calls[-1].step.action.name)
        sent = [call for call in self._calls if call.step.action is not SAMPLE_FILE]
        return finding if len(sent) == 1 else told(finding, self._calls)

    async def run(self, chart: Chart) -> None:
        last = self._calls[-1]
        holds_our_data = marks_in(last.exchange.reply) - marks_in(last.arguments)
        if holds_our_data and not last.step.parents and (writes := chart.writes_shown_by(last.step.action)):
            await self._find_the_write([write.step for write in writes[:_MOST_WRITES]], last.step)
        elif len(self._calls) > 1 or self._is_costly:
            await self._drop_steps()

    async def _find_the_write(self, writes: list[Step], read: Step) -> None:
        """A list shows what any earlier call wrote, so the write to blame need not be among these calls."""
        lab = self._lab
        if lab.keeps_its_data is None:
            await lab.restart()
            lab.keeps_its_data = bool((await Trial(lab, is_replay=True).do(read)).shown)
        # Where the data stays, any one of them would seem enough, and on a new instance might not be.
        for write in writes if not lab.keeps_its_data else ():
            await lab.restart()
            if await self._shows([write.afresh(), read]):
                return
        if not await self._shows([*(write.afresh() for write in writes), read]):
            await self._drop_steps()

    async def _drop_steps(self) -> None:
        whole = [call.step for call in self._calls]
        needed = {*whole[-1].lineage(), *(step for racing in self._racing for step in racing.lineage())}
        writes = [call.step for call in self._calls if call.step.action.verb is not Verb.READ and call.worked]
        with_writes = needed.union(*(step.lineage() for step in writes))
        starts = [[step for step in whole if step in kept] for kept in (needed, with_writes)] + [whole]
        steps = await self._fewest(starts, needed, afresh=False)
        await self._lab.restart()
        if steps is None or not await self._shows(steps):
            # What earlier trials left behind may have stood in for a step.
            self._replays_left = 0 if self._is_costly and steps is None else _COSTLY_REPLAYS
            await self._fewest(starts, needed, afresh=True)
        elif writes and len(steps) == 1 and not self._calls[0].arguments and steps[0].action.verb is Verb.READ:
            # This very read drew nothing before those writes, so they have outlived the restart.
            await self._shows(starts[1])
        self._came_again = bool(self._came_again)

    async def _fewest(self, starts: list[list[Step]], needed: set[Step], *, afresh: bool) -> list[Step] | None:
        """The first of the starts that shows it, less each step that it can do without."""

        async def shows(steps: list[Step]) -> bool:
            if self._replays_left <= 0:
                return False
            if afresh:
                await self._lab.restart()
            return await self._shows(steps)

        for at, steps in enumerate(starts):
            if steps not in starts[:at] and await shows(steps):
                for step in reversed(steps):
                    fewer = [other for other in steps if step not in other.lineage()]
                    if step not in needed and fewer != steps and await shows(fewer):
                        steps = fewer
                return steps
        return None

    async def _shows(self, steps: list[Step]) -> bool:
        self._replays_left -= 1
        trial, wanted = Trial(self._lab, is_replay=True), identity_of(self._first)[:3]
        if self._first.rule is RESPONDS:
            # One whole timeout has shown the hang. A call that outlasts the others twenty times over confirms it.
            slowest = max((call.exchange.duration for call in self._calls if call.exchange.reply), default=0)
            trial.timeout = min(max(1.0, 20 * slowest), self._lab.client.server.timeout)
        with contextlib.suppress(Abandoned):
            for step in steps:
                if step in self._racing and step not in trial.calls:
                    await trial.together([s for s in steps if s in self._racing and s.parents == step.parents])
                await trial.do(step)
        await trial.confirm_alive()
        alike = [f for f in trial.findings if identity_of(f)[:3] == wanted and f.verdict.is_finding]
        if alike:
            self._finding, self._calls, self._came_again = alike[-1], list(trial.calls.values()), True
        return bool(alike)
