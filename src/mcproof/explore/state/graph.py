"""Learns by trial which calls succeed, which calls each needs first, and which reads show its effect."""

import contextlib
import re
from dataclasses import dataclass, field, replace

from mcproof.explore.state.explorer import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.state.known_values import KnownValue
from mcproof.explore.state.operations import SAMPLE_FILE, Operation, PlannedCall, Style, operations_of
from mcproof.heuristics.parameters import Role, wants_a_folder
from mcproof.heuristics.tools import Verb
from mcproof.model.text import compact

#: The longest chain of parents: a workbook, a sheet in it, and a cell in that.
_GENERATIONS = 3
_PARENTS_TRIED = 2
_STYLES = (Style.FULL, Style.FULL | Style.LEAN, Style.PLAIN, Style.LEAN, Style.FULL | Style.LEAN | Style.EVERY)
_SUFFIX = re.compile(r"(?<![\w/.])\.[a-z][a-z0-9]{1,3}\b(?!/)")
_MOST_SUFFIXES = 3


@dataclass(eq=False)
class Write:
    """A step that is known to succeed."""

    step: PlannedCall
    example: MadeCall
    #: The values that are known once it has been made, including those of its parents.
    available: list[KnownValue]
    #: The reads that succeed after it, and those of them that show the text which it wrote.
    reads: list[PlannedCall] = field(default_factory=list)
    views: list[PlannedCall] = field(default_factory=list)


def after(read: PlannedCall, write: PlannedCall) -> PlannedCall:
    """Return the read, aimed at the entity that `write` creates."""
    return replace(read, parents=(write,) if read.parents else ())


