"""JSON Schemas that are written inside a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcproof.config.forms import Form
from mcproof.config.scalars import Value
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import List, Map
from mcproof.model.paths import Path
from mcproof.model.source import Place
from mcproof.model.templates import is_fixed
from mcproof.model.values import Json, JsonObject
from mcproof.model.words import did_you_mean
from mcproof.schema.walk import KEYWORDS, subschemas

_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")


def checked_regex(pattern: str) -> re.Pattern[str]:
    """Raises ValueError."""
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regex: {error}") from None


@dataclass
class Schema(Form):
    #: It is served to others as it is: `${...}` stays, and so do keywords that only they may know.
    served: bool = False
    wanted = "a mapping"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.schema import validate

        schema = Value(dict, literal=self.served).read(value, place, scope)
        if not isinstance(schema, dict):
            return schema
        problems = dict(_slips(schema, any_keyword=self.served))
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


def _slips(schema: JsonObject, *, any_keyword: bool) -> Iterator[tuple[Path, str]]:
    """JSON Schema ignores a keyword that it does not know, so a misspelt one would let anything pass."""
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


def _place_of(path: Path, written: Json, place: Place) -> Place:
    for step in path:
        if isinstance(written, Map) and isinstance(step, str) and step in written:
            place, written = written.key_place(step), written[step]
        elif isinstance(written, List) and isinstance(step, int) and step < len(written):
            place, written = written.places[step], written[step]
    return place
