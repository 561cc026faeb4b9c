"""Splits a structured output into fields, and grades each against the value that its case expects."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcproof.model.paths import EVERY, JsonPath, parse_path, show_path
from mcproof.model.templates import as_words
from mcproof.model.text import compact, fence, quote
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_number, same, type_name

Mark = Literal["correct", "wrong", "missing", "spurious", "unjudged"]
MARKS: tuple[Mark, ...] = ("correct", "wrong", "missing", "spurious", "unjudged")


class FieldValue(NamedTuple):
    """One value of an output."""

    value: Json
    #: None if the output states no confidence.
    confidence: float | None = None


def path_of(text: str) -> JsonPath:
    """Parse a field's path. Text that is not a path, such as `Invoice number`, is one key."""
    try:
        path = parse_path(text)
    except ValueError:
        return (text,)
    return (text,) if EVERY in path else path


def is_blank(value: Json) -> bool:
    return value is None or value in ("", [], {})


def is_choice(value: Json) -> bool:
    return isinstance(value, dict) and list(value) == ["any_of"]


def has_entries(value: Json) -> bool:
    """Whether the value is a list of objects or lists. A list of plain values counts as one field."""
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def readings_of(output: Json, scoring: JsonObject) -> dict[JsonPath, FieldValue]:
    """Return each value that the output asserts, by path. Null and empty values assert nothing."""
    found: dict[JsonPath, FieldValue] = {}
    for path, reading in _walk(output, (), None, scoring):
        # A repeated field must neither get two chances to match nor hide its second value.
        while path in found and found[path].value != reading.value:
            path = (*path, "again")
        found.setdefault(path, reading)
    for name, key in scoring.get("key_by", {}).items():
        found = _keyed(found, path_of(name), key)
    return found


def _walk(
    value: Json, path: JsonPath, confidence: float | None, scoring: JsonObject
) -> Iterator[tuple[JsonPath, FieldValue]]:
    value_key, confidence_key = scoring.get("value_key", "value"), scoring.get("confidence_key", "confidence")
    members = as_object(value)
    own_path = as_text(members.get(scoring["path_key"])) if "path_key" in scoring else ""
    if value_key in members and (confidence_key in members or own_path):
        claimed = members.get(confidence_key)
        confidence = claimed if is_number(claimed) and 0 <= claimed <= 1 else None
        yield from _walk(members[value_key], path_of(own_path) if own_path else path, confidence, scoring)
    elif members or has_entries(value):
        for step, item in members.items() if members else enumerate(value):
            yield from _walk(item, (*path, step), confidence, scoring)
    elif not is_blank(value):
        yield path, FieldValue(value, confidence)


def _keyed(found: dict[JsonPath, FieldValue], at: JsonPath, key: str) -> dict[JsonPath, FieldValue]:
    """Address the entries of the list at `at` by their `key` member. An entry without one keeps its index."""
    depth = len(at)
    names: dict[JsonPath, JsonPath] = {}
    for path, reading in found.items():
        if path[:depth] == at and path[depth + 1 :] == (key,) and isinstance(path[depth], int):
            named = (*at, as_words(reading.value))
            names[path[:-1]] = (*at, f"{named[-1]} #{path[depth]}") if named in names.values() else named
    return {(*names.get(path[: depth + 1], path[: depth + 1]), *path[depth + 1 :]): r for path, r in found.items()}


class ExpectedFields(NamedTuple):
    #: The accepted values of each field. None among them means that the field may be absent.
    fields: dict[JsonPath, list[Json]]
    #: The lists that the case gives whole, with their entries. Any other entry is spurious.
    lists: dict[JsonPath, set[object]]
    #: The paths of the lists that are in `key_by`.
    keyed: frozenset[JsonPath]


def expected_of(fields: JsonObject, scoring: JsonObject) -> ExpectedFields:
    """Flatten a case's `fields`. Raises ValueError."""
    keys = {path_of(name): key for name, key in scoring.get("key_by", {}).items()}
    expected = ExpectedFields({}, {}, frozenset(keys))

    def add(value: Json, path: JsonPath) -> None:
        if is_choice(value):
            if not isinstance(value["any_of"], list) or not value["any_of"]:
                raise ValueError("`any_of` takes a list of the accepted readings")
            expected.fields[path] = value["any_of"]
        elif isinstance(value, dict) and value:
            for key, item in value.items():
                add(item, (*path, key))
        elif has_entries(value):
            entries = _entries(value, keys.get(path))
            expected.lists[path] = set(entries)
            for step, item in entries.items():
                add(item, (*path, step))
        else:
            expected.fields[path] = [value]

    for name, value in fields.items():
        add(value, path_of(name))
    return expected


