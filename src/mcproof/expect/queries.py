"""Runs a JSONPath query, and distinguishes an empty result from one that a wrong name caused."""

import difflib
from collections.abc import Iterator
from typing import Any

from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError, JSONPathQuery
from jsonpath_rfc9535 import filter_expressions as expressions
from jsonpath_rfc9535.segments import JSONPathChildSegment
from jsonpath_rfc9535.selectors import FilterSelector, IndexSelector, NameSelector

from mcproof.model.paths import EVERY, JsonPath, Step, look_up, parsed, rewrite
from mcproof.model.values import MAX_DEPTH_IN_TEXT, MAX_STORED_DEPTH, Json

_ENVIRONMENT = JSONPathEnvironment()
# `..` must reach the bottom of whatever was read.
_ENVIRONMENT.max_recursion_depth = MAX_STORED_DEPTH + 2 * MAX_DEPTH_IN_TEXT
_EVERYTHING_BELOW = _ENVIRONMENT.compile("$..*").segments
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
        self.start = _plain_start(self._query)
        self.is_plural = not self._query.singular_query()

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
        segments = self._query.segments
        at = next(at for at in range(len(segments)) if not _locations(root, segments[: at + 1]))
        segment, is_last = segments[at], at == len(segments) - 1
        parents = _locations(root, segments[:at])
        descends = not isinstance(segment, JSONPathChildSegment)
        if descends:
            parents += _locations(root, (*segments[:at], *_EVERYTHING_BELOW))
        for selector in segment.selectors:
            step = _step_of(selector)
            if step is EVERY or (is_last and (may_be_absent or descends)):
                _require_holder(root, parents, step)
            else:
                _require(root, parents, (step,))
            if is_last and descends and not may_be_absent:
                _require(root, parents, (step,), only_if_misspelt=True)
            if isinstance(selector, FilterSelector):
                items = [(*parent, key) for parent in parents for key in _keys(look_up(root, parent))]
                for path, is_certain in _members_in(selector.expression, is_certain=not descends):
                    _require(root, items, path, only_if_misspelt=not is_certain)


def can_hold(parent: Json, step: Step) -> bool:
    """Whether the value is of the kind that has such a member or item."""
    parent = parsed(parent) if isinstance(parent, str) else parent
    return isinstance(parent, dict if isinstance(step, str) else list if isinstance(step, int) else (dict, list))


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


def _members_in(expression: Any, *, is_certain: bool) -> Iterator[tuple[JsonPath, bool]]:
    """Each path that a filter reads from an item, and whether some item must have it.

    The right side of `&&` may be meant only for items that the left side selects, of which there may be none.
    """
    match expression:
        case expressions.FilterExpression(expression=inner) | expressions.PrefixExpression(right=inner):
            yield from _members_in(inner, is_certain=is_certain)
        case expressions.LogicalExpression(left=left, operator=operator, right=right):
            yield from _members_in(left, is_certain=is_certain and operator == "&&")
            yield from _members_in(right, is_certain=False)
        case expressions.RelativeFilterQuery(query=query):
            # It asks whether the member exists, so only the member's parent has to.
            yield _plain_start(query)[:-1], is_certain
        case expressions.ComparisonExpression() | expressions.FunctionExtension():
            for operand in getattr(expression, "args", None) or (expression.left, expression.right):  # type: ignore[union-attr]
                if isinstance(operand, expressions.RelativeFilterQuery):
                    yield _plain_start(operand.query), is_certain
                else:
                    yield from _members_in(operand, is_certain=is_certain)


def _locations(root: Json, segments: tuple[Any, ...]) -> list[JsonPath]:
    return [node.location for node in JSONPathQuery(env=_ENVIRONMENT, segments=segments).finditer(root)]


def _step_of(selector: Any) -> Step:
    if isinstance(selector, NameSelector):
        return selector.name
    return selector.index if isinstance(selector, IndexSelector) else EVERY


def _plain_start(query: JSONPathQuery) -> JsonPath:
    steps: list[Step] = []
    for segment in query.segments:
        selector, *others = segment.selectors
        if others or not isinstance(segment, JSONPathChildSegment) or _step_of(selector) is EVERY:
            break
        steps.append(_step_of(selector))
    return tuple(steps)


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