class ToolGraph:
    """The reads and writes that succeed on one server, and how they depend on each other."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        operations = operations_of(explorer.client)
        self.readers = [operation for operation in operations if operation.verb is Verb.READ]
        self.writers = [operation for operation in operations if operation.verb is not Verb.READ]
        #: The reads that succeed with nothing written: with no values to go on, or with those that others gave.
        self.reads: list[MadeCall] = []
        self.writes: list[Write] = []
        #: The sample file, as an entity that can be made again.
        self.sample: Write | None = None

    @property
    def entities(self) -> list[Write]:
        """The writes that leave something for other tools to work on."""
        made = [write for write in self.writes if write.step.operation.verb is not Verb.DELETE]
        # An update of a made-up id may pass for a success, and leaves nothing.
        real = [write for write in made if write.views or write.step.operation.verb in (Verb.ADD, Verb.PUT)]
        own = [write for write in real if any(known.ours for known in write.example.values)]
        own.sort(key=lambda write: not write.views)
        return [write for write in own if len(write.step.lineage()) < _GENERATIONS] + (
            [self.sample] if self.sample else []
        )

    def uses_of(self, entity: Write) -> list[PlannedCall]:
        """A step for each tool that may write and that takes a value of the entity."""
        learnt = {write.step.operation: write.step for write in self.writes}
        steps = [
            replace(learnt.get(operation, PlannedCall(operation)), parents=(entity.step,)) for operation in self.writers
        ]
        plans = [plan for step in steps if (plan := self._plan(step, entity.available))]
        return [plan.step for plan in plans if any(known in entity.example.values for _, known, _ in plan.fed)]

    async def undo(self, attempt: Attempt) -> None:
        """Delete what the attempt created, where a tool is known to do that."""
        ends = [write.step for write in self.writes if write.step.operation.verb is Verb.DELETE and write.step.parents]
        for made in reversed([step for step, call in attempt.calls.items() if call.worked]):
            for end in [end for end in ends if end.parents[0].operation is made.operation][:1]:
                with contextlib.suppress(Abandoned):
                    await attempt.do(after(end, made))

    def writes_shown_by(self, reader: Operation) -> list[Write]:
        """Return one write for each tool whose text the reader shows."""
        shown = [write for write in self.writes if any(view.operation is reader for view in write.views)]
        shown = [write for write in shown if not write.step.parents] or shown
        return [
            write
            for at, write in enumerate(shown)
            if all(w.step.operation is not write.step.operation for w in shown[:at])
        ]

    async def learn(self) -> None:
        """Try the tools that write, and read the sample files."""
        for operation in self.writers:
            if operation.verb is not Verb.DELETE:
                await self._try(operation, ())
        # After those, so that a finding is on a file that a saved scenario can write, if there is one.
        if self._explorer.samples and any(map(self._takes_a_path, (*self.readers, *self.writers))):
            await self._read_samples()
        # Tools that create go first, so that the rest have something to work on.
        waiting = sorted(self.writers, key=lambda operation: operation.verb not in (Verb.ADD, Verb.PUT))
        tried: set[tuple[Operation, tuple[Write, ...]]] = set()
        for _ in range(_GENERATIONS - 1):
            for operation in list(waiting):
                for parents in self._parents_for(operation):
                    if (operation, parents) not in tried and await self._try(operation, parents):
                        waiting.remove(operation)
                        break
                    tried.add((operation, parents))

    async def browse(self) -> None:
        """Make the reads that need no known value, and then those that can use the values returned."""
        attempt, starts = Attempt(self._explorer), []
        for operation in self.readers:
            # Free text would only be echoed, or find nothing.
            if (plan := self._plan(PlannedCall(operation), [])) and not plan.values:
                starts += await self._read(attempt, plan.step)
        for call in starts:
            self._explorer.found |= {(known.owner, str(known.value)) for known in call.values}
        self.reads += starts
        for operation in self.readers:
            # Its own reply has the id that it was just given, and is only good for a cursor.
            sources = sorted(starts, key=lambda start: start.step.operation is operation)
            plans = [self._plan(PlannedCall(operation, (start.step,)), start.values) for start in sources]
            best = max(filter(None, plans), key=_fit, default=None)
            if best is not None and best.fed:
                self.reads += await self._read(attempt, best.step)

    async def _read(self, attempt: Attempt, step: PlannedCall) -> list[MadeCall]:
        with contextlib.suppress(Abandoned):
            call = await attempt.do(step)
            if call.exchange.refused and step.operation.is_free:
                plainer = self._plan(replace(step, style=Style.PLAIN), attempt.known_to(step))
                call = (
                    await attempt.do(plainer.step) if plainer and len(plainer.arguments) < len(call.arguments) else call
                )
            return [call] if call.worked else []
        return []

    def _plan(self, step: PlannedCall, available: list[KnownValue]) -> MadeCall | None:
        """Return the call that would be made, without sending it."""
        try:
            return self._explorer.prepare(step, available)
        except Abandoned:
            return None

    def _takes_a_path(self, operation: Operation) -> bool:
        plan = self._plan(
            PlannedCall(operation), [KnownValue(("path",), (), self._explorer.token(), Role.PATH, ours=True)]
        )
        return operation.is_tool and plan is not None and bool(plan.fed)

    async def _read_samples(self) -> None:
        explorer = self._explorer
        assert explorer.samples is not None
        try:
            paths = explorer.samples.lay_out()
        except OSError:
            return
        for operation in filter(self._takes_a_path, self.readers):
            for path in reversed(paths) if wants_a_folder(operation.name) else paths:
                # A made call stands in for the step that would have written the file.
                attempt, file = Attempt(explorer), PlannedCall(SAMPLE_FILE)
                values = [KnownValue(("path",), ("file",), str(path), Role.PATH, ours=True)]
                attempt.calls[file] = MadeCall(file, values=values, worked=True)
                await self._read(attempt, PlannedCall(operation, (file,)))
        with contextlib.suppress(Abandoned):
            attempt = Attempt(explorer)
            self.sample = await self._survey(attempt, await attempt.make(PlannedCall(SAMPLE_FILE)))

    def _parents_for(self, operation: Operation) -> list[tuple[Write, ...]]:
        """Return the entities whose values fit the tool best: one, two alike, or two that each fit a part of it."""

        def plan(*parents: Write) -> MadeCall | None:
            return self._plan(PlannedCall(operation), [known for parent in parents for known in parent.available])

        fits = {entity: _fit(call) for entity in self.entities if (call := plan(entity)) and call.fed}
        # An entity that adds nothing to its parent is no better a start than the parent.
        best = sorted(fits, key=lambda entity: (-fits[entity], entity is self.sample, len(entity.step.lineage())))
        choices: list[tuple[Write, ...]] = [(entity,) for entity in best[:_PARENTS_TRIED]]
        if best and (call := plan(best[0])):
            if len({known for _, known, _ in call.fed}) < len(call.fed):
                choices.insert(0, (best[0], best[0]))
            for other in best[1:]:
                if (both := plan(best[0], other)) and len(both.fed) > len(call.fed):
                    return [(best[0], other), *choices]
        return choices

    async def _try(self, operation: Operation, parents: tuple[Write, ...]) -> bool:
        """Whether some style of arguments succeeds."""
        attempt, made = Attempt(self._explorer), tuple(parent.step.afresh() for parent in parents)
        available = [known for parent in parents for known in parent.available]
        sent: set[str] = set()
        steps = [PlannedCall(operation, made, style) for style in _STYLES]
        while steps:
            step = steps.pop(0)
            if (plan := self._plan(step, available)) is None or (shape := _shape(plan)) in sent:
                continue
            try:
                call = await attempt.do(step)
                if call.worked:
                    self.writes.append(await self._survey(attempt, await self._with_its_id(attempt, call)))
                    return True
            except Abandoned:
                return False
            if not sent and any(known.role is Role.PATH for known in call.values):
                steps[:0] = _with_other_paths(step, call)
            sent.add(shape)
        return False

    async def _with_its_id(self, attempt: Attempt, first: MadeCall) -> MadeCall:
        """Find which returned ids name the created entity: those that differ on a second call, unlike a folder's."""
        explorer, operation = self._explorer, first.step.operation
        before = {known.place: known.value for known in explorer.claimable(first)}
        if not before or operation in explorer.own_places:
            return first
        second = await attempt.do(first.step.sibling())
        again = {known.place: known.value for known in explorer.claimable(second)} if second.worked else {}
        explorer.own_places[operation] = {place for place in before if again.get(place, before[place]) != before[place]}
        return await attempt.make(first.step.sibling()) if explorer.own_places[operation] else first

    async def _survey(self, attempt: Attempt, call: MadeCall) -> Write:
        write = Write(call.step, call, [*call.values, *attempt.known_to(call.step)])
        for operation in (operation for operation in self.readers if operation.is_free):
            fed, bare = (
                self._plan(PlannedCall(operation, (call.step,)), write.available),
                self._plan(PlannedCall(operation), []),
            )
            for plan in (bare if bare and not bare.values else None, fed if fed and fed.fed else None):
                for read in await self._read(attempt, plan.step) if plan else ():
                    write.reads.append(read.step)
                    write.views += [read.step] if read.shown & call.marks else []
        return write


def _with_other_paths(step: PlannedCall, refused: MadeCall) -> list[PlannedCall]:
    """Return the step with each file suffix that the refusal or the description mentions."""
    mentioned = _SUFFIX.findall(f"{refused.exchange.complaint[:1000]} {compact(step.operation.tool.definition)}")
    suffixes = list(dict.fromkeys(mentioned))[:_MOST_SUFFIXES] or [".txt"]
    bare = replace(step, style=step.style | Style.BARE, suffix=suffixes[0])
    return [*(replace(step, suffix=suffix) for suffix in suffixes), bare]


def _fit(call: MadeCall) -> float:
    return sum(fit for _, _, fit in call.fed)


def _shape(call: MadeCall) -> str:
    """Return the arguments without their fresh values, to show whether a style makes any difference."""
    return re.sub(r"[0-9a-f-]{7,}", "", repr(call.arguments))
