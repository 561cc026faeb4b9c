"""Reads and measures JSON of any shape, since a server under test may send anything."""

import re
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeAlias, TypeGuard

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

#: In place of a value, it stands for a member or an item that is not there.
ABSENT = object()

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}

#: The most values in one JSON text that is parsed. `[{},{},...]` grows to twenty times its length in memory.
MOST_VALUES = 5_000_000
#: The most levels in a message. Newer Pythons parse far deeper than a recursive function can walk.
MAX_DEPTH = 300
#: The same for a message with our own wrapping around it.
MAX_STORED_DEPTH = MAX_DEPTH + 20
#: The same for JSON in a string, whose levels add to those around it.
MAX_DEPTH_IN_TEXT = 100
_BYTES_A_VALUE = 60
_HOLDERS = (dict, list)
# Up to the next comma or opening bracket outside a string. It matches anywhere, so that nothing is scanned twice.
_A_VALUE = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^",\[{]++)*+(?:[,\[{]|\Z)', re.DOTALL)


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def objects_in(value: Json) -> list[JsonObject]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def type_name(value: Json) -> str:
    return _TYPE_NAMES.get(type(value), "object")


def is_number(value: Json) -> TypeGuard[float]:
    return type(value) is int or type(value) is float


def is_finite(value: Json) -> TypeGuard[float]:
    """Whether the value is a number that a float can hold. `math.isfinite` raises on a larger integer."""
    return is_number(value) and abs(value) <= sys.float_info.max


def is_integer(value: Json) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def same(left: Json, right: Json) -> bool:
    """Compare as JSON does: 1 equals 1.0, and does not equal `true`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def numbers_in(value: Json) -> Iterator[float]:
    """Yield every number inside a list or an object, at any depth."""
    for item in value.values() if isinstance(value, dict) else as_list(value):
        yield from [item] if is_number(item) else numbers_in(item)


def strings_in(value: Json) -> Iterator[str]:
    """Yield every string value at any depth, in document order."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list):
            stack.extend(reversed(item))


def has_too_many_values(json: str | bytes) -> bool:
    if len(json) <= MOST_VALUES:
        return False
    text = json if isinstance(json, str) else json.decode("latin-1")
    if sum(map(text.count, ",[{")) <= MOST_VALUES:
        return False
    return next(islice(_A_VALUE.finditer(text), MOST_VALUES + 1, None), None) is not None


def weight_of(raw: bytes) -> int:
    """Estimate the parsed value's size in bytes. The estimate is high, except for text too short to matter."""
    values = len(raw) - len(raw.translate(None, b",[{")) if len(raw) >= 4096 else 0
    return len(raw) + _BYTES_A_VALUE * min(values, MOST_VALUES)


def is_too_deep(value: Json, written: str | bytes, levels: int) -> bool:
    """Whether the value nests deeper than `levels`. Counting the brackets of its text settles most cases quickly."""
    brackets: Any = b"[{" if isinstance(written, bytes) else "[{"
    return len(written) > 2 * levels and sum(map(written.count, brackets)) > levels and nests_deeper(value, levels)


def nests_deeper(value: Json, levels: int) -> bool:
    level = [value] if isinstance(value, _HOLDERS) else []
    for _ in range(levels):
        if not level:
            break
        insides = (holder.values() if isinstance(holder, dict) else holder for holder in level)
        # Most items are texts, which the first test rules out several times faster.
        level = [item for inside in insides for item in inside if type(item) is not str and isinstance(item, _HOLDERS)]
    return bool(level)


def map_leaves(value: Json, change: Callable[[Json], Json], *, keys_too: bool = False) -> Json:
    """Return a copy in which each value that is no object or list has been changed."""
    if isinstance(value, dict):
        return {change(k) if keys_too else k: map_leaves(item, change, keys_too=keys_too) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(item, change, keys_too=keys_too) for item in value]
    return change(value)


def map_strings(value: Json, change: Callable[[str], str], *, keys_too: bool = False) -> Json:
    return map_leaves(value, lambda leaf: change(leaf) if isinstance(leaf, str) else leaf, keys_too=keys_too)
