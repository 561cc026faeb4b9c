"""Follows a listing's cursors, and stops however the server behaves."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from mcproof.model.catalog import Listing
from mcproof.model.exchange import Exchange
from mcproof.model.values import Json, JsonObject, as_object, objects_in, weight_of
from mcproof.wire.framing import encode

MOST_PAGES = 1000
#: Lower, so that paging does not use up a remote server's budget of calls.
MOST_REMOTE_PAGES = 25
#: With this many items, or pages that take this much memory, no further page is asked for.
MOST_ITEMS = 10_000
_MOST_WEIGHT = 64 * 1024 * 1024


class Ending(Enum):
    COMPLETE = auto()
    FAILED = auto()
    CURSOR_REPEATED = auto()
    #: A page held only items that we already had.
    PAGE_REPEATED = auto()
    TOO_LONG = auto()


@dataclass
class Walk:
    """The pages and items of one pass through a listing, and why it ended."""

    pages: list[Exchange] = field(default_factory=list)
    items: list[JsonObject] = field(default_factory=list)
    #: Each item that an earlier page had too, with the page that repeated it.
    repeats: list[tuple[str, Exchange]] = field(default_factory=list)
    ending: Ending = Ending.TOO_LONG


async def walk(request: Callable[[str, Json], Awaitable[Exchange]], listing: Listing, *, local: bool) -> Walk:
    found = Walk()
    cursors: set[str] = set()
    seen: set[str] = set()
    params, weight = None, 0
    for _ in range(MOST_PAGES if local else MOST_REMOTE_PAGES):
        page = await request(listing.method, params)
        found.pages.append(page)
        items = objects_in(as_object(page.result).get(listing.key))
        names = [str(item.get(listing.identity)) for item in items]
        found.repeats += [(name, page) for name in names if name in seen]
        found.items += [item for item, name in zip(items, names, strict=True) if name not in seen]
        cursor = as_object(page.result).get("nextCursor")
        if not page.succeeded:
            found.ending = Ending.FAILED
        elif not isinstance(cursor, str):
            found.ending = Ending.COMPLETE
        elif cursor in cursors:
            found.ending = Ending.CURSOR_REPEATED
        elif names and seen.issuperset(names):
            found.ending = Ending.PAGE_REPEATED
        else:
            cursors.add(cursor)
            seen.update(names)
            params, weight = {"cursor": cursor}, weight + weight_of(encode(page.result))
            if len(found.items) < MOST_ITEMS and weight < _MOST_WEIGHT:
                continue
        break
    return found
