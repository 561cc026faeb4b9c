"""`tool.count-matches` and `tool.lists-what-exists`: an empty list that the server itself contradicts."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from itertools import chain, islice

from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import expecting
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.known_values import KnownValue, marks_in
from mcproof.explore.explorer.operations import Operation, PlannedCall, Style
from mcproof.explore.explorer.reproduction import shown_by
from mcproof.explore.reads.items import items_in, members_in, members_of, says_there_are_none
from mcproof.explore.reads.paging import first_pages
from mcproof.heuristics import paging
from mcproof.heuristics.languages import MARK
from mcproof.heuristics.parameters import is_a_search
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import is_plural
from mcproof.model.paths import show_path
from mcproof.model.replies import payload
from mcproof.model.rule import Finding
from mcproof.model.templates import escaped
from mcproof.model.text import count, fence, quote
from mcproof.model.values import Json, JsonObject, as_list, as_object
from mcproof.rules.reads import COUNT_MATCHES, LISTS_WHAT_EXISTS

_MOST_OPTIONS = 8


async def counts(graph: ToolGraph, operation: Operation) -> AsyncIterator[Finding]:
    if operation.verb is not Verb.READ or paging.only_counts(operation.name):
        return
    attempt, calls = Attempt(graph.explorer), [graph.recipes[operation].example]
    if _count_in(calls[0]) is None and not _is_empty(calls[0]):
        return
    for step in first_pages(graph, operation):
        with contextlib.suppress(Abandoned):
            call = await attempt.make(step.sibling()) if operation.is_free else calls[0]
            stated, held, check = _count_in(call) or (0, 0, {})
            if stated and held:
                yield COUNT_MATCHES.held
                return
            if (stated or held) and not await _is_explained(graph, attempt, call, stated):
                message = f"the reply counts {count(stated, 'item')}, but holds {held or 'none'}"
                yield shown_by(COUNT_MATCHES.broken(message, call.exchange), attempt, {call: check})
                return


def _count_in(call: MadeCall) -> tuple[int, int, JsonObject] | None:
    """Return how many items a reply says that it has, how many it has, and the assertion that they agree."""
    data, operation = payload(call.exchange.result).value, call.step.operation
    lists_things = paging.is_named_as_a_listing(operation.name) and not paging.only_counts(operation.description[:100])
    if isinstance(data, str):
        text = data.strip().rstrip("*")
        last_line = text.rpartition("\n")[2]
        is_a_heading = last_line.endswith(":") or (lists_things and last_line == text and ":" not in text)
        is_alone = len(as_list(as_object(call.exchange.result).get("content"))) == 1 and len(text) < 150
        stated = paging.count_in_prose(last_line) if is_a_heading and is_alone else None
        if stated is not None:
            return stated, 0, expecting("text", {"not": {"exact": escaped(data)}})
        return (stated, stated, {}) if (stated := paging.count_in_prose(text)) is not None else None
    members = members_in(call)
    if (items := items_in(call)) is None or sum(isinstance(value, list) and bool(value) for _, value in members) > bool(
        items
    ):
        return None
    if not items and any(value and paging.says_there_is_more(str(path[-1])) for path, value in members):
        return None
    is_one_of_several = sum(isinstance(value, list) for _, value in members) > 1
    if is_one_of_several and not paging.holds_the_items(str(items.path[-1]), operation.name):
        return None
    totals = {
        path: value
        for path, value in members
        if type(value) is int and value >= 0 and paging.counts_the_items(str(path[-1]), str(items.path[-1]))
    }
    if not totals:
        return None
    # Of a `count` and a `total`, one that agrees with the list shows that the other counts something else.
    held = sum(not _is_blank(value) for value in items.values)
    path = (max if held else min)(totals, key=lambda path: totals[path])
    if held:
        return totals[path], held, expecting(show_path(path), {"range": {"min": 1}})
    return (
        totals[path],
        0,
        expecting(items.target(0), {"not": {"exact": items.values[0]}} if items else {"exists": True}),
    )


def _is_blank(item: Json) -> bool:
    """Whether the item holds nothing, as when its fields are read by the wrong names."""
    return all(map(_is_blank, item.values())) if isinstance(item, dict) else item is None or item == ""


async def _is_explained(graph: ToolGraph, attempt: Attempt, call: MadeCall, stated: int) -> bool:
    """Whether the count is of all that is stored, or an option brings the items."""
    for place in graph.explorer.places_of(call):
        if isinstance(place.value, str) and is_a_search(place.name) and place.variant.choices is None:
            other = await attempt.make(call.step.choosing((place.path, MARK)))
            if stated and (_count_in(other) or (0,))[0] == stated:
                return True
        elif isinstance(place.value, str) and marks_in(place.value) and not call.fed:
            return True
    return bool(stated) and await _an_option_fills(graph, attempt, call)


async def _an_option_fills(graph: ToolGraph, attempt: Attempt, call: MadeCall) -> bool:
    steps = (
        call.step.choosing((place.path, value))
        for place in graph.explorer.places_of(call)
        for value in place.variant.choices or ([True, False] if place.variant.type == "boolean" else [])
        if value != place.value
    )
    for step in islice(steps, _MOST_OPTIONS):
        if (other := await attempt.do(step)).worked and items_in(other):
            return True
    return False


def _is_empty(call: MadeCall) -> bool:
    data = payload(call.exchange.result).value
    if says_there_are_none(call) or isinstance(data, str):
        return call.exchange.succeeded and says_there_are_none(call)
    lists = [value for _, value in members_of(data) if isinstance(value, list)]
    return call.worked and not any(lists) and (bool(lists) or items_in(call) is not None)


async def empty_listing(graph: ToolGraph, operation: Operation) -> AsyncIterator[Finding]:
    name, kind = operation.name, tuple(word for word in operation.kind if word != "list")
    is_a_listing = operation.verb is Verb.READ and kind and (paging.is_named_as_a_listing(name) or is_plural(name))
    bare = graph.plan(PlannedCall(operation, style=Style.PLAIN), []) if is_a_listing else None
    if bare is None or bare.arguments or paging.describes_a_filter(operation.description):
        return
    first = next((read for read in graph.reads if read.step.operation is operation), graph.recipes[operation].example)
    if not _is_empty(first):
        yield LISTS_WHAT_EXISTS.held
        return
    attempt = Attempt(graph.explorer)
    other_read = await _read_with_one(graph, attempt, kind, operation)
    if other_read is None or not await _exists(graph, attempt, other_read, kind, operation):
        return
    listing = await attempt.do(bare.step)
    if not _is_empty(listing) or await _an_option_fills(graph, attempt, listing):
        return
    other, known = fence(other_read.step.operation.name), next(_of_kind(other_read, kind))
    message = f"it lists nothing, but {other} shows the {fence(' '.join(kind))} {quote(known.value)}"
    items = items_in(listing)
    check = (
        expecting(items.target(0), {"exists": True})
        if items is not None
        else expecting("text", {"not": {"exact": escaped("\n".join(listing.exchange.texts))}})
    )
    yield shown_by(LISTS_WHAT_EXISTS.broken(message, listing.exchange), attempt, {other_read: {}, listing: check})


async def _read_with_one(
    graph: ToolGraph, attempt: Attempt, kind: tuple[str, ...], listing: Operation
) -> MadeCall | None:
    """Return a read that shows such a thing now: one that did before, or else a broad search."""
    readers = [reader for reader in graph.readers if reader in graph.recipes and reader is not listing]
    reads = [*graph.reads, *(graph.recipes[reader].example for reader in readers)]
    steps = [read.step for read in reads if read.step.operation is not listing and any(_of_kind(read, kind))]
    searches = (reader for reader in readers if reader.is_free and is_a_search(reader.name))
    for step in islice(chain(steps, (step for each in searches for step in first_pages(graph, each))), _MOST_OPTIONS):
        with contextlib.suppress(Abandoned):
            if any(_of_kind(call := await attempt.make(step), kind)):
                return call
    return None


def _of_kind(call: MadeCall, kind: tuple[str, ...]) -> Iterator[KnownValue]:
    """Yield the ids and names of such things in a reply. Those that this run made are for the state checks."""
    sent = {str(known.value) for _, known, _ in call.fed}
    for known in call.values:
        is_a_key = known.owner == kind and known.is_a_key
        is_ours = known.ours or marks_in(known.value) or (known.beside and len(known.name) == 1)
        if (is_a_key or known.name == kind) and known.capture and not is_ours and str(known.value) not in sent:
            yield known


async def _exists(
    graph: ToolGraph, attempt: Attempt, other_read: MadeCall, kind: tuple[str, ...], listing: Operation
) -> bool:
    """Whether a reader that takes such an id accepts it. A record may refer to a thing that is gone."""
    values = list(_of_kind(other_read, kind))
    for reader in (reader for reader in graph.readers if reader not in (listing, other_read.step.operation)):
        recipe = graph.recipes.get(reader)
        step = replace(recipe.step if recipe else PlannedCall(reader), parents=(other_read.step,))
        plan = graph.plan(step, other_read.values)
        if plan and any(known in values for _, known, _ in plan.fed):
            return (await attempt.do(step)).worked
    return True
