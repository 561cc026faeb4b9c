"""Compares replies apart from their noise: what differs between identical calls, is ignored, or looks volatile."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from mcproof.expect.compare import Difference, mismatches
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import (
    counts_calls,
    has_volatile_text,
    identifies_the_request,
    is_volatile,
    records_calls,
    without_volatile_text,
)
from mcproof.model.exchange import Exchange
from mcproof.model.paths import EVERY, JsonPath, parsed, rewrite, show_path
from mcproof.model.text import fence, quote
from mcproof.model.values import ABSENT, Json, as_object, is_number, same

_MOST_STATE_LEAVES = 20_000
_NUMBER = re.compile(r"(?<![\w-])-?\d+(?:\.\d+)?(?![\w-])")
#: The members that say what kind of reply it is, and hold none of its data.
_STRUCTURE = ("type", "isError", "mimeType")


class Noise:
    """The parts of a value that a comparison leaves out.

    These are the parts that differ among `samples`, which are replies to identical calls, and the `ignored` paths.

    With `of_state`, the values are reads of a server's state, for which no user can list paths to ignore. The order
    of a list, which is seldom promised, is then left out too, and so are by-products, whether or not they varied.
    """

    def __init__(
        self, samples: Sequence[Json], ignored: Sequence[JsonPath] = (), root: str = "", *, of_state: bool = False
    ) -> None:
        """In messages, `root` replaces the key of each sample's only member."""
        self._ignored = ignored
        self._root = root
        self._of_state = of_state
        self._samples = [self.leaves(sample) for sample in samples]
        #: Each path that varies. For a text in which only some words do, their positions.
        self.varying: dict[JsonPath, set[int] | None] = {}
        for path in dict.fromkeys(path for sample in self._samples for path in sample):
            values = self._values_at(path)
            if not self._is_ignored(path) and not all(same(value, values[0]) for value in values):
                self.varying[path] = _varying_words(values)

    def leaves(self, value: Json, path: JsonPath = ()) -> dict[JsonPath, Json]:
        """Return what is compared at each path. Of state, that is a Counter of lines, with `*` for every index."""
        if not self._of_state:
            return leaves_of(value, path)
        found: dict[JsonPath, Counter[str]] = {}
        for at, line in islice(self._stable_lines(value, path, ""), _MOST_STATE_LEAVES):
            found.setdefault(at, Counter())[line] += 1
        return found

    def differences(self, first: Json, second: Json) -> Iterator[Difference]:
        """Yield each difference beyond this noise."""
        for path, _, *sides in [((), "", first, second)] if self._of_state else mismatches(first, second):
            # Noise is known leaf by leaf, so a part that one side lacks is taken apart.
            old, new = (self.leaves(side, path) for side in sides)
            for leaf in old | new:
                pair = old.get(leaf, ABSENT), new.get(leaf, ABSENT)
                if not (same(*pair) or self._explains(leaf, *pair)):
                    yield Difference(leaf, _change_of_lines(*pair) if self._of_state else self._contrast(leaf, *pair))

    def difference(self, first: Json, second: Json) -> str:
        """Describe the first difference beyond this noise. Empty if there is none."""
        return next((found.problem for found in self.differences(first, second)), "")

    def change_of_answer(self, sent: Json) -> tuple[int, str] | None:
        """Return which of the samples first gave another answer, and how it differs.

        By-products do not count, nor does a lone counter or id beside constant data, or any lone field beside a
        constant list.
        """
        echoes = list(leaves_of(sent).values())
        data = [path for path, value in self._constant_leaves() if not any(same(value, echo) for echo in echoes)]
        has_list = any(isinstance(step, int) for path in data for step in _inside(path))
        for path, positions in self.varying.items():
            values, name = self._values_at(path), str(path[-1])
            if self._is_by_product(name) or self._look_like_by_products(values, positions):
                continue
            lone = _inside(path) and all(isinstance(step, str) for step in _inside(path)) and positions is None
            counts = all(map(is_number, values)) and all(b - a == 1 for a, b in pairwise(values))
            if not (lone and data and (has_list or counts or counts_calls(name) or is_id(name) or is_a_cursor(name))):
                at = next(at for at, value in enumerate(values) if not same(value, values[0]))
                return at, self._contrast(path, values[0], values[at])
        return None

    @property
    def is_everything(self) -> bool:
        """Whether nothing is left to compare, once the noise is left out."""
        return bool(self.varying or self._ignored) and next(self._constant_leaves(), None) is None

    def blanked(self, value: Json) -> Json:
        """Return the value without the fields that are left out, which would only clutter a diff."""
        for path in (*self._ignored, *(path for path, positions in self.varying.items() if positions is None)):
            value = rewrite(value, path, lambda _: "(left out)")
        return value

    def show(self, path: JsonPath) -> str:
        return self._root + show_path(("_", *path[1:]))[1:] if self._root else show_path(path)

    def _contrast(self, path: JsonPath, first: Json, second: Json) -> str:
        shown = ["absent" if value is ABSENT else quote(value) for value in (first, second)]
        return f"{self.show(path)} is {shown[0]} in the first reply and {shown[1]} in the second"

    def _values_at(self, path: JsonPath) -> list[Json]:
        return [sample.get(path, ABSENT) for sample in self._samples]

    def _is_ignored(self, path: JsonPath) -> bool:
        return any(
            len(path) >= len(glob) and all(want in (EVERY, step) for want, step in zip(glob, path, strict=False))
            for glob in self._ignored
        )

    def _explains(self, path: JsonPath, first: Json, second: Json) -> bool:
        """Whether two leaves differ only by noise."""
        if path not in self.varying:
            return self._is_ignored(path)
        positions, differing = self.varying[path], _varying_words([first, second])
        return positions is None or (differing is not None and differing <= positions)

    def _constant_leaves(self) -> Iterator[tuple[JsonPath, Json]]:
        """Yield the data that is left to compare."""
        for path, value in self._samples[0].items():
            if path[-1] in _STRUCTURE or self._is_ignored(path):
                continue
            if path not in self.varying or ((positions := self.varying[path]) and len(positions) < len(value.split())):
                yield path, value

    def _is_by_product(self, name: str) -> bool:
        """Whether a field comes of answering, as a time does. Of state, so does a log, but an id may be the data."""
        return records_calls(name) if self._of_state else is_volatile(name) or identifies_the_request(name)

    def _look_like_by_products(self, values: list[Json], positions: set[int] | None) -> bool:
        if positions is None:
            return all((isinstance(v, str) or is_number(v)) and has_volatile_text(str(v)[:100]) for v in values)
        words = _split_words(values[0])
        return all(
            has_volatile_text("".join(words[at : at + 3]))
            or self._is_by_product("".join(words[max(at - 4, 0) : at + 3]))
            for at in positions
        )

    def _stable_lines(self, value: Json, path: JsonPath, name: str) -> Iterator[tuple[JsonPath, str]]:
        """Yield each scalar and each line of text, without times, hashes and counts of calls."""
        if len(path) > 20:
            return
        if isinstance(value, dict):
            for key, item in value.items():
                if not self._is_by_product(key):
                    yield from self._stable_lines(item, (*path, key), f"{name} {key}"[-200:])
        elif isinstance(value, list):
            for item in value:
                yield from self._stable_lines(item, (*path, EVERY), name)
        elif isinstance(value, str):
            for line in without_volatile_text(value).splitlines():
                if not self._is_by_product(line.partition(":")[0][:60] if ":" in line else ""):
                    is_a_tally = self._is_by_product(line[:200]) or counts_calls(line[:200])
                    yield path, without_numbers(line) if is_a_tally else line
        elif not (is_number(value) and (abs(value) > 1e9 or counts_calls(name))):
            yield path, repr(value)


