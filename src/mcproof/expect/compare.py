"""Finds where two JSON values differ, apart from noise, and shows the difference."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from mcproof.heuristics.volatility import counts_calls, records_calls, without_volatile_text
from mcproof.model.paths import EVERY, JsonPath, parsed, rewrite, show_path
from mcproof.model.text import count, fence, quote
from mcproof.model.values import Json, is_number, objects_in, same

_MOST_DIFF_LINES = 60
_MOST_COMPARED = 5000
_MOST_UNORDERED_LEAVES = 20_000
_ABSENT = object()
_NUMBER = re.compile(r"(?<![\w-])-?\d+(?:\.\d+)?(?![\w-])")
#: The members that say what kind of reply it is, and hold none of its data.
_STRUCTURE = ("type", "isError", "mimeType")


class Difference(NamedTuple):
    path: JsonPath
    problem: str


class Noise:
    """The parts of a value that a comparison leaves out.

    These are the parts that differ among `samples`, which are replies to identical calls, and the `ignored` paths.
    """

    def __init__(self, samples: Sequence[Json], ignored: Sequence[JsonPath] = (), root: str = "") -> None:
        """In messages, `root` replaces the key of each sample's only member."""
        self._ignored = ignored
        self._root = root
        self._samples = [leaves_of(sample) for sample in samples]
        #: Each path that varies. For a text in which only some words do, their positions.
        self.varying: dict[JsonPath, set[int] | None] = {}
        for path in dict.fromkeys(path for sample in self._samples for path in sample):
            values = self.values_at(path)
            if not self._is_ignored(path) and not all(same(value, values[0]) for value in values):
                self.varying[path] = _varying_words(values)

    def values_at(self, path: JsonPath) -> list[Json]:
        return [sample.get(path, _ABSENT) for sample in self._samples]

    def _is_ignored(self, path: JsonPath) -> bool:
        return any(
            len(path) >= len(glob) and all(want in (EVERY, step) for want, step in zip(glob, path, strict=False))
            for glob in self._ignored
        )

    def explains(self, path: JsonPath, first: Json, second: Json) -> bool:
        """Whether two leaves differ only by noise."""
        if path not in self.varying:
            return self._is_ignored(path)
        positions, differing = self.varying[path], _varying_words([first, second])
        return positions is None or (differing is not None and differing <= positions)

    def constant_leaves(self) -> Iterator[tuple[JsonPath, Json]]:
        """Yield the data that is left to compare."""
        for path, value in self._samples[0].items():
            if path[-1] in _STRUCTURE or self._is_ignored(path):
                continue
            if path not in self.varying or ((positions := self.varying[path]) and len(positions) < len(value.split())):
                yield path, value

    @property
    def is_everything(self) -> bool:
        """Whether nothing is left to compare, once the noise is left out."""
        return bool(self.varying or self._ignored) and next(self.constant_leaves(), None) is None

    def blanked(self, value: Json) -> Json:
        """Return the value without the fields that are left out, which would only clutter a diff."""
        for path in (*self._ignored, *(path for path, positions in self.varying.items() if positions is None)):
            value = rewrite(value, path, lambda _: "(left out)")
        return value

    def show(self, path: JsonPath) -> str:
        return self._root + show_path(("_", *path[1:]))[1:] if self._root else show_path(path)

    def contrast(self, path: JsonPath, first: Json, second: Json) -> str:
        shown = ["absent" if value is _ABSENT else quote(value) for value in (first, second)]
        return f"{self.show(path)} is {shown[0]} in the first reply and {shown[1]} in the second"

    def difference(self, first: Json, second: Json) -> str:
        """Describe the first difference beyond this noise. Empty if there is none."""
        found = difference(first, second, noise=self)
        return found.problem if found else ""


def difference(
    expected: Json, actual: Json, *, subset: bool = False, ordered: bool = True, noise: Noise | None = None
) -> Difference | None:
    """Return the first of the `differences`."""
    return next(differences(expected, actual, subset=subset, ordered=ordered, noise=noise), None)


def differences(
    expected: Json, actual: Json, *, subset: bool = False, ordered: bool = True, noise: Noise | None = None
) -> Iterator[Difference]:
    """Yield each place where two values differ. The options are alternatives.

    In a `subset`, an object may have more members, and an array more items in any order. With `noise`, the values are
    two replies, and neither is the right one. Unless `ordered`, only their `unordered_leaves` are compared.
    """
    if not ordered:
        yield from _unordered_differences(expected, actual)
        return
    for path, problem, wanted, got in _mismatches(expected, actual, (), subset):
        if noise is None:
            yield Difference(path, problem)
            continue
        # Noise is known leaf by leaf, so a part that one side lacks is taken apart.
        first, second = leaves_of(wanted, path), leaves_of(got, path)
        for leaf in first | second:
            pair = first.get(leaf, _ABSENT), second.get(leaf, _ABSENT)
            if not (same(*pair) or noise.explains(leaf, *pair)):
                yield Difference(leaf, noise.contrast(leaf, *pair))


