"""Learns by trial which calls succeed, which calls each needs first, and which reads show its effect."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import PurePath

from mcproof.client.restrictions import restrictions_of
from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.explorer.known_values import ITEMS_TRIED, KnownValue
from mcproof.explore.explorer.operations import SAMPLE_FILE, Operation, PlannedCall, Style, operations_of
from mcproof.explore.explorer.samples import kinds_for, odd_files
from mcproof.explore.explorer.search import Search, refusal_in
from mcproof.heuristics.parameters import Role, wants_a_folder
from mcproof.heuristics.refusals import mentions
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import Tool
from mcproof.model.text import compact, fence
from mcproof.model.values import JsonObject

#: The longest chain of parents: a workbook, a sheet in it, and a cell in that.
_GENERATIONS = 3
_PARENTS_TRIED = 2
#: The calls that each tool's search gets in each round. Every round may make what another tool lacks.
_ROUNDS = (1, 2, 4, 8, 16, 24, 32)
_LONGEST_RECIPE = 5
#: How many tools are applied to one entity, to make one that has some of everything in it.
_MOST_ADDITIONS = 8
_LISTINGS_REPEATED = 2
_ORDER = (Verb.ADD, Verb.PUT, Verb.UNKNOWN, Verb.COMPUTE, Verb.READ, Verb.CHANGE, Verb.DELETE)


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
        self.explorer = explorer
        self.operations = operations = operations_of(explorer.client)
        #: For each operation that has succeeded, the call that did so with the most real values.
        self.recipes: dict[Operation, Write] = {}
        self.is_explored = self._is_surveyed = False
        self._uses = Counter(word for each in operations for word in set(words_of(each.description[:100])))
        self._parents: dict[tuple[Write, ...], tuple[PlannedCall, ...]] = {}
        #: Listings that were made after a write, and show it.
        self._listings: list[Write] = []
        self._searches: dict[Operation, Search] = {}
        self._fits: dict[tuple[Operation, Write], float] = {}
        #: A sample file of each kind that has been made, by its ending.
        self._samples: dict[str, Write] = {}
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
        creators = (Verb.ADD, Verb.PUT) if self._is_surveyed else (Verb.ADD, Verb.PUT, Verb.UNKNOWN)
        real = [write for write in made if write.views or write.step.operation.verb in creators]
        own = [write for write in real if any(known.ours for known in write.example.values)]
        own.sort(key=lambda write: (not write.views, write.step.operation.verb is Verb.UNKNOWN))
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

    def recipe_for(self, tool: Tool) -> Write | None:
        return next((recipe for op, recipe in self.recipes.items() if op.is_tool and op.name == tool.name), None)

    def refusals(self) -> dict[str, JsonObject]:
        """Return, for each tool that was refused to the end, the refusal and the parameter that it may be about."""
        furthest = {op.name: search.furthest for op, search in self._searches.items() if op not in self.recipes}
        return {name: {"refusal": fence(refusal_in(f[0])), "argument": f[1]} for name, f in furthest.items() if f}

    async def explore(self) -> None:
        """Find a recipe for as many tools as possible. Raises NotSent."""
        await self.browse()
        explorer, worked = self.explorer, self.explorer.client.connector.observer.tools_that_worked
        # A tool with only a handful of calls is not asked again for what it has done already.
        tools = [op for op in self.operations if op.is_tool and (op.is_free or op.name not in worked)]
        tools.sort(key=lambda operation: _ORDER.index(operation.verb))
        self._searches = {operation: Search(explorer, operation, self._other_parents) for operation in tools}
        if explorer.samples:
            for operation in filter(self._takes_a_path, tools):
                await self._make_samples(kinds_for(_text_of(operation))[:3])
        for number, calls in enumerate(_ROUNDS):
            if calls == _ROUNDS[-3] and any(op.takes_any_value and op not in self.recipes for op in tools):
                # By now our own calls may be what is in the way, and a new sandbox has none of their effects.
                await explorer.restart()
            for operation in (op for op in tools if number or op.verb is not Verb.DELETE):
                await self._search(operation, calls, is_first=not number)
        await self._read_other_items()

    async def _search(self, operation: Operation, calls: int, *, is_first: bool) -> None:
        search, known = self._searches[operation], self.recipes.get(operation)
        if known is None:
            start = PlannedCall(operation, style=Style.LEAN)
            alone = is_first and operation.verb in (Verb.ADD, Verb.PUT, Verb.UNKNOWN)
            starts = (
                []
                if alone
                else [replace(start, parents=self._as_parents(each)) for each in self._parents_for(operation)[:1]]
            )
            found = await search.advance(calls, starts if starts and is_first else [*starts, start])
        elif not known.example.fed and operation.is_free and calls <= _ROUNDS[_GENERATIONS]:
            # It has succeeded on values that name nothing, which may have left its real work undone.
            starts = [replace(known.step, parents=self._as_parents(each)) for each in self._parents_for(operation)]
            found = await search.try_each(starts)
        else:
            return
        if found is not None:
            attempt, call = found
            if operation.verb is not Verb.READ:
                # It has changed its parents, and another tool's recipe must not come to depend on that.
                self._parents = {key: steps for key, steps in self._parents.items() if steps != call.step.parents}
            with contextlib.suppress(Abandoned):
                call = await self._with_its_id(attempt, await _with_its_suffix(attempt, call))
            write = self._keep(call, [*call.values, *attempt.known_to(call.step)])
            if operation.verb is not Verb.READ and _is_confined(call):
                self.writes.append(write)
                await self._list_again(attempt, call)

    async def _list_again(self, attempt: Attempt, write: MadeCall) -> None:
        """Repeat the listings just after a write. It may have broken one, and only one may show the new thing's id."""
        listings = [read.step for read in self.reads if not read.step.parents and read.step.operation.is_free]
        for step in listings[:_LISTINGS_REPEATED]:
            with contextlib.suppress(Abandoned):
                read = await attempt.do(replace(step, parents=(write.step,)))
                if read.shown & write.marks:
                    self._listings.append(Write(read.step, read, [*read.values, *attempt.known_to(read.step)]))

    def _as_parents(self, writes: tuple[Write, ...]) -> tuple[PlannedCall, ...]:
        """Return the same copy of the writes each time, which the searches then make only once."""
        return self._parents.setdefault(writes, tuple(write.step.afresh() for write in writes))

    def _keep(self, call: MadeCall, available: list[KnownValue]) -> Write:
        write, known = Write(call.step, call, available), self.recipes.get(call.step.operation)
        if known is None or _fit(call) > _fit(known.example):
            self.recipes[call.step.operation] = write
        return write

    async def _make_samples(self, endings: list[str]) -> None:
        for ending in (ending for ending in endings if ending not in self._samples):
            with contextlib.suppress(Abandoned):
                call = await Attempt(self.explorer).make(PlannedCall(SAMPLE_FILE, suffix=ending))
                self._samples[ending] = Write(call.step, call, call.values)

    def _other_parents(self, operation: Operation, refusal: str) -> Iterator[tuple[PlannedCall, ...]]:
        """Yield the calls that a refused tool may need first, by how well their values and their names suit it."""
        text, own_words = _text_of(operation), {*words_of(operation.name), *words_of(refusal[:200])}

        # A word that few descriptions have says what kind of thing a tool is about.
        telling = {
            word for word in words_of(operation.description[:100]) if self._uses[word] <= len(self.operations) / 4
        }

        def suitability(write: Write) -> float:
            if (operation, write) not in self._fits:
                plan = self._plan(PlannedCall(operation, style=Style.LEAN), write.available)
                self._fits[operation, write] = _fit(plan) if plan else 0
            fit, other = self._fits[operation, write], write.step.operation
            if other is SAMPLE_FILE:
                kinds = kinds_for(f"{text} {refusal}")
                return fit + 5 - 2 * kinds.index(write.step.suffix) if fit and write.step.suffix in kinds else 0
            if not write.available and not mentions(f"{refusal} {text}", other.name):
                return 0
            likeness = len(own_words & set(other.kind)) + SequenceMatcher(None, operation.name, other.name).ratio()
            likeness += min(len(telling & set(words_of(other.description[:100]))), 2)
            is_a_maker = 2 * (other.verb in (Verb.ADD, Verb.PUT))
            named = 10 * mentions(refusal, other.name) + 2 * mentions(operation.description, other.name)
            return fit + 2 * likeness + is_a_maker + named - len(write.step.lineage()) / 2 + 2

        known = dict.fromkeys((*self.writes, *self.recipes.values(), *self._listings, *self._samples.values()))
        usable = [
            write
            for write in known
            if write.step.operation.verb is not Verb.DELETE
            and write.step.operation.is_free
            and len(lineage := write.step.lineage()) < _LONGEST_RECIPE
            and all(step.operation is not operation for step in lineage)
        ]
        scores = {write: score for write in usable if (score := suitability(write)) > 0}
        best = sorted(scores, key=lambda write: -scores[write])
        ranked = [self._as_parents((write,)) for write in best]
        pairs = [self._as_parents(each) for each in self._parents_for(operation) if len(each) > 1]
        yield from (*ranked[:2], *pairs, *self._with_every_addition([write.step for write in best]), *ranked[2:])

    def _with_every_addition(self, ranked: list[PlannedCall]) -> list[tuple[PlannedCall, ...]]:
        """Return the calls that make one entity, and put something of each kind in it."""
        for root in [step.lineage()[0].afresh() for step in ranked[:1]]:
            additions = [
                replace(step, parents=(root,))
                for step in ranked
                if [parent.operation for parent in step.parents] == [root.operation]
                and step.operation.verb is not Verb.READ
            ]
            return [tuple(additions[:_MOST_ADDITIONS])] if len(additions) > 1 else []
        return []

    async def _read_other_items(self) -> None:
        """Give each getter the other items of the listing that it was fed from."""
        for recipe in list(self.recipes.values()):
            step, fed = recipe.step, recipe.example.fed
            if (
                step.operation.verb is Verb.READ
                and step.operation.is_free
                and any(not known.ours for _, known, _ in fed)
            ):
                attempt = Attempt(self.explorer)
                with contextlib.suppress(Abandoned):
                    for item in range(1, ITEMS_TRIED):
                        call = await attempt.prepare(replace(step, item=item))
                        if len(call.fed) < len(fed):
                            break
                        await attempt.send(call)

    async def survey(self) -> None:
        """Find which reads show each write, and give the readers odd files. Raises NotSent."""
        writes, self.writes, self._is_surveyed = self.writes, [], True
        for write in sorted(writes, key=lambda write: len(write.step.lineage())):
            # With its optional text filled in, a write leaves more for a read to show.
            for style in (write.step.style | Style.FULL, write.step.style):
                attempt = Attempt(self.explorer)
                with contextlib.suppress(Abandoned):
                    call = await attempt.make(replace(write.step.afresh(), style=style))
                    self.writes.append(await self._survey(attempt, call))
                    break
        if self.explorer.samples and any(map(self._takes_a_path, self.operations)):
            await self._read_samples()

    async def browse(self) -> None:
        """Make the reads that need no known value, and then those that can use the values returned."""
        attempt, starts = Attempt(self.explorer), []
        for operation in self.readers:
            # Free text would only be echoed, or find nothing.
            if (plan := self._plan(PlannedCall(operation), [])) and not plan.values:
                starts += await self._read(attempt, plan.step)
        for call in starts:
            self.explorer.found |= {(known.owner, str(known.value)) for known in call.values}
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
            if call.worked:
                self._keep(call, [*call.values, *attempt.known_to(call.step)])
                return [call]
        return []

    def _plan(self, step: PlannedCall, available: list[KnownValue]) -> MadeCall | None:
        """Return the call that would be made, without sending it."""
        try:
            return self.explorer.prepare(step, available)
        except Abandoned:
            return None

    def _takes_a_path(self, operation: Operation) -> bool:
        plan = self._plan(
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

        samples = [self._samples[ending] for ending in kinds_for(_text_of(operation)) if ending in self._samples]
        fits = {entity: _fit(call) for entity in (*self.entities, *samples) if (call := plan(entity)) and call.fed}
        # An entity that adds nothing to its parent is no better a start than the parent.
        best = sorted(fits, key=lambda entity: (-fits[entity], entity in samples, len(entity.step.lineage())))
        choices: list[tuple[Write, ...]] = [(entity,) for entity in best[:_PARENTS_TRIED]]
        if best and (call := plan(best[0])):
            if len({known for _, known, _ in call.fed}) < len(call.fed):
                choices.insert(0, (best[0], best[0]))
            for other in best[1:]:
                if (both := plan(best[0], other)) and len(both.fed) > len(call.fed):
                    return [(best[0], other), *choices]
        return choices

    async def _with_its_id(self, attempt: Attempt, first: MadeCall) -> MadeCall:
        """Find which returned ids name the created entity: those that differ on a second call, unlike a folder's."""
        explorer, operation = self.explorer, first.step.operation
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
            learnt = self.recipes[operation].step if operation in self.recipes else PlannedCall(operation)
            learnt = replace(learnt, style=Style.FULL | (learnt.style & Style.RELATIVE))
            fed = self._plan(replace(learnt, parents=(call.step,)), write.available)
            bare = self._plan(replace(learnt, parents=()), [])
            for plan in (bare if bare and not bare.values else None, fed if fed and fed.fed else None):
                for read in await self._read(attempt, plan.step) if plan else ():
                    write.reads.append(read.step)
                    write.views += [read.step] if read.shown & call.marks else []
        return write


async def _with_its_suffix(attempt: Attempt, call: MadeCall) -> MadeCall:
    """If the server added an ending to our path, give it that ending, since other tools may not add it."""
    for known in (known for known in call.values if known.role is Role.PATH and known.capture is None):
        name = re.escape(PurePath(str(known.value)).name)
        if not call.step.suffix and (added := re.search(rf"{name}(\.[a-z]\w{{1,5}})\b", compact(call.exchange.result))):
            again = await attempt.do(replace(call.step, suffix=added[1]))
            return again if again.worked else call
    return call


def _text_of(operation: Operation) -> str:
    return f"{operation.name} {operation.description[:500]} {compact(operation.tool.input_schema)[:2000]}"


def _is_confined(call: MadeCall) -> bool:
    """Whether the call touches only what this run made, so that the state checks know its effect."""
    if not (operation := call.step.operation).takes_any_value:
        return True
    is_on_ours = all(known.ours for _, known, _ in call.fed) or operation.verb is Verb.ADD
    return is_on_ours and not restrictions_of(operation.tool).is_unconfined


def _fit(call: MadeCall) -> float:
    return sum(fit for _, _, fit in call.fed)
