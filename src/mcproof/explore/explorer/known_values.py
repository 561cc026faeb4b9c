"""Extracts the ids, names, paths, URIs and cursors of a reply, for later calls to use."""

import html
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from mcproof.heuristics.parameters import (
    Role,
    is_a_cursor,
    is_a_name,
    is_a_scope,
    is_a_version,
    is_id,
    kind_under,
    role_of,
)
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.paths import JsonPath, general_path, parsed, show_path
from mcproof.model.replies import payload
from mcproof.model.values import Json, JsonObject, as_list, as_object, objects_in, strings_in
from mcproof.schema.build import TOKEN

_MOST_VALUES = 150
_DEEPEST = 6
_LONGEST = 500
#: Stands for a name that has no letter or digit.
UNNAMED = ("unnamed",)
_ITEMS_READ = 3
#: Of a listing that holds nothing of ours. Bugs hide in the odd record.
ITEMS_TRIED = 25
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
#: Patterns for an id in prose, the most reliable first. A pattern's group is the id.
_IDS_IN_PROSE = (
    r"""(?i)(?:\b|_)id\b["']?[\s:=#*]{1,5}["'`]?((?=[\w-]*\d)[\w-]+)""",
    rf"({_UUID})",
    r"#(\d+)\b",
    r"(?i)\b(?:created|added|saved|stored) (?:[a-z]+ ){0,2}((?:[a-z]+[-_]?)?\d+)(?=[.:]|\s*$)",
    r"(?i)^[a-z]+ ((?:[a-z]+[-_]?)?\d+) (?:was )?(?:created|added|saved)",
    r"^((?=[\w-]*\d)[\w-]+)$",
)
#: The name that starts a line of a list, as in `- notes (3 files)`.
_LISTED_NAME = r"(?m)^[ \t]*(?:[-*•]|\d+\.) +[*`'\"]*(\w[\w.:/-]*\w)"
_VERSION_IN_PROSE = r"(?i)\b(?:hash|sha\d*|etag|revision)\b\W{1,4}(\w{7,})"
_ONLY_ITEM = r'^\["?([^"\\,]+)"?\]$'
_URI_IN_PROSE = r"\b([a-z][a-z0-9+.-]*://[\w./%-]*\w)"


@dataclass(frozen=True, eq=False)
class KnownValue:
    #: The words of the key or the parameter that held it.
    name: tuple[str, ...]
    #: The nouns of the entity that it belongs to.
    kind: tuple[str, ...]
    value: str | int
    role: Role
    #: It names something that this run made, or nothing at all. Only such values go to a tool that may write.
    ours: bool = False
    #: How a suite would capture it. None for a value that we gave.
    capture: JsonObject | None = None
    #: Where in a reply it was, with `*` for each index.
    place: str = ""
    #: The marks of ours in the record that held it. None if it was in no record but the reply as a whole.
    beside: frozenset[str] | None = None
    #: The same for the values of one record, such as an owner and its repository.
    record: JsonPath = ()
    #: It names a part of a sample file, and so is ours only in a call that has that file's path too.
    is_inner: bool = False

    @property
    def owner(self) -> tuple[str, ...]:
        """The kind of entity that it names: a `user_id` names a user, wherever it is."""
        return self.name[:-1] if self.name[:-1] not in ((), ("new",)) else self.kind

    @property
    def is_a_key(self) -> bool:
        return is_id(self.name[-1]) or is_a_name(self.name[-1])

    @cached_property
    def is_unique(self) -> bool:
        """Whether it cannot also be the id of an entity of another kind, as 3 can."""
        return len(str(self.value)) >= 20 or bool(TOKEN.search(str(self.value)))


def marks_in(value: Json) -> set[str]:
    """Return the marks in the value's keys and texts, in any letter case."""
    return set(TOKEN.findall(str(value).lower()))


def returned(exchange: Exchange, kind: tuple[str, ...], marks: set[str]) -> list[KnownValue]:
    """Return the known values of a reply. `kind` holds the tool's nouns, and `marks` are those new in the call."""
    if exchange.method == "completion/complete":
        name = words_of(exchange.params["argument"]["name"]) or UNNAMED
        listed = as_list(as_object(as_object(exchange.result).get("completion")).get("values"))[:ITEMS_TRIED]
        return [
            KnownValue(name, kind, value, Role.ID) for value in listed if isinstance(value, str) and _is_usable(value)
        ]
    root, body = payload(exchange.result)
    found = _in_prose(body, kind) if isinstance(body, str) else _in_data(body, root, len(root), kind, marks)
    values = list(islice(found, _MOST_VALUES))
    for at, block in enumerate(objects_in(as_object(exchange.result).get("content"))[:_ITEMS_READ]):
        if root != ("result",) and block.get("type") == "resource_link" and isinstance(block.get("uri"), str):
            capture = {"target": f"result.content[{at}].uri"}
            values.append(KnownValue(("uri",), kind, block["uri"], Role.URL, capture=capture, place="link"))
    if not values and root[0] == "result" and len(exchange.texts) == 1:
        # An SDK may repeat the text blocks themselves as the structured content.
        values += _in_data(parsed(exchange.texts[0]), ("json",), 1, kind, marks)
    if not values and not isinstance(body, str):
        values += _in_prose("\n".join(exchange.texts), kind) if root != ("json",) else ()
    return [known for known in values if _is_usable(str(known.value))][:_MOST_VALUES]