def _entries(items: list[Json], key: str | None) -> dict[str | int, Json]:
    if key is None:
        return dict(enumerate(items))
    entries: dict[str | int, Json] = {}
    for item in items:
        name = as_object(item).get(key)
        if is_blank(name) or isinstance(name, dict | list) or as_words(name) in entries:
            raise ValueError(f"each entry of a list in `key_by` needs a `{key}` of its own")
        entries[as_words(name)] = item
    return entries


class Grade(NamedTuple):
    path: JsonPath
    mark: Mark
    type: str
    accepted: list[Json]
    #: The value that the output asserts at or above the confidence floor, or None.
    asserted: Json = None
    #: The confidence claimed, below the floor or not, and whether that claim was right.
    claim: tuple[float, bool] | None = None

    @property
    def needs_a_value(self) -> bool:
        return bool(self.accepted) and not any(map(is_blank, self.accepted))

    def __str__(self) -> str:
        wanted = " or ".join(map(compact, self.accepted))
        sides = {
            "wrong": f"expected {wanted}, got {quote(self.asserted)}",
            "missing": f"expected {wanted}",
            "spurious": f"got {quote(self.asserted)}",
        }
        return f"{fence(show_path(self.path))} is {self.mark}: {sides.get(self.mark, '')}".removesuffix(": ")


def grade(output: Json, fields: JsonObject, scoring: JsonObject) -> list[Grade]:
    """Grade every field. An `output` of None means that there was no output, so every field is missing."""
    expected, readings = expected_of(fields, scoring), readings_of(output, scoring)
    below: dict[JsonPath, dict[JsonPath, FieldValue]] = {path: {} for path in expected.fields}
    others = {}
    for path, reading in readings.items():
        owner = next((path[:n] for n in range(len(path), 0, -1) if path[:n] in below), None)
        if owner is None:
            others[path] = reading
        else:
            below[owner][path[len(owner) :]] = reading
    grades = [_grade(path, accepted, below[path], scoring) for path, accepted in expected.fields.items()]
    if output is None:
        return [each._replace(mark="missing") for each in grades]
    return [*grades, *_unexpected(others, expected, scoring)]


def _is_confident(reading: FieldValue, scoring: JsonObject) -> bool:
    return reading.confidence is None or reading.confidence >= scoring.get("confidence_floor", 0)


def _grade(path: JsonPath, accepted: list[Json], found: dict[JsonPath, FieldValue], scoring: JsonObject) -> Grade:
    def fits(readings: dict[JsonPath, FieldValue]) -> bool:
        values = {at: reading.value for at, reading in readings.items()}
        return any(same(values, {at: r.value for at, r in readings_of(one, {}).items()}) for one in accepted)

    confident = {at: reading for at, reading in found.items() if _is_confident(reading, scoring)}
    wanted = next((one for one in accepted if not is_blank(one)), None)
    mark: Mark = "correct" if fits(confident) else "missing" if not confident else "wrong"
    mark = "spurious" if mark == "wrong" and wanted is None else mark
    claimed = [reading.confidence for reading in found.values() if reading.confidence is not None]
    asserted = {show_path(at): reading.value for at, reading in confident.items()}
    shown = asserted[""] if list(asserted) == [""] else asserted or None
    claim = (min(claimed), fits(found)) if claimed else None
    return Grade(path, mark, _type_of(path, wanted, scoring), accepted, shown, claim)


def _unexpected(readings: dict[JsonPath, FieldValue], expected: ExpectedFields, scoring: JsonObject) -> Iterator[Grade]:
    for path, reading in readings.items():
        extra = any(_is_extra(path, depth, expected) for depth in range(len(path)))
        claim = (reading.confidence, False) if extra and reading.confidence is not None else None
        confident = _is_confident(reading, scoring)
        if confident or claim:
            mark: Mark = "spurious" if extra and confident else "unjudged"
            yield Grade(path, mark, _type_of(path, None, scoring), [], reading.value if confident else None, claim)


def _is_extra(path: JsonPath, depth: int, expected: ExpectedFields) -> bool:
    """Whether the path is in an entry that its list should not have. An entry with no key cannot be judged."""
    at, step = path[:depth], path[depth]
    nameless = at in expected.keyed and isinstance(step, int)
    return at in expected.lists and step not in expected.lists[at] and not nameless


def _type_of(path: JsonPath, wanted: Json, scoring: JsonObject) -> str:
    """Return the first of the suite's `types` that matches the path or its last key, or else the expected type."""
    spellings = (show_path(path), str(path[-1]) if path else "")
    for name, globs in scoring.get("types", {}).items():
        patterns = (re.escape(glob).replace(r"\*", ".*") for glob in globs)
        if any(re.fullmatch(pattern, spelling) for pattern in patterns for spelling in spellings):
            return str(name)
    return "other" if wanted is None else type_name(wanted).replace("integer", "number")
