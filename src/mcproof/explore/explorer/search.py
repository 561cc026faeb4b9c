"""Searches for a call of one tool that succeeds, by learning from each refusal.

A *branch* is a refused call, with the changes to it that are yet to be tried. A change that brings a new refusal starts
a new branch, and one that has got past the parameter that was blamed is followed first.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.explorer.operations import SAMPLE_FILE, Choice, Fed, Made, Operation, PlannedCall, Style
from mcproof.explore.explorer.places import DEEPEST, ArgumentPlace, description_of, places_in
from mcproof.explore.explorer.samples import kinds_for
from mcproof.heuristics import refusals
from mcproof.heuristics.languages import MARK, languages_of, mentioned_in, samples_for
from mcproof.heuristics.objections import Ground, objections_in
from mcproof.heuristics.parameters import Role, is_a_position, is_id
from mcproof.heuristics.reply_shapes import ExpectedValue, expectations_in
from mcproof.heuristics.words import is_plural
from mcproof.model.exchange import Exchange
from mcproof.model.iterators import interleaved
from mcproof.model.paths import JsonPath, parsed, set_at
from mcproof.model.replies import classify
from mcproof.model.text import compact
from mcproof.model.values import ABSENT, Json, is_number, strings_in, type_name

#: A branch that has got one parameter further is worth so many tries of the one before it.
_WORTH_OF_PROGRESS = 12
_MOST_PLACES = 40
_FIRST_PARENTS = 4
#: A larger number is an id that we made up.
_FRESH_NUMBER = 10**6
_PLAIN: dict[str, Json] = {"string": MARK, "number": 1, "boolean": False, "array": [], "object": {}, "null": None}
_ENDS = ("end", "stop", "to", "last", "max")

#: Returns the calls to make first, best first, given the tool and its refusal.
Parents = Callable[[Operation, str], Iterable[tuple[PlannedCall, ...]]]


@dataclass
class _Branch:
    call: MadeCall
    places: list[ArgumentPlace]
    blamed: set[JsonPath]
    changes: Iterator[PlannedCall]
    progress: int
    tried: int = 0


def refusal_in(exchange: Exchange) -> str:
    """Return what a call that did not work was told, with JSON text unwrapped."""
    if exchange.reply is None:
        return classify(exchange).reason
    if exchange.refused:
        return "\n".join([exchange.complaint, *strings_in((exchange.error or {}).get("data"))])[:8000]
    data = parsed(text := "\n".join(exchange.texts)[:8000])
    return text if data is text else "\n".join(strings_in(data))


class Search:
    def __init__(
        self,
        explorer: Explorer,
        operation: Operation,
        parents: Parents = lambda *_: (),
        is_done: Callable[[MadeCall], bool] = lambda call: call.worked,
    ) -> None:
        self._explorer = explorer
        self._operation = operation
        self._parents = parents
        self._is_done = is_done
        self._branches: list[_Branch] = []
        self._unanswered: Exchange | None = None
        self._sent: set[object] = set()
        self._refusals: set[object] = set()
        self._source = explorer.source_for(operation)
        self._about_the_tool = f"{operation.name} {operation.description} {compact(operation.tool.input_schema)[:4000]}"

    @property
    def furthest(self) -> tuple[Exchange, str] | None:
        """The refusal that got furthest, and the parameter that it is most likely about, if any."""
        branch = max(self._branches, key=lambda branch: branch.progress, default=None)
        if self._unanswered is not None or branch is None:
            return None if self._unanswered is None else (self._unanswered, "")
        given = [name for name in branch.call.arguments if "mcproof" in compact(branch.call.arguments[name])]
        # A refusal that names no argument may still be about a value that we made up.
        lacks = refusals.lacks_something(refusal_in(branch.call.exchange))
        depth = self._source.builder.depth_of_parameters
        names = [*sorted(str(path[:depth][-1]) for path in branch.blamed), *(given if lacks else ())]
        return branch.call.exchange, next(iter(names), "")

    @property
    def refused(self) -> list[MadeCall]:
        """A call for each different refusal, those that got furthest first."""
        return [branch.call for branch in sorted(self._branches, key=lambda branch: -branch.progress)]

    def values_for(self, place: ArgumentPlace, refusal: str) -> Iterator[Choice]:
        """Yield other values that a place may take, the likeliest first."""
        return interleaved([self._taught(place, refusal), self._guessed(place)])

    async def advance(self, calls: int, starts: Iterable[PlannedCall] = ()) -> tuple[Attempt, MadeCall] | None:
        """Make up to so many calls of the tool, beginning with any new `starts`. Raises NotSent."""
        waiting = iter(starts)
        for each in sorted(self._branches, key=lambda branch: -branch.progress)[:1]:
            # Other tools may have been reached since, and made what this one lacks.
            each.changes = interleaved([each.changes, self._other_parents(each.call, _FIRST_PARENTS)])
        while calls > 0 and self._operation not in self._explorer.avoided:
            branch, step = (None, start) if (start := next(waiting, None)) else self._next_change()
            if step is None:
                break
            attempt = self._explorer.searching
            try:
                call = await attempt.prepare(step)
                if (shape := _shape(call)) in self._sent:
                    continue
                self._sent.add(shape)
                calls -= 1
                await attempt.send(call)
            except Abandoned:
                continue
            if self._is_done(call):
                return attempt, call
            self._learn(call, branch)
        return None

    async def try_each(self, steps: list[PlannedCall]) -> tuple[Attempt, MadeCall] | None:
        """Try those of the steps that have not been tried, and no change of them."""
        self._branches.clear()
        for step in steps:
            found = await self.advance(1, [step])
            self._branches.clear()
            if found is not None:
                return found
        return None

    def _next_change(self) -> tuple[_Branch | None, PlannedCall | None]:
        for branch in sorted(self._branches, key=lambda branch: branch.tried - _WORTH_OF_PROGRESS * branch.progress):
            if (step := next(branch.changes, None)) is not None:
                branch.tried += 1
                return branch, step
        return None, None

    def _learn(self, call: MadeCall, earlier: _Branch | None) -> None:
        refusal = refusal_in(call.exchange)
        places = list(itertools.islice(places_in(call.arguments, self._source.root), _MOST_PLACES))
        before = {place.path: _unmarked(place.value) for place in earlier.places} if earlier else {}
        scalars = [place for place in places if not isinstance(place.value, dict | list)]
        changed = {p.path for p in scalars if earlier and _unmarked(p.value) != before.get(p.path, _unmarked(ABSENT))}
        echoed = [place for place in scalars if _is_echoed(place.value, refusal, is_new=place.path in changed)]
        named = [place for place in places if refusals.mentions(refusal, place.name) and place not in echoed]
        gist = _gist(refusal, [place.value for place in echoed]), tuple(place.path for place in echoed)
        if call.exchange.reply is None:
            self._unanswered = call.exchange
        if gist in self._refusals or call.exchange.reply is None:
            return
        self._refusals.add(gist)
        suspects, progress = [*echoed, *named], earlier.progress if earlier else 0
        blamed = {place.path for place in echoed or named}
        changes = self._changes(call, refusal, places, suspects)
        if earlier is not None and changed.isdisjoint(blamed):
            # With nothing to show what an earlier refusal was about, a new one may as well be a step back.
            progress += not changed.isdisjoint(earlier.blamed) or call.step.parents != earlier.call.step.parents
        elif earlier is not None and call.step.parents == earlier.call.step.parents:
            # The new value is refused too, so all that is of use is what this refusal says about it.
            own = [place for place in suspects if place.path in changed]
            taught = (call.step.choosing((p.path, each)) for p in own for each in self._taught(p, refusal))
            changes = itertools.chain(_as_demanded(call, refusal, places), taught)
        self._branches.append(_Branch(call, places, blamed, changes, progress))

    def _changes(
        self, call: MadeCall, refusal: str, places: list[ArgumentPlace], suspects: list[ArgumentPlace]
    ) -> Iterator[PlannedCall]:
        """Yield the changes to a refused call, the likeliest first."""
        step, others = call.step, [place for place in places if place not in suspects]

        def each_of(
            chosen: list[ArgumentPlace], choices: Callable[[ArgumentPlace], Iterable[Choice]]
        ) -> Iterator[PlannedCall]:
            def changes(place: ArgumentPlace) -> Iterator[PlannedCall]:
                return (step.choosing((place.path, choice)) for choice in choices(place))

            return interleaved(list(map(changes, chosen)))

        taught = each_of(suspects or places, partial(self._taught, refusal=refusal))
        guessed = each_of(suspects, self._guessed)
        parents, paths = self._other_parents(call), self._other_paths(call, refusal)
        at_once = itertools.chain(_positions(step, places), _larger(step, places))
        given = each_of([place for place in others if place.value is not ABSENT], self._guessed)
        optional = each_of([place for place in others if place.value is ABSENT], self._guessed)
        everything = iter([step.choosing(*((place.path, Made()) for place in places if place.value is ABSENT))])
        yield from _as_demanded(call, refusal, places)
        yield from _with_all_named(step, refusal, suspects)
        yield from self._other_files(call, refusal, places, suspects)
        if any(is_number(place.value) and place.value > _FRESH_NUMBER for place in suspects or places):
            yield from itertools.islice(at_once, 2)
        if refusals.lacks_something(refusal):
            yield from interleaved([parents, taught, guessed, at_once], 3)
            yield from interleaved(
                [parents, interleaved([taught, guessed, at_once, paths, given, optional, everything])]
            )
        yield from interleaved([taught, guessed, paths], 4)
        yield from interleaved([taught, guessed, at_once, given, optional, everything, parents, paths])

    def _other_parents(self, call: MadeCall, most: int | None = None) -> Iterator[PlannedCall]:
        for parents in itertools.islice(self._parents(self._operation, refusal_in(call.exchange)), most):
            yield replace(call.step, parents=parents)

    def _other_files(
        self, call: MadeCall, refusal: str, places: list[ArgumentPlace], suspects: list[ArgumentPlace]
    ) -> Iterator[PlannedCall]:
        """Where a tool takes a second file, give it a sample of the kind that is asked for, or a name to write to."""
        paths = [place for place in places if self._is_a_path(place)]
        for place in (place for place in paths if place in suspects and len(paths) > 1 and call.step.parents):
            told = refusal.replace(str(place.value), "")
            for ending in kinds_for(f"{place.name} {place.variant.description[:100]} {told}")[:-1][:2]:
                sample = PlannedCall(SAMPLE_FILE, suffix=ending)
                yield from [replace(call.step, parents=(*call.step.parents, sample))] if self._explorer.samples else ()
                yield call.step.choosing((place.path, Made(ending)))

    def _other_paths(self, call: MadeCall, refusal: str) -> Iterator[PlannedCall]:
        """Yield the call with each file suffix that the refusal or the tool mentions, and with relative paths."""
        if call.has_a_path:
            suffixes = refusals.suffixes_in(f"{refusal} {self._about_the_tool}")[:3] or [".txt"]
            relative = replace(call.step, style=call.step.style | Style.RELATIVE)
            yield from [relative] if refusals.wants_a_relative_path(refusal) else ()
            yield from (replace(call.step, suffix=suffix) for suffix in suffixes)
            yield from (relative, replace(relative, suffix=suffixes[0]))

    def _is_a_path(self, place: ArgumentPlace) -> bool:
        """Such a place takes a file that a call or a sample has made, and no guess."""
        return self._source.builder.role(place.variant, place.name) is Role.PATH and "mcproof" in str(place.value)

    def _taught(self, place: ArgumentPlace, refusal: str) -> Iterator[Choice]:
        """Yield the values that the refusal itself suggests for a place."""
        if place.value is ABSENT:
            yield from [Made()] if refusals.mentions(refusal, place.name) else ()
        elif place.variant.type in ("integer", "number"):
            yield from refusals.numbers_in(refusal)
        elif place.variant.type == "string" and not self._is_a_path(place):
            if (least := refusals.least_length(refusal)) > len(str(place.value)):
                yield MARK + " and some more text" * (least // 10)
            yield from (
                value for value in refusals.values_in(refusal) if "mcproof" not in value and value != place.name
            )
            for language in mentioned_in(refusal.replace(str(place.value), "")):
                yield from samples_for(place.name, language, self._operation.name)

    def _guessed(self, place: ArgumentPlace) -> Iterator[Choice]:
        """Yield the values that the schema, the descriptions and earlier calls suggest for a place."""
        variant, name, operation = place.variant, place.name, self._operation
        about = description_of(place, operation)
        yield from [Made()] if place.value is ABSENT else [] if place.is_required else [ABSENT]
        yield from (*variant.hints, *(variant.choices or ())[:12])
        if variant.choices is not None or self._is_a_path(place):
            return
        if variant.type == "boolean":
            yield from (True, False)
        elif variant.type in ("integer", "number"):
            yield from (1, 2, 0, *refusals.numbers_in(about), 10, 0.5, Fed(0))
        elif variant.type == "string":
            samples = [
                samples_for(name, each, operation.name) for each in languages_of(name, about, self._about_the_tool)
            ]
            general = (samples_for(name, each, operation.name) for each in mentioned_in(self._about_the_tool[:600]))
            quoted = refusals.values_in(about)
            yield from interleaved([iter(quoted), *map(iter, samples), map(compact, refusals.json_in(about))])
            yield from (Fed(0), Fed(1), *(["7351"] if is_id(name) else []), *interleaved(list(map(iter, general))))
            yield from (Fed(2), Fed(3), "mcproof", "1", *refusals.values_in(operation.description))
        else:
            shown = (*refusals.json_in(about), *refusals.json_in(operation.description))
            inner = (value.get(name) for value in shown if isinstance(value, dict))
            yield from (value for value in (*inner, *shown) if type_name(value) == variant.type)
            yield from ([],) if variant.type == "array" else ({"name": MARK}, {})


def _as_demanded(call: MadeCall, refusal: str, places: list[ArgumentPlace]) -> Iterator[PlannedCall]:
    """Yield the call mended as a validator's report asks: in its arguments, or in an object or JSON text of them."""
    demands = [demand for demand in expectations_in(refusal) if demand.path and len(demand.path) <= DEEPEST]
    missing = (each for each in objections_in(refusal) if each.ground is Ground.MISSING and each.names_fields)
    demands = demands or [ExpectedValue(each.paths[0]) for each in missing]
    known = {place.path: place for place in places}
    choices = [
        (each.path, Made() if each.path in known and not each.choices else _meeting(each))
        for each in demands
        if each.path[0] in call.arguments or each.path in known
    ]
    if choices:
        yield call.step.choosing(*choices)
    for place in places if demands else ():
        value = parsed(place.value) if isinstance(place.value, str) else place.value
        if isinstance(value, dict | list) and not place.variant.properties:
            for demand in demands:
                # The report of a list's items may start at the item, or at a name that the server gave the list.
                path = demand.path[1:] if isinstance(value, list) and isinstance(demand.path[0], str) else demand.path
                value = set_at(value, path or (0, *demand.path), _meeting(demand))
            yield call.step.choosing((place.path, compact(value) if isinstance(place.value, str) else value))


