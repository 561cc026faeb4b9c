"""Finds the list of items in a reply."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from mcproof.explore.explorer.calls import MadeCall
from mcproof.heuristics.error_text import says_no_matches
from mcproof.heuristics.paging import count_in_prose, holds_the_items
from mcproof.heuristics.parameters import is_a_name, is_id
from mcproof.heuristics.words import is_plural
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.replies import payload
from mcproof.model.text import compact
from mcproof.model.values import Json
from mcproof.schema.build import TOKEN

#: The Python SDK gives each item of a list a text block of its own.
_BLOCKS = ("result", "content")
_DEEPEST = 3
_MOST_KEYS = 20
_LONGEST_REPR = 100_000
_ENTRY = r"(?m)^(?:[-*•]|\d+[.)]|#{2,4}) +(\S.*)"
_STARTS_WITH_AN_ID = r"(?mi)^(?:[^\w\n]{0,3}id\W{1,4}|#)[\w-]*\d.*"
#: Neither the heading nor the rule below it.
_TABLE_ROW = r"(?m)^\|(?![ :]*--).*$(?!\n\|[ :]*--)"
_WITH_A_MARK = rf"(?m)^.*{TOKEN.pattern}.*"
_LABEL = r"[^\w\n]{0,6}[^\W\d]{1,30}(?: [^\W\d]{1,30})?[*`]{0,2}:"


@dataclass(eq=False)
class Items:
    call: MadeCall
    values: list[Json]
    #: The target by which a suite reaches the list. Empty for lines of prose.
    path: JsonPath = ()
    #: In prose, the pattern of the line that stands for an item.
    line: str = ""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def key_member(self) -> str:
        """The member that tells the items apart, so that a score or a time in them does not matter."""
        records = [value for value in self.values if isinstance(value, dict)]
        names = [name for record in records[:1] for name in record if is_id(name) or is_a_name(name)]
        names.sort(key=lambda name: not is_id(name))
        unique = (
            name for name in names[:_MOST_KEYS] if len({compact(each.get(name)) for each in records}) == len(self)
        )
        return next(unique, "")

    def keys(self, member: str) -> list[str]:
        return [compact(each.get(member) if member and isinstance(each, dict) else each) for each in self.values]

    def target(self, *more: str | int) -> str:
        return show_path((*self.path, *(step for step in more if step != "")))


def members_of(value: Json, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Json]]:
    """Yield a reply's data, and then the members of the objects in it. Nothing inside a list is yielded."""
    yield path, value
    for key, inner in value.items() if isinstance(value, dict) and len(path) < _DEEPEST else ():
        yield from members_of(inner, (*path, key))


def members_in(call: MadeCall) -> list[tuple[tuple[Json, ...], Json]]:
    """Return the members of a reply's data, each with the path by which a suite reaches it."""
    root, data = payload(call.exchange.result)
    return [((*root, *path), value) for path, value in members_of(data) if path]


def items_in(call: MadeCall, like: Items | None = None) -> Items | None:
    """Return the list that a successful call is about. `like` is that of another call of the tool."""
    root, data = payload(call.exchange.result)
    if like is not None and call.exchange.succeeded and says_there_are_none(call):
        return Items(call, [], like.path)
    if not call.worked or says_there_are_none(call):
        return None
    if like is not None and like.path == _BLOCKS and root == ("json",):
        return Items(call, [{"text": data}], _BLOCKS)
    if isinstance(data, str):
        return _in_prose(call, data, like) if like is None or not like.path else None
    # Go writes an empty list as null.
    lists = {
        (*root, *path): value or []
        for path, value in members_of(data)
        if isinstance(value, list) or (value is None and path and is_plural(str(path[-1])))
    }
    if like is not None:
        return Items(call, lists[like.path], like.path) if like.path in lists else None
    about = f"{call.step.operation.name} {call.step.operation.description[:200]}"
    paths = [path for path in lists if path == root or holds_the_items(str(path[-1]), about)]
    path = max(paths, key=lambda path: len(lists[path]), default=None)
    return None if path is None else Items(call, lists[path], path)


def says_there_are_none(call: MadeCall) -> bool:
    data = payload(call.exchange.result).value
    if isinstance(data, dict) and data.get("content") == []:
        return data.keys() <= {"content", "isError", "resultType"}
    return isinstance(data, str) and (says_no_matches(data) or not data.strip())


def _in_prose(call: MadeCall, text: str, like: Items | None) -> Items | None:
    if text.startswith("[") and len(text) < _LONGEST_REPR:
        # Python servers often print a list as it is.
        errors = (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError)
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            return Items(call, list(map(repr, ast.literal_eval(text))))
    text = text.replace("\r\n", "\n")
    line = like.line if like is not None and like.line else next(_lines_of_items(text), "")
    return Items(call, re.findall(line, text), line=line) if line else None


def _lines_of_items(text: str) -> Iterator[str]:
    """Yield patterns that match one line of each item."""
    yield from (line for line in (_STARTS_WITH_AN_ID, _TABLE_ROW) if re.search(line, text))
    # Records of several lines each start with the same label.
    for label in re.findall(rf"(?m)^({_LABEL}) *\S", text)[:1]:
        lines = re.findall(line := rf"(?m)^{re.escape(label)}.*", text)
        yield from [line] if len(set(lines)) == len(lines) > 1 else ()
    # The fields of one record are a list of lines too.
    entries = re.findall(_ENTRY, text)
    are_alike = len({re.sub(r"[\w .'-]+", "", entry) for entry in entries}) == 1
    if entries and (count_in_prose(text) == len(entries) or (are_alike and not re.match(_LABEL, entries[0]))):
        yield _ENTRY
    marked = re.findall(_WITH_A_MARK, text)
    if len({re.sub(r"[\w-]+", "", each) for each in marked}) == 1 and not re.match(_LABEL, marked[0]):
        yield _WITH_A_MARK
