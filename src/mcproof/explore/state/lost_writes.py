"""`state.no-lost-write`: writes that all survive one by one also survive together."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from mcproof.explore.explorer.calls import Attempt, Explorer, MadeCall
from mcproof.explore.explorer.expectations import SUCCEEDS, shows
from mcproof.explore.explorer.graph import Recipe, aimed_at
from mcproof.explore.explorer.operations import PlannedCall
from mcproof.explore.explorer.reproduction import with_repro
from mcproof.explore.state.trials import VISIBLE_WITHIN
from mcproof.heuristics.error_text import words_of_doubt
from mcproof.heuristics.writes import asks_for_a_retry
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, count, fence, quote
from mcproof.model.values import JsonObject
from mcproof.rules import reply_errors
from mcproof.rules.state import NO_LOST_WRITE

WRITES = 5
#: A race may not lose a write each time.
_ATTEMPTS = 3
_MOST_VIEWS = 3


@dataclass
class _Readback:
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
    """Writes that share their parents, sent singly or together."""

    def __init__(self, explorer: Explorer, write: Recipe) -> None:
        self.attempt = Attempt(explorer)
        self.views = write.views[: 2 * _MOST_VIEWS]
        self._step = write.step.afresh()
        self.sent: list[MadeCall] = []

    async def singly(self, step: PlannedCall | None = None) -> MadeCall:
        return await self.attempt.do(step or self._step.sibling())

    async def together(self, writes: int) -> list[MadeCall]:
        """Send the writes at once, and return those that succeeded."""
        self.sent = await self.attempt.together([self._step.sibling() for _ in range(writes)])
        return [call for call in self.sent if call.worked]

    @property
    def failed(self) -> list[MadeCall]:
        """The writes that were sent together and were refused, with no word that they should be sent again."""
        refused = [call for call in self.sent if call.exchange.refused and not reply_errors.obstacle(call.exchange)]
        # `tool.no-internal-error` reports an exception.
        refused = [call for call in refused if not reply_errors.unhandled_exception(call.exchange)]
        return [call for call in refused if not asks_for_a_retry(call.exchange.complaint)]

    async def read_back(self, writes: list[MadeCall]) -> _Readback:
        """Read each write through each view. A list that holds them all is read once."""
        made: dict[tuple[object, ...], MadeCall] = {}
        readback = _Readback({write: [] for write in writes})
        for write in writes:
            for view in self.views:
                step = aimed_at(view, write.step)
                plan = self.attempt.explorer.prepare(step, self.attempt.known_to(step))
                if (key := (view, *(known for _, known, _ in plan.fed))) not in made:
                    made[key] = await self.attempt.do(step)
                readback.reads[write].append(made[key])
        return readback

    def with_repro(self, finding: Finding, readback: _Readback, marks: dict[MadeCall, str]) -> Finding:
        checks: dict[MadeCall, JsonObject] = {}
        for write, (read, *_) in readback.reads.items():
            checks.setdefault(read, {"expect": []})["expect"].append(shows(marks[write]))
        parents = [self.attempt.calls[step] for step in self._step.lineage()[:-1]]
        return with_repro(finding, [*parents, *self.sent, *checks], checks)


async def races(explorer: Explorer, write: Recipe) -> AsyncIterator[Finding]:
    name, control = write.step.operation.name, _Race(explorer, write)
    writes = [await control.singly() for _ in range(WRITES)]
    if not all(call.worked for call in writes):
        yield NO_LOST_WRITE.skipped(f"{WRITES} writes in a row do not all succeed", name)
        return
    # A server may take them one at a time, and the last must still be answered in time.
    if 2 * sum(call.exchange.duration for call in writes) > explorer.client.timeout_for(writes[0].exchange):
        yield NO_LOST_WRITE.skipped(f"it is too slow for {WRITES} writes to fit in --timeout", name)
        return
    readback = await control.read_back(writes)
    whole = [at for at in range(len(control.views)) if all(readback.reads[w][at].shown & w.marks for w in writes)]
    if not whole:
        why = "writes made one by one do not all show either, as with a setter"
        skip = NO_LOST_WRITE.skipped(why if write.views else "no read shows what it wrote", name)
        yield await _fail_each_other(explorer, write) or skip
        return
    write = replace(write, views=[control.views[at] for at in whole][:_MOST_VIEWS])
    # The index of the first of a write's marks that the first view shows.
    which = [mark in readback.reads[writes[0]][whole[0]].shown for mark in _marks_of(writes[0])].index(True)
    overlapped = False
    for _ in range(_ATTEMPTS):
        race = _Race(explorer, write)
        readback = await race.read_back(kept := await race.together(WRITES))
        overlapped |= len(kept) > 1
        if readback.missing:
            yield await _unreadable(race, readback, which) or await _confirm(explorer, write, which)
            return
        if race.failed and (finding := await _fail_each_other(explorer, write)):
            yield finding
            return
    yield NO_LOST_WRITE.held if overlapped else NO_LOST_WRITE.skipped("it refuses writes that overlap", name)


async def _fail_each_other(explorer: Explorer, write: Recipe) -> Finding | None:
    """Return a finding if, twice, some of the writes fail when they are sent together. Singly they have all worked."""
    failures = 0
    for tries in range(1, _ATTEMPTS + 1):
        race = _Race(explorer, write)
        await race.together(WRITES)
        failures += bool(race.failed)
        if failures == 2:
            first = race.failed[0].exchange
            message = (
                f"{len(race.failed)} of {WRITES} writes sent together failed: {quote(first.complaint)}. "
                "Sent one by one, all succeed"
            )
            finding = NO_LOST_WRITE.broken(message, first, cause="fail each other", at_most=Verdict.WARN)
            return with_repro(finding, race.attempt.calls.values(), dict.fromkeys(race.sent, SUCCEEDS))
        if tries > failures + 1 or (not failures and not write.step.parents):
            break
    return None


def _marks_of(write: MadeCall) -> list[str]:
    arguments = compact(write.arguments)
    return sorted(write.marks, key=arguments.find)


def _mark(write: MadeCall, which: int) -> str:
    marks = _marks_of(write)
    return marks[min(which, len(marks) - 1)]


async def _unreadable(race: _Race, readback: _Readback, which: int) -> Finding | None:
    """Return a finding if the race left the store unreadable, in which case it cannot be repeated."""
    if any(read.worked for reads in readback.reads.values() for read in reads):
        return None
    await race.attempt.explorer.pause(VISIBLE_WITHIN)
    later = await race.singly()
    if later.worked and not (await race.read_back([later])).missing:
        return None
    readback = await race.read_back(list(readback.reads))
    reads = [read for reads in readback.reads.values() for read in reads]
    if any(read.worked or read.exchange.reply is None or reply_errors.blames_upstream(read.exchange) for read in reads):
        return None
    error = quote(reads[0].exchange.complaint or "\n".join(reads[0].exchange.texts))
    message = f"after {WRITES} writes sent together, {fence(reads[0].step.operation.name)} no longer works: {error}"
    finding = NO_LOST_WRITE.broken(
        message, reads[0].exchange, subject=later.step.operation.name, cause="unreadable", at_most=Verdict.WARN
    )
    return race.with_repro(finding, readback, {write: _mark(write, which) for write in readback.reads})


async def _loses_one_of_two(explorer: Explorer, write: Recipe) -> bool:
    race = _Race(explorer, write)
    return bool((await race.read_back(await race.together(2))).missing)


async def _confirm(explorer: Explorer, write: Recipe, which: int) -> Finding:
    name = write.step.operation.name
    # A saved scenario must fail each time, so it has only two writes if two always do.
    writes = 2 if all([await _loses_one_of_two(explorer, write) for _ in range(_ATTEMPTS)]) else WRITES
    # Once it is known to lose writes, and not to show them late, the other tools need less proof.
    patience = VISIBLE_WITHIN / 5 if explorer.loses_writes else VISIBLE_WITHIN
    if not explorer.loses_writes:
        await explorer.restart()
    why = "it did not happen again"
    for _ in range(2 * _ATTEMPTS):
        race = _Race(explorer, write)
        earlier = await race.singly()
        before = await race.read_back([earlier])
        kept = await race.together(writes)
        if not (await race.read_back(kept)).missing:
            continue
        await explorer.pause(patience)
        readback = await race.read_back(kept)
        if doubt := await _doubt(race, before, readback):
            why = doubt
            break
        read, explorer.loses_writes = readback.reads[readback.missing[0]][0], True
        message = (
            f"{count(len(kept), 'write')} sent together succeeded, but {fence(read.step.operation.name)} shows "
            f"{len(kept) - len(readback.missing)} of them. Sent one by one, all {WRITES} of {WRITES} are kept"
        )
        finding = NO_LOST_WRITE.broken(message, read.exchange, subject=name)
        return race.with_repro(finding, readback, {call: _mark(call, which) for call in kept})
    return NO_LOST_WRITE.undecided(f"a write that was sent with others did not show, but {why}", subject=name)


def _words_of_doubt(write: MadeCall) -> set[str]:
    return words_of_doubt(compact(write.exchange.texts)[:1000])


async def _doubt(race: _Race, before: _Readback, readback: _Readback) -> str:
    """Return why the missing writes may not have been lost to the race. Empty if nothing suggests that."""
    later = await race.singly()
    then = await race.read_back([*before.reads, *readback.reads, later])
    if not readback.missing or not set(readback.missing) <= set(then.missing):
        return "it came later"
    if not later.worked or later in then.missing:
        return "neither did a later one"
    usual = _words_of_doubt(later)
    if any(_words_of_doubt(write) - usual for write in readback.missing):
        return "its reply was not that of a write that is kept"
    if not before.shown <= then.shown:
        return "earlier ones have gone too, as from a list of limited length"
    again = [await race.singly(write.step.repeated()) for write in readback.missing]
    if not all(call.worked for call in again) or (await race.read_back(again)).missing:
        return "nor does it when it is sent again by itself"
    return ""
