"""Seeded sequences of calls for the passive rules to judge, and the shortest that shows a finding."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from random import Random

from mcproof.explore.state.actions import SAMPLE_FILE, PlannedCall
from mcproof.explore.state.explorer import Abandoned, Attempt, Explorer, MadeCall, identity_of, told
from mcproof.explore.state.graph import ToolGraph, Write, after
from mcproof.explore.state.known_values import marks_in
from mcproof.heuristics.tools import Verb
from mcproof.model.errors import NotSent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.rules.server import RESPONDS, SURVIVES

# Seeded orders of creating, reading, changing and deleting, for the passive rules to watch.


_MOST_THINGS = 6
_MOST_USES = 6
_RANDOM = 12
_LENGTH = 8


async def run_sequences(explorer: Explorer, graph: ToolGraph) -> None:
    things = {thing: uses for thing in graph.things if (uses := graph.uses_of(thing)) or thing.reads}
    chosen = list(things)[:_MOST_THINGS]
    orders = [order for thing in chosen for order in _lives(explorer.rng, thing, things[thing])]
    for _ in range(_RANDOM if things else 0):
        thing = explorer.rng.choice(list(things))
        orders.append(_at_random(explorer.rng, thing, things[thing]))
    for order in orders:
        attempt = Attempt(explorer)
        for step in order:
            with contextlib.suppress(Abandoned):
                await attempt.do(step)
        await attempt.confirm_alive()


def _lives(rng: Random, thing: Write, uses: list[PlannedCall]) -> Iterator[list[PlannedCall]]:
    """Its whole life, once for each way to end it, and then all that should no longer work."""
    changes = [use for use in uses if use.action.verb is not Verb.DELETE]
    changes = rng.sample(changes, min(len(changes), _MOST_USES))
    ends = [use for use in uses if use.action.verb is Verb.DELETE][:_MOST_USES]
    for end in ends or (None,):
        made = thing.step.afresh()
        order = [*changes, *thing.reads, *([end, *thing.reads, *changes, end] if end else [])]
        again = [] if made.action is SAMPLE_FILE else [made.repeated(), *(after(read, made) for read in thing.reads)]
        yield [made, *(after(step, made) for step in order), *again]


def _at_random(rng: Random, thing: Write, uses: list[PlannedCall]) -> list[PlannedCall]:
    made = [thing.step.afresh()]
    made.append(made[0].sibling())
    order = list(made)
    for _ in range(_LENGTH):
        step = rng.choice(rng.choice([steps for steps in (uses, thing.reads) if steps]))
        seed = rng.getrandbits(32) if rng.random() < 0.5 else None
        order.append(replace(after(step, rng.choice(made)), seed=seed))
    return order


# Makes the shortest sequence of what a passive rule found, and replays it on a fresh server.


#: Each step of shrinking a crash or a hang costs a restart or a wait.
_COSTLY_REPLAYS = 6
_REPLAYS = 60
_MOST_WRITES = 3


async def confirmed(explorer: Explorer, graph: ToolGraph, done: set[object]) -> AsyncIterator[Finding]:
    """Each suspect that is not among those `done`, which it adds to."""
    while waiting := [key for key in explorer.suspects if key not in done]:
        done.add(waiting[0])
        finding, calls = explorer.suspects[waiting[0]]
        # A late death shows in a later call, or in none.
        blamed = next((at for at, call in enumerate(calls) if call.exchange is finding.exchange), len(calls) - 1)
        while blamed + 1 < len(calls) and calls[blamed + 1].overlaps:
            blamed += 1
        if not calls or not (finding.verdict.is_finding or finding.rule is SURVIVES):
            yield finding
            continue
        shrinker = _Shrinker(explorer, finding, calls[: blamed + 1])
        with contextlib.suppress(NotSent, Abandoned):
            await shrinker.run(graph)
        yield shrinker.outcome()


class _Shrinker:
    def __init__(self, explorer: Explorer, finding: Finding, calls: list[MadeCall]) -> None:
        self._explorer = explorer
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

    async def run(self, graph: ToolGraph) -> None:
        last = self._calls[-1]
        holds_our_data = marks_in(last.exchange.reply) - marks_in(last.arguments)
        if holds_our_data and not last.step.parents and (writes := graph.writes_shown_by(last.step.action)):
            await self._find_the_write([write.step for write in writes[:_MOST_WRITES]], last.step)
        elif len(self._calls) > 1 or self._is_costly:
            await self._drop_steps()

    async def _find_the_write(self, writes: list[PlannedCall], read: PlannedCall) -> None:
        """A list shows what any earlier call wrote, so the write to blame need not be among these calls."""
        explorer = self._explorer
        if explorer.keeps_its_data is None:
            await explorer.restart()
            explorer.keeps_its_data = bool((await Attempt(explorer, is_replay=True).do(read)).shown)
        # Where the data stays, any one of them would seem enough, and on a new instance might not be.
        for write in writes if not explorer.keeps_its_data else ():
            await explorer.restart()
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
        await self._explorer.restart()
        if steps is None or not await self._shows(steps):
            # What earlier trials left behind may have stood in for a step.
            self._replays_left = 0 if self._is_costly and steps is None else _COSTLY_REPLAYS
            await self._fewest(starts, needed, afresh=True)
        elif writes and len(steps) == 1 and not self._calls[0].arguments and steps[0].action.verb is Verb.READ:
            # This very read drew nothing before those writes, so they have outlived the restart.
            await self._shows(starts[1])
        self._came_again = bool(self._came_again)

    async def _fewest(
        self, starts: list[list[PlannedCall]], needed: set[PlannedCall], *, afresh: bool
    ) -> list[PlannedCall] | None:
        """The first of the starts that shows it, less each step that it can do without."""

        async def shows(steps: list[PlannedCall]) -> bool:
            if self._replays_left <= 0:
                return False
            if afresh:
                await self._explorer.restart()
            return await self._shows(steps)

        for at, steps in enumerate(starts):
            if steps not in starts[:at] and await shows(steps):
                for step in reversed(steps):
                    fewer = [other for other in steps if step not in other.lineage()]
                    if step not in needed and fewer != steps and await shows(fewer):
                        steps = fewer
                return steps
        return None

    async def _shows(self, steps: list[PlannedCall]) -> bool:
        self._replays_left -= 1
        attempt, wanted = Attempt(self._explorer, is_replay=True), identity_of(self._first)[:3]
        if self._first.rule is RESPONDS:
            # One whole timeout has shown the hang. A call that outlasts the others twenty times over confirms it.
            slowest = max((call.exchange.duration for call in self._calls if call.exchange.reply), default=0)
            attempt.timeout = min(max(1.0, 20 * slowest), self._explorer.client.server.timeout)
        with contextlib.suppress(Abandoned):
            for step in steps:
                if step in self._racing and step not in attempt.calls:
                    await attempt.together([s for s in steps if s in self._racing and s.parents == step.parents])
                await attempt.do(step)
        await attempt.confirm_alive()
        alike = [f for f in attempt.findings if identity_of(f)[:3] == wanted and f.verdict.is_finding]
        if alike:
            self._finding, self._calls, self._came_again = alike[-1], list(attempt.calls.values()), True
        return bool(alike)
