"""Compares replies and the items that they list, but for what varies by itself."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Target
from mcproof.explore.relations.variants import Unexercised
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import counts_calls, has_volatile_text, identifies_the_request, is_volatile
from mcproof.model.exchange import Exchange
from mcproof.model.paths import EVERY, JsonPath, Missing, parsed, rewrite, show_path
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_list, as_object, is_number, same

# Compares replies exactly, but for what varies by itself.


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


def leaves_of(value: Json, path: JsonPath = ()) -> dict[JsonPath, Json]:
    if not isinstance(value, dict | list) or not value or len(path) > 100:
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in members for at, leaf in leaves_of(item, (*path, key)).items()}


def _contrast(where: str, first: Json, second: Json) -> str:
    shown = ["absent" if value is _ABSENT else quote(value) for value in (first, second)]
    return f"{where} is {shown[0]} in the first reply and {shown[1]} in the second"


class Noise:
    """What differs among the replies to identical calls, and what the user says to ignore."""

    def __init__(self, views: Sequence[Json], ignored: Sequence[JsonPath] = (), root: str = "") -> None:
        """`root` is what to call the one member of each view, if not by its key."""
        self._ignored = ignored
        self._root = root
        self._samples = [leaves_of(view) for view in views]
        #: Each path that varies. For a text in which only some words do, their positions.
        self.varying: dict[JsonPath, set[int] | None] = {}
        for path in dict.fromkeys(path for sample in self._samples for path in sample):
            values = self._values(path)
            if not self._is_ignored(path) and not all(same(value, values[0]) for value in values):
                self.varying[path] = _varying_words(values)

    def show(self, path: JsonPath) -> str:
        return self._root + show_path(("_", *path[1:]))[1:] if self._root else show_path(path)

    def _values(self, path: JsonPath) -> list[Json]:
        return [sample.get(path, _ABSENT) for sample in self._samples]

    def _is_ignored(self, path: JsonPath) -> bool:
        return any(
            len(path) >= len(glob) and all(want in (EVERY, step) for want, step in zip(glob, path, strict=False))
            for glob in self._ignored
        )

    def _steady(self) -> Iterator[tuple[JsonPath, Json]]:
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

    def _is_noise(self, path: JsonPath, pair: list[Json]) -> bool:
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


def _inside(path: JsonPath) -> JsonPath:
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


# Finds what a reply lists, and whether one list lies within another.


# "Found 3 books:" and "No matches" speak of the items, and are none.
_CAPTION = re.compile(
    r":\s*$|^\W*(?:found|showing|total|no|none|nothing)\b|^\W*\d+ (?:\w+ found|result|match|item)", re.IGNORECASE
)


def items_of(exchange: Exchange, target: Target | None, ignored: Sequence[JsonPath]) -> list[Json]:
    """Raises Unexercised."""
    if not exchange.succeeded:
        raise Unexercised(f"the call with {quote(exchange.params.get('arguments'))} was refused")
    view = view_of(exchange)
    for path in ignored:
        view = rewrite(view, path, lambda _: None)
    result = as_object(as_object(view).get("result"))
    texts = [as_object(block).get("text") for block in as_list(result.get("content"))]
    if target is None:
        items = _first_list(result, texts)
    else:
        facts = {**facts_of_exchange(exchange), "result": lambda: result}
        if data := [text for text in texts if isinstance(text, dict | list)]:
            facts["json"] = lambda: data[0]
        try:
            items = target.find(facts)
        except Missing as missing:
            raise Unexercised(str(missing)) from None
    if not isinstance(items := parsed(items) if isinstance(items, str) else items, list):
        raise Unexercised("the result has no list; say where it is with `items`")
    return items


def _first_list(result: JsonObject, texts: list[Json]) -> Json:
    """The first array in a result's data, or else its lines, or else its blocks."""
    level = [result.get("structuredContent"), *(texts if len(texts) == 1 else ())]
    while level:
        if arrays := [value for value in level if isinstance(value, list)]:
            return arrays[0]
        level = [item for value in level for item in as_object(value).values()]
    if texts and all(isinstance(text, str) for text in texts):
        lines = texts[0].splitlines() if len(texts) == 1 else texts
        return [line for line in lines if line.strip() and not _CAPTION.search(line)]
    return None if result.get("structuredContent") or len(texts) == 1 else result.get("content")


def stranger(some: list[Json], lists: Sequence[list[Json]]) -> tuple[int | None, list[JsonPath]]:
    """The index of an item that is in none of the lists, and the paths in an item that were left out.

    The lists are the answers to identical calls, and are equally long.
    """
    steady = [item for item in lists[0] if all(_is_among(item, other) for other in lists[1:])]
    # Those that changed are taken to have kept their order.
    rest = [[item for item in items if not _is_among(item, steady)] for items in lists]
    changing = [(forms[0], Noise([{"item": form} for form in forms])) for forms in zip(*rest, strict=False)]
    left_out = [path for _, noise in changing for path in noise.varying]
    for index, item in enumerate(some):
        if _is_among(item, steady):
            continue
        if any(noise.is_everything for _, noise in changing):
            raise Unexercised("whole items vary by themselves")
        if all(noise.difference({"item": form}, {"item": item}) for form, noise in changing):
            return index, left_out
    return None, left_out


def _is_among(item: Json, items: list[Json]) -> bool:
    # `in` is much the faster, but takes 1 for true.
    return item in items and any(same(item, other) for other in items)
