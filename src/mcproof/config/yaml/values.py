"""JSON values that remember where they were written, and YAML 1.2's rules for plain scalars."""

import re
from collections.abc import Iterable, Mapping

from mcproof.model.source import Place
from mcproof.model.values import Json

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER_STARTS = "0123456789-+."
#: The types whose spelling is kept.
SPELT = frozenset((int, float, bool))
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]{1,1000}|0o[0-7]{1,1000}")


class Map(dict[str, Json]):
    __slots__ = ("key_positions", "places", "spellings")

    places: dict[str, Place]
    #: How each number or boolean was written, for where text is wanted: `1.10` is not `1.1`.
    spellings: dict[str, str]
    #: The line and the column of each key. Only a mistake needs them as a Place.
    key_positions: dict[str, tuple[int, int]]

    @classmethod
    def at(cls, place: Place, members: Mapping[str, Json]) -> "Map":
        """As if all of it had been written at one place."""
        whole = cls(members)
        whole.places, whole.spellings, whole.key_positions = dict.fromkeys(members, place), {}, {}
        return whole

    def only(self, keys: Iterable[str]) -> "Map":
        part = Map({key: self[key] for key in keys})
        part.places, part.spellings, part.key_positions = self.places, self.spellings, self.key_positions
        return part

    def key_place(self, key: str) -> Place:
        place = self.places[key]
        return Place(place.source, *self.key_positions.get(key, place[1:]))


class List(list[Json]):
    __slots__ = ("places", "spellings")

    places: list[Place]
    spellings: dict[int, str]

    @classmethod
    def at(cls, place: Place, items: Iterable[Json]) -> "List":
        whole = cls(items)
        whole.places, whole.spellings = [place] * len(whole), {}
        return whole


def empty_map() -> Map:
    """For a reader to fill in. An `__init__` would take twice as long."""
    members = Map()
    members.places, members.key_positions, members.spellings = {}, {}, {}
    return members


def empty_list() -> List:
    items = List()
    items.places, items.spellings = [], {}
    return items


def plain_scalar(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in _NUMBER_STARTS:
        if _INTEGER.fullmatch(text):
            return int(text)
        if _OTHER_BASE.fullmatch(text):
            return int(text, 0)
        # JSON has no infinity, so `1e999` and `.inf` stay text.
        if _FLOAT.fullmatch(text) and abs(float(text)) != float("inf"):
            return float(text)
    return text
