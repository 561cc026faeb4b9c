"""Finds the shortest sequence of calls that causes a finding, and writes it so that a scenario can make it again."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from mcproof.engine.minimiser import MOST_COSTLY_STEPS, Minimiser
from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall, identity_of
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.known_values import KnownValue, marks_in
from mcproof.explore.explorer.operations import SAMPLE_FILE, PlannedCall
from mcproof.explore.explorer.places import named_leaves
from mcproof.heuristics.tools import Verb
from mcproof.model.errors import NotSent
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.templates import escaped
from mcproof.model.values import Json, JsonObject
from mcproof.rules.server import RESPONDS, SURVIVES

_MOST_ALIKE = 3
_REPLAYS = 60
_MOST_WRITES = 3


async def confirmed(graph: ToolGraph) -> AsyncIterator[Finding]:
    """Yield each suspect that has not been reported, minimised."""
    explorer = graph.explorer
    while waiting := [key for key in explorer.suspects if key not in explorer.reported]:
        explorer.reported.add(waiting[0])
        finding, calls = explorer.suspects[waiting[0]]
        if not calls or not (finding.verdict.is_fail_or_warn or finding.rule is SURVIVES):
            yield finding
            continue
        reproduction = _Reproduction(explorer, finding, _up_to(finding, calls))
        # Each takes a restart, and one fault may be in every tool.
        alike = sum((key[0], key[2]) == (waiting[0][0], waiting[0][2]) for key in explorer.reported)
        if alike <= _MOST_ALIKE or finding.rule in (SURVIVES, RESPONDS):
            with contextlib.suppress(NotSent, Abandoned):
                await reproduction.run(graph)
        yield reproduction.outcome()


def _up_to(finding: Finding, calls: list[MadeCall]) -> list[MadeCall]:
    """Return the calls as far as the one that the finding blames. A late death shows in a later call, or in none."""
    blamed = next((at for at, call in enumerate(calls) if call.exchange is finding.exchange), len(calls) - 1)
    while blamed + 1 < len(calls) and calls[blamed + 1].overlaps:
        blamed += 1
    return calls[: blamed + 1]


def _overlapping(calls: list[MadeCall]) -> list[MadeCall]:
    return [call for at, call in enumerate(calls) if any(each.overlaps for each in calls[at : at + 2])]


def likely_needed(finding: Finding, calls: list[MadeCall]) -> list[MadeCall]:
    """Return the blamed call, the calls that overlap and the writes, each with those that it takes values from."""
    calls = _up_to(finding, calls)
    writes = [call for call in calls if call.step.operation.verb is not Verb.READ and call.worked]
    needed = {step for call in (*calls[-1:], *_overlapping(calls), *writes) for step in call.step.lineage()}
    return [call for call in calls if call.step in needed]


class _Reproduction:
    """Chooses which sequences the minimiser replays, and when the server needs a restart first."""

    def __init__(self, explorer: Explorer, finding: Finding, calls: list[MadeCall]) -> None:
        self._explorer = explorer
        self._calls = calls
        #: The steps that were sent at once.
        self._racing = {call.step for call in _overlapping(calls)}
        self._minimiser = Minimiser(finding, self._replay, self._slowest, explorer.client.server.timeout)
        self._minimiser.replays_left = MOST_COSTLY_STEPS if self._minimiser.is_costly else _REPLAYS
        self._restarts_each_time = False
        self._has_finished = False

    def outcome(self) -> Finding:
        finding = self._minimiser.finding
        if self._has_finished and not self._minimiser.is_confirmed:
            finding = self._minimiser.unconfirmed
        if finding.exchange and finding.exchange.method == "resources/read" and self._calls[-1].fed:
            # The URI is new in each run, and a baseline needs a subject that is not.
            finding = replace(finding, subject=self._calls[-1].step.operation.name)
        is_confirmed = self._minimiser.is_confirmed
        return with_earlier_calls(finding, self._calls if is_confirmed else likely_needed(finding, self._calls))

    async def run(self, graph: ToolGraph) -> None:
        last = self._calls[-1]
        holds_our_data = marks_in(last.exchange.reply) - marks_in(last.arguments)
        if holds_our_data and not last.step.parents and (writes := graph.writes_shown_by(last.step.operation)):
            await self._find_the_write([write.step for write in writes[:_MOST_WRITES]], last.step)
        elif (len(self._calls) > 1 or self._minimiser.is_costly) and not self._is_replayed_later():
            await self._drop_steps()

    def _is_replayed_later(self) -> bool:
        """Whether `explore.replay` may send these calls. Outside a sandbox, only a new plan makes a write safe."""
        client, writes = self._explorer.client, any(call.step.operation.may_write for call in self._calls)
        can_restart = client.connector.keeps_history and client.session.transport is Transport.STDIO
        return can_restart and (client.server.sandbox or not writes)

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
        with_writes = {call.step for call in likely_needed(self._minimiser.finding, self._calls)}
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


def with_earlier_calls(finding: Finding, calls: list[MadeCall]) -> Finding:
    """Return the finding with the calls as its steps, unless its own is the only one."""
    return with_repro(finding, calls) if sum(call.step.operation is not SAMPLE_FILE for call in calls) > 1 else finding


def with_repro(
    finding: Finding, calls: Iterable[MadeCall], more: Mapping[MadeCall, JsonObject] | None = None
) -> Finding:
    """Return the finding with the calls as its steps."""
    return replace(finding, steps=steps_of(calls, more))


def shown_by(finding: Finding, attempt: Attempt, calls: Mapping[MadeCall, JsonObject]) -> Finding:
    """Give the finding these calls as its steps, each with its `expect` and `capture`, and the calls that they need."""
    needed: dict[PlannedCall, MadeCall] = {}
    for call in calls:
        needed |= {step: attempt.calls[step] for step in call.step.lineage()[:-1] if step in attempt.calls}
        needed[call.step] = call
    return with_repro(finding, needed.values(), calls)


def steps_of(calls: Iterable[MadeCall], more: Mapping[MadeCall, JsonObject] | None = None) -> tuple[JsonObject, ...]:
    """Return the calls as steps with captures. `more` adds `expect` and `capture` to particular calls."""
    sent = [call for call in calls if call.step.operation is not SAMPLE_FILE]
    steps = {call: _step(call) | (more or {}).get(call, {}) for call in sent}
    variables: dict[tuple[KnownValue, bool], str] = {}
    for call in sent:
        references: dict[tuple[str, str], str] = {}
        for name, known, _ in call.fed:
            source = next((earlier for earlier in sent if known in earlier.values), None)
            if source is None or known.capture is None:
                continue
            as_number = isinstance(known.value, int) or known.value.isdigit()
            as_number &= any(key == name and isinstance(leaf, int) for key, leaf in named_leaves(call.arguments))
            variable = variables.setdefault((known, as_number), f"{known.name[-1]}{len(variables) + 1}")
            retyped = {} if as_number == isinstance(known.value, int) else {"as": "integer" if as_number else "string"}
            steps[source]["capture"] = steps[source].get("capture", {}) | {variable: known.capture | retyped}
            references[name, str(known.value)] = f"${{{variable}}}"
        if references:
            steps[call]["template"] = call.step.operation.params(_template(call.arguments, "", references), safe="${}")
    return tuple(steps.values())


def _step(call: MadeCall) -> JsonObject:
    operation = call.step.operation
    step = {"method": operation.method, "params": operation.params(call.arguments) or {}}
    return step | ({"parallel": True} if call.overlaps else {}) | ({} if call.worked else {"refused": True})


def _template(value: Json, name: str, references: Mapping[tuple[str, str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _template(item, key, references) for key, item in value.items()}
    if isinstance(value, list):
        return [_template(item, name, references) for item in value]
    return references.get((name, str(value))) or (escaped(value) if isinstance(value, str) else value)
