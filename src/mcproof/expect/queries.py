"""Runs a JSONPath query, and distinguishes an empty result from one that a wrong name caused."""

import difflib
from typing import Any

from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError

from mcproof.expect.query_syntax import members_in, plain_start, segments_of, step_of
from mcproof.model.paths import EVERY, JsonPath, Step, can_hold, look_up, parsed, rewrite
from mcproof.model.values import MAX_DEPTH_IN_TEXT, MAX_STORED_DEPTH, Json

_ENVIRONMENT = JSONPathEnvironment()
# `..` must reach the bottom of whatever was read.
_ENVIRONMENT.max_recursion_depth = MAX_STORED_DEPTH + 2 * MAX_DEPTH_IN_TEXT
#: How alike two names must be, from 0 to 1, for one to be taken for a misspelling of the other.
_ALIKE = 0.8


class Query:
    """Raises ValueError for text that is not JSONPath."""

    def __init__(self, text: str) -> None:
        try:
            self._query = _ENVIRONMENT.compile(text)
        except JSONPathError as error:
            raise ValueError(f"`{text}` is not valid JSONPath: {error}") from None
        #: The plain steps that it starts with.
        self.start = plain_start(text)
        self._segments = segments_of(text)
        self.is_plural = len(self.start) < len(self._segments)

    def find(self, root: Json, *, may_be_absent: bool) -> list[Json]:
        """With `may_be_absent`, no item needs to have the last name of the query. Raises Missing."""
        look_up(root, self.start)
        if found := self._query.find(_parsed_along(root, self.start)).values():
            return found
        root = _parsed_throughout(_parsed_along(root, self.start))
        if not (found := self._query.find(root).values()):
            self._require_names(root, may_be_absent)
        return found

    def _require_names(self, root: Json, may_be_absent: bool) -> None:
        segment = next(each for each in self._segments if not _locations(root, each.through))
        descends, is_last = segment.descends, segment is self._segments[-1]
        parents = _locations(root, segment.before)
        if descends:
            parents += _locations(root, f"{segment.before}..*")
        for selector in segment.selectors:
            step = step_of(selector)
            if step is EVERY or (is_last and (may_be_absent or descends)):
                _require_holder(root, parents, step)
            else:
                _require(root, parents, (step,))
            if is_last and descends and not may_be_absent:
                _require(root, parents, (step,), only_if_misspelt=True)
            if selector.startswith("?"):
                items = [(*parent, key) for parent in parents for key in _keys(look_up(root, parent))]
                for path, is_certain in members_in(selector[1:], is_certain=not descends):
                    _require(root, items, path, only_if_misspelt=not is_certain)


def _require_holder(root: Json, parents: list[JsonPath], step: Step) -> None:
    if not any(can_hold(look_up(root, parent), step) for parent in parents):
        look_up(root, (*parents[0], step))


def _require(root: Json, parents: list[JsonPath], path: JsonPath, *, only_if_misspelt: bool = False) -> None:
    """Raises Missing if there are parents, and none of them has the path."""
    for at, step in enumerate(path):
        keys = {parent: _keys(look_up(root, parent)) for parent in parents}
        parents = [(*parent, step) for parent in keys if step is EVERY or _has(keys[parent], step)]
        if keys and (not parents or step is EVERY):
            owners = {key: parent for parent in reversed(keys) for key in keys[parent] if isinstance(key, str)}
            near = difflib.get_close_matches(str(step), owners, n=1, cutoff=_ALIKE)
            if near or not only_if_misspelt:
                look_up(root, (*(owners[near[0]] if near else next(iter(keys))), *path[at:]))
            return


def _keys(value: Json) -> Any:
    return value.keys() if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)


def _has(keys: Any, step: Step) -> bool:
    return step in keys or (isinstance(step, int) and -step - 1 in keys)


def _locations(root: Json, query: str) -> list[JsonPath]:
    return [node.location for node in _ENVIRONMENT.finditer(query, root)]


def _parsed_along(value: Json, path: JsonPath) -> Json:
    """A copy in which the JSON text along the path is parsed, so that a query can go on into it."""
    value = parsed(value) if isinstance(value, str) else value
    return rewrite(value, path[:1], lambda inner: _parsed_along(inner, path[1:])) if path else value


def _parsed_throughout(value: Json) -> Json:
    if isinstance(value, dict):
        return dict(zip(value, map(_parsed_throughout, value.values()), strict=True))
    if isinstance(value, list):
        return list(map(_parsed_throughout, value))
    return parsed(value) if isinstance(value, str) else value
