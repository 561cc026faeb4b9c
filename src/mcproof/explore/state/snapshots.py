"""What a server's reads show at one moment: our marks and the records that hold them, and how two reads differ."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mcproof.explore.explorer.calls import MadeCall
from mcproof.explore.explorer.known_values import marks_in
from mcproof.explore.explorer.operations import PlannedCall
from mcproof.explore.noise import Noise
from mcproof.heuristics.parameters import is_a_search
from mcproof.heuristics.volatility import records_calls
from mcproof.heuristics.words import words_of
from mcproof.model.paths import JsonPath
from mcproof.model.replies import payload
from mcproof.model.values import Json, JsonObject

#: A line of prose such as `- **Due date:** tomorrow`.
_LABELLED_LINE = re.compile(r"^[^\w\n]{0,8}(\w[\w ]{0,30})[*_]*:[*_ ]*+((?:.*[^ \n])?) *$", re.MULTILINE)


class ShownField(NamedTuple):
    read: MadeCall
    #: The target by which a suite reaches it. None in prose, and in a list, where its index would vary.
    path: JsonPath | None
    value: Json


@dataclass
class StateSnapshot:
    #: By the planned read, which two snapshots of one trial have in common.
    reads: dict[PlannedCall, MadeCall]

    @property
    def shown(self) -> set[str]:
        return {mark for read in self.reads.values() for mark in read.shown}

    def showing(self, marks: set[str]) -> list[MadeCall]:
        """Return the reads that show any of the marks, those by a key first."""
        return sorted((read for read in self.reads.values() if read.shown & marks), key=lambda r: not is_by_key(r))

    def fields(self, words: tuple[str, ...], marks: set[str]) -> dict[PlannedCall, ShownField]:
        """Return the field of this name in each read's record of the thing that has the marks."""
        found = {}
        for planned, read in self.reads.items():
            path, record = record_in(read, marks)
            for inner, value in _member(record, words):
                is_fixed = path is not None and not any(isinstance(step, int) for step in path)
                found[planned] = ShownField(read, (*path, *inner) if path and is_fixed else None, value)
        return found


def is_by_key(read: MadeCall) -> bool:
    return bool(read.fed) and not any(is_a_search(name) for name, _, _ in read.fed)


def is_empty(value: Json) -> bool:
    return value is None or value in ("", [], {})


def record_in(read: MadeCall, marks: set[str]) -> tuple[JsonPath | None, JsonObject]:
    """Return the innermost item of a list that holds all of the marks which the reply has, or else the whole reply."""
    path, value = payload(read.exchange.result)
    if not read.worked or marks.isdisjoint(marks_in(value)):
        return None, {}
    if isinstance(value, str):
        lines = _LABELLED_LINE.findall(value[:20_000])
        labels = [label for label, _ in lines]
        # A label that comes twice belongs to a list of several things.
        return None, dict(lines) if is_by_key(read) and len(set(labels)) == len(labels) else {}
    found = path, value if isinstance(value, dict) else {}
    while len(holders := list(_holding(value, marks))) == 1:
        path, value = (*path, holders[0]), value[holders[0]]
        if isinstance(holders[0], int) and isinstance(value, dict):
            found = path, value
    return found


def is_in_a_list(read: MadeCall, mark: str) -> bool:
    value = payload(read.exchange.result).value
    while isinstance(value, dict) and (holders := list(_holding(value, {mark}))):
        value = value[holders[0]]
    return isinstance(value, list)


def _holding(value: Json, marks: set[str]) -> Iterator[str | int]:
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return (key for key, item in members if not marks.isdisjoint(marks_in(item)))


def _member(record: JsonObject, words: tuple[str, ...]) -> list[tuple[JsonPath, Json]]:
    """Return the outermost member of this name, if there is just one."""
    level: list[tuple[JsonPath, Json]] = [((), record)]
    while level := [((*at, key), item) for at, each in level if isinstance(each, dict) for key, item in each.items()]:
        if found := [(at, item) for at, item in level if words_of(str(at[-1])) == words]:
            return found if len(found) == 1 else []
    return []


def _view(call: MadeCall) -> JsonObject:
    """Return a read's outcome and data, at the paths by which a suite would target them."""
    if not call.worked:
        return {"outcome": "refused"}
    path, data = payload(call.exchange.result)
    for key in reversed(path):
        data = {key: data}
    return {"outcome": "success", **data}


def noise_of(*reads: MadeCall) -> Noise:
    return Noise(list(map(_view, reads)), of_state=True)


def lines_of(call: MadeCall) -> dict[JsonPath, Counter[str]]:
    return noise_of().leaves(_view(call))


def described_changes(before: MadeCall, after: MadeCall) -> dict[JsonPath, str]:
    return dict(noise_of().differences(_view(before), _view(after)))


def changes(before: MadeCall, after: MadeCall) -> set[JsonPath]:
    """Return the paths at which two replies to one read differ."""
    if before.worked and before.exchange.result == after.exchange.result:
        return set()
    return set(described_changes(before, after))


def can_watch(read: PlannedCall, write: PlannedCall | None = None) -> bool:
    """Whether the read is free, and is no record of calls. After `create_event`, a list of events is none."""
    operation = read.operation
    written = {word for step in write.lineage() for word in words_of(step.operation.name)} if write else set()
    name, description = (
        " ".join(word for word in words_of(text) if word not in written)
        for text in (operation.name.partition("{")[0], operation.description[:100])
    )
    return operation.is_free and not records_calls(name, description)
