"""Estimates the cost of a validation beforehand, since the validator cannot be interrupted.

Sixty references that each name the next twice are 2**60 steps, and a pattern that looks ahead can take as many.
Both counts here are upper bounds: they take every branch, where the validator may stop at the first.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from mcproof.model.paths import JsonPath
from mcproof.model.values import Json, JsonObject, as_list, as_object
from mcproof.schema.walk import resolve, subschemas

#: A schema that validates no part of a value more often than this needs no count for each value.
_FEW = 5000
#: The most pairs of a subschema and a part of the value that are examined.
MOST_VISITS = 1_000_000
#: The steps allowed beyond a few for each such pair.
_SPARE_STEPS = 100_000

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_EACH_MEMBER = ("additionalProperties", "unevaluatedProperties")
_EACH_ITEM = ("items", "additionalItems", "unevaluatedItems", "contains")
#: Look-arounds, back-references and word boundaries. Other patterns are matched in linear time.
_BACKTRACKS = re.compile(r"\(\?(?:<?[=!]|>)|\\[1-9kbB]")


class TooMuchWork(Exception):
    pass


@lru_cache(maxsize=1024)
def _limited_matcher(pattern: str, backtracks: int) -> Any:
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=backtracks)
    return jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options)


def _try_pattern(pattern: Json, text: str) -> None:
    """Raise TooMuchWork if the match needs more steps than the text's length allows, so that no input hangs."""
    if isinstance(pattern, str) and _BACKTRACKS.search(pattern):
        try:
            _limited_matcher(pattern, min(10_000 + (100 << len(text).bit_length()), 1_000_000)).validate(text)
        except (ValueError, jsonschema_rs.ValidationError) as error:
            if "Backtrack" in type(getattr(error, "kind", None)).__name__:
                raise TooMuchWork("one of its patterns takes too long to match") from None


def _under(node: JsonObject, keywords: tuple[str, ...]) -> list[JsonObject]:
    held = (node[keyword] for keyword in keywords if keyword in node)
    return [each for one in held for each in (one if isinstance(one, list) else (one,)) if isinstance(each, dict)]


def _named(node: JsonObject, keyword: str) -> list[JsonObject]:
    return [each for each in as_object(node.get(keyword)).values() if isinstance(each, dict)]


def _repeats(node: JsonObject) -> int:
    """Count the validator's passes: to find what is unevaluated, it goes through the other keywords again."""
    return 2 if "unevaluatedProperties" in node or "unevaluatedItems" in node else 1


class ValidationCost:
    def __init__(self, schema: Json) -> None:
        self._root = as_object(schema)
        self._neighbours: dict[int, list[JsonObject]] = {}
        try:
            #: The most subschemas that any one part of any value meets. Infinite if that depends on the value.
            self.breadth = self._breadth(self._root, {})
        except RecursionError:
            self.breadth = math.inf

    @property
    def is_bounded(self) -> bool:
        return self.breadth <= _FEW

    @property
    def has_unions(self) -> bool:
        return any("anyOf" in node or "oneOf" in node for _, node in subschemas(self._root))

    def _same_value_subschemas(self, node: JsonObject) -> list[JsonObject]:
        """Return the subschemas that apply to the same value as the node."""
        if id(node) not in self._neighbours:
            targets = [resolve(node[key], self._root) for key in _REFERENCES if isinstance(node.get(key), str)]
            self._neighbours[id(node)] = [
                *(target for target in targets if isinstance(target, dict)),
                *_under(node, _SAME_VALUE),
                *_named(node, "dependentSchemas"),
                *_named(node, "dependencies"),
            ]
        return self._neighbours[id(node)]

    def _breadth(self, node: JsonObject, known: dict[int, float]) -> float:
        if id(node) in known:
            return known[id(node)]
        # The entry stays infinite while the node's parts are examined, which makes a recursive schema unbounded.
        known[id(node)] = math.inf
        patterns = (node.get("pattern"), *as_object(node.get("patternProperties")))
        if any(isinstance(pattern, str) and _BACKTRACKS.search(pattern) for pattern in patterns):
            return math.inf
        shared = _under(node, (*_EACH_MEMBER, *_EACH_ITEM, "propertyNames")) + _named(node, "patternProperties")
        apart = _named(node, "properties") + _under(node, ("prefixItems",))
        breadth = sum(self._breadth(each, known) for each in (*self._same_value_subschemas(node), *shared))
        breadth += max((self._breadth(each, known) for each in apart), default=0)
        known[id(node)] = 1.0 + breadth * _repeats(node)
        return known[id(node)]

    def steps(self, value: Json) -> int:
        """Count the steps of validating the value. Raises TooMuchWork."""
        return self._count(self._root, value, {})

    def flaw(self) -> tuple[JsonPath, str] | None:
        """Find the first place whose references no validator could follow to their end, whatever the value."""
        known: dict[tuple[int, int], int] = {}
        for path, node in () if self.is_bounded else subschemas(self._root):
            try:
                self._count(node, None, known)
            except TooMuchWork as error:
                return path, str(error)
        return None

    def _count(self, node: JsonObject, value: Json, known: dict[tuple[int, int], int]) -> int:
        self._visits = 0
        try:
            steps = self._steps(node, value, known)
        except RecursionError:
            raise TooMuchWork("it or the value is nested too deeply to check") from None
        if steps > _SPARE_STEPS + 10 * self._visits:
            raise TooMuchWork("its references and unions multiply into too many steps")
        return steps

    def _steps(self, node: JsonObject, value: Json, known: dict[tuple[int, int], int]) -> int:
        self._visits += 1
        if self._visits > MOST_VISITS:
            raise TooMuchWork("the value is too large to check")
        if isinstance(value, str):
            _try_pattern(node.get("pattern"), value)
        steps = 0
        for neighbour in self._same_value_subschemas(node):
            key = id(neighbour), id(value)
            if key not in known:
                known[key] = 0
                known[key] = self._steps(neighbour, value, known)
            elif not known[key]:
                raise TooMuchWork("its references go round in a circle")
            steps += known[key]
        if isinstance(value, dict | list):
            for child, part in _members(node, value) if isinstance(value, dict) else _items(node, value):
                steps += self._steps(child, part, known) if isinstance(child, dict) else 0
        return 1 + steps * _repeats(node)


def _members(node: JsonObject, value: JsonObject) -> Iterator[tuple[Json, Json]]:
    named, by_pattern = as_object(node.get("properties")), as_object(node.get("patternProperties"))
    others = _under(node, _EACH_MEMBER)
    for name, member in value.items():
        yield node.get("propertyNames"), name
        for child in (named[name],) if name in named else others:
            yield child, member
        for pattern, child in by_pattern.items():
            _try_pattern(pattern, name)
            yield child, member


def _items(node: JsonObject, value: list[Json]) -> Iterator[tuple[Json, Json]]:
    yield from zip(as_list(node.get("prefixItems")) or as_list(node.get("items")), value, strict=False)
    for keyword in _EACH_ITEM:
        if isinstance(node.get(keyword), dict):
            yield from ((node[keyword], item) for item in value)
