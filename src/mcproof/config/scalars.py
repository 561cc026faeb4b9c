"""The forms of single values: text, numbers, flags, times, choices, patterns and JSON Schemas."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from mcproof.config.forms import VARIABLE, Form
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import List, Map, plain_scalar
from mcproof.model.paths import JsonPath
from mcproof.model.source import Place
from mcproof.model.templates import Template, is_fixed
from mcproof.model.text import SECONDS_IN, compact, did_you_mean, series
from mcproof.model.values import Json, JsonObject, is_integer, is_number
from mcproof.schema.walk import KEYWORDS, subschemas

_DURATION = r"^(\d+(?:\.\d+)?) ?(ms|s|m|h)$"
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")


@dataclass
class Scalar(Form):
    wanted: str
    described: JsonObject
    #: Returns None for a value of the wrong kind.
    convert: Callable[[Json], Any]
    #: The value may use variables that only the run can fill in.
    late: bool = False
    #: Leave `${...}` as it is.
    literal: bool = False

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if type(value) is str and self.convert is _text and "${" not in value:
            return value
        if isinstance(value, str) and "${" in value and not self.literal:
            if (value := scope.resolve(value, place)) is BAD:
                return BAD
            # The environment has only text to give.
            value = plain_scalar(value) if isinstance(value, str) and not self.wants_text else value
        if isinstance(value, Template):
            return value if self.late else self.refuse(value, place, scope)
        converted = self.convert(value)
        return self.refuse(value, place, scope) if converted is None else converted

    @property
    def wants_text(self) -> bool:
        return self.convert is _text

    def schema(self, definitions: JsonObject) -> JsonObject:
        return self.described if self.wants_text else {"anyOf": [self.described, VARIABLE]}


def _text(value: Json) -> str | None:
    if isinstance(value, str):
        return value
    return None if value is None or isinstance(value, dict | list) else compact(value)


def _seconds(value: Json) -> float | None:
    match = re.fullmatch(_DURATION, value) if isinstance(value, str) else None
    seconds = float(match[1]) * SECONDS_IN[match[2]] if match else value
    return float(seconds) if is_number(seconds) and 0 < seconds < 1e9 else None


def whole_number(least: int, most: float = math.inf) -> Scalar:
    bounds = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
    described = {"type": "integer", "minimum": least, **({"maximum": most} if most < math.inf else {})}
    return Scalar(
        f"a whole number {bounds}", described, lambda v: int(v) if is_integer(v) and least <= v <= most else None
    )


TEXT = Scalar("text", {"type": ["string", "number", "boolean"]}, _text)
LATE_TEXT = replace(TEXT, late=True)
FLAG = Scalar("true or false", {"type": "boolean"}, lambda value: value if isinstance(value, bool) else None)
FLAG_OR_TEXT = Scalar(
    "true, false or text", {"type": ["boolean", "string"]}, lambda v: v if isinstance(v, bool | str) else None
)
NUMBER = Scalar("a number", {"type": "number"}, lambda value: value if is_number(value) else None)
LATE_NUMBER = replace(NUMBER, late=True)
POSITIVE = Scalar(
    "a number above zero",
    {"type": "number", "exclusiveMinimum": 0},
    lambda value: value if is_number(value) and 0 < value < 1e300 else None,
)
DURATION = Scalar("a time such as 500ms, 30s or 2m", {"type": ["string", "number"], "pattern": _DURATION}, _seconds)


class Choice(Form):
    def __init__(self, *choices: str | int) -> None:
        self._choices = choices
        self.wanted = series([f"`{choice}`" for choice in choices], 12, "or")

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        text = TEXT.read(value, place, scope) if self.takes(value) and value is not None else None
        names = [str(choice) for choice in self._choices]
        if text is BAD or text in names:
            return text
        hint = did_you_mean(text or "", names)
        if hint:
            return scope.complain(place, f"expected {self.wanted}, not `{text}`.{hint}")
        return self.refuse(value if text is None else text, place, scope)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"anyOf": [{"enum": list(self._choices)}, VARIABLE]}


@dataclass
class Value(Form):
    """Any JSON, or JSON of one type. It may hold Templates."""

    kind: type | None = None
    #: Leave `${...}` as it is.
    literal: bool = False

    def __post_init__(self) -> None:
        self.wanted = "a mapping" if self.kind is dict else "a list"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if self.kind is None and type(value) is str and "${" not in value:
            return value
        value = (replace(scope, literal=True) if self.literal else scope).resolve(value, place)
        if self.kind is None or value is BAD or isinstance(value, (self.kind, Template)):
            return value
        return self.refuse(value, place, scope)

    def takes(self, value: Json) -> bool:
        return self.kind is None or isinstance(value, self.kind)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"anyOf": [{"type": "object" if self.kind is dict else "array"}, VARIABLE]} if self.kind else {}


def checked_regex(pattern: str) -> re.Pattern[str]:
    """Raises ValueError."""
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regex: {error}") from None


@dataclass
class Schema(Form):
    #: The schema is served to clients unchanged, so `${...}` and unknown keywords are left alone.
    served: bool = False
    wanted = "a mapping"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.schema import validate

        schema = Value(dict, literal=self.served).read(value, place, scope)
        if not isinstance(schema, dict):
            return schema
        problems = dict(_misspellings(schema, any_keyword=self.served))
        if is_fixed(schema):
            for violation in validate.dialect_violations(
                schema, validate.dialect_of(schema) or validate.DEFAULT_DIALECT
            ):
                if not any(path[: len(violation.path)] == violation.path for path in problems):
                    problems[violation.path] = f"not a valid JSON Schema: {violation}"
            try:
                validate.validator_of(schema)
            except validate.UnusableSchema as error:
                problems = problems or {(): f"the schema cannot be used: {error}"}
        for path, message in problems.items():
            scope.complain(_place_of(path, value, place), message)
        return BAD if problems else schema

    def takes(self, value: Json) -> bool:
        return isinstance(value, dict)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return Value(dict).schema(definitions)


def _misspellings(schema: JsonObject, *, any_keyword: bool) -> Iterator[tuple[JsonPath, str]]:
    """Find mistakes in a schema. JSON Schema ignores an unknown keyword, so a misspelt one would let anything pass."""
    for path, inner in subschemas(schema):
        for keyword, value in inner.items():
            if keyword not in KEYWORDS and not keyword.startswith("x-") and not any_keyword:
                yield (*path, keyword), f"`{keyword}` is no JSON Schema keyword.{did_you_mean(keyword, KEYWORDS)}"
            elif keyword == "type" and value is None:
                yield (*path, keyword), 'the type `null` needs quotes: "null"'
            elif keyword == "type" and isinstance(value, str) and value not in _TYPES:
                yield (*path, keyword), f"`{value}` is no JSON Schema type.{did_you_mean(value, _TYPES)}"
            elif keyword == "pattern" and isinstance(value, str) and r"\p" not in value:
                try:
                    checked_regex(re.sub(r"\(\?<(?=\w)", "(?P<", value))
                except ValueError as error:
                    yield (*path, keyword), str(error)


def _place_of(path: JsonPath, written: Json, place: Place) -> Place:
    for step in path:
        if isinstance(written, Map) and isinstance(step, str) and step in written:
            place, written = written.key_place(step), written[step]
        elif isinstance(written, List) and isinstance(step, int) and step < len(written):
            place, written = written.places[step], written[step]
    return place
