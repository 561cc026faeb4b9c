"""A fast path for YAML in which every value fits on its line, as in most suites. It spares loading PyYAML too.

It decides nothing: a file with anything else in it, or with any mistake, goes whole to the full reader.
`tests/properties/test_quick_yaml.py` holds the two to the same values and places.
"""

import re
from typing import Any

from mcproof.config.yaml.values import MAY_BE_TYPED, SPELT, List, Map, empty_list, empty_map, plain_scalar
from mcproof.model.source import Place, Source
from mcproof.model.values import Json

_KEY = r"""([\w$/][\w$/.-]{0,200}+|"[^"\\\n]{0,200}+"|'[^'\n]{0,200}+')"""
_FIRST = r"""(?:[^-\s?:,\[\]{}#&*!|>'"%@`]|-(?=[\w-]))"""
_BARE = _FIRST + r"(?:[^\n :]++|:(?=\S)| ++(?=[^#\n]))*+"
_BARE_IN_BRACKETS = _FIRST + r"(?:[^ :?,\[\]{}]++|:(?=[\w/])| ++(?=[^#,\]}]))*+"
#: The indent, a dash, a key and the gap after it, and then bare text or whatever else there is.
_LINE = re.compile(rf"(?m)^( *+)(- ++|)(?:{_KEY}(: ++|:$))?(?:({_BARE})(?: ++#.*| *+)$|(.*))")
#: Inside brackets: a key, and then bare text or the place where another value starts.
_MEMBER = re.compile(rf" *+(?:{_KEY}: ++)?({_BARE_IN_BRACKETS}|) *+")
_QUOTED = re.compile(r""""([^"\\]*+)"|'((?:[^']++|'')*+)'""")
_CLOSERS = {"{": "}", "[": "]"}
_DEEPEST = 40
# A NamedTuple's own constructor takes twice as long.
_new = tuple.__new__


class _Unusual(Exception):
    pass


def read_quickly(source: Source) -> tuple[Json, Place] | None:
    # Tabs are not printable, and nor are the other characters that YAML takes for the end of a line.
    if not source.text.replace("\n", "").isprintable():
        return None
    top = Map.at(Place(source, 1, 1), {"": None})
    try:
        _read_lines(source, top)
    except _Unusual:
        return None
    return None if top[""] is None else (top[""], top.places[""])


def _read_lines(source: Source, top: Map) -> None:
    block: Any = top
    #: The column of the block's keys or dashes, counted from 1, and the blocks around it with theirs.
    edge, outer = 0, list[tuple[Any, int]]()
    #: A key of the block that has nothing after it, so that its value may be a block on the next lines.
    open_key: str | None = ""
    for line, match in enumerate(_LINE.finditer(source.text), 1):
        indent, dash, key, gap, bare, rest = match.groups()
        if not (key or dash):
            if (bare or rest[:1] not in ("", "#")) and (line, match[0]) != (1, "---"):
                raise _Unusual
            continue
        column = len(indent) + 1
        if open_key is not None and (column > edge or (dash and column == edge)):
            outer.append((block, edge))
            block.places[open_key] = _new(Place, (source, line, column))
            block[open_key] = empty_list() if dash else empty_map()
            block, edge = block[open_key], column
        while column < edge or (column == edge and not dash and type(block) is List):
            block, edge = outer.pop()
        if column != edge or (type(block) is List) != bool(dash) or len(outer) > _DEEPEST:
            raise _Unusual
        column += len(dash)
        if dash and key:
            outer.append((block, edge))
            _add(block, None, inner := empty_map(), "", source, line, 0, column)
            block, edge = inner, column
        at = column + len(key) + len(gap) if key else column
        open_key = None
        if bare:
            _add(block, key, bare, bare, source, line, column, at)
        elif key and rest[:1] in ("", "#"):
            open_key = _add(block, key, None, "", source, line, column, at)
        else:
            value, end = _inline(match[0], at - 1, source, line, 0)
            if (after := match[0][end:].rstrip(" ")) and not (after[0] == " " and after.lstrip(" ")[0] == "#"):
                raise _Unusual
            _add(block, key, value, "", source, line, column, at)


def _inline(text: str, start: int, source: Source, line: int, depth: int) -> tuple[Json, int]:
    """The quoted or bracketed value that starts at this index of a line, and the index after it."""
    closer = _CLOSERS.get(text[start : start + 1])
    if closer is None:
        if not (quoted := _QUOTED.match(text, start)):
            raise _Unusual
        return quoted[2].replace("''", "'") if quoted[1] is None else quoted[1], quoted.end()
    whole, end = empty_map() if closer == "}" else empty_list(), start + 1
    if text[end : end + 1] == closer:
        return whole, end + 1
    while (member := _MEMBER.match(text, end)) and depth < _DEEPEST:
        key, bare = member.groups()
        if (key is None) != (closer == "]"):
            break
        value, end = bare, member.end()
        if not bare:
            value, end = _inline(text, end, source, line, depth + 1)
            while text[end : end + 1] == " ":
                end += 1
        _add(whole, key, value, bare, source, line, member.start(1) + 1, member.start(2) + 1)
        mark, end = text[end : end + 1], end + 1
        if mark == closer:
            return whole, end
        if mark != ",":
            break
    raise _Unusual


def _add(into: Any, key: Any, value: Json, bare: str, source: Source, line: int, key_at: int, at: int) -> Any:
    """Add a member, or with no key an item, and return its key or index. Text that was `bare` may be typed."""
    if bare and bare[0] in MAY_BE_TYPED:
        value = plain_scalar(bare)
    if key is None:
        key = len(into)
        into.append(value)
        into.places.append(_new(Place, (source, line, at)))
    else:
        if key[0] in "\"'":
            key = key[1:-1]
        if key in into:
            raise _Unusual
        into[key] = value
        into.key_positions[key] = line, key_at
        into.places[key] = _new(Place, (source, line, key_at if value is None else at))
    if type(value) in SPELT:
        into.spellings[key] = bare
    return key
