"""`state.no-lost-write`: writes that all survive one by one also survive together."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from mcproof.explore.state.actions import PlannedCall
from mcproof.explore.state.explorer import Attempt, Explorer, MadeCall, told
from mcproof.explore.state.graph import Write, after
from mcproof.heuristics.error_text import words_of_doubt
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, count, fence, quote
from mcproof.model.values import JsonObject
from mcproof.rules import reply_errors
from mcproof.rules.state import NO_LOST_WRITE

WRITES = 5
#: A race may not come off each time.
_ATTEMPTS = 3
#: How long a write that was answered gets to show.
PATIENCE = 1.0
_MOST_VIEWS = 3


@dataclass
class _Look:
    #: For each write, the reads of it.
    reads: dict[MadeCall, list[MadeCall]]

    @property
    def shown(self) -> set[str]:
        return {mark for reads in self.reads.values() for read in reads for mark in read.shown}

    @property
    def missing(self) -> list[MadeCall]:
        shown = self.shown
        return [write for write in self.reads if shown.isdisjoint(write.marks)]


class _Race:
    """Writes to one parent."""

    def __init__(self, explorer: Explorer, write: Write) -> None:
        self.attempt = Attempt(explorer)
        self.views = write.views[: 2 * _MOST_VIEWS]
        self._step = write.step.afresh()
        self.sent: list[MadeCall] = []

    async def singly(self, step: PlannedCall | None = None) -> MadeCall:
        return await self.attempt.do(step or self._step.sibling())

    async def together(self, writes: int) -> list[MadeCall]:
        """Those that were answered with a success."""
        self.sent = await self.attempt.together([self._step.sibling() for _ in range(writes)])
        return [call for call in self.sent if call.worked]

    async def look(self, writes: list[MadeCall]) -> _Look:
        """A list that holds them all is read once."""
        made: dict[tuple[object, ...], MadeCall] = {}
        look = _Look({write: [] for write in writes})
        for write in writes:
            for view in self.views:
                step = after(view, write.step)
                plan = self.attempt.explorer.prepare(step, self.attempt.known_to(step))
                if (key := (view, *(fact for _, fact, _ in plan.fed))) not in made:
                    made[key] = await self.attempt.do(step)
                look.reads[write].append(made[key])
        return look

    def told(self, finding: Finding, look: _Look, marks: dict[MadeCall, str]) -> Finding:
        checks: dict[MadeCall, JsonObject] = {}
        for write, (read, *_) in look.reads.items():
            expected = {"target": "result", "matcher": {"icontains": marks[write]}}
            checks.setdefault(read, {"expect": []})["expect"].append(expected)
        parents = [self.attempt.calls[step] for step in self._step.lineage()[:-1]]
        return told(finding, [*parents, *self.sent, *checks], checks)


async def races(explorer: Explorer, write: Write) -> AsyncIterator[Finding]:
    name, control = write.step.action.name, _Race(explorer, write)
    writes = [await control.singly() for _ in range(WRITES)]
    if not all(call.worked for call in writes):
        yield NO_LOST_WRITE.skipped(f"{WRITES} writes in a row do not all succeed", name)
        return
    # A server may take them one at a time, and the last must still be answered in time.
    if 2 * sum(call.exchange.duration for call in writes) > explorer.client.timeout_for(writes[0].exchange):
        yield NO_LOST_WRITE.skipped(f"it is too slow for {WRITES} writes to fit in --timeout", name)
        return
    look = await control.look(writes)
    whole = [at for at in range(len(control.views)) if all(look.reads[w][at].shown & w.marks for w in writes)]
    if not whole:
        yield NO_LOST_WRITE.skipped("writes made one by one do not all show either, as with a setter", name)
        return
    write = replace(write, views=[control.views[at] for at in whole][:_MOST_VIEWS])
    # Of the texts that a write brings, the first that the first view shows.
    which = [mark in look.reads[writes[0]][whole[0]].shown for mark in _marks_of(writes[0])].index(True)
    overlapped = False
    for _ in range(_ATTEMPTS):
        race = _Race(explorer, write)
        look = await race.look(kept := await race.together(WRITES))
        overlapped |= len(kept) > 1
        if look.missing:
            yield await _unreadable(race, look, which) or await _confirm(explorer, write, which)
            return
    yield NO_LOST_WRITE.held if overlapped else NO_LOST_WRITE.skipped("it refuses writes that overlap", name)


def _marks_of(write: MadeCall) -> list[str]:
    arguments = compact(write.arguments)
    return sorted(write.marks, key=arguments.find)


def _mark(write: MadeCall, which: int) -> str:
    marks = _marks_of(write)
    return marks[min(which, len(marks) - 1)]


async def _unreadable(race: _Race, look: _Look, which: int) -> Finding | None:
    """A store that the race has ruined cannot be raced again."""
    if any(read.worked for reads in look.reads.values() for read in reads):
        return None
    await race.attempt.explorer.pause(PATIENCE)
    later = await race.singly()
    if later.worked and not (await race.look([later])).missing:
        return None
    look = await race.look(list(look.reads))
    reads = [read for reads in look.reads.values() for read in reads]
    if any(read.worked or read.exchange.reply is None or reply_errors.blames_upstream(read.exchange) for read in reads):
        return None
    said = quote(reads[0].exchange.complaint or "\n".join(reads[0].exchange.texts))
    message = f"after {WRITES} writes sent together, {fence(reads[0].step.action.name)} no longer works: {said}"
    finding = NO_LOST_WRITE.broken(
        message, reads[0].exchange, subject=later.step.action.name, cause="unreadable", at_most=Verdict.WARN
    )
    return race.told(finding, look, {write: _mark(write, which) for write in look.reads})


async def _loses(explorer: Explorer, write: Write, writes: int) -> bool:
    race = _Race(explorer, write)
    return bool((await race.look(await race.together(writes))).missing)


async def _confirm(explorer: Explorer, write: Write, which: int) -> Finding:
    name = write.step.action.name
    # A saved scenario must fail each time, so it has only two writes if two always do.
    writes = 2 if all([await _loses(explorer, write, 2) for _ in range(_ATTEMPTS)]) else WRITES
    # Once it is known to lose writes, and not to show them late, the other tools need less proof.
    patience = PATIENCE / 5 if explorer.loses_writes else PATIENCE
    if not explorer.loses_writes:
        await explorer.restart()
    why = "it did not happen again"
    for _ in range(2 * _ATTEMPTS):
        race = _Race(explorer, write)
        earlier = await race.singly()
        before = await race.look([earlier])
        kept = await race.together(writes)
        if not (await race.look(kept)).missing:
            continue
        await explorer.pause(patience)
        look = await race.look(kept)
        if doubt := await _doubt(race, before, look):
            why = doubt
            break
        read, explorer.loses_writes = look.reads[look.missing[0]][0], True
        message = (
            f"{count(len(kept), 'write')} sent together succeeded, but {fence(read.step.action.name)} shows "
            f"{len(kept) - len(look.missing)} of them. Sent one by one, all {WRITES} of {WRITES} are kept"
        )
        finding = NO_LOST_WRITE.broken(message, read.exchange, subject=name)
        return race.told(finding, look, {call: _mark(call, which) for call in kept})
    return NO_LOST_WRITE.undecided(f"a write that was sent with others did not show, but {why}", subject=name)


def _misgivings(write: MadeCall) -> set[str]:
    return words_of_doubt(compact(write.exchange.texts)[:1000])


async def _doubt(race: _Race, before: _Look, look: _Look) -> str:
    """Why the missing writes may have been kept after all."""
    later = await race.singly()
    then = await race.look([*before.reads, *look.reads, later])
    if not look.missing or not set(look.missing) <= set(then.missing):
        return "it came later"
    if not later.worked or later in then.missing:
        return "neither did a later one"
    usual = _misgivings(later)
    if any(_misgivings(write) - usual for write in look.missing):
        return "its reply was not that of a write that is kept"
    if not before.shown <= then.shown:
        return "earlier ones have gone too, as from a list of limited length"
    again = [await race.singly(write.step.repeated()) for write in look.missing]
    if not all(call.worked for call in again) or (await race.look(again)).missing:
        return "nor does it when it is sent again by itself"
    return ""
