"""Compares what two reads show, less what a server may change without anybody asking."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import TypeAlias

from mcproof.heuristics.volatility import counts_calls, records_calls, without_volatile_text
from mcproof.model.paths import EVERY, Path, show_path
from mcproof.model.values import Json, is_number
from mcproof.model.words import fence, quote
from mcproof.schema.build import TOKEN
from mcproof.techniques.state.facts import body_of
from mcproof.techniques.state.lab import Call

#: The values at each place, with indexes blurred, since the order of a list is seldom promised.
Snapshot: TypeAlias = dict[Path, Counter[str]]

_NUMBER = re.compile(r"(?<![\w-])-?\d+(?:\.\d+)?(?![\w-])")
_MOST_LEAVES = 20_000


def snapshot_of(call: Call) -> Snapshot:
    if not call.worked:
        return {("outcome",): Counter(["refused"])}
    found: Snapshot = {("outcome",): Counter(["success"])}
    root, body = body_of(call.exchange)
    for _, (path, value) in zip(range(_MOST_LEAVES), _leaves(body, root, ""), strict=False):
        found.setdefault(path, Counter())[value] += 1
    return found


def _leaves(value: Json, path: Path, name: str) -> Iterator[tuple[Path, str]]:
    if len(path) > 20:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            if not records_calls(key):
                yield from _leaves(item, (*path, key), f"{name} {key}")
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, (*path, EVERY), name)
    elif isinstance(value, str):
        for line in without_volatile_text(value).splitlines():
            if not records_calls(line.partition(":")[0][:60] if ":" in line else ""):
                is_a_tally = records_calls(line[:200]) or counts_calls(line[:200])
                yield path, _NUMBER.sub("_", line) if is_a_tally else line
    elif not (is_number(value) and (abs(value) > 1e9 or counts_calls(name))):
        yield path, repr(value)


def changes(before: Call, after: Call) -> set[Path]:
    """The places at which two replies to one read differ."""
    if before.worked and before.exchange.result == after.exchange.result:
        return set()
    old, new = snapshot_of(before), snapshot_of(after)
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def differ_only_in_numbers(before: Call, after: Call, paths: set[Path]) -> bool:
    def shape(call: Call) -> list[list[str]]:
        found = snapshot_of(call)
        return [sorted(_NUMBER.sub("_", value) for value in found.get(path, Counter()).elements()) for path in paths]

    return shape(before) == shape(after)


def copies_of(mark: str, call: Call) -> int:
    return sum(
        value.lower().count(mark) * times for leaves in snapshot_of(call).values() for value, times in leaves.items()
    )


def described(before: Call, after: Call, path: Path) -> str:
    old, new = (snapshot_of(call).get(path, Counter()) for call in (before, after))
    lost, gained = (next(iter(more), None) for more in (old - new, new - old))
    where = f"`{fence(show_path(path))}`"
    if lost is not None and gained is not None:
        return f"{where} went from {fence(lost)} to {fence(gained)}"
    return f"{where} lost {quote(lost)}" if gained is None else f"{where} gained {quote(gained)}"


def target_for(before: Call, after: Call, path: Path) -> str:
    """What a suite can capture before the change and compare after it."""
    if path not in snapshot_of(before) or path not in snapshot_of(after):
        path = tuple(takewhile(lambda step: step is not EVERY, path)) if EVERY in path else path[:-1] or path
    return show_path(takewhile(lambda step: not TOKEN.search(str(step)), path))
