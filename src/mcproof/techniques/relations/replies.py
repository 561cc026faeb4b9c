"""Compares replies exactly, but for what varies by itself."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import counts_calls, has_volatile_text, identifies_the_request, is_volatile
from mcproof.model.exchange import Exchange
from mcproof.model.lookup import parsed
from mcproof.model.paths import EVERY, Path, rewrite, show_path
from mcproof.model.values import Json, as_object, is_number, same
from mcproof.model.words import quote

_ABSENT = object()
_WORD = re.compile(r"(\s+)")
_STRUCTURE = ("type", "isError", "mimeType")


def view_of(exchange: Exchange) -> Json:
    """The reply as it is compared: JSON text is parsed, and the protocol's own members are left out."""
    if exchange.error is not None:
        return {"error": exchange.error}
    result = {key: value for key, value in as_object(exchange.result).items() if key not in ("_meta", "resultType")}
    return {"result": _parsed({"isError": False, **result}, 0)}


def _parsed(value: Json, depth: int) -> Json:
    value = parsed(value) if isinstance(value, str) and depth < 5 else value
    if isinstance(value, dict) and depth < 100:
        return {key: _parsed(item, depth + 1) for key, item in value.items()}
    return [_parsed(item, depth + 1) for item in value] if isinstance(value, list) and depth < 100 else value


def leaves_of(value: Json, path: Path = ()) -> dict[Path, Json]:
    if not isinstance(value, dict | list) or not value or len(path) > 100:
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in members for at, leaf in leaves_of(item, (*path, key)).items()}


def _contrast(where: str, first: Json, second: Json) -> str:
    shown = ["absent" if value is _ABSENT else quote(value) for value in (first, second)]
    return f"{where} is {shown[0]} in the first reply and {shown[1]} in the second"


class Noise:
    """What differs among the replies to identical calls, and what the user says to ignore."""

    def __init__(self, views: Sequence[Json], ignored: Sequence[Path] = (), root: str = "") -> None:
        """`root` is what to call the one member of each view, if not by its key."""
        self._ignored = ignored
        self._root = root
        self._samples = [leaves_of(view) for view in views]
        #: Each path that varies. For a text in which only some words do, their positions.
        self.varying: dict[Path, set[int] | None] = {}
        for path in dict.fromkeys(path for sample in self._samples for path in sample):
            values = self._values(path)
            if not self._is_ignored(path) and not all(same(value, values[0]) for value in values):
                self.varying[path] = _varying_words(values)

    def show(self, path: Path) -> str:
        return self._root + show_path(("_", *path[1:]))[1:] if self._root else show_path(path)

    def _values(self, path: Path) -> list[Json]:
        return [sample.get(path, _ABSENT) for sample in self._samples]

    def _is_ignored(self, path: Path) -> bool:
        return any(
            len(path) >= len(glob) and all(want in (EVERY, step) for want, step in zip(glob, path, strict=False))
            for glob in self._ignored
        )

    def _steady(self) -> Iterator[tuple[Path, Json]]:
        """The values that are left to compare."""
        for path, value in self._samples[0].items():
            if path[-1] in _STRUCTURE or self._is_ignored(path):
                continue
            if path not in self.varying or ((positions := self.varying[path]) and len(positions) < len(value.split())):
                yield path, value

    @property
    def is_everything(self) -> bool:
        """Whether nothing is left to compare, once the noise is left out."""
        return bool(self.varying or self._ignored) and next(self._steady(), None) is None

    def difference(self, left: Json, right: Json) -> str:
        """The first path at which two views differ beyond the noise, and how. Empty if there is none."""
        ours, theirs = leaves_of(left), leaves_of(right)
        for path in dict.fromkeys((*ours, *theirs)):
            pair = [ours.get(path, _ABSENT), theirs.get(path, _ABSENT)]
            if not (same(*pair) or self._is_ignored(path) or self._is_noise(path, pair)):
                return _contrast(self.show(path), *pair)
        return ""

    def blanked(self, view: Json) -> Json:
        """The view without the fields that are left out, which would only clutter a diff."""
        for path in (*self._ignored, *(path for path, positions in self.varying.items() if positions is None)):
            view = rewrite(view, path, lambda _: "(left out)")
        return view

    def _is_noise(self, path: Path, pair: list[Json]) -> bool:
        if path not in self.varying:
            return False
        positions, differing = self.varying[path], _varying_words(pair)
        return positions is None or (differing is not None and differing <= positions)

    def change_of_answer(self, sent: Json) -> tuple[int, str] | None:
        """Which reply first differs in the answer itself, and how. By-products of answering do not count.

        Times and ids are by-products. So is a lone counter beside data that holds still, and any lone field
        beside a list that does.
        """
        echoes = list(leaves_of(sent).values())
        data = [path for path, value in self._steady() if not any(same(value, echo) for echo in echoes)]
        has_list = any(isinstance(step, int) for path in data for step in _inside(path))
        for path, positions in self.varying.items():
            values, name = self._values(path), str(path[-1])
            if _is_incidental(name) or _looks_incidental(values, positions):
                continue
            lone = _inside(path) and all(isinstance(step, str) for step in _inside(path)) and positions is None
            counts = all(map(is_number, values)) and all(b - a == 1 for a, b in pairwise(values))
            if not (lone and data and (has_list or counts or counts_calls(name) or is_id(name) or is_a_cursor(name))):
                at = next(at for at, value in enumerate(values) if not same(value, values[0]))
                return at, _contrast(self.show(path), values[0], values[at])
        return None


def _inside(path: Path) -> Path:
    """The part of a path that lies in the tool's own data."""
    return path[4:] if path[1:2] == ("content",) else path[2:]


def _varying_words(values: list[Json]) -> set[int] | None:
    if not all(isinstance(value, str) for value in values):
        return None
    texts = [_WORD.split(value) for value in values]
    if len(texts[0]) == 1 or any(len(words) != len(texts[0]) for words in texts):
        return None
    return {at for at, column in enumerate(zip(*texts, strict=True)) if len(set(column)) > 1}


def _is_incidental(name: str) -> bool:
    return is_volatile(name) or identifies_the_request(name)


def _looks_incidental(values: list[Json], positions: set[int] | None) -> bool:
    if positions is None:
        return all((isinstance(v, str) or is_number(v)) and has_volatile_text(str(v)[:100]) for v in values)
    words = _WORD.split(values[0])
    return all(
        has_volatile_text("".join(words[at : at + 3])) or _is_incidental("".join(words[max(at - 4, 0) : at + 3]))
        for at in positions
    )
