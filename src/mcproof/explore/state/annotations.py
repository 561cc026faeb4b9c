"""`state.idempotent` and `state.read-only`: a tool does what its annotations say.

Both detect whether one call changes what a read shows, apart from what changes by itself.
"""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from itertools import takewhile

from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.explorer.expectations import expecting, in_order
from mcproof.explore.explorer.graph import Recipe, ToolGraph, aimed_at
from mcproof.explore.explorer.operations import PlannedCall
from mcproof.explore.explorer.reproduction import with_repro
from mcproof.explore.noise import without_numbers
from mcproof.explore.state.snapshots import can_watch, changes, described_changes, lines_of, noise_of
from mcproof.heuristics.parameters import is_id
from mcproof.heuristics.tools import is_about_the_server
from mcproof.heuristics.words import words_of
from mcproof.model.paths import EVERY, JsonPath, show_path
from mcproof.model.replies import texts_of
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import fence
from mcproof.model.values import JsonObject, as_object
from mcproof.rules import reply_errors
from mcproof.rules.state import IDEMPOTENT, READ_ONLY
from mcproof.schema.build import TOKEN

#: How often an effect must recur. Where other clients write too, a change falls in only the middle one of three
#: intervals once in seven times at most.
ROUNDS = 6
_MOST_READS = 4


def differ_only_in_numbers(before: MadeCall, after: MadeCall, paths: set[JsonPath]) -> bool:
    def shape(call: MadeCall) -> list[list[str]]:
        leaves = lines_of(call)
        return [sorted(map(without_numbers, leaves.get(path, Counter()).elements())) for path in paths]

    return shape(before) == shape(after)


def copies_of(mark: str, call: MadeCall) -> int:
    leaves = lines_of(call).values()
    return sum(text.lower().count(mark) for texts in leaves for text in texts.elements())


def _target_for(before: MadeCall, after: MadeCall, path: JsonPath) -> str:
    """Return a target that a suite can capture before the change and compare after it."""
    if any(path not in lines_of(call) for call in (before, after)):
        path = tuple(takewhile(lambda step: step is not EVERY, path)) if EVERY in path else path[:-1] or path
    return show_path(takewhile(lambda step: not TOKEN.search(str(step)), path))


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
        return f"`{fence(show_path(self.plainest))}` {described_changes(self.before, self.after)[self.plainest]}"

    def keep_what_agrees_with(self, earlier: "Effect") -> bool:
        """Keep the paths that changed both times, and return whether any did. Marks in a path differ each time."""
        earlier_paths = {TOKEN.sub("", str(path)) for path in earlier.paths}
        self.paths = {path for path in self.paths if TOKEN.sub("", str(path)) in earlier_paths}
        return bool(self.paths)

    def with_repro(self, finding: Finding) -> Finding:
        steps = filter(None, (self.before.step, self.act.step, self.after.step, self.setting))
        target = _target_for(self.before, self.after, self.plainest)
        checks: dict[MadeCall, JsonObject] = {
            self.before: {"capture": {"before": {"target": target}}},
            self.after: expecting(target, {"exact": "${before}"}),
        }
        return with_repro(finding, self.attempt.leading_to(steps), checks)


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
        await attempt.explorer.pause(min(done.exchange.elapsed, attempt.explorer.client.timeout_for(done.exchange)))
        last = await attempt.do(watch.sibling())
        if any(call.exchange.reply is None or _was_obstructed(call) for call in (first, before, after, last)):
            raise Abandoned("a read was not answered")
        paths -= {*noise_of(first, before).varying, *noise_of(after, last).varying}
    return Effect(attempt, before, done, after, paths, setting)


def _was_obstructed(call: MadeCall) -> bool:
    return bool(reply_errors.obstacle(call.exchange)) or (
        call.exchange.refused and reply_errors.blames_upstream(call.exchange)
    )


async def repeats(graph: ToolGraph, write: Recipe) -> AsyncIterator[Finding]:
    """Check `state.idempotent`: a read that shows a call's effect shows no more of it after a repeat."""
    reads = [read for read in dict.fromkeys((*write.views, *write.reads)) if can_watch(read)]
    for read in reads[:_MOST_READS]:
        effect = await _repeat(graph.explorer, write, read)
        if effect is None or (effect.paths and await _counts_other_calls(graph, effect)):
            continue
        if not effect.paths:
            yield IDEMPOTENT.held
        elif effect := await _confirm_second_effect(graph.explorer, write, read, effect):
            yield _judge(effect)
            return


async def _confirm_second_effect(explorer: Explorer, write: Recipe, read: PlannedCall, effect: Effect) -> Effect | None:
    for round in range(1, ROUNDS):
        if round == ROUNDS - 1:
            await explorer.restart()
        again = await _repeat(explorer, write, read)
        if again is None or not again.keep_what_agrees_with(effect):
            return None
        effect = again
    return effect


