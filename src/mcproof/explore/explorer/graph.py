"""What is known of a server's tools: the calls that succeed, what each needs first, and which reads show its effect."""

import contextlib
import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mcproof.client.client import ProtocolClient
from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.explorer.known_values import KnownValue
from mcproof.explore.explorer.operations import SAMPLE_FILE, Operation, PlannedCall, Style, operations_of
from mcproof.explore.explorer.samples import odd_files
from mcproof.heuristics.parameters import Role, wants_a_folder
from mcproof.heuristics.tools import Verb
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange

#: The longest chain of parents: a workbook, a sheet in it, and a cell in that.
GENERATIONS = 3


@dataclass(eq=False)
class Recipe:
    """A step that is known to succeed, with the call that showed it."""

    example: MadeCall
    #: The values that are known once it has been made, including those of its parents.
    available: list[KnownValue]
    #: The reads that succeed after it, and those of them that show the text which it wrote.
    reads: list[PlannedCall] = field(default_factory=list)
    views: list[PlannedCall] = field(default_factory=list)

    @property
    def step(self) -> PlannedCall:
        return self.example.step


def aimed_at(read: PlannedCall, write: PlannedCall) -> PlannedCall:
    """Return the read, aimed at the entity that `write` creates."""
    return replace(read, parents=(write,) if read.parents else ())


