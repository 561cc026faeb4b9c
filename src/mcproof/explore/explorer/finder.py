"""Finds a recipe for each tool: shares the calls among the tools' searches, and chooses what to make for each first."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import PurePath

from mcproof.client.restrictions import restrictions_of
from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.graph import GENERATIONS, Recipe, ToolGraph, fit_of
from mcproof.explore.explorer.known_values import ITEMS_TRIED
from mcproof.explore.explorer.operations import SAMPLE_FILE, Operation, PlannedCall, Style
from mcproof.explore.explorer.samples import kinds_for
from mcproof.explore.explorer.search import Search
from mcproof.heuristics.parameters import Role, is_the_old_value
from mcproof.heuristics.refusals import mentions
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.text import compact

_PARENTS_TRIED = 2
#: The calls that each tool's search gets in each round. Every round may make what another tool lacks.
_ROUNDS = (1, 2, 4, 8, 16, 24, 32)
_LONGEST_RECIPE = 5
#: How many tools are applied to one entity, to make one that has some of everything in it.
_MOST_ADDITIONS = 8
_LISTINGS_REPEATED = 2
_ORDER = (Verb.ADD, Verb.PUT, Verb.UNKNOWN, Verb.COMPUTE, Verb.READ, Verb.CHANGE, Verb.DELETE)
_SEARCHES = "the explorer's searches"


def search_of(graph: ToolGraph, operation: Operation) -> Search:
    """Return the search that was made for a tool's recipe, or else a new one."""
    searches: dict[Operation, Search] = graph.explorer.client.session.lasting.get(_SEARCHES, {})
    return searches.get(operation) or Search(graph.explorer, operation)


