"""Finds where two values differ, and shows it."""

import json

from mcproof.model.paths import JsonPath, parsed
from mcproof.model.text import count, quote
from mcproof.model.values import Json, objects_in, same

_MOST_DIFF_LINES = 60
_MOST_COMPARED = 5000


def difference(
    expected: Json, actual: Json, *, subset: bool = False, path: JsonPath = ()
) -> tuple[JsonPath, str] | None:
    """The first place where they differ, and how.

    In a `subset`, an object may have more members, and an array more items in any order.
    """
    if isinstance(expected, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, item in expected.items():
            if key not in actual:
                return (*path, key), f"expected {quote(item)}, but it is missing"
            if found := difference(item, actual[key], subset=subset, path=(*path, key)):
                return found
        extra = None if subset else next((key for key in actual if key not in expected), None)
        return None if extra is None else ((*path, extra), f"expected nothing, got {quote(actual[extra])}")
    if isinstance(expected, list) and isinstance(actual, list):
        if subset:
            return _unmatched(expected, actual, path)
        for index, (wanted, item) in enumerate(zip(expected, actual, strict=False)):
            if found := difference(wanted, item, path=(*path, index)):
                return found
        if len(expected) != len(actual):
            return path, f"expected {count(len(expected), 'item')}, got {len(actual)}"
        return None
    return None if same(expected, actual) else (path, f"expected {quote(expected)}, got {quote(actual)}")


def _unmatched(expected: list[Json], actual: list[Json], path: JsonPath) -> tuple[JsonPath, str] | None:
    """Each expected item needs an item of its own, and taking the first that fits could starve a later one."""
    fits = [[i for i, item in enumerate(actual) if not difference(wanted, item, subset=True)] for wanted in expected]
    owner: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for index in sorted(fits[wanted], key=owner.__contains__):
            if index not in tried:
                tried.add(index)
                if index not in owner or place(owner[index], tried):
                    owner[index] = wanted
                    return True
        return False

    for wanted in range(len(expected)):
        if not place(wanted, set()):
            if len(expected) == len(actual) == 1:
                return difference(expected[0], actual[0], subset=True, path=(*path, 0))
            return path, f"no {'further ' if fits[wanted] else ''}item matches {quote(expected[wanted])}"
    return None


def narrowed(actual: Json, expected: Json) -> Json:
    """The actual value in the expected one's terms: JSON text parsed, and without the members it ignores."""
    if isinstance(expected, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: narrowed(item, expected[key]) for key, item in actual.items() if key in expected}
    if isinstance(expected, list) and isinstance(actual, list):
        members = {key: item for wanted in objects_in(expected) for key, item in wanted.items()}
        return [narrowed(item, members) for item in actual] if members else actual
    return actual


def diff(expected: Json, actual: Json) -> list[str]:
    import difflib

    as_text = isinstance(expected, str) and isinstance(actual, str) and "\n" in expected + actual
    if isinstance(expected, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    left, right = (
        (value if as_text else json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)).split("\n")
        for value in (expected, actual)
    )
    # Only so much is compared, and it has to be the part that differs.
    alike = next((n for n, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), min(len(left), len(right)))
    part = slice(max(alike - 3, 0), alike + _MOST_COMPARED)
    lines = list(difflib.unified_diff(left[part], right[part], lineterm=""))[3:]
    shown = ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines[:_MOST_DIFF_LINES]]
    return [*shown, f"  ... {len(lines) - len(shown)} more lines"] if len(lines) > len(shown) else shown
