"""Reads YAML 1.2, and explains syntax errors.

PyYAML only parses. Values are built here from its events, since its own loader is slow, forgets places,
accepts duplicate keys, and reads `on`, `no` and dates as YAML 1.1 does.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from mcproof.config.yaml.values import SPELT, List, Map, empty_list, empty_map, plain_scalar
from mcproof.model.files import DEEPEST
from mcproof.model.source import BadFiles, Place, Problem, Source
from mcproof.model.values import Json

#: How many values the aliases of one file may add up to.
MOST_ALIASED = 1_000_000
_TOO_DEEP = f"this is nested more than {DEEPEST} deep"

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
# An escaped backslash is matched too, so that its second half is not taken for the start of an escape.
_SURROGATE_PAIR = re.compile(r"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_STRING = re.compile(r"""("(?:[^"\\]++|\\.)*+")(\s*:)?""")
_ONLY_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_yaml(source: Source, problems: list[Problem]) -> tuple[Json, Place]:
    """The document and its place. Raises BadFiles for what stops the reading, and appends the rest."""
    text = source.text
    if text.lstrip()[:1] in ("{", "["):
        text = _json_as_yaml(text)
    try:
        return _Builder(source, problems, _events_of(text)).document()
    except yaml.YAMLError as error:
        raise BadFiles(_syntax_problems(source, error)) from None


def _events_of(text: str) -> Callable[[], Any]:
    """A function that gives the parser's next event. Only the slow parser accepts an escaped surrogate."""
    if not _SURROGATE.search(text):
        return _Loader(text).get_event
    loader = yaml.BaseLoader(text)

    def next_event() -> Any:
        event = loader.get_event()  # type: ignore[no-untyped-call]
        if type(event) is ScalarEvent:
            event.value = event.value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        return event

    return next_event


def _json_as_yaml(text: str) -> str:
    """Rewrite what JSON allows and YAML does not: tabs, escaped surrogate pairs, long keys and control characters."""

    def joined(match: re.Match[str]) -> str:
        return bytes.fromhex(match[1] + match[2]).decode("utf-16-be") if match[1] else match[0]

    def respelt(match: re.Match[str]) -> str:
        string = _ONLY_IN_JSON.sub(lambda character: f"\\u{ord(character[0]):04x}", match[1])
        # YAML looks no further than one line and 1,024 characters for the colon of a key that has no `?`.
        colon = match[2] or ""
        return ("? " if colon and (len(string + colon) > 1000 or "\n" in colon) else "") + string + colon

    # In YAML that only starts like JSON, a double quote need not start a string.
    with suppress(ValueError, RecursionError):
        json.loads(text)
        text = _JSON_STRING.sub(respelt, text)
    return _SURROGATE_PAIR.sub(joined, text.replace("\t", " "))


def _syntax_problems(source: Source, error: yaml.YAMLError) -> list[Problem]:
    lines = source.text.split("\n")
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        found = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", source.text)
        before = source.text[: found.start() if found else 0].split("\n")
        return [Problem(Place(source, len(before), len(before[-1]) + 1), "YAML cannot hold this control character")]
    line = "".join(lines[mark.line : mark.line + 1])
    if re.match(r"[ -]*\t", line):
        return [
            Problem(Place(source, number, text.index("\t") + 1), "a tab indents this line; YAML takes only spaces")
            for number, text in enumerate(lines, 1)
            if re.match(r"[ -]*\t\s*\S", text) or number == mark.line + 1
        ]
    message = f"not valid YAML: {getattr(error, 'problem', '')}"
    if "nesting depth" in message:
        # The parser looks ahead, and some versions reach their own limit before we reach ours.
        message = _TOO_DEEP
    opened = getattr(error, "context_mark", None)
    if opened is not None and opened.line != mark.line:
        message += f", {getattr(error, 'context', '')} from line {opened.line + 1}"
    if "${" in line and "flow" in str(getattr(error, "context", "")):
        message += '. Inside [...] or {...}, a variable needs quotes: "${name}"'
    elif "escape" in message:
        message += ". Put a regex or a Windows path in 'single quotes'"
    elif "mapping values are not allowed" in message:
        message += ". Check the indentation, and put text that has `: ` in quotes"
    elif line.startswith("```"):
        message += ". Remove the lines of backticks, which belong to Markdown"
    if "\xa0" in "".join(lines[max(mark.line - 1, 0) : mark.line + 1]):
        message += ". This line or the one before has a non-breaking space in it"
    return [Problem(Place(source, mark.line + 1, mark.column + 1), message)]