def _mismatches(
    expected: Json, actual: Json, path: JsonPath, subset: bool
) -> Iterator[tuple[JsonPath, str, Json, Json]]:
    """Yield the path, the problem and both sides of each mismatch, in document order."""
    if isinstance(expected, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, item in expected.items():
            if key in actual:
                yield from _mismatches(item, actual[key], (*path, key), subset)
            else:
                yield (*path, key), f"expected {quote(item)}, but it is missing", item, _ABSENT
        for key in () if subset else actual:
            if key not in expected:
                yield (*path, key), f"expected nothing, got {quote(actual[key])}", _ABSENT, actual[key]
    elif isinstance(expected, list) and isinstance(actual, list):
        if subset and not len(expected) == len(actual) == 1:
            if problem := _unmatched(expected, actual):
                yield path, problem, expected, actual
            return
        for index, (wanted, item) in enumerate(zip(expected, actual, strict=False)):
            yield from _mismatches(wanted, item, (*path, index), subset)
        if len(expected) != len(actual):
            yield path, f"expected {count(len(expected), 'item')}, got {len(actual)}", expected, actual
    elif not same(expected, actual):
        yield path, f"expected {quote(expected)}, got {quote(actual)}", expected, actual


def _unmatched(expected: list[Json], actual: list[Json]) -> str:
    """Name an expected item that has no actual item of its own. Taking the first fit could starve a later item."""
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
            return f"no {'further ' if fits[wanted] else ''}item matches {quote(expected[wanted])}"
    return ""


def _unordered_differences(before: Json, after: Json) -> Iterator[Difference]:
    old, new = unordered_leaves(before), unordered_leaves(after)
    for path in old | new:
        had, has = old.get(path, Counter()), new.get(path, Counter())
        lost, gained = next(iter(had - has), None), next(iter(has - had), None)
        if lost is not None and gained is not None:
            yield Difference(path, f"went from {fence(lost)} to {fence(gained)}")
        elif had != has:
            yield Difference(path, f"lost {quote(lost)}" if gained is None else f"gained {quote(gained)}")


def leaves_of(value: Json, path: JsonPath = ()) -> dict[JsonPath, Json]:
    """Return each scalar and each empty container by its path."""
    if not isinstance(value, dict | list) or not value or len(path) > 100:
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in members for at, leaf in leaves_of(item, (*path, key)).items()}


def unordered_leaves(value: Json) -> dict[JsonPath, Counter[str]]:
    """Count the scalars and lines of text at each path, with `*` for every index.

    Whatever looks volatile by its name or its form is left out: times, hashes and counts of calls.
    """
    found: dict[JsonPath, Counter[str]] = {}
    for path, text in islice(_stable_leaves(value, (), ""), _MOST_UNORDERED_LEAVES):
        found.setdefault(path, Counter())[text] += 1
    return found


def _stable_leaves(value: Json, path: JsonPath, name: str) -> Iterator[tuple[JsonPath, str]]:
    if len(path) > 20:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            if not records_calls(key):
                yield from _stable_leaves(item, (*path, key), f"{name} {key}")
    elif isinstance(value, list):
        for item in value:
            yield from _stable_leaves(item, (*path, EVERY), name)
    elif isinstance(value, str):
        for line in without_volatile_text(value).splitlines():
            if not records_calls(line.partition(":")[0][:60] if ":" in line else ""):
                is_a_tally = records_calls(line[:200]) or counts_calls(line[:200])
                yield path, without_numbers(line) if is_a_tally else line
    elif not (is_number(value) and (abs(value) > 1e9 or counts_calls(name))):
        yield path, repr(value)


def without_numbers(text: str) -> str:
    return _NUMBER.sub("_", text)


def split_words(text: str) -> list[str]:
    """Split a text into its words and the white space between them. `Noise.varying` indexes this list."""
    return re.split(r"(\s+)", text)


def _varying_words(values: list[Json]) -> set[int] | None:
    if not all(isinstance(value, str) for value in values):
        return None
    texts = [split_words(value) for value in values]
    if len(texts[0]) == 1 or any(len(words) != len(texts[0]) for words in texts):
        return None
    return {at for at, column in enumerate(zip(*texts, strict=True)) if len(set(column)) > 1}


def narrowed(actual: Json, expected: Json) -> Json:
    """Return the actual value with JSON text parsed, and without the members that the expected value lacks."""
    if isinstance(expected, dict | list) and isinstance(actual, str):
        actual = parsed(actual)
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: narrowed(item, expected[key]) for key, item in actual.items() if key in expected}
    if isinstance(expected, list) and isinstance(actual, list):
        members = {key: item for wanted in objects_in(expected) for key, item in wanted.items()}
        return [narrowed(item, members) for item in actual] if members else actual
    return actual


def diff(expected: Json, actual: Json) -> list[str]:
    """Return the lines of a unified diff, shortened if it is long."""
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
