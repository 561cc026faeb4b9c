"""Follows a path into a value, also into text that holds JSON, and says where it went astray."""

import json
from collections.abc import Iterable, Iterator

from mcproof.model.paths import EVERY, Path, Step, show_path
from mcproof.model.sizes import MAX_DEPTH_IN_TEXT, has_too_many_values, is_too_deep
from mcproof.model.values import Json, type_name
from mcproof.model.words import count, quote, series


class Missing(Exception):
    """The path leads nowhere. The message shows the nearest one that does."""


class _DeadEnd(Exception):
    def __init__(self, at: int, value: Json) -> None:
        self.at = at
        self.value = value
        #: The first `*` on the way, and the key or index that it stood for.
        self.item: tuple[int, Step] | None = None


def parsed(text: str) -> Json:
    """The object or array that the text spells, or else the text."""
    if text.lstrip()[:1] not in ("{", "[") or has_too_many_values(text):
        return text
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text if is_too_deep(value, text, MAX_DEPTH_IN_TEXT) else value


def look_up(root: Json, path: Path, *, in_each: bool = False) -> Json:
    """A path with `*` in it gives a list, from the items that have the rest, or else `in_each`. Raises Missing."""
    try:
        return _follow(root, path, 0, in_each)
    except _DeadEnd as end:
        if in_each and end.item and _exists(root, path):
            at, key = end.item
            return look_up(root, (*path[:at], key, *path[at + 1 :]), in_each=True)
        raise Missing(_explain(root, path, end)) from None


def _follow(value: Json, path: Path, start: int, in_each: bool = False) -> Json:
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


def _follow_each(items: Iterable[tuple[Step, Json]], path: Path, start: int, in_each: bool) -> list[Json]:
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


def _explain(root: Json, path: Path, end: _DeadEnd) -> str:
    import difflib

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


def _exists(root: Json, path: Path) -> bool:
    try:
        _follow(root, path, 0)
    except _DeadEnd:
        return False
    return True


def _paths_in(value: Json, path: Path, depth: int) -> Iterator[Path]:
    if depth < 6 and isinstance(value, dict | list):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value[:3]))[:50]:
            yield (*path, key)
            yield from _paths_in(item, (*path, key), depth + 1)