class _Builder:
    def __init__(self, source: Source, problems: list[Problem], next_event: Callable[[], Any]) -> None:
        self._source = source
        self._problems = problems
        self._next = next_event
        #: Each anchor's value, how many values it holds, and how deep they go.
        self._anchors: dict[str, tuple[Json, int, int]] = {}
        self._count = self._aliased = self._deepest = 0

    def _place(self, event: Any) -> Place:
        mark = event.start_mark
        return Place(self._source, mark.line + 1, mark.column + 1)

    def document(self) -> tuple[Json, Place]:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None, Place(self._source, 1, 1)
        first = self._next()
        value = self._value(first, 1)
        self._next()
        if isinstance(self._next(), yaml.DocumentStartEvent) and getattr(second := self._next(), "value", 1) != "":
            self._problems.append(Problem(self._place(second), "a file holds one YAML document; this is a second"))
        return value, self._place(first)

    def _value(self, event: Any, depth: int) -> Json:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event, depth)
        if event.tag is not None or event.anchor is not None:
            return self._tagged_or_anchored(event, depth)
        self._count += 1
        if kind is ScalarEvent:
            return event.value if event.style else plain_scalar(event.value)
        if depth >= self._deepest:
            self._note_depth(event, depth)
        return self._map(depth) if kind is MappingStartEvent else self._list(depth)

    def _tagged_or_anchored(self, event: Any, depth: int) -> Json:
        """A value with a tag or an anchor."""
        kind = type(event)
        if event.tag is not None and event.tag not in (*_CORE_TAGS, "!", "tag:yaml.org,2002:str"):
            self._problems.append(Problem(self._place(event), f"unknown tag `{event.tag}`; put the text in quotes"))
        before, outer_deepest = self._count, self._deepest
        self._count += 1
        self._deepest = depth
        if kind is ScalarEvent:
            typed = event.tag in _CORE_TAGS if event.tag else not event.style
            value = plain_scalar(event.value) if typed else event.value
        else:
            self._note_depth(event, depth)
            value = self._map(depth) if kind is MappingStartEvent else self._list(depth)
        if event.anchor is not None:
            self._anchors[event.anchor] = value, self._count - before, self._deepest - depth
        self._deepest = max(self._deepest, outer_deepest)
        return value

    def _note_depth(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > DEEPEST:
            raise BadFiles([Problem(self._place(event), _TOO_DEEP)])

    def _alias(self, event: Any, depth: int) -> Json:
        if event.anchor not in self._anchors:
            message = f"`*{event.anchor}` names no earlier anchor. If it is text, put it in quotes"
            raise BadFiles([Problem(self._place(event), message)])
        value, size, height = self._anchors[event.anchor]
        size += len(value) // 100 if isinstance(value, str) else 0
        self._count += size
        self._aliased += size
        self._note_depth(event, depth + height)
        if self._aliased > MOST_ALIASED:
            raise BadFiles([Problem(self._place(event), f"aliases expand to more than {MOST_ALIASED:,} values")])
        return value

    def _list(self, depth: int) -> List:
        items = empty_list()
        while type(event := self._next()) is not SequenceEndEvent:
            value = self._value(event, depth + 1)
            if type(value) in SPELT and type(event) is ScalarEvent:
                items.spellings[len(items)] = event.value
            items.append(value)
            items.places.append(self._place(event))
        return items

    def _map(self, depth: int) -> Map:
        members = empty_map()
        merged: list[Map] = []
        while type(key_event := self._next()) is ScalarEvent:
            key, event = key_event.value, self._next()
            value = self._value(event, depth + 1)
            if key == "<<" and not key_event.style:
                merged += self._to_merge(value, key_event)
            elif key in members:
                message = f"duplicate key `{key}`; it is also on line {members.key_place(key).line}"
                self._problems.append(Problem(self._place(key_event), message))
            else:
                members[key], members.key_positions[key] = value, self._place(key_event)[1:]
                members.places[key] = self._place(key_event if value is None else event)
                if type(value) in SPELT and type(event) is ScalarEvent:
                    members.spellings[key] = event.value
        if type(key_event) is not MappingEndEvent:
            message = "a key must be text. If this is a value, put it in quotes"
            raise BadFiles([Problem(self._place(key_event), message)])
        for other in merged:
            for key in [key for key in other if key not in members]:
                members[key], members.places[key] = other[key], other.places[key]
                members.key_positions[key] = other.key_positions[key]
                if key in other.spellings:
                    members.spellings[key] = other.spellings[key]
        return members

    def _to_merge(self, value: Json, key_event: Any) -> list[Map]:
        others = value if isinstance(value, list) else [value]
        if all(isinstance(other, Map) for other in others):
            return others
        self._problems.append(Problem(self._place(key_event), "`<<` takes a mapping, or a list of them"))
        return []
