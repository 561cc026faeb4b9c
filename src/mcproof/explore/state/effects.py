"""Whether one call changes what a read shows, apart from what changes by itself."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeAlias

from mcproof.explore.state.actions import PlannedCall
from mcproof.explore.state.explorer import Abandoned, Attempt, MadeCall, told
from mcproof.heuristics.volatility import counts_calls, records_calls, without_volatile_text
from mcproof.model.paths import EVERY, JsonPath, show_path
from mcproof.model.replies import payload
from mcproof.model.rule import Finding
from mcproof.model.text import fence, quote
from mcproof.model.values import Json, JsonObject, is_number
from mcproof.rules import reply_errors
from mcproof.schema.build import TOKEN

# Compares what two reads show, less what a server may change without anybody asking.


#: The values at each place, with indexes blurred, since the order of a list is seldom promised.
Snapshot: TypeAlias = dict[JsonPath, Counter[str]]

_NUMBER = re.compile(r"(?<![\w-])-?\d+(?:\.\d+)?(?![\w-])")
_MOST_LEAVES = 20_000


def snapshot_of(call: MadeCall) -> Snapshot:
    if not call.worked:
        return {("outcome",): Counter(["refused"])}
    found: Snapshot = {("outcome",): Counter(["success"])}
    root, body = payload(call.exchange.result)
    for _, (path, value) in zip(range(_MOST_LEAVES), _leaves(body, root, ""), strict=False):
        found.setdefault(path, Counter())[value] += 1
    return found


def _leaves(value: Json, path: JsonPath, name: str) -> Iterator[tuple[JsonPath, str]]:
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


def changes(before: MadeCall, after: MadeCall) -> set[JsonPath]:
    """The places at which two replies to one read differ."""
    if before.worked and before.exchange.result == after.exchange.result:
        return set()
    old, new = snapshot_of(before), snapshot_of(after)
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def differ_only_in_numbers(before: MadeCall, after: MadeCall, paths: set[JsonPath]) -> bool:
    def shape(call: MadeCall) -> list[list[str]]:
        found = snapshot_of(call)
        return [sorted(_NUMBER.sub("_", value) for value in found.get(path, Counter()).elements()) for path in paths]

    return shape(before) == shape(after)


def copies_of(mark: str, call: MadeCall) -> int:
    return sum(
        value.lower().count(mark) * times for leaves in snapshot_of(call).values() for value, times in leaves.items()
    )


def described(before: MadeCall, after: MadeCall, path: JsonPath) -> str:
    old, new = (snapshot_of(call).get(path, Counter()) for call in (before, after))
    lost, gained = (next(iter(more), None) for more in (old - new, new - old))
    where = f"`{fence(show_path(path))}`"
    if lost is not None and gained is not None:
        return f"{where} went from {fence(lost)} to {fence(gained)}"
    return f"{where} lost {quote(lost)}" if gained is None else f"{where} gained {quote(gained)}"


def target_for(before: MadeCall, after: MadeCall, path: JsonPath) -> str:
    """What a suite can capture before the change and compare after it."""
    if path not in snapshot_of(before) or path not in snapshot_of(after):
        path = tuple(takewhile(lambda step: step is not EVERY, path)) if EVERY in path else path[:-1] or path
    return show_path(takewhile(lambda step: not TOKEN.search(str(step)), path))


# Whether one call changes what a read shows, told apart from what changes by itself.


#: Where others write too, a change falls in just the middle of three spans once in seven times at most.
ROUNDS = 6


def can_watch(read: PlannedCall) -> bool:
    action = read.action
    return action.is_free and not records_calls(action.name.partition("{")[0], action.description)


@dataclass
class Effect:
    attempt: Attempt
    before: MadeCall
    act: MadeCall
    after: MadeCall
    #: Where the read changed with the call, and neither just before nor just after it.
    paths: set[JsonPath]
    #: The write that came first, which a read of a whole list does not name as its parent.
    setting: PlannedCall | None

    @property
    def plainest(self) -> JsonPath:
        return min(self.paths, key=lambda path: (len(path), str(path)))

    @property
    def description(self) -> str:
        return described(self.before, self.after, self.plainest)

    def keep_what_agrees_with(self, earlier: "Effect") -> bool:
        """Whether any is left. A path may hold the name of a thing, which is another each time."""
        known = {TOKEN.sub("", str(path)) for path in earlier.paths}
        self.paths = {path for path in self.paths if TOKEN.sub("", str(path)) in known}
        return bool(self.paths)

    def told(self, finding: Finding) -> Finding:
        shown = (self.before, self.act, self.after)
        needed = {step for call in shown for step in call.step.lineage()}
        needed.update(self.setting.lineage() if self.setting else ())
        target = target_for(self.before, self.after, self.plainest)
        checks: dict[MadeCall, JsonObject] = {
            self.before: {"capture": {"before": {"target": target}}},
            self.after: {"expect": [{"target": target, "matcher": {"exact": "${before}"}}]},
        }
        return told(finding, (call for step, call in self.attempt.calls.items() if step in needed), checks)


async def effect_of(
    attempt: Attempt, act: PlannedCall, watch: PlannedCall, setting: PlannedCall | None = None
) -> Effect:
    """Raises Abandoned."""
    for earlier in act.lineage()[:-1]:
        await attempt.make(earlier)
    first, before = await attempt.do(watch.sibling()), await attempt.do(watch.sibling())
    done = await attempt.do(act)
    after = await attempt.do(watch.sibling())
    paths = changes(before, after)
    if paths:
        # A clock gets as long to move without the call as it had with it.
        await attempt.explorer.pause(done.exchange.elapsed)
        last = await attempt.do(watch.sibling())
        if any(call.exchange.reply is None or _was_obstructed(call) for call in (first, before, after, last)):
            raise Abandoned("a read was not answered")
        paths -= changes(first, before) | changes(after, last)
    return Effect(attempt, before, done, after, paths, setting)


def _was_obstructed(call: MadeCall) -> bool:
    return bool(reply_errors.obstacle(call.exchange)) or (
        call.exchange.refused and reply_errors.blames_upstream(call.exchange)
    )