def _with_all_named(step: PlannedCall, refusal: str, suspects: list[ArgumentPlace]) -> Iterator[PlannedCall]:
    """Yield the call with all the optional parameters that the refusal asks for together, up to an "or"."""
    asked = re.split(r"\bor\b", refusal)[0]
    absent = [place for place in suspects if place.value is ABSENT and refusals.mentions(asked, place.name)]
    if len(absent) > 1:
        yield step.choosing(*((place.path, Made()) for place in absent))


def _meeting(demand: ExpectedValue) -> Json:
    return (
        demand.choices[0]
        if demand.choices
        else _PLAIN[demand.type or ("array" if is_plural(str(demand.path[-1])) else "string")]
    )


def _positions(step: PlannedCall, places: list[ArgumentPlace]) -> Iterator[PlannedCall]:
    """Yield the call with all its indexes small at once, since one refusal may be about any of them."""
    numbers = [p for p in places if is_number(p.value) and (is_a_position(p.name) or p.value > _FRESH_NUMBER)]
    for first, last in ((0, 0), (1, 1), (0, 1), (1, 2)) if numbers else ():
        yield step.choosing(
            *((p.path, last if any(refusals.mentions(p.name, e) for e in _ENDS) else first) for p in numbers)
        )


def _larger(step: PlannedCall, places: list[ArgumentPlace]) -> Iterator[PlannedCall]:
    """Yield the call with longer lists, since one item makes no series, table or matrix."""

    def grown(value: Json, size: int, counter: Iterator[int]) -> Json:
        if isinstance(value, dict):
            return {key: grown(item, size, counter) for key, item in value.items()}
        if isinstance(value, list):
            return [grown(value[0], size, counter) for _ in range(size)] if value else value
        return next(counter) ** 2 if is_number(value) else value

    lists = [place for place in places if len(place.path) == 1 and isinstance(place.value, list | dict)]
    for size in (2, 3) if lists else ():
        yield step.choosing(*((place.path, grown(place.value, size, itertools.count(1))) for place in lists))


