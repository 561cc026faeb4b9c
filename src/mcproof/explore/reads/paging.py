"""`tool.paging-works`: a limit limits, and the pages hold each item of the whole list once."""

import contextlib
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import SUCCEEDS, expecting
from mcproof.explore.explorer.graph import Recipe, ToolGraph
from mcproof.explore.explorer.known_values import KnownValue, marks_in
from mcproof.explore.explorer.operations import Operation, PlannedCall
from mcproof.explore.explorer.places import ArgumentPlace, description_of
from mcproof.explore.explorer.reproduction import shown_by
from mcproof.explore.reads.items import Items, items_in, members_in
from mcproof.heuristics.paging import (
    Paging,
    counts_the_items,
    cursor_in_prose,
    first_position,
    is_the_next_cursor,
    paging_role,
    says_there_is_more,
)
from mcproof.heuristics.parameters import Role, is_a_name, is_a_search
from mcproof.heuristics.refusals import mentions, numbers_in
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.paths import EVERY, show_path
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.templates import escaped
from mcproof.model.text import clip, compact, count, fence, quote
from mcproof.model.values import ABSENT, Json, JsonObject, is_number
from mcproof.rules import reply_errors
from mcproof.rules.reads import PAGING_WORKS
from mcproof.schema.build import numbers_near

#: Starts the reason of a skip.
NOT_PAGED = "its paging was not tested: "
_SMALL, _LARGE = 2, 100
#: Two pages and a part of one.
_ENOUGH = 5
#: A server may raise a smaller limit to this.
_LEAST_PAGE = 10
_MOST_PAGES = 5
_CREATORS_TRIED = 3


async def paging(graph: ToolGraph, operation: Operation) -> AsyncIterator[Finding]:
    if operation.verb is not Verb.READ:
        return
    roles: dict[Paging, ArgumentPlace] = {}
    for place in graph.explorer.places_of(graph.recipes[operation].example):
        if role := paging_role(place.name, place.variant.type, description_of(place, operation)):
            roles.setdefault(role, place)
    try:
        for finding in await _Pager(graph, operation, roles).run() if roles else ():
            yield finding
    except Abandoned as reason:
        yield PAGING_WORKS.skipped(f"{NOT_PAGED}{reason}", operation.name)


