"""Writes that should be refused: of a thing that does not exist, over one that does, or with invalid arguments."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from mcproof.client.mistakes import OTHER_TYPE, Property
from mcproof.explore.explorer.calls import Abandoned, MadeCall
from mcproof.explore.explorer.expectations import does_not_show, has_outcome, shows
from mcproof.explore.explorer.graph import aimed_at
from mcproof.explore.explorer.known_values import marks_in
from mcproof.explore.explorer.operations import Fresh, Made, PlannedCall
from mcproof.explore.explorer.places import ArgumentPlace
from mcproof.explore.state.snapshots import record_in
from mcproof.explore.state.trials import Trial, TrialCheck
from mcproof.explore.state.variations import MOST_FIELDS, Variations
from mcproof.heuristics import writes
from mcproof.heuristics.languages import MARK
from mcproof.heuristics.parameters import Role, is_a_version, is_the_old_value
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.volatility import without_volatile_text
from mcproof.model.iterators import interleaved
from mcproof.model.paths import show_path
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence, quote
from mcproof.model.values import ABSENT, Json
from mcproof.rules import reply_errors
from mcproof.rules.state import OTHERS_KEPT, REFUSAL_CHANGES_NOTHING, STAYS_READABLE, WRITE_APPLIED
from mcproof.schema.build import TOKEN

_MOST_MISTAKES = 10


def valid_checks_of(variations: Variations) -> Iterator[TrialCheck]:
    """Yield the write with a key that names nothing, with one that is taken, and with values that it may refuse."""
    step, operation = variations.with_all_text(), variations.operation
    for key in variations.keys:
        yield partial(_missing_target, variations, key)
    if operation.verb in (Verb.ADD, Verb.PUT):
        yield partial(_taken_key, variations)
    # A tool that applies its arguments one by one has stored some of them by the time that it refuses another.
    for place in islice(variations.places(step), MOST_FIELDS):
        for value in _doubtful_values(variations, place):
            if variations.plan(doubtful := step.choosing((place.path, value))):
                yield partial(_refusal, doubtful)
    for key in (key for key in variations.keys if 0 in key.path):
        at = key.path.index(0)
        second = (*key.path[:at], 1)
        yield partial(_refusal, step.choosing((second, Made()), ((*second, *key.path[at + 1 :]), Fresh())))


def _doubtful_values(variations: Variations, place: ArgumentPlace) -> list[Json]:
    if variations.role(place) is Role.ID:
        return [Fresh()] if place.value is ABSENT else []
    if variations.role(place) in (Role.EMAIL, Role.URL):
        return [MARK] if place.variant.admits(MARK) else []
    return [value for value in (-1, "") if place.variant.choices is None and place.variant.admits(value)]


def invalid_checks_of(variations: Variations) -> Iterator[TrialCheck]:
    """Yield the write with a required value left out, and with values of other types."""
    step, builder = variations.with_all_text(), variations.builder

    def mistakes(place: ArgumentPlace) -> Iterator[tuple[ArgumentPlace, Json]]:
        yield from [(place, ABSENT)] if place.is_required and isinstance(place.path[-1], str) else ()
        wrong = list(OTHER_TYPE.values(Property(builder, place.name, place.node, place.value)))
        # Models send text for a list, and null for what they do not know.
        wrong.sort(key=lambda value: (not isinstance(value, str), value is not None))
        yield from ((place, value) for value in (*wrong[:2], *(["mcproof"] if place.variant.choices else ())))

    places = [place for place in variations.places(step) if place.path not in (key.path for key in variations.keys)]
    for place, value in islice(interleaved(list(map(mistakes, places))), _MOST_MISTAKES):
        if variations.plan(invalid := replace(step, mistake=(place.path, value))):
            yield partial(_invalid_write, variations.write.step, invalid, place)


async def _refusal(step: PlannedCall, trial: Trial) -> list[Finding]:
    await trial.run(step.afresh())
    return _judge_refusal(trial)


def _judge_refusal(trial: Trial) -> list[Finding]:
    call = trial.call
    if not call.exchange.refused or writes.says_it_is_partly_done(call.exchange.complaint):
        return []
    refusal = f"it was refused with {quote(call.exchange.complaint)}, but"
    for read in trial.after.showing(call.marks):
        # Marks are random, so the first argument is named, and not the one with the least mark.
        shown = ((given.label, min(marks)) for given in trial.new if (marks := given.marks & read.shown))
        label, mark = next(shown, ("text", min(read.shown & call.marks)))
        lines = [line for text in read.exchange.texts for line in text.splitlines() if mark in line]
        if not writes.records_a_failure(compact(list(record_in(read, call.marks)[1].values()) or lines)):
            message = f"{refusal} {fence(read.step.operation.name)} shows its `{fence(label)}`"
            at_most = Verdict.WARN if call.step.mistake else Verdict.FAIL
            finding = REFUSAL_CHANGES_NOTHING.broken(message, cause="stored", at_most=at_most)
            return [trial.with_repro(finding, read, does_not_show(mark))]
    gone = {mark for each in trial.earlier for mark in each.marks} - trial.after.shown
    for planned, before in trial.before.reads.items():
        if lost := before.shown & gone:
            message = f"{refusal} {fence(planned.operation.name)} no longer shows what was there"
            finding = REFUSAL_CHANGES_NOTHING.broken(message, cause="lost")
            return [trial.with_repro(finding, trial.after.reads[planned], shows(min(lost)))]
    return [REFUSAL_CHANGES_NOTHING.held] if call.marks or trial.earlier else []


async def _missing_target(variations: Variations, key: ArgumentPlace, trial: Trial) -> list[Finding]:
    operation, step = variations.operation, variations.with_all_text().afresh()
    await trial.run(step.choosing((key.path, Fresh())))
    call, links = trial.call, writes.links_things(operation.name)
    if not call.worked:
        return _judge_refusal(trial)
    is_allowed = writes.allows_a_missing_target(
        operation.name, f"{operation.description} {key.variant.description}"
    ) or (operation.verb is Verb.DELETE and operation.tool.hint("idempotentHint") is True)
    is_a_target = key.is_required and not is_a_version(key.name)
    is_a_target &= variations.role(key) in (Role.ID, Role.PATH) or is_the_old_value(key.name) or links
    would_show = operation.verb in (Verb.CHANGE, Verb.DELETE) or bool(variations.write.views)
    if is_allowed or not is_a_target or not (links or (would_show and not trial.after.shown & call.marks)):
        return []
    if _wording(call) != _wording(real := await trial.attempt.make(step)):
        return []
    if operation.verb is Verb.PUT and not real.marks:
        # It may have created the thing, and a read cannot show that of a value with no mark.
        return []
    if operation.verb is not Verb.DELETE and not links and real.marks:
        reads = [aimed_at(read, step) for read in trial.reads_for(step)]
        if not (await trial.look(reads)).shown & real.marks:
            return []
    message = f"`{fence(show_path(key.path))}` names nothing, but the reply is that of a change that was made"
    finding = WRITE_APPLIED.broken(message, cause="no such target", at_most=Verdict.WARN)
    return [trial.with_repro(finding, call, has_outcome("refused"))]


def _wording(call: MadeCall) -> str:
    """Return a reply without what must differ from call to call. A count of 0 stays."""
    text = compact(call.exchange.result)
    for _, known, _ in call.fed:
        text = text.replace(str(known.value), "1") if not str(known.value).isdecimal() else text
    return re.sub(r"(?<![\w./-])[\w./-]*[1-9][\w./-]*|_", "1", without_volatile_text(TOKEN.sub("1", text)))


async def _taken_key(variations: Variations, trial: Trial) -> list[Finding]:
    """Make a thing, and then another with the same name or path."""
    operation, step = variations.operation, variations.with_all_text().afresh()
    places = variations.places(step)
    flags = [place for place in places if place.variant.type == "boolean" and writes.allows_an_overwrite(place.name)]
    step = step.choosing(*((flag.path, False) for flag in flags))
    first = await trial.attempt.make(step)
    keys = {
        place.name: first.arguments[place.name]
        for place in places
        if len(place.path) == 1 and place.value is not ABSENT and variations.role(place) in (Role.ID, Role.PATH)
    }
    if not marks_in(keys) & first.marks:
        raise Abandoned("it takes no name")
    await trial.run(replace(step, extra=keys), [step])
    trial.call.marks -= first.marks
    if not trial.call.worked:
        return _judge_refusal(trial)
    if not (flags or writes.says_it_will_not_overwrite(operation.description)):
        return []
    for planned, before in trial.before.reads.items():
        if lost := (before.shown & first.marks) - trial.after.shown - marks_in(keys):
            promise = (
                f"`{fence(flags[0].name)}` is false" if flags else "its description says that it does not overwrite"
            )
            message = (
                f"{promise}, but a second call with the same name replaced what {fence(planned.operation.name)} shows"
            )
            finding = OTHERS_KEPT.broken(message, cause="overwritten")
            return [trial.with_repro(finding, trial.after.reads[planned], shows(min(lost)))]
    return [OTHERS_KEPT.held]


async def _invalid_write(valid: PlannedCall, invalid: PlannedCall, place: ArgumentPlace, trial: Trial) -> list[Finding]:
    invalid = invalid.afresh()
    assert invalid.mistake is not None
    # A search needs a mark to look for, which a thing of its own gives it.
    await trial.run(invalid, [] if invalid.parents else [valid.afresh()], trial.reads_for(invalid, every=True))
    if not trial.call.worked:
        return _judge_refusal(trial)
    for planned, before in trial.before.reads.items():
        is_of_another = not before.fed or not trial.call.fed
        after = trial.after.reads[planned]
        is_broken = before.worked and after.exchange.refused and (is_of_another or _threw(after))
        if is_broken and (await trial.look([planned])).reads[planned].exchange.refused:
            how = "left out" if invalid.mistake[1] is ABSENT else f"as {compact(invalid.mistake[1])}"
            message = (
                f"it accepts `{fence(show_path(place.path))}` {how}, and after that "
                f"{fence(planned.operation.name)} fails: {quote(after.exchange.complaint)}"
            )
            return [trial.with_repro(STAYS_READABLE.broken(message), after, has_outcome("success"))]
    return [STAYS_READABLE.held] if any(read.worked for read in trial.before.reads.values()) else []


def _threw(read: MadeCall) -> bool:
    """A thing that was changed may rightly not be found under its old name."""
    return bool(reply_errors.unhandled_exception(read.exchange)) or reply_errors.may_be_an_exception(read.exchange)