def _is_echoed(value: Json, refusal: str, *, is_new: bool) -> bool:
    """A short value could be in any text, so it counts only in quotes, or if the refusal came with it."""
    text = str(value) if isinstance(value, str) or is_number(value) else ""
    if len(text) > 3 or not text:
        return bool(text) and text in refusal
    return bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)" if is_new else f"['\"`]{re.escape(text)}['\"`]", refusal))


def _gist(refusal: str, echoes: list[Json]) -> frozenset[str]:
    """Return a refusal's words, without the values that vary from call to call."""
    for value in sorted(map(str, echoes), key=len, reverse=True):
        refusal = refusal.replace(value, " ") if len(value) > 1 else refusal
    return frozenset(re.findall(r"[^\W\d]+", re.sub(r"\S*mcproof\S*|[\da-fA-F-]{8,}", "", refusal[:1500])))


def _unmarked(value: Json) -> str:
    return re.sub(r"(?<=mcproof.)[0-9a-f]{10}|\d{10}|[0-9a-fA-F-]{36}", "", repr(value))


def _shape(call: MadeCall) -> object:
    """Return what tells a call from another, leaving out its fresh values."""
    lineage = tuple((step.operation, step.suffix) for step in call.step.lineage()[:-1])
    fed = tuple((name, known.name, known.place) for name, known, _ in call.fed)
    return lineage, fed, _unmarked(call.arguments)
