"""Reads YAML 1.2 as JSON values that remember where they were written, and writes values that read back the same.

PyYAML only parses. Values are built here from its events, since its own loader is slow, forgets places,
accepts duplicate keys, and reads `on`, `no` and dates as YAML 1.1 does.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from mcproof.model.files import DEEPEST
from mcproof.model.source import BadFiles, Place, Problem, Source
from mcproof.model.values import Json

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER_STARTS = "0123456789-+."
#: The types whose spelling is kept.
_SPELT = frozenset((int, float, bool))
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]{1,1000}|0o[0-7]{1,1000}")


class Map(dict[str, Json]):
    __slots__ = ("key_positions", "places", "spellings")

    places: dict[str, Place]
    #: How each number or boolean was written, for where text is wanted: `1.10` is not `1.1`.
    spellings: dict[str, str]
    #: The line and the column of each key. Only a mistake needs them as a Place.
    key_positions: dict[str, tuple[int, int]]

    @classmethod
    def at(cls, place: Place, members: Mapping[str, Json]) -> "Map":
        """As if all of it had been written at one place."""
        whole = cls(members)
        whole.places, whole.spellings, whole.key_positions = dict.fromkeys(members, place), {}, {}
        return whole

    def only(self, keys: Iterable[str]) -> "Map":
        part = Map({key: self[key] for key in keys})
        part.places, part.spellings, part.key_positions = self.places, self.spellings, self.key_positions
        return part

    def key_place(self, key: str) -> Place:
        place = self.places[key]
        return Place(place.source, *self.key_positions.get(key, place[1:]))


class List(list[Json]):
    __slots__ = ("places", "spellings")

    places: list[Place]
    spellings: dict[int, str]

    @classmethod
    def at(cls, place: Place, items: Iterable[Json]) -> "List":
        whole = cls(items)
        whole.places, whole.spellings = [place] * len(whole), {}
        return whole


def _empty_map() -> Map:
    """For a reader to fill in. An `__init__` would take twice as long."""
    members = Map()
    members.places, members.key_positions, members.spellings = {}, {}, {}
    return members


def _empty_list() -> List:
    items = List()
    items.places, items.spellings = [], {}
    return items


def plain_scalar(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in _NUMBER_STARTS:
        if _INTEGER.fullmatch(text):
            return int(text)
        if _OTHER_BASE.fullmatch(text):
            return int(text, 0)
        # JSON has no infinity, so `1e999` and `.inf` stay text.
        if _FLOAT.fullmatch(text) and abs(float(text)) != float("inf"):
            return float(text)
    return text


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
        items = _empty_list()
        while type(event := self._next()) is not SequenceEndEvent:
            value = self._value(event, depth + 1)
            if type(value) in _SPELT and type(event) is ScalarEvent:
                items.spellings[len(items)] = event.value
            items.append(value)
            items.places.append(self._place(event))
        return items

    def _map(self, depth: int) -> Map:
        members = _empty_map()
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
                mark: Any = key_event.start_mark
                members[key], members.key_positions[key] = value, (mark.line + 1, mark.column + 1)
                members.places[key] = self._place(key_event if value is None else event)
                if type(value) in _SPELT and type(event) is ScalarEvent:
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


_PLAIN = re.compile(r"(?:[A-Za-z_/]|--?[A-Za-z])[\w./-]*(?: [\w./-]+)*", re.ASCII)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def flow(value: Json) -> str:
    """JSON as one line of YAML, with no more quotes than it needs."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and plain_scalar(value) == value:
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _key(key: str) -> str:
    """YAML looks no further than 1,024 characters for the colon of a key that is not announced."""
    written = flow(key)
    return written if len(written) < 250 else f"? {written} "