class ToolGraph:
    """The reads and writes that succeed on one server, and how they depend on each other."""

    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.operations = operations = operations_of(explorer.client)
        #: For each operation that has succeeded, the call that did so with the most real values.
        self.recipes: dict[Operation, Recipe] = {}
        self.is_explored = self._is_surveyed = False
        #: For each tool that was refused to the end, the call that got furthest and the parameter likely at fault.
        self.refusals: dict[str, tuple[Exchange, str]] = {}
        self.readers = [operation for operation in operations if operation.verb is Verb.READ]
        self.writers = [operation for operation in operations if operation.verb is not Verb.READ]
        #: The reads that succeed with nothing written: with no values to go on, or with those that others gave.
        self.reads: list[MadeCall] = []
        self.writes: list[Recipe] = []
        #: The sample file, as an entity that can be made again.
        self.sample: Recipe | None = None
        self.on_surveyed: Callable[[], None] = lambda: None

    def copy_for(self, client: ProtocolClient, seed: int) -> "ToolGraph":
        """Return the same knowledge, for another process of the server. A fault is still reported by only one."""
        graph, old = copy.copy(self), self.explorer
        graph.recipes, graph.reads, graph.writes = dict(self.recipes), list(self.reads), list(self.writes)
        graph.explorer = new = Explorer(client, seed)
        new.own_places, new.found, new.avoided, new.reported = old.own_places, old.found, old.avoided, old.reported
        return graph

    @property
    def entities(self) -> list[Recipe]:
        """The writes that leave something for other tools to work on."""
        made = [write for write in self.writes if write.step.operation.verb is not Verb.DELETE]
        # An update of a made-up id may pass for a success, and leaves nothing.
        creators = (Verb.ADD, Verb.PUT) if self._is_surveyed else (Verb.ADD, Verb.PUT, Verb.UNKNOWN)
        real = [write for write in made if write.views or write.step.operation.verb in creators]
        own = [write for write in real if any(known.ours for known in write.example.values)]
        own.sort(key=lambda write: (not write.views, write.step.operation.verb is Verb.UNKNOWN))
        return [write for write in own if len(write.step.lineage()) < GENERATIONS] + (
            [self.sample] if self.sample else []
        )

    def uses_of(self, entity: Recipe) -> list[PlannedCall]:
        """A step for each tool that may write and that takes a value of the entity."""
        learnt = {write.step.operation: write.step for write in self.writes}
        steps = [
            replace(learnt.get(operation, PlannedCall(operation)), parents=(entity.step,)) for operation in self.writers
        ]
        plans = [plan for step in steps if (plan := self.plan(step, entity.available))]
        return [plan.step for plan in plans if any(known in entity.example.values for _, known, _ in plan.fed)]

    async def undo(self, attempt: Attempt) -> None:
        """Delete what the attempt created, where a tool is known to do that."""
        ends = [write.step for write in self.writes if write.step.operation.verb is Verb.DELETE and write.step.parents]
        for made in reversed([step for step, call in attempt.calls.items() if call.worked]):
            for end in [end for end in ends if end.parents[0].operation is made.operation][:1]:
                with contextlib.suppress(Abandoned):
                    await attempt.do(aimed_at(end, made))

    def writes_shown_by(self, reader: Operation) -> list[Recipe]:
        """Return one write for each tool whose text the reader shows."""
        shown = [write for write in self.writes if any(view.operation is reader for view in write.views)]
        shown = [write for write in shown if not write.step.parents] or shown
        return [
            write
            for at, write in enumerate(shown)
            if all(w.step.operation is not write.step.operation for w in shown[:at])
        ]

    def recipe_for(self, tool: Tool) -> Recipe | None:
        return next((recipe for op, recipe in self.recipes.items() if op.is_tool and op.name == tool.name), None)

    def keep(self, call: MadeCall, available: list[KnownValue]) -> Recipe:
        write, known = Recipe(call, available), self.recipes.get(call.step.operation)
        if known is None or fit_of(call) > fit_of(known.example):
            self.recipes[call.step.operation] = write
        return write

    async def survey(self) -> None:
        """Find which reads show each write, and give the readers odd files. Raises NotSent."""
        writes, self.writes, self._is_surveyed = self.writes, [], True
        may_restart = self.explorer.client.server.sandbox
        for write in sorted(writes, key=lambda write: len(write.step.lineage())):
            surveyed = await self._survey_afresh(write)
            if surveyed is None and may_restart:
                # It worked before, so our calls since may have used something up, such as a pool of connections.
                may_restart = False
                await self.explorer.restart()
                surveyed = await self._survey_afresh(write)
            self.writes += filter(None, [surveyed])
        if self.explorer.samples and any(map(self.takes_a_path, self.operations)):
            await self._read_samples()
        self.on_surveyed()

    async def _survey_afresh(self, write: Recipe) -> Recipe | None:
        # With its optional text filled in, a write leaves more for a read to show.
        for style in (write.step.style | Style.FULL, write.step.style):
            attempt = Attempt(self.explorer)
            with contextlib.suppress(Abandoned):
                return await self._survey(attempt, await attempt.make(replace(write.step.afresh(), style=style)))
        return None

    async def browse(self) -> None:
        """Make the reads that need no known value, and then those that can use the values returned."""
        attempt, starts = Attempt(self.explorer), []
        for operation in self.readers:
            # Free text would only be echoed, or find nothing.
            if (plan := self.plan(PlannedCall(operation, style=Style.FULL | Style.LEAN), [])) and not plan.values:
                starts += await self._read(attempt, plan.step)
        for call in starts:
            self.explorer.found |= {(known.owner, str(known.value)) for known in call.values}
        self.reads += starts
        for operation in self.readers:
            # Its own reply has the id that it was just given, and is only good for a cursor.
            sources = sorted(starts, key=lambda start: start.step.operation is operation)
            plans = [self.plan(PlannedCall(operation, (start.step,)), start.values) for start in sources]
            best = max(filter(None, plans), key=fit_of, default=None)
            if best is not None and best.fed:
                self.reads += await self._read(attempt, best.step)

    async def _read(self, attempt: Attempt, step: PlannedCall) -> list[MadeCall]:
        with contextlib.suppress(Abandoned):
            call = await attempt.do(step)
            if call.exchange.refused and step.operation.is_free:
                plainer = self.plan(replace(step, style=Style.PLAIN), attempt.known_to(step))
                call = (
                    await attempt.do(plainer.step) if plainer and len(plainer.arguments) < len(call.arguments) else call
                )
            if call.worked:
                self.keep(call, attempt.known_after(call))
                return [call]
        return []

    def plan(self, step: PlannedCall, available: list[KnownValue]) -> MadeCall | None:
        """Return the call that would be made, without sending it."""
        try:
            return self.explorer.prepare(step, available)
        except Abandoned:
            return None

    def takes_a_path(self, operation: Operation) -> bool:
        plan = self.plan(
            PlannedCall(operation), [KnownValue(("path",), (), self.explorer.token(), Role.PATH, ours=True)]
        )
        return operation.is_tool and plan is not None and bool(plan.fed)

    async def _read_samples(self) -> None:
        explorer = self.explorer
        assert explorer.samples is not None
        try:
            folder = await explorer.samples.write(explorer.token(), odd_files())
        except OSError:
            return
        paths = [*(folder / name for name in odd_files() if "/" not in name), folder]
        for operation in filter(self.takes_a_path, self.readers):
            for path in reversed(paths) if wants_a_folder(operation.name) else paths:
                # A made call stands in for the step that would have written the file.
                attempt, file = Attempt(explorer), PlannedCall(SAMPLE_FILE)
                values = [KnownValue(("path",), ("file",), str(path), Role.PATH, ours=True)]
                attempt.calls[file] = MadeCall(file, values=values, worked=True)
                await self._read(attempt, PlannedCall(operation, (file,)))
        with contextlib.suppress(Abandoned):
            attempt = Attempt(explorer)
            self.sample = await self._survey(attempt, await attempt.make(PlannedCall(SAMPLE_FILE)))

    async def _survey(self, attempt: Attempt, call: MadeCall) -> Recipe:
        write = Recipe(call, attempt.known_after(call))
        for operation in (operation for operation in self.readers if operation.is_free):
            learnt = self.recipes[operation].step if operation in self.recipes else PlannedCall(operation)
            learnt = replace(learnt, style=Style.FULL | (learnt.style & Style.RELATIVE))
            fed = self.plan(replace(learnt, parents=(call.step,)), write.available)
            bare = self.plan(replace(learnt, parents=(), style=learnt.style | Style.LEAN), [])
            for plan in (bare if bare and not bare.values else None, fed if fed and fed.fed else None):
                for read in await self._read(attempt, plan.step) if plan else ():
                    write.reads.append(read.step)
                    write.views += [read.step] if read.shown & call.marks else []
        return write


def fit_of(call: MadeCall) -> float:
    return sum(fit for _, _, fit in call.fed)