def _change_of_lines(before: Json, after: Json) -> str:
    had, has = (Counter[str]() if lines is ABSENT else lines for lines in (before, after))
    lost, gained = next(iter(had - has), None), next(iter(has - had), None)
    if lost is not None and gained is not None:
        return f"went from {fence(lost)} to {fence(gained)}"
    return f"lost {quote(lost)}" if gained is None else f"gained {quote(gained)}"


def view_of(exchange: Exchange) -> Json:
    """Return the reply as it is compared: JSON text is parsed, and the protocol's own members are left out."""
    if exchange.error is not None:
        return {"error": exchange.error}
    result = {key: value for key, value in as_object(exchange.result).items() if key not in ("_meta", "resultType")}
    return {"result": _parsed({"isError": False, **result}, 0)}


def _parsed(value: Json, depth: int) -> Json:
    value = parsed(value) if isinstance(value, str) and depth < 5 else value
    if isinstance(value, dict) and depth < 100:
        return {key: _parsed(item, depth + 1) for key, item in value.items()}
    return [_parsed(item, depth + 1) for item in value] if isinstance(value, list) and depth < 100 else value


def _inside(path: JsonPath) -> JsonPath:
    """The part of a path that lies in the tool's own data."""
    return path[4:] if path[1:2] == ("content",) else path[2:]


def leaves_of(value: Json, path: JsonPath = ()) -> dict[JsonPath, Json]:
    """Return each scalar and each empty container by its path."""
    if not isinstance(value, dict | list) or not value or len(path) > 100:
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in members for at, leaf in leaves_of(item, (*path, key)).items()}


def without_numbers(text: str) -> str:
    return _NUMBER.sub("_", text)


def _split_words(text: str) -> list[str]:
    """Split a text into its words and the white space between them. `Noise.varying` indexes this list."""
    return re.split(r"(\s+)", text)


def _varying_words(values: list[Json]) -> set[int] | None:
    if not all(isinstance(value, str) for value in values):
        return None
    texts = [_split_words(value) for value in values]
    if len(texts[0]) == 1 or any(len(words) != len(texts[0]) for words in texts):
        return None
    return {at for at, column in enumerate(zip(*texts, strict=True)) if len(set(column)) > 1}
