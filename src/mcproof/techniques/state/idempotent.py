"""`state.idempotent`: a read that shows a call's effect shows no more of it after a repeat."""

from collections.abc import AsyncIterator

from mcproof.expect.facts import texts_of
from mcproof.heuristics.parameters import is_id
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import as_object
from mcproof.model.words import fence
from mcproof.rules.state import IDEMPOTENT
from mcproof.techniques.state.actions import Step
from mcproof.techniques.state.effects import ROUNDS, Effect, can_watch, effect_of
from mcproof.techniques.state.lab import Lab, Trial
from mcproof.techniques.state.learning import Chart, Write, after
from mcproof.techniques.state.snapshots import changes, copies_of, differ_only_in_numbers
from mcproof.techniques.state.stories import told

_MOST_READS = 4


async def repeats(lab: Lab, chart: Chart, write: Write) -> AsyncIterator[Finding]:
    reads = [read for read in dict.fromkeys((*write.views, *write.reads)) if can_watch(read)]
    for read in reads[:_MOST_READS]:
        effect = await _repeat(lab, write, read)
        if effect is None or (effect.paths and await _counts_other_calls(lab, chart, effect)):
            continue
        if not effect.paths:
            yield IDEMPOTENT.held
        elif effect := await _confirm(lab, write, read, effect):
            yield _judge(effect)
            return


async def _confirm(lab: Lab, write: Write, read: Step, effect: Effect) -> Effect | None:
    for round in range(1, ROUNDS):
        if round == ROUNDS - 1:
            await lab.restart()
        again = await _repeat(lab, write, read)
        if again is None or not again.keep_what_agrees_with(effect):
            return None
        effect = again
    return effect


async def _counts_other_calls(lab: Lab, chart: Chart, effect: Effect) -> bool:
    """Whether all that moved is a number which other tools move too."""
    watch, own = effect.after.step, {effect.act.step.action, effect.after.step.action}
    if watch.parents or not differ_only_in_numbers(effect.before, effect.after, effect.paths):
        return False
    others = [call.step for call in chart.reads][:_MOST_READS] + [write.step for write in chart.writes][:_MOST_READS]
    for other in (step for step in others if step.action not in own):
        if (await effect_of(Trial(lab), other.afresh(), watch)).paths >= effect.paths:
            return True
    return False


async def _repeat(lab: Lab, write: Write, read: Step) -> Effect | None:
    """What a repeat does to the read. None if the first call had no effect on it, which may only be late."""
    trial, step = Trial(lab), write.step.afresh()
    for parent in step.parents:
        await trial.make(parent)
    # A read of the very thing cannot come before the thing does.
    can_come_first = read not in write.views and (step.parents or not read.parents)
    earlier = await trial.do(after(read, step.parents[0] if step.parents else step)) if can_come_first else None
    first = await trial.make(step)
    now = await trial.do(after(read, step))
    if earlier is None and not now.shown & first.marks:
        return None
    if earlier is not None and (earlier.arguments != now.arguments or not changes(earlier, now)):
        return None
    effect = await effect_of(trial, step.repeated(), after(read, step))
    if effect.paths:
        # A member such as `previous` changes with the first repeat, and with no other.
        effect.keep_what_agrees_with(await effect_of(trial, step.repeated(), after(read, step)))
    # Replacing a row may give it a new id.
    effect.paths = {path for path in effect.paths if not is_id(str(path[-1]))}
    return effect


def _judge(effect: Effect) -> Finding:
    name, read, exchange = effect.act.step.action.name, fence(effect.after.step.action.name), effect.after.exchange
    for mark in sorted(effect.act.marks):
        if 0 < copies_of(mark, effect.before) < copies_of(mark, effect.after):
            message = f"it is marked idempotent, but after a repeat {read} shows another copy of what it wrote"
            finding = IDEMPOTENT.broken(message, exchange, subject=name, cause="copy")
            copies = "\n".join(texts_of(as_object(effect.before.exchange.result))).lower().count(mark)
            if not copies:
                return effect.told(finding)
            too_many = f"(?is)(?:{mark}.*?){{{copies + 1}}}"
            check = {"expect": [{"target": "text", "matcher": {"not": {"regex": too_many}}}]}
            calls = [*(effect.trial.calls[step] for step in effect.act.step.lineage()), effect.after]
            return told(finding, calls, {effect.after: check})
    message = f"it is marked idempotent, but a repeat changes what {read} shows: {effect.description}"
    return effect.told(IDEMPOTENT.broken(message, exchange, subject=name, cause="change", at_most=Verdict.WARN))