class RecipeFinder:
    def __init__(self, graph: ToolGraph) -> None:
        self._graph, self._explorer = graph, graph.explorer
        self._uses = Counter(word for each in graph.operations for word in set(words_of(each.description[:100])))
        #: Some tool replaces a given text, so what is created needs one, even if that is optional.
        self._edits_text = any(
            is_the_old_value(name) for each in graph.writers for name in self._explorer.source_for(each).root.properties
        )
        self._parents: dict[tuple[Recipe, ...], tuple[PlannedCall, ...]] = {}
        #: Listings that were made after a write, and show it.
        self._listings: list[Recipe] = []
        self._searches: dict[Operation, Search] = {}
        self._fits: dict[tuple[Operation, Recipe], float] = {}
        #: A sample file of each kind that has been made, by its ending.
        self._samples: dict[str, Recipe] = {}

    def refusals(self) -> dict[str, tuple[Exchange, str]]:
        """Return the call that got furthest of each tool that never succeeded, and the parameter likely at fault."""
        furthest = {op.name: search.furthest for op, search in self._searches.items() if op not in self._graph.recipes}
        return {name: refusal for name, refusal in furthest.items() if refusal}

    async def run(self) -> None:
        """Find a recipe for as many tools as possible. Raises NotSent."""
        await self._graph.browse()
        explorer, worked = self._explorer, self._explorer.client.connector.observer.tools_that_worked
        # A tool with only a handful of calls is not asked again for what it has done already.
        tools = [op for op in self._graph.operations if op.is_tool and (op.is_free or op.name not in worked)]
        tools.sort(key=lambda operation: _ORDER.index(operation.verb))
        self._searches = {operation: Search(explorer, operation, self._other_parents) for operation in tools}
        explorer.client.session.lasting[_SEARCHES] = self._searches
        if explorer.samples:
            for operation in filter(self._graph.takes_a_path, tools):
                await self._make_samples(kinds_for(_text_of(operation))[:3])
        for number, calls in enumerate(_ROUNDS):
            if calls == _ROUNDS[-3] and any(op.takes_any_value and op not in self._graph.recipes for op in tools):
                # By now our own calls may be what is in the way, and a new sandbox has none of their effects.
                await explorer.restart()
            for operation in (op for op in tools if number or op.verb is not Verb.DELETE):
                await self._search(operation, calls, is_first=not number)
        await self._read_other_items()

    async def _search(self, operation: Operation, calls: int, *, is_first: bool) -> None:
        search, known = self._searches[operation], self._graph.recipes.get(operation)
        if known is None:
            is_to_be_edited = self._edits_text and operation.verb in (Verb.ADD, Verb.PUT)
            start = PlannedCall(operation, style=Style.LEAN | Style.FULL if is_to_be_edited else Style.LEAN)
            alone = is_first and operation.verb in (Verb.ADD, Verb.PUT, Verb.UNKNOWN)
            starts = (
                []
                if alone
                else [replace(start, parents=self._as_parents(each)) for each in self._parents_for(operation)[:1]]
            )
            found = await search.advance(calls, starts if starts and is_first else [*starts, start])
        elif not known.example.fed and operation.is_free and calls <= _ROUNDS[GENERATIONS]:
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
            write = self._graph.keep(call, attempt.known_after(call))
            if operation.verb is not Verb.READ and _is_confined(call):
                self._graph.writes.append(write)
                await self._list_again(attempt, call)

    async def _list_again(self, attempt: Attempt, write: MadeCall) -> None:
        """Repeat the listings just after a write. It may have broken one, and only one may show the new thing's id."""
        listings = [read.step for read in self._graph.reads if not read.step.parents and read.step.operation.is_free]
        for step in listings[:_LISTINGS_REPEATED]:
            with contextlib.suppress(Abandoned):
                read = await attempt.do(replace(step, parents=(write.step,)))
                if read.shown & write.marks:
                    self._listings.append(Recipe(read, attempt.known_after(read)))

    def _as_parents(self, writes: tuple[Recipe, ...]) -> tuple[PlannedCall, ...]:
        """Return the same copy of the writes each time, which the searches then make only once."""
        return self._parents.setdefault(writes, tuple(write.step.afresh() for write in writes))

    async def _make_samples(self, endings: list[str]) -> None:
        for ending in (ending for ending in endings if ending not in self._samples):
            with contextlib.suppress(Abandoned):
                call = await Attempt(self._explorer).make(PlannedCall(SAMPLE_FILE, suffix=ending))
                self._samples[ending] = Recipe(call, call.values)

    def _other_parents(self, operation: Operation, refusal: str) -> Iterator[tuple[PlannedCall, ...]]:
        """Yield the calls that a refused tool may need first, by how well their values and their names suit it."""
        text, own_words = _text_of(operation), {*words_of(operation.name), *words_of(refusal[:200])}

        # A word that few descriptions have says what kind of thing a tool is about.
        telling = {
            word
            for word in words_of(operation.description[:100])
            if self._uses[word] <= len(self._graph.operations) / 4
        }

        def suitability(write: Recipe) -> float:
            if (operation, write) not in self._fits:
                plan = self._graph.plan(PlannedCall(operation, style=Style.LEAN), write.available)
                self._fits[operation, write] = fit_of(plan) if plan else 0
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

        known = dict.fromkeys(
            (*self._graph.writes, *self._graph.recipes.values(), *self._listings, *self._samples.values())
        )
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
        for recipe in list(self._graph.recipes.values()):
            step, fed = recipe.step, recipe.example.fed
            if (
                step.operation.verb is Verb.READ
                and step.operation.is_free
                and any(not known.ours for _, known, _ in fed)
            ):
                attempt = Attempt(self._explorer)
                with contextlib.suppress(Abandoned):
                    for item in range(1, ITEMS_TRIED):
                        call = await attempt.prepare(replace(step, item=item))
                        if len(call.fed) < len(fed):
                            break
                        await attempt.send(call)

    def _parents_for(self, operation: Operation) -> list[tuple[Recipe, ...]]:
        """Return the entities whose values fit the tool best: one, two alike, or two that each fit a part of it."""

        def plan(*parents: Recipe) -> MadeCall | None:
            return self._graph.plan(PlannedCall(operation), [known for parent in parents for known in parent.available])

        samples = [self._samples[ending] for ending in kinds_for(_text_of(operation)) if ending in self._samples]
        fits = {
            entity: fit_of(call) for entity in (*self._graph.entities, *samples) if (call := plan(entity)) and call.fed
        }
        # An entity that adds nothing to its parent is no better a start than the parent.
        best = sorted(fits, key=lambda entity: (-fits[entity], entity in samples, len(entity.step.lineage())))
        choices: list[tuple[Recipe, ...]] = [(entity,) for entity in best[:_PARENTS_TRIED]]
        if best and (call := plan(best[0])):
            if len({known for _, known, _ in call.fed}) < len(call.fed):
                choices.insert(0, (best[0], best[0]))
            for other in best[1:]:
                if (both := plan(best[0], other)) and len(both.fed) > len(call.fed):
                    return [(best[0], other), *choices]
        return choices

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
