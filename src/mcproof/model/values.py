"""Reading JSON that may have any shape, since a server under test can send anything."""

import sys
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeGuard

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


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
    """Whether it is a number that a float can hold. `math.isfinite` raises on an integer that is not."""
    return is_number(value) and abs(value) <= sys.float_info.max


def is_integer(value: Json) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def same(left: Json, right: Json) -> bool:
    """Equality as JSON has it: 1 is 1.0, and is not `true`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def strings_in(value: Json) -> Iterator[str]:
    """Every string value at any depth, in document order."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list):
            stack.extend(reversed(item))
