"""The target of an assertion: a plain path, or a JSONPath query if it starts with `$`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias

from mcproof.model.paths import EVERY, JsonPath, Missing, can_hold, look_up, parse_path
from mcproof.model.values import Json

#: The values that a target can start from, by name. Each is computed only on demand, and may raise Missing.
Facts: TypeAlias = Mapping[str, Callable[[], Json]]
#: Facts for mcproof's own use, which no target sees: why the call failed (empty if it did not), and the milliseconds
#: that `latency_ms` leaves out because mcproof was stalled.
FAILURE, STALL_MS = "(failure)", "(stall)"

_TEXTS: tuple[JsonPath, ...] = (("result", "content", EVERY, "text"), ("result", "contents", EVERY, "text"))
_IN_A_REPLY = {"text": _TEXTS, "json": (*_TEXTS, ("result", "structuredContent"))}


class Target:
    """Raises ValueError for text that is neither kind of path."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._query = None
        if text.startswith("$"):
            # The JSONPath library is slow to load, and most suites have only plain paths.
            from mcproof.expect.queries import Query

            self._query = Query(text)
        #: The plain steps that it starts with, which must lead somewhere.
        self.start = _header_in_lower_case(self._query.start if self._query else parse_path(text))
        self.path: JsonPath = () if self._query else self.start
        self.root = str(self.start[0]) if self.start else "$"
        #: It gives a list of whatever matches, which may be nothing.
        self.is_plural = self._query.is_plural if self._query else EVERY in self.path

    def find(self, facts: Facts, *, in_each: bool = False, may_be_absent: bool = False) -> Json:
        """With `in_each`, every item under a `*` must have the rest of the path. Raises Missing.

        With `may_be_absent`, a query gives an empty list where no item has its last name.
        """
        known = self._roots(facts)
        if self._query is not None and self.is_plural:
            return self._query.find(known, may_be_absent=may_be_absent)
        # The protocol gives it a default, and many servers leave it out.
        if self.start == ("result", "isError") and isinstance(known.get("result"), dict):
            return known["result"].get("isError", False)
        return look_up(known, self.start, in_each=in_each)

    def is_absent(self, facts: Facts) -> bool:
        """Raises Missing unless the last step has a parent that could hold it, since a wrong path finds nothing too."""
        if self._query is not None and self.is_plural:
            return not self.find(facts, may_be_absent=True)
        try:
            known = self._roots(facts)
        except Missing:
            if len(self.start) == 1 and self.root != "error":
                return True
            raise
        if self.root == "error" and len(self.start) <= 2 and known.get("error", "") is None:
            return True
        try:
            return bool(look_up(known, self.start) == [] and self.is_plural)
        except Missing:
            if self.root not in facts:
                raise
            parents = look_up(known, self.start[:-1])
            if any(can_hold(each, self.start[-1]) for each in (parents if EVERY in self.start[:-1] else [parents])):
                return True
            raise

    def _roots(self, facts: Facts) -> dict[str, Json]:
        if self.root not in facts:
            return available(facts)
        return {**(available(facts) if self._query else {}), self.root: facts[self.root]()}


target_of = lru_cache(maxsize=4096)(Target)


def paths_in_reply(paths: Iterable[JsonPath]) -> list[JsonPath]:
    """Translate paths under `text` and `json` to paths in a reply. `json` covers structured content too."""
    return [(*root, *path[1:]) for path in paths for root in _IN_A_REPLY.get(str(path[0]), [path[:1]])]


def available(facts: Facts) -> dict[str, Json]:
    """Return the value of each root that exists."""
    found = {}
    for name, fact in facts.items():
        if name not in (FAILURE, STALL_MS):
            with suppress(Missing):
                found[name] = fact()
    return found


def _header_in_lower_case(path: JsonPath) -> JsonPath:
    if len(path) > 2 and path[0] in ("http", "stubs") and path[-2] == "headers" and isinstance(path[-1], str):
        return (*path[:-1], path[-1].lower())
    return path
