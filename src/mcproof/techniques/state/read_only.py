"""`state.read-only`: no other read shows a change after a tool that is marked read-only."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from mcproof.heuristics.tools import is_about_the_server
from mcproof.heuristics.words import words_of
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.words import fence
from mcproof.rules.state import READ_ONLY
from mcproof.techniques.state.actions import Step
from mcproof.techniques.state.effects import ROUNDS, Effect, can_watch, effect_of
from mcproof.techniques.state.lab import Abandoned, Call, Lab, Trial
from mcproof.techniques.state.learning import Chart, Write, after
from mcproof.techniques.state.snapshots import changes, differ_only_in_numbers


@dataclass
class _Scene:
    """Some reads, and the write that they are of, if any."""

    lab: Lab
    reads: list[Step]
    write: Step | None = None

    def set_up(self) -> tuple[Step | None, Callable[[Step], Step]]:
        """A new thing, since a call may change each thing just once, and a way to aim the reads at it."""
        if self.write is None:
            return None, Step.sibling
        write = self.write.afresh()
        return write, lambda read: after(read, write)

    async def effect(self, act: Step, watch: Step) -> Effect:
        trial, (write, aim) = Trial(self.lab), self.set_up()
        if write is not None:
            await trial.make(write)
        effect = await effect_of(trial, aim(act), aim(watch), setting=write)
        # A count of this tool's calls is kept under its name.
        effect.paths = {path for path in effect.paths if words_of(act.action.name) not in map(_words_of, path)}
        return effect


def _words_of(step: object) -> tuple[str, ...]:
    return words_of(step) if isinstance(step, str) else ()


def _is_marked(read: Step) -> bool:
    return read.action.tool.hint("readOnlyHint") is True


async def as_found(lab: Lab, chart: Chart) -> AsyncIterator[Finding]:
    """With what the server holds already. The reads that learnt of it are the first look."""
    if not any(_is_marked(Step(action)) for action in chart.readers):
        yield READ_ONLY.skipped("no tool that may be called is marked read-only")
        return
    yield READ_ONLY.skipped("no other tool that may be swept, and no resource, shows the server's state")
    watched = [call for call in chart.reads if can_watch(call.step)]
    known = {call.step.action for call in chart.reads}
    others = [step for action in chart.readers if action not in known and _is_marked(step := Step(action))]
    scene = _Scene(lab, [*(call.step for call in chart.reads), *others])
    if watched:
        trial, called = Trial(lab), [call.step for call in chart.reads]
        for step in others:
            with contextlib.suppress(Abandoned):
                called.append((await trial.do(step)).step)
        # Those that came before a read in the first look have to come after it too.
        for call in chart.reads:
            with contextlib.suppress(Abandoned):
                await trial.do(call.step.sibling())
        async for finding in _look_again(scene, trial, {call.step: call for call in watched}, Step.sibling, called):
            yield finding


async def of_new_things(lab: Lab, write: Write) -> AsyncIterator[Finding]:
    scene = _Scene(lab, write.reads, write.step)
    if len(scene.reads) < 2 or not any(map(_is_marked, scene.reads)):
        return
    # A change that a call makes only once shows only to the reads that came before it.
    for order in (scene.reads, scene.reads[::-1]):
        trial, (made, aim) = Trial(lab), scene.set_up()
        assert made is not None
        await trial.make(made)
        first = {read: await trial.do(aim(read)) for read in order}
        watched = {read: call for read, call in first.items() if can_watch(read)}
        async for finding in _look_again(scene, trial, watched, aim, order):
            yield finding
            if finding.verdict.is_finding:
                return


async def _look_again(
    scene: _Scene, trial: Trial, first: dict[Step, Call], aim: Callable[[Step], Step], called: list[Step]
) -> AsyncIterator[Finding]:
    """Most servers show the same twice, and cost no more than that."""
    moved: list[Step] = []
    for watch, earlier in first.items():
        if not any(_is_marked(read) and read.action is not watch.action for read in called):
            continue
        later = await trial.do(aim(watch))
        paths = changes(earlier, later)
        if not paths:
            yield READ_ONLY.held
        elif paths - changes(later, await trial.do(aim(watch))):
            moved.append(watch)
    for watch in moved:
        async for finding in _attribute(scene, watch):
            yield finding


async def _attribute(scene: _Scene, watch: Step) -> AsyncIterator[Finding]:
    suspects = [read for read in scene.reads if read.action is not watch.action and read.action.is_tool]
    effects, restarts = await _effects(scene, suspects, watch), False
    if not effects and scene.write is None and scene.lab.client.session.transport is Transport.STDIO:
        # What was there may have changed for good, as mail does that is marked as read.
        await scene.lab.restart()
        effects, restarts = await _effects(scene, [read for read in suspects if read.parents], watch), True
    for act, effect in effects.items():
        if differ_only_in_numbers(effect.before, effect.after, effect.paths):
            rivals = [other for read, other in effects.items() if read.action is not act.action]
            if any(other.paths & effect.paths for other in rivals):
                continue
            is_alone = not watch.action.is_tool and len({read.action for read in suspects}) < 2
            if is_alone or is_about_the_server(watch.action.name):
                why = f"{effect.description} in {fence(watch.action.name)}, which may only count calls"
                yield READ_ONLY.undecided(why, subject=act.action.name)
                continue
        if _is_marked(act) and (finding := await _confirm(scene, act, watch, effect, restarts)):
            yield finding


async def _effects(scene: _Scene, suspects: list[Step], watch: Step) -> dict[Step, Effect]:
    effects = {}
    for act in suspects:
        with contextlib.suppress(Abandoned):
            effects[act] = await scene.effect(act, watch)
    return {act: effect for act, effect in effects.items() if effect.paths}


async def _confirm(scene: _Scene, act: Step, watch: Step, effect: Effect, restarts: bool) -> Finding | None:
    name = act.action.name
    for round in range(1, ROUNDS):
        if restarts or round == ROUNDS - 1:
            await scene.lab.restart()
        try:
            again = await scene.effect(act, watch)
        except Abandoned as reason:
            why = f"after it, {effect.description} in {fence(watch.action.name)}, but {reason} to confirm that"
            return READ_ONLY.undecided(why, subject=name)
        if not again.keep_what_agrees_with(effect):
            return None
        effect = again
    message = f"it is marked read-only, but changes what {fence(watch.action.name)} shows: {effect.description}"
    return effect.told(READ_ONLY.broken(message, effect.after.exchange, subject=name))
