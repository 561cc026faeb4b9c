"""The text of `lint`: what tools cost in tokens, and for `--fix`, the catalog as JSON with a diff."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from mcproof.display.terminal import View, escape
from mcproof.model.text import count
from mcproof.model.values import Json

# Each value ends its line, and a string would end in a quote.
_INFINITY = re.compile(r"Infinity(?=,?$)", re.MULTILINE)
_CONTEXT = 3


def token_cost_lines(tokens: dict[str, int], view: View) -> Iterator[str]:
    yield f"{count(len(tokens), 'tool')}, which cost a model about {sum(tokens.values()):,} tokens on every turn"
    largest = sorted(tokens, key=lambda name: -tokens[name])
    yield from (f"  {tokens[name]:>7,}  {escape(name)}" for name in largest[: None if view.verbosity else 10])


def as_json(document: Json, *, ascii_only: bool = False) -> str:
    """Indented JSON. Python reads 1e999 as infinity, which is written back as 1e999, since JSON has no `Infinity`."""
    text = json.dumps(document, indent=2, ensure_ascii=ascii_only)
    return _INFINITY.sub("1e999", text) + "\n"


class _DiffLine(NamedTuple):
    sign: str
    text: str
    #: How many lines of each document come before it.
    old: int
    new: int


def unified_diff(before: Json, after: Json) -> Iterator[str]:
    """Diff two documents as `as_json` writes them. Lines are paired by path, since difflib's search is quadratic."""
    rows = list(_rows(_lines(before), _lines(after)))
    changed = (at for at, row in enumerate(rows) if row.sign != " ")
    shown = {near for at in changed for near in range(at - _CONTEXT, at + _CONTEXT + 1)}
    yield from ("--- before", "+++ after") if shown else ()
    for is_shown, group in groupby(enumerate(rows), lambda numbered: numbered[0] in shown):
        if is_shown:
            hunk = [row for _, row in group]
            old, new = (sum(row.sign != absent for row in hunk) for absent in "+-")
            yield f"@@ -{hunk[0].old + 1},{old} +{hunk[0].new + 1},{new} @@"
            yield from (row.sign + row.text for row in hunk)


def _lines(document: Json) -> dict[object, str]:
    return dict(zip(_paths(document, ()), as_json(document).split("\n"), strict=False))


def _paths(value: Json, path: tuple[object, ...]) -> Iterator[object]:
    """Yield the path of each line. A closing bracket's path ends in None."""
    yield path
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(item, (*path, key))
        yield (*path, None)


def _rows(before: dict[object, str], after: dict[object, str]) -> Iterator[_DiffLine]:
    old, new, i, j = list(before.items()), list(after.items()), 0, 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            yield _DiffLine(" ", old[i][1], i, j)
            i, j = i + 1, j + 1
        elif i < len(old) and (j == len(new) or after.get(old[i][0]) != old[i][1]):
            yield _DiffLine("-", old[i][1], i, j)
            i += 1
        else:
            yield _DiffLine("+", new[j][1], i, j)
            j += 1