def _is_usable(value: str) -> bool:
    """Python refuses to convert some thousands of digits to an integer."""
    return len(value) <= _LONGEST or not value.isdigit()


def _in_prose(text: str, kind: tuple[str, ...]) -> Iterator[KnownValue]:
    for name, role, patterns in (
        ("id", Role.ID, _IDS_IN_PROSE),
        ("uri", Role.URL, (_URI_IN_PROSE,)),
        ("hash", Role.PLAIN, (_VERSION_IN_PROSE,)),
    ):
        for pattern in patterns:
            if (found := re.search(pattern, text[:2000])) and not TOKEN.fullmatch(found[1]):
                yield KnownValue(
                    (name,), kind, found[1], role, capture={"target": "text", "regex": pattern}, place=pattern
                )
                break
    # Python servers often print a list of records, or of names, as it is.
    pattern = (
        r"""['"](?:\w+_)?name['"]: ['"]([^'"\n]{1,200})"""
        if "name" in text[:200] and text[:2] == "[{"
        else _LISTED_NAME
    )
    pattern = r"'([^'\n]{1,200})'" if text.startswith("['") else pattern
    for number, name in enumerate(re.findall(pattern, text[:20_000])[:ITEMS_TRIED]):
        capture = None if number else {"target": "text", "regex": pattern}
        yield KnownValue(("name",), kind, name, Role.ID, capture=capture, place="a list", record=(number,))


def _in_data(value: Json, path: JsonPath, top: int, kind: tuple[str, ...], marks: set[str]) -> Iterator[KnownValue]:
    if len(path) - top > _DEEPEST:
        return
    if isinstance(value, list):
        # A tool that adds to a list may answer with all of it, and then the new item is mostly the last.
        latest = enumerate(value[-1000:], max(len(value) - 1000, 0)) if marks else ()
        marked = [at for at, item in latest if marks & marks_in(item)]
        # The first comes last: it is the one that a plain call has hit already.
        first, rest = range(min(len(value), _ITEMS_READ)), range(_ITEMS_READ, min(len(value), ITEMS_TRIED))
        for at in marked[:_ITEMS_READ] or (*reversed(first), *(rest if len(path) - top < 3 else ())):
            step = -1 if marked and at and at == len(value) - 1 else at
            yield from _in_data(value[at], (*path, step), top, kind, marks)
            if (key := path[-1]) and isinstance(key, str):
                yield from _from_member(key if len(path) > top else "", value[at], (*path, step), kind, frozenset())
    elif isinstance(value, dict):
        flat = [item for item in value.values() if isinstance(item, str)]
        beside = None if len(path) == top else frozenset(marks_in(flat))
        for key, item in list(value.items())[:200]:
            yield from _from_member(key, item, (*path, key), kind, beside)
        for key, item in list(value.items())[:200]:
            yield from _in_data(item, (*path, key), top, kind_under(key) or kind, marks)


def _from_member(
    key: str, value: Json, path: JsonPath, kind: tuple[str, ...], beside: frozenset[str] | None
) -> Iterator[KnownValue]:
    if type(value) not in (str, int) or not 0 < len(str(value)) <= _LONGEST or "\n" in str(value):
        return
    name, role = words_of(key), role_of(key, "string", "", "", "")
    if role is Role.PLAIN and not (is_a_cursor(key) or is_a_version(key) or is_a_scope(key)):
        # In a list of bare strings, as of `list_projects`, each is a name.
        if not (isinstance(path[-1], int) and isinstance(value, str)):
            return
        name, kind, role = ("name",), kind_under(key) or kind, Role.ID
    capture = _capture_of(path, value)
    yield KnownValue(
        name or UNNAMED, kind, value, role, capture=capture, place=general_path(path), beside=beside, record=path[:-1]
    )


def _capture_of(path: JsonPath, value: Json) -> JsonObject:
    """A key with a mark in it is new in each run, so the value is then captured as the only one under any key."""
    if not marks_in(path):
        return {"target": show_path(path)}
    target = show_path(path)
    for key in (step for step in path if marks_in(step)):
        target = target.replace(show_path(("_", key))[1:], "[*]", 1)
    return {"target": target, "regex": _ONLY_ITEM} | ({"as": "integer"} if isinstance(value, int) else {})


def readings(exchange: Exchange) -> list[str]:
    """Return each text in a reply, with JSON text replaced by the texts inside it."""
    found, todo = [], deque(strings_in(exchange.result))
    while todo:
        text = todo.popleft()
        if (inner := parsed(text)) is text:
            found.append(text)
        else:
            todo += strings_in(inner)
    return found


def without_entities(text: str) -> str:
    """Decode HTML's character references, unless one has more digits than Python converts."""
    try:
        return html.unescape(text)
    except ValueError:
        return text
