"""Detects whether one call changes what a read shows, apart from what changes by itself."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from mcproof.explore.noise import Noise, without_numbers
from mcproof.explore.state.explorer import Abandoned, Attempt, MadeCall
from mcproof.explore.state.operations import PlannedCall
from mcproof.explore.state.repro import with_repro
from mcproof.heuristics.volatility import records_calls
from mcproof.model.paths import EVERY, JsonPath, show_path
from mcproof.model.replies import payload
from mcproof.model.rule import Finding
from mcproof.model.text import fence
from mcproof.model.values import JsonObject
from mcproof.rules import reply_errors
from mcproof.schema.build import TOKEN

#: How often an effect must recur. Where other clients write too, a change falls in only the middle one of three
#: intervals once in seven times at most.
ROUNDS = 6


def _view(call: MadeCall) -> JsonObject:
    """Return a read's outcome and data, at the paths by which a suite would target them."""
    if not call.worked:
        return {"outcome": "refused"}
    path, data = payload(call.exchange.result)
    for key in reversed(path):
        data = {key: data}
    return {"outcome": "success", **data}


def _noise(*reads: MadeCall) -> Noise:
    return Noise(list(map(_view, reads)), of_state=True)


def _lines(call: MadeCall) -> dict[JsonPath, Counter[str]]:
    return _noise().leaves(_view(call))


def _changes(before: MadeCall, after: MadeCall) -> dict[JsonPath, str]:
    return dict(_noise().differences(_view(before), _view(after)))


def changes(before: MadeCall, after: MadeCall) -> set[JsonPath]:
    """Return the paths at which two replies to one read differ."""
    if before.worked and before.exchange.result == after.exchange.result:
        return set()
    return set(_changes(before, after))


def differ_only_in_numbers(before: MadeCall, after: MadeCall, paths: set[JsonPath]) -> bool:
    def shape(call: MadeCall) -> list[list[str]]:
        leaves = _lines(call)
        return [sorted(map(without_numbers, leaves.get(path, Counter()).elements())) for path in paths]

    return shape(before) == shape(after)


def copies_of(mark: str, call: MadeCall) -> int:
    leaves = _lines(call).values()
    return sum(text.lower().count(mark) for texts in leaves for text in texts.elements())


def _target_for(before: MadeCall, after: MadeCall, path: JsonPath) -> str:
    """Return a target that a suite can capture before the change and compare after it."""
    if any(path not in _lines(call) for call in (before, after)):
        path = tuple(takewhile(lambda step: step is not EVERY, path)) if EVERY in path else path[:-1] or path
    return show_path(takewhile(lambda step: not TOKEN.search(str(step)), path))


def can_watch(read: PlannedCall) -> bool:
    operation = read.operation
    return operation.is_free and not records_calls(operation.name.partition("{")[0], operation.description)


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
        return f"`{fence(show_path(self.plainest))}` {_changes(self.before, self.after)[self.plainest]}"

    def keep_what_agrees_with(self, earlier: "Effect") -> bool:
        """Keep the paths that changed both times, and return whether any did. Marks in a path differ each time."""
        earlier_paths = {TOKEN.sub("", str(path)) for path in earlier.paths}
        self.paths = {path for path in self.paths if TOKEN.sub("", str(path)) in earlier_paths}
        return bool(self.paths)

    def with_repro(self, finding: Finding) -> Finding:
        shown = (self.before, self.act, self.after)
        needed = {step for call in shown for step in call.step.lineage()}
        needed.update(self.setting.lineage() if self.setting else ())
        target = _target_for(self.before, self.after, self.plainest)
        checks: dict[MadeCall, JsonObject] = {
            self.before: {"capture": {"before": {"target": target}}},
            self.after: {"expect": [{"target": target, "matcher": {"exact": "${before}"}}]},
        }
        return with_repro(finding, (call for step, call in self.attempt.calls.items() if step in needed), checks)


async def effect_of(
    attempt: Attempt, act: PlannedCall, watch: PlannedCall, setting: PlannedCall | None = None
) -> Effect:
    """Make `act` between reads of `watch`, and return what it changed. Raises Abandoned."""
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
        paths -= {*_noise(first, before).varying, *_noise(after, last).varying}
    return Effect(attempt, before, done, after, paths, setting)


def _was_obstructed(call: MadeCall) -> bool:
    return bool(reply_errors.obstacle(call.exchange)) or (
        call.exchange.refused and reply_errors.blames_upstream(call.exchange)
    )
