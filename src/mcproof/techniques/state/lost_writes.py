"""`state.no-lost-write`: writes that all survive one by one also survive together."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from mcproof.heuristics.error_text import words_of_doubt
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import JsonObject
from mcproof.model.words import compact, count, fence, quote
from mcproof.rules import signs
from mcproof.rules.state import NO_LOST_WRITE
from mcproof.techniques.state.actions import Step
from mcproof.techniques.state.lab import Call, Lab, Trial
from mcproof.techniques.state.learning import Write, after
from mcproof.techniques.state.stories import told

WRITES = 5
#: A race may not come off each time.
_ATTEMPTS = 3
#: How long a write that was answered gets to show.
PATIENCE = 1.0
_MOST_VIEWS = 3


@dataclass
class _Look:
    #: For each write, the reads of it.
    reads: dict[Call, list[Call]]

    @property
    def shown(self) -> set[str]:
        return {mark for reads in self.reads.values() for read in reads for mark in read.shown}

    @property
    def missing(self) -> list[Call]:
        shown = self.shown
        return [write for write in self.reads if shown.isdisjoint(write.marks)]


class _Race:
    """Writes to one parent."""

    def __init__(self, lab: Lab, write: Write) -> None:
        self.trial = Trial(lab)
        self.views = write.views[: 2 * _MOST_VIEWS]
        self._step = write.step.afresh()
        self.sent: list[Call] = []

    async def singly(self, step: Step | None = None) -> Call:
        return await self.trial.do(step or self._step.sibling())

    async def together(self, writes: int) -> list[Call]:
        """Those that were answered with a success."""
        self.sent = await self.trial.together([self._step.sibling() for _ in range(writes)])
        return [call for call in self.sent if call.worked]

    async def look(self, writes: list[Call]) -> _Look:
        """A list that holds them all is read once."""
        made: dict[tuple[object, ...], Call] = {}
        look = _Look({write: [] for write in writes})
        for write in writes:
            for view in self.views:
                step = after(view, write.step)
                plan = self.trial.lab.prepare(step, self.trial.known_to(step))
                if (key := (view, *(fact for _, fact, _ in plan.fed))) not in made:
                    made[key] = await self.trial.do(step)
                look.reads[write].append(made[key])
        return look

    def told(self, finding: Finding, look: _Look, marks: dict[Call, str]) -> Finding:
        checks: dict[Call, JsonObject] = {}
        for write, (read, *_) in look.reads.items():
            expected = {"target": "result", "matcher": {"icontains": marks[write]}}
            checks.setdefault(read, {"expect": []})["expect"].append(expected)
        parents = [self.trial.calls[step] for step in self._step.lineage()[:-1]]
        return told(finding, [*parents, *self.sent, *checks], checks)


async def races(lab: Lab, write: Write) -> AsyncIterator[Finding]:
    name, control = write.step.action.name, _Race(lab, write)
    writes = [await control.singly() for _ in range(WRITES)]
    if not all(call.worked for call in writes):
        yield NO_LOST_WRITE.skipped(f"{WRITES} writes in a row do not all succeed", name)
        return
    # A server may take them one at a time, and the last must still be answered in time.
    if 2 * sum(call.exchange.duration for call in writes) > lab.client.timeout_for(writes[0].exchange):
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
        race = _Race(lab, write)
        look = await race.look(kept := await race.together(WRITES))
        overlapped |= len(kept) > 1
        if look.missing:
            yield await _unreadable(race, look, which) or await _confirm(lab, write, which)
            return
    yield NO_LOST_WRITE.held if overlapped else NO_LOST_WRITE.skipped("it refuses writes that overlap", name)


def _marks_of(write: Call) -> list[str]:
    arguments = compact(write.arguments)
    return sorted(write.marks, key=arguments.find)


def _mark(write: Call, which: int) -> str:
    marks = _marks_of(write)
    return marks[min(which, len(marks) - 1)]


async def _unreadable(race: _Race, look: _Look, which: int) -> Finding | None:
    """A store that the race has ruined cannot be raced again."""
    if any(read.worked for reads in look.reads.values() for read in reads):
        return None
    await race.trial.lab.pause(PATIENCE)
    later = await race.singly()
    if later.worked and not (await race.look([later])).missing:
        return None
    look = await race.look(list(look.reads))
    reads = [read for reads in look.reads.values() for read in reads]
    if any(read.worked or read.exchange.reply is None or signs.blames_upstream(read.exchange) for read in reads):
        return None
    said = quote(reads[0].exchange.complaint or "\n".join(reads[0].exchange.texts))
    message = f"after {WRITES} writes sent together, {fence(reads[0].step.action.name)} no longer works: {said}"
    finding = NO_LOST_WRITE.broken(
        message, reads[0].exchange, subject=later.step.action.name, cause="unreadable", at_most=Verdict.WARN
    )
    return race.told(finding, look, {write: _mark(write, which) for write in look.reads})


async def _loses(lab: Lab, write: Write, writes: int) -> bool:
    race = _Race(lab, write)
    return bool((await race.look(await race.together(writes))).missing)


async def _confirm(lab: Lab, write: Write, which: int) -> Finding:
    name = write.step.action.name
    # A saved scenario must fail each time, so it has only two writes if two always do.
    writes = 2 if all([await _loses(lab, write, 2) for _ in range(_ATTEMPTS)]) else WRITES
    # Once it is known to lose writes, and not to show them late, the other tools need less proof.
    patience = PATIENCE / 5 if lab.loses_writes else PATIENCE
    if not lab.loses_writes:
        await lab.restart()
    why = "it did not happen again"
    for _ in range(2 * _ATTEMPTS):
        race = _Race(lab, write)
        earlier = await race.singly()
        before = await race.look([earlier])
        kept = await race.together(writes)
        if not (await race.look(kept)).missing:
            continue
        await lab.pause(patience)
        look = await race.look(kept)
        if doubt := await _doubt(race, before, look):
            why = doubt
            break
        read, lab.loses_writes = look.reads[look.missing[0]][0], True
        message = (
            f"{count(len(kept), 'write')} sent together succeeded, but {fence(read.step.action.name)} shows "
            f"{len(kept) - len(look.missing)} of them. Sent one by one, all {WRITES} of {WRITES} are kept"
        )
        finding = NO_LOST_WRITE.broken(message, read.exchange, subject=name)
        return race.told(finding, look, {call: _mark(call, which) for call in kept})
    return NO_LOST_WRITE.undecided(f"a write that was sent with others did not show, but {why}", subject=name)


def _misgivings(write: Call) -> set[str]:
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
