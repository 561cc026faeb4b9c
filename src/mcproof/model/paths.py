"""Paths into JSON, written `a.b[0]`, `a["odd key"]` or with `*`, and following them into a value."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from mcproof.model.text import count, quote, series
from mcproof.model.values import (
    ABSENT,
    MAX_DEPTH_IN_TEXT,
    Json,
    as_list,
    as_object,
    has_too_many_values,
    is_too_deep,
    type_name,
)


class _Every:
    def __repr__(self) -> str:
        return "*"


EVERY = _Every()
Step: TypeAlias = str | int | _Every
JsonPath: TypeAlias = tuple[Step, ...]

_STEP = re.compile(
    r"""(?:^|\.)(?P<key>[^.\[\]\s"']+)"""
    r"""|\[(?:(?P<index>-?\d{1,18})|(?P<every>\*)|(?P<double>"(?:[^"\\]|\\.)*")|'(?P<single>[^']*)')\]"""
)
_PLAIN_KEY = re.compile(r"[\w$/-]+")


def parse_path(text: str) -> JsonPath:
    """Parse a path. Raises ValueError, with the position, if the text is not one."""
    steps: list[Step] = []
    at = 0
    while at < len(text) or not steps:
        match = _STEP.match(text, at)
        if match is None:
            raise ValueError(f"`{text}` is not a path like `result.content[0].text` (character {at + 1})")
        if match["every"] or match["key"] == "*":
            steps.append(EVERY)
        elif match["index"]:
            steps.append(int(match["index"]))
        else:
            steps.append(json.loads(match["double"]) if match["double"] else match["key"] or match["single"])
        at = match.end()
    return tuple(steps)


def show_path(path: Iterable[Step]) -> str:
    text = ""
    for step in path:
        if not isinstance(step, str):
            text += f"[{step}]"
        elif _PLAIN_KEY.fullmatch(step):
            text += f".{step}" if text else step
        else:
            text += f"[{json.dumps(step, ensure_ascii=False)}]"
    return text


def general_path(path: Iterable[Step]) -> str:
    """Write the path with `*` for its indexes, so that one fault in many items has one cause."""
    return show_path(EVERY if isinstance(step, int) else step for step in path)


def rewrite(value: Json, path: JsonPath, change: Callable[[Json], Json]) -> Json:
    """Copy the value, with `change` applied wherever the path leads. The path need not exist."""
    if not path:
        return change(value)
    step, rest = path[0], path[1:]
    if isinstance(value, dict):
        return {k: rewrite(v, rest, change) if step in (EVERY, k) else v for k, v in value.items()}
    if isinstance(value, list):
        return [rewrite(v, rest, change) if step in (EVERY, i, i - len(value)) else v for i, v in enumerate(value)]
    return value


def set_at(holder: Json, path: JsonPath, value: Json) -> Json:
    """Return a copy with the value at the path, which is made where it is missing. `ABSENT` removes what is there."""
    if not path:
        return value
    if isinstance(index := path[0], int):
        items = as_list(holder)
        inner = set_at(next(iter(items[index:]), None), path[1:], value)
        return [item for item in (*items[:index], inner, *items[index + 1 :]) if item is not ABSENT]
    members = as_object(holder)
    changed = {**members, str(index): set_at(members.get(str(index)), path[1:], value)}
    return {key: item for key, item in changed.items() if item is not ABSENT}


class Missing(Exception):
    """The path does not exist. The message shows the nearest one that does."""


class _DeadEnd(Exception):
    def __init__(self, at: int, value: Json) -> None:
        self.at = at
        self.value = value
        #: The first `*` on the way, and the key or index that it stood for.
        self.item: tuple[int, Step] | None = None


def parsed(text: str) -> Json:
    """Parse text that holds a JSON object or array. Any other text is returned as it is."""
    if text.lstrip()[:1] not in ("{", "[") or has_too_many_values(text):
        return text
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text if is_too_deep(value, text, MAX_DEPTH_IN_TEXT) else value


def can_hold(parent: Json, step: Step) -> bool:
    """Whether the value is of the kind that has such a member or item."""
    parent = parsed(parent) if isinstance(parent, str) else parent
    return isinstance(parent, dict if isinstance(step, str) else list if isinstance(step, int) else (dict, list))


def look_up(root: Json, path: JsonPath, *, in_each: bool = False) -> Json:
    """Follow a path into a value, and into any JSON text on the way. Raises Missing.

    A path with `*` gives a list, from the items that have the rest of the path. With `in_each`, all must have it.
    """
    try:
        return _follow(root, path, 0, in_each)
    except _DeadEnd as end:
        if in_each and end.item and _exists(root, path):
            at, key = end.item
            return look_up(root, (*path[:at], key, *path[at + 1 :]), in_each=True)
        raise Missing(_explain(root, path, end)) from None


def _follow(value: Json, path: JsonPath, start: int, in_each: bool = False) -> Json:
    for at in range(start, len(path)):
        step = path[at]
        if isinstance(value, str):
            value = parsed(value)
        if step in value if type(value) is dict else _has(value, step):
            value = value[step]
        elif step is EVERY and isinstance(value, dict | list):
            return _follow_each(value.items() if isinstance(value, dict) else enumerate(value), path, at + 1, in_each)
        else:
            raise _DeadEnd(at, value)
    return value


def _has(value: Json, step: Step) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and -len(value) <= step < len(value)
    return isinstance(value, dict) and step in value


def _follow_each(items: Iterable[tuple[Step, Json]], path: JsonPath, start: int, in_each: bool) -> list[Json]:
    found: list[Json] = []
    first_end = None
    for key, item in items:
        try:
            value = _follow(item, path, start, in_each)
        except _DeadEnd as end:
            end.item = start - 1, key
            first_end = first_end or end
        else:
            found += value if EVERY in path[start:] else [value]
    # If no item has it, the name is wrong, and an empty list would let a negative assertion pass.
    if first_end is not None and (in_each or not found):
        raise first_end
    return found


def _explain(root: Json, path: JsonPath, end: _DeadEnd) -> str:
    reached, step, value = path[: end.at], path[end.at], end.value
    where = f"`{show_path(reached)}`"
    if isinstance(value, dict):
        for key in difflib.get_close_matches(str(step), list(value), n=1):
            for candidate in ((*reached, key, *path[end.at + 1 :]), (*reached, key)):
                if _exists(root, candidate):
                    return f"`{show_path(path)}` does not exist. Did you mean `{show_path(candidate)}`?"
        has = f"has {series([f'`{key}`' for key in value], 12)}" if value else "is empty"
        nearest = f"The nearest is {where}, which {has}" if reached else f"What there is: {has.removeprefix('has ')}"
    elif isinstance(value, list):
        nearest = f"The nearest is {where}, which has {count(len(value), 'item')}"
        if value and isinstance(step, int):
            nearest = f"The nearest is `{show_path((*reached, len(value) - 1))}`"
    else:
        nearest = f"The nearest is {where}, which is the {type_name(value)} {quote(value)}"
        nearest = nearest.replace(f"the null {quote(None)}", "null")
    elsewhere = next((found for found in _paths_in(root, (), 0) if found[-1] == path[-1]), None)
    if elsewhere and isinstance(path[-1], str) and len(elsewhere) > 1:
        nearest += f". There is a `{show_path(elsewhere)}`"
    return f"`{show_path(path)}` does not exist. {nearest}."


def _exists(root: Json, path: JsonPath) -> bool:
    try:
        _follow(root, path, 0)
    except _DeadEnd:
        return False
    return True


def _paths_in(value: Json, path: JsonPath, depth: int) -> Iterator[JsonPath]:
    if depth < 6 and isinstance(value, dict | list):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value[:3]))[:50]:
            yield (*path, key)
            yield from _paths_in(item, (*path, key), depth + 1)