async def _counts_other_calls(graph: ToolGraph, effect: Effect) -> bool:
    """Whether all that moved is a number which other tools move too."""
    watch, own = effect.after.step, {effect.act.step.operation, effect.after.step.operation}
    if watch.parents or not differ_only_in_numbers(effect.before, effect.after, effect.paths):
        return False
    others = [call.step for call in graph.reads][:_MOST_READS] + [write.step for write in graph.writes][:_MOST_READS]
    for other in (step for step in others if step.operation not in own):
        if (await effect_of(Attempt(graph.explorer), other.afresh(), watch)).paths >= effect.paths:
            return True
    return False


async def _repeat(explorer: Explorer, write: Recipe, read: PlannedCall) -> Effect | None:
    """Return a repeat's effect on the read. None if the first call showed no effect, which may only be late."""
    attempt, step = Attempt(explorer), write.step.afresh()
    for parent in step.parents:
        await attempt.make(parent)
    # An entity cannot be read before it is created.
    can_come_first = read not in write.views and (step.parents or not read.parents)
    earlier = await attempt.do(aimed_at(read, step.parents[0] if step.parents else step)) if can_come_first else None
    first = await attempt.make(step)
    now = await attempt.do(aimed_at(read, step))
    if earlier is None and not now.shown & first.marks:
        return None
    if earlier is not None and (earlier.arguments != now.arguments or not changes(earlier, now)):
        return None
    effect = await effect_of(attempt, step.repeated(), aimed_at(read, step))
    if effect.paths:
        # A member such as `previous` changes with the first repeat, and with no other.
        effect.keep_what_agrees_with(await effect_of(attempt, step.repeated(), aimed_at(read, step)))
    # Replacing a row may give it a new id.
    effect.paths = {path for path in effect.paths if not is_id(str(path[-1]))}
    return effect


def _judge(effect: Effect) -> Finding:
    name, read, exchange = (
        effect.act.step.operation.name,
        fence(effect.after.step.operation.name),
        effect.after.exchange,
    )
    for mark in sorted(effect.act.marks):
        if 0 < copies_of(mark, effect.before) < copies_of(mark, effect.after):
            message = f"it is marked idempotent, but after a repeat {read} shows another copy of what it wrote"
            finding = IDEMPOTENT.broken(message, exchange, subject=name, cause="copy")
            copies = "\n".join(texts_of(as_object(effect.before.exchange.result))).lower().count(mark)
            if not copies:
                return effect.with_repro(finding)
            too_many = "(?is)" + in_order(mark, times=copies + 1)
            check = expecting("text", {"not": {"regex": too_many}})
            calls = [*(effect.attempt.calls[step] for step in effect.act.step.lineage()), effect.after]
            return with_repro(finding, calls, {effect.after: check})
    message = f"it is marked idempotent, but a repeat changes what {read} shows: {effect.description}"
    return effect.with_repro(IDEMPOTENT.broken(message, exchange, subject=name, cause="change", at_most=Verdict.WARN))


@dataclass
class _ReadSet:
    """Reads to check against each other, and the write that creates the entity which they read, if any."""

    explorer: Explorer
    reads: list[PlannedCall]
    write: PlannedCall | None = None

    def set_up(self) -> tuple[PlannedCall | None, Callable[[PlannedCall], PlannedCall]]:
        """Plan a new entity, since a call may change each only once. Also return a function that aims a read at it."""
        if self.write is None:
            return None, PlannedCall.sibling
        write = self.write.afresh()
        return write, lambda read: aimed_at(read, write)

    async def effect(self, act: PlannedCall, watch: PlannedCall) -> Effect:
        attempt, (write, aim) = Attempt(self.explorer), self.set_up()
        if write is not None:
            await attempt.make(write)
        effect = await effect_of(attempt, aim(act), aim(watch), setting=write)
        # A count of this tool's calls is kept under its name.
        effect.paths = {path for path in effect.paths if words_of(act.operation.name) not in map(_words_of, path)}
        return effect


def _words_of(step: object) -> tuple[str, ...]:
    return words_of(step) if isinstance(step, str) else ()


def _is_marked(read: PlannedCall) -> bool:
    return read.operation.tool.hint("readOnlyHint") is True


