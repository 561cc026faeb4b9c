"""Whether one call changes what a read shows, told apart from what changes by itself."""

from dataclasses import dataclass

from mcproof.heuristics.volatility import records_calls
from mcproof.model.paths import Path
from mcproof.model.rule import Finding
from mcproof.model.values import JsonObject
from mcproof.rules import signs
from mcproof.schema.build import TOKEN
from mcproof.techniques.state.actions import Step
from mcproof.techniques.state.lab import Abandoned, Call, Trial
from mcproof.techniques.state.snapshots import changes, described, target_for
from mcproof.techniques.state.stories import told

#: Where others write too, a change falls in just the middle of three spans once in seven times at most.
ROUNDS = 6


def can_watch(read: Step) -> bool:
    action = read.action
    return action.is_free and not records_calls(action.name.partition("{")[0], action.description)


@dataclass
class Effect:
    trial: Trial
    before: Call
    act: Call
    after: Call
    #: Where the read changed with the call, and neither just before nor just after it.
    paths: set[Path]
    #: The write that came first, which a read of a whole list does not name as its parent.
    setting: Step | None

    @property
    def plainest(self) -> Path:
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
        checks: dict[Call, JsonObject] = {
            self.before: {"capture": {"before": {"target": target}}},
            self.after: {"expect": [{"target": target, "matcher": {"exact": "${before}"}}]},
        }
        return told(finding, (call for step, call in self.trial.calls.items() if step in needed), checks)


async def effect_of(trial: Trial, act: Step, watch: Step, setting: Step | None = None) -> Effect:
    """Raises Abandoned."""
    for earlier in act.lineage()[:-1]:
        await trial.make(earlier)
    first, before = await trial.do(watch.sibling()), await trial.do(watch.sibling())
    done = await trial.do(act)
    after = await trial.do(watch.sibling())
    paths = changes(before, after)
    if paths:
        # A clock gets as long to move without the call as it had with it.
        await trial.lab.pause(done.exchange.elapsed)
        last = await trial.do(watch.sibling())
        if any(call.exchange.reply is None or _was_obstructed(call) for call in (first, before, after, last)):
            raise Abandoned("a read was not answered")
        paths -= changes(first, before) | changes(after, last)
    return Effect(trial, before, done, after, paths, setting)


def _was_obstructed(call: Call) -> bool:
    return bool(signs.obstacle(call.exchange)) or (call.exchange.refused and signs.blames_upstream(call.exchange))