class _Pager:
    """Raises Abandoned where the replies allow no verdict."""

    def __init__(self, graph: ToolGraph, operation: Operation, roles: dict[Paging, ArgumentPlace]) -> None:
        self._graph, self._operation = graph, operation
        self._attempt = Attempt(graph.explorer)
        self._size = roles.pop(Paging.SIZE, None)
        self._positions = roles
        self._step = graph.recipes[operation].step
        #: The calls that added an item to the list.
        self._created: list[MadeCall] = []
        self._large = self._nearest_size(_LARGE)

    async def run(self) -> list[Finding]:
        whole = await self._longest_list()
        if len(whole) < 2:
            return [await self._hidden_by_a_large_limit(whole)]
        size = self._nearest_size(_SMALL if len(whole) > _SMALL else 1)
        first = await self._page(whole, size)
        if self._size is not None and len(whole) <= size:
            raise Abandoned(f"it lists only {count(len(whole), 'item')}")
        if self._size is not None and len(first) > size:
            if len(first) == len(whole) <= _LEAST_PAGE + 1 and self._created:
                await self._create(_LEAST_PAGE + 2)
                whole = await self._page(whole, self._large)
            findings = await self._beyond_the_limit(whole, first, size)
        else:
            findings = [await self._walk(whole, first, size, role) for role in self._positions]
            if len(whole) > size * _MOST_PAGES and self._size and not any(each.steps for each in findings):
                # Small pages do not reach the end of a long list.
                first = await self._page(whole, size := len(whole) // 2 + 1)
                findings += [await self._walk(whole, first, size, role) for role in self._positions]
            if len(first) < len(whole) and Paging.CURSOR not in self._positions and _denies_more(first.call):
                message = f"a page of {len(first)} out of {count(len(whole), 'item')} says that there are no more"
                findings.append(self._broken(message, "last page", {first: _has_a_next_page(first)}, size + 1))
        member = whole.key_member
        if any(each.steps for each in findings):
            # Twice, since a short list in random order may well come out the same once.
            for _ in range(2):
                if (await self._page(whole, self._large)).keys(member) != whole.keys(member):
                    raise Abandoned("the list changes from one call to the next")
        return findings or [PAGING_WORKS.held]

    def _nearest_size(self, wanted: int) -> int:
        if self._size is None:
            return wanted
        stated = [each for each in numbers_in(description_of(self._size, self._operation)) if each > 1]
        wanted = min(wanted, int(max(stated)) - 1) if stated and max(stated) > _LEAST_PAGE else wanted
        return int(next(numbers_near(wanted, self._size.variant), wanted))

    async def _call(self, step: PlannedCall, size: int, *more: tuple[ArgumentPlace, Json]) -> MadeCall:
        chosen = [*([(self._size, size)] if self._size else []), *more]
        return await self._attempt.do(step.choosing(*((place.path, value) for place, value in chosen)))

    async def _page(self, like: Items, size: int, *more: tuple[ArgumentPlace, Json]) -> Items:
        page = items_in(await self._call(self._step, size, *more), like)
        if page is None:
            raise Abandoned("a page was refused, or holds no list")
        return page

    async def _whole(self, step: PlannedCall) -> Items | None:
        call = await self._call(step, self._large)
        if not call.worked and self._large > 2 * _LEAST_PAGE:
            self._large = self._nearest_size(2 * _LEAST_PAGE)
            call = await self._call(step, self._large)
        return items_in(call)

    async def _longest_list(self) -> Items:
        """Choose the call that lists the most, and add items of our own if a tool can."""
        lists: dict[PlannedCall, Items] = {}
        steps = list(first_pages(self._graph, self._operation))
        for step in steps:
            with contextlib.suppress(Abandoned):
                if (whole := await self._whole(step)) is not None:
                    lists[step] = whole
                    # What earlier checks left would not be there when the finding is reproduced.
                    if sum(not marks_in(value) for value in whole.values) >= _ENOUGH:
                        self._step = step
                        return whole
        if steps and (grown := await self._grown(steps[0], len(lists.get(steps[0], ())))):
            return grown
        if not lists:
            raise Abandoned("no list of items was recognised in its reply")
        self._step = max(lists, key=lambda step: len(lists[step]))
        return lists[self._step]

    async def _grown(self, read: PlannedCall, length: int) -> Items | None:
        def unlikeness(write: Recipe) -> tuple[bool, bool]:
            is_shown = any(view.operation is self._operation for view in write.views)
            return not is_shown, set(write.step.operation.kind).isdisjoint(self._operation.kind)

        creators = [write for write in self._graph.writes if write.step.operation.verb in (Verb.ADD, Verb.PUT)]
        for write in sorted(creators, key=unlikeness)[:_CREATORS_TRIED]:
            with contextlib.suppress(Abandoned):
                made = await self._attempt.make(write.step.afresh())
                # The list may be that of the new item's parent, as a ticket's comments are.
                parents = made.step.parents if read.parents else ()
                self._step, self._created = replace(read, parents=parents or read.parents), [made]
                await self._create(2)
                whole = await self._whole(self._step)
                if whole and (len(whole) >= length + 2 or all(call.marks & whole.call.shown for call in self._created)):
                    await self._create(_ENOUGH)
                    return await self._page(whole, self._large)
        self._created = []
        return None

    async def _create(self, items: int) -> None:
        while len(self._created) < items:
            self._created.append(await self._attempt.make(self._created[0].step.sibling()))

    def _broken(
        self, message: str, cause: str, calls: dict[Items, JsonObject], needs: int, *, is_sure: bool = True
    ) -> Finding:
        """The last of `calls` shows the fault, on a list of at least `needs` items."""
        last = list(calls)[-1]
        at_most = Verdict.FAIL if is_sure and last.path else Verdict.WARN
        finding = PAGING_WORKS.broken(message, last.call.exchange, cause=cause, at_most=at_most)
        steps: dict[MadeCall, JsonObject] = {call: {} for call in self._created[:needs]}
        return shown_by(finding, self._attempt, steps | {page.call: more for page, more in calls.items()})

    async def _hidden_by_a_large_limit(self, whole: Items) -> Finding:
        """A first page that starts one page in is empty if the page is large enough."""
        if self._size is not None and not whole:
            one = await self._page(whole, size := self._nearest_size(1))
            if one and not await self._page(whole, self._large):
                name = fence(self._size.name)
                message = (
                    f"`{name}: {size}` returns {count(len(one), 'item')}, but `{name}: {self._large}` returns none"
                )
                check = expecting(whole.target(), {"length": {"min": 1}}) if whole.path else _has(one.values[0])
                return self._broken(message, "gap", {whole: check}, 1)
        raise Abandoned(f"it lists only {count(len(whole), 'item')}")

    async def _beyond_the_limit(self, whole: Items, first: Items, size: int) -> list[Finding]:
        assert self._size is not None
        noun = "".join(words_of(self._size.name)[-1:])
        named = [
            path for path, value in members_in(first.call) if isinstance(value, list) and noun in words_of(path[-1])
        ]
        if named and first.path not in named:
            # `max_files` limits the reply's list of files, and not a longer one beside it.
            return []
        other = await self._page(whole, larger := max(len(whole) - 1, size))
        is_ignored = (len(other) == len(whole) and len(first) > size + 1) or len(first) == len(whole) == len(other)
        is_one_over = len(first) == size + 1 and len(other) == larger + 1 and not isinstance(first.values[0], list)
        stated = (value for path, value in members_in(first.call) if path and paging_role(str(path[-1]), "integer", ""))
        if not (is_ignored or is_one_over) or any(is_number(each) and each >= len(first) for each in stated):
            return []
        if len(first) == len(whole) and len(compact(first.values)) < 0.9 * len(compact(whole.values)):
            # It limits something inside each item.
            return []
        message = f"`{fence(self._size.name)}: {size}` returns {count(len(first), 'item')}"
        check = expecting(first.target(), {"length": {"max": size}}) if first.path else _lacks(first.values[size])
        is_sure = len(whole) > _LEAST_PAGE + 1 and len(first) > _LEAST_PAGE
        return [self._broken(message, "limit", {first: check}, size + 1, is_sure=is_sure)]

    async def _walk(self, whole: Items, first: Items, size: int, role: Paging) -> Finding:
        place, member, pages = self._positions[role], whole.key_member, [first]
        keys, seen = whole.keys(member), first.keys(member)
        size = size if self._size else len(first)
        # A server may answer a page past the end with the last one, so none is asked for.
        total = len(whole) if self._size else _stated_total(first)
        if total <= size and role is not Paging.CURSOR:
            return PAGING_WORKS.skipped(f"{NOT_PAGED}its items fit on one page", self._operation.name)
        start = 0 if role is Paging.CURSOR else await self._start(place, first, size, role)
        has_ended = False
        while len(pages) < _MOST_PAGES and (len(seen) < total or (role is Paging.CURSOR and not self._size)):
            cursor = _next_cursor(pages[-1].call, place.name) if role is Paging.CURSOR else None
            position = cursor.value if cursor else start + len(pages) * (size if role is Paging.OFFSET else 1)
            # One page may be empty because all its items were filtered out.
            if has_ended := (cursor is None if role is Paging.CURSOR else not any(pages[-2:])):
                break
            call = await self._call(self._step, size, (place, position))
            if cursor:
                pages[-1].call.values.append(cursor)
                call.fed.append((place.name, cursor, 3.0))
            if (page := items_in(call, whole)) is None:
                return self._refused(pages, call, place, is_a_cursor=cursor is not None)
            pages.append(page)
            had, seen = Counter(seen), seen + page.keys(member)
            most = Counter(keys)
            if repeated := [key for key in page.keys(member) if had[key] >= max(most[key], 1)]:
                return self._repeated(pages, repeated[0], member, place, role)
        if role is Paging.CURSOR and len(pages) == 1 and not _says_it_is_the_last(first.call):
            return PAGING_WORKS.skipped(f"{NOT_PAGED}no cursor was recognised in its reply", self._operation.name)
        return self._gap(whole, pages, seen, place, has_ended=has_ended)

    async def _start(self, place: ArgumentPlace, first: Items, size: int, role: Paging) -> int:
        if (stated := _stated_start(place, self._operation)) is not None:
            return stated
        if role is Paging.OFFSET and place.variant.low == 0:
            return 0
        return int((await self._page(first, size, (place, 1))).keys(first.key_member) == first.keys(first.key_member))

    def _refused(self, pages: list[Items], call: MadeCall, place: ArgumentPlace, *, is_a_cursor: bool) -> Finding:
        exchange = call.exchange
        is_blamed = exchange.refused and mentions(exchange.complaint, place.name)
        if not (is_a_cursor and is_blamed) or reply_errors.blames_upstream(exchange):
            return PAGING_WORKS.skipped(f"{NOT_PAGED}a page was refused, or holds no list", self._operation.name)
        message = f"the `{fence(place.name)}` that it returned is refused: {quote(exchange.complaint[:300])}"
        calls: dict[Items, JsonObject] = {page: {} for page in pages}
        return self._broken(message, "cursor", calls | {Items(call, []): SUCCEEDS}, _ENOUGH, is_sure=False)

    def _repeated(self, pages: list[Items], key: str, member: str, place: ArgumentPlace, role: Paging) -> Finding:
        *before, last = pages
        earlier = next(page for page in before if key in page.keys(member))
        at = earlier.keys(member).index(key)
        calls: dict[Items, JsonObject] = {page: {} for page in before if role is Paging.CURSOR}
        if last.path:
            calls[earlier] = {"capture": {"item": {"target": earlier.target(at, member)}}}
            calls[last] = expecting(show_path((*last.path, EVERY, member)) if member else last.target(), _NOT_THE_ITEM)
        else:
            calls |= {earlier: {}, last: _lacks(earlier.values[at])}
        where = f"pages {pages.index(earlier) + 1} and {len(pages)}"
        message = f"paged by `{fence(place.name)}`, {where} both hold {fence(clip(key, 100))}"
        return self._broken(message, f"repeat {place.name}", calls, _ENOUGH)

    def _gap(
        self, whole: Items, pages: list[Items], seen: list[str], place: ArgumentPlace, *, has_ended: bool
    ) -> Finding:
        keys = whole.keys(member := whole.key_member)
        first_place = {key: at for at, key in reversed(list(enumerate(keys)))}
        places = [first_place[key] for key in seen if key in first_place]
        # Unless the pages have ended, only an item that they have passed is missing. Some lists page from their end.
        is_in_order = places == sorted(places) and places[:1] == [0]
        reach = len(keys) if has_ended and len(places) == len(seen) else places[-1] if is_in_order else 0
        missing = [first_place[key] for key in set(keys[:reach]).difference(seen)]
        if not missing:
            return PAGING_WORKS.held
        at, size = min(missing), max(len(pages[0]), 1)
        page = pages[min(at // size, len(pages) - 1)]
        calls: dict[Items, JsonObject] = {each: {} for each in pages[: pages.index(page)]}
        if at // size >= len(pages) and whole.path:
            # The pages ended early, so the mended server would answer with a cursor that the saved calls cannot follow.
            calls[page] = _has_a_next_page(page)
        elif whole.path:
            target = show_path((*page.path, EVERY, member)) if member else page.target()
            calls = {whole: {"capture": {"item": {"target": whole.target(at, member)}}}} | calls
            calls[page] = expecting(target, {"contains": "${item}"})
        else:
            calls[page] = _has(whole.values[at])
        message = (
            f"paged by `{fence(place.name)}`, none of {count(len(pages), 'page')} holds {fence(clip(keys[at], 100))}, "
            f"which is item {at + 1} of the whole list"
        )
        return self._broken(message, f"gap {place.name}", calls, _ENOUGH)


_NOT_THE_ITEM = {"not": {"exact": "${item}"}}


def _has(line: Json) -> JsonObject:
    return expecting("text", {"contains": escaped(str(line))})


def _lacks(line: Json) -> JsonObject:
    return expecting("text", {"not": {"contains": escaped(str(line))}})


def _next_cursor(call: MadeCall, parameter: str) -> KnownValue | None:
    members = members_in(call)
    if _denies_more(call):
        return None
    sent = [known.value for _, known, _ in call.fed]
    cursors = [(path, value) for path, value in members if is_the_next_cursor(path[-1], parameter)]
    for path, value in sorted(cursors, key=lambda cursor: cursor[0][-1] == parameter)[:1]:
        # A member with the parameter's own name may only repeat it.
        if (
            type(value) in (str, int)
            and value
            and "://" not in str(value)
            and (path[-1] != parameter or value not in sent)
        ):
            return KnownValue(("cursor",), (), str(value), Role.PLAIN, capture={"target": show_path(path)})
    if not members and (found := cursor_in_prose("\n".join(call.exchange.texts))) and found[1] not in ("None", "null"):
        return KnownValue(("cursor",), (), found[1], Role.PLAIN, capture={"target": "text", "regex": found.re.pattern})
    return None


def _signs_of_more(call: MadeCall) -> list[tuple[tuple[Json, ...], Json]]:
    return [each for each in members_in(call) if says_there_is_more(each[0][-1]) and "prev" not in each[0][-1].lower()]


def _denies_more(call: MadeCall) -> bool:
    """A `truncated` that is false may be about the length of the reply."""
    return any(value is False and "trunc" not in path[-1].lower() for path, value in _signs_of_more(call))


def _says_it_is_the_last(call: MadeCall) -> bool:
    signs = [each for each in _signs_of_more(call) if each[0][-1] not in ("cursor", "truncated")]
    return bool(signs) and not all(value for _, value in signs) and not any(value is True for _, value in signs)


def _has_a_next_page(page: Items) -> JsonObject:
    for path, value in sorted(
        (each for each in _signs_of_more(page.call) if not each[1]), key=lambda each: each[1] is not False
    ):
        return expecting(show_path(path), {"not": {"exact": value}})
    return {}


def _stated_total(page: Items) -> int:
    totals = (value for path, value in members_in(page.call) if counts_the_items(path[-1], str(page.path[-1:])))
    has_more = any(value is True for _, value in _signs_of_more(page.call))
    return max([len(page) + has_more, *(total for total in totals if type(total) is int)])


def _stated_start(place: ArgumentPlace, operation: Operation) -> int | None:
    """Return the offset or number of the first page, if the schema or the description gives it."""
    stated = (*place.variant.defaults, first_position(description_of(place, operation)), place.variant.low or None)
    return next((int(each) for each in stated if each in (0, 1)), None)


def first_pages(graph: ToolGraph, operation: Operation) -> Iterator[PlannedCall]:
    """Yield calls for the reader's first page: with no optional filter, with broad searches, and as its recipe is."""
    recipe = graph.recipes[operation]
    step, filters, searches = recipe.step, [], []
    for place in graph.explorer.places_of(recipe.example):
        role = paging_role(place.name, place.variant.type, description_of(place, operation))
        if role is Paging.SIZE or place.value is ABSENT:
            continue
        if role is not None:
            first = "" if role is Paging.CURSOR else _stated_start(place, operation)
            first = int(role is Paging.PAGE) if first is None else first
            step = step.choosing((place.path, first if place.is_required else ABSENT))
        elif not place.is_required and len(place.path) == 1:
            filters.append((place.path, ABSENT))
        elif isinstance(place.value, str) and is_a_search(place.name) and place.variant.choices is None:
            searches.append(place)
    names = (known for read in graph.reads for known in read.values if is_a_name(known.name[-1]))
    words = [word for known in names for word in re.findall(r"[^\W\d]{3,}", str(known.value))[:1]]
    bare = step.choosing(*filters)
    broad = [bare.choosing((place.path, text)) for place in searches[:1] for text in ("mcproof", *words[:1], "e")]
    for each in broad or [bare]:
        plan = graph.plan(each, recipe.available)
        yield from [each if plan.fed else replace(each, parents=())] if plan else ()
    if filters or broad:
        yield step