async def as_found(graph: ToolGraph) -> AsyncIterator[Finding]:
    """Check `state.read-only` on the data that the server already holds. The graph's reads are the baseline."""
    if not any(_is_marked(PlannedCall(operation)) for operation in graph.readers):
        yield READ_ONLY.skipped("no tool that may be called is marked read-only")
        return
    yield READ_ONLY.skipped("no other tool that may be swept, and no resource, shows the server's state")
    watched = [call for call in graph.reads if can_watch(call.step)]
    learnt = {call.step.operation for call in graph.reads}
    others = [
        step for operation in graph.readers if operation not in learnt and _is_marked(step := PlannedCall(operation))
    ]
    read_set = _ReadSet(graph.explorer, [*(call.step for call in graph.reads), *others])
    if watched:
        attempt, called = Attempt(graph.explorer), [call.step for call in graph.reads]
        for step in others:
            with contextlib.suppress(Abandoned):
                called.append((await attempt.do(step)).step)
        # The calls that came before a read in the baseline have to come after it too.
        for call in graph.reads:
            with contextlib.suppress(Abandoned):
                await attempt.do(call.step.sibling())
        async for finding in _read_again(
            read_set, attempt, {call.step: call for call in watched}, PlannedCall.sibling, called
        ):
            yield finding


async def of_new_entities(explorer: Explorer, write: Recipe) -> AsyncIterator[Finding]:
    """Check `state.read-only` on an entity that this run creates."""
    read_set = _ReadSet(explorer, write.reads, write.step)
    if len(read_set.reads) < 2 or not any(map(_is_marked, read_set.reads)):
        return
    # A change that a call makes only once shows only to the reads that came before it.
    for order in (read_set.reads, read_set.reads[::-1]):
        attempt, (made, aim) = Attempt(explorer), read_set.set_up()
        assert made is not None
        await attempt.make(made)
        first = {read: await attempt.do(aim(read)) for read in order}
        watched = {read: call for read, call in first.items() if can_watch(read)}
        async for finding in _read_again(read_set, attempt, watched, aim, order):
            yield finding
            if finding.verdict.is_fail_or_warn:
                return


async def _read_again(
    read_set: _ReadSet,
    attempt: Attempt,
    first: dict[PlannedCall, MadeCall],
    aim: Callable[[PlannedCall], PlannedCall],
    called: list[PlannedCall],
) -> AsyncIterator[Finding]:
    """Repeat each read, and search for a cause only where its reply changed."""
    moved: list[PlannedCall] = []
    for watch, earlier in first.items():
        if not any(_is_marked(read) and read.operation is not watch.operation for read in called):
            continue
        later = await attempt.do(aim(watch))
        paths = changes(earlier, later)
        if not paths:
            yield READ_ONLY.held
        elif paths - changes(later, await attempt.do(aim(watch))):
            moved.append(watch)
    for watch in moved:
        async for finding in _attribute(read_set, watch):
            yield finding


async def _attribute(read_set: _ReadSet, watch: PlannedCall) -> AsyncIterator[Finding]:
    suspects = [read for read in read_set.reads if read.operation is not watch.operation and read.operation.is_tool]
    effects, restarts = await _effects(read_set, suspects, watch), False
    if not effects and read_set.write is None and read_set.explorer.client.session.transport is Transport.STDIO:
        # What was there may have changed for good, as mail does that is marked as read.
        await read_set.explorer.restart()
        effects, restarts = await _effects(read_set, [read for read in suspects if read.parents], watch), True
    for act, effect in effects.items():
        if differ_only_in_numbers(effect.before, effect.after, effect.paths):
            rivals = [other for read, other in effects.items() if read.operation is not act.operation]
            if any(other.paths & effect.paths for other in rivals):
                continue
            is_alone = not watch.operation.is_tool and len({read.operation for read in suspects}) < 2
            if is_alone or is_about_the_server(watch.operation.name):
                why = f"{effect.description} in {fence(watch.operation.name)}, which may only count calls"
                yield READ_ONLY.undecided(why, subject=act.operation.name)
                continue
        if _is_marked(act) and (finding := await _confirm(read_set, act, watch, effect, restarts)):
            yield finding


async def _effects(read_set: _ReadSet, suspects: list[PlannedCall], watch: PlannedCall) -> dict[PlannedCall, Effect]:
    effects = {}
    for act in suspects:
        with contextlib.suppress(Abandoned):
            effects[act] = await read_set.effect(act, watch)
    return {act: effect for act, effect in effects.items() if effect.paths}


async def _confirm(
    read_set: _ReadSet, act: PlannedCall, watch: PlannedCall, effect: Effect, restarts: bool
) -> Finding | None:
    name = act.operation.name
    for round in range(1, ROUNDS):
        if restarts or round == ROUNDS - 1:
            await read_set.explorer.restart()
        try:
            again = await read_set.effect(act, watch)
        except Abandoned as reason:
            why = f"after it, {effect.description} in {fence(watch.operation.name)}, but {reason} to confirm that"
            return READ_ONLY.undecided(why, subject=name)
        if not again.keep_what_agrees_with(effect):
            return None
        effect = again
    message = f"it is marked read-only, but changes what {fence(watch.operation.name)} shows: {effect.description}"
    return effect.with_repro(READ_ONLY.broken(message, effect.after.exchange, subject=name))
