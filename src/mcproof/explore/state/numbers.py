"""`state.round-trip` for digits: text that looks like a number or like JSON, and a large integer, keep every one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from secrets import randbelow

from mcproof.explore.explorer.expectations import shows
from mcproof.explore.explorer.operations import PlannedCall, Text
from mcproof.explore.state.trials import Trial, TrialCheck
from mcproof.explore.state.variations import Variations, WritableField
from mcproof.heuristics.languages import MARK
from mcproof.heuristics.tools import states_a_conversion
from mcproof.heuristics.writes import field_words
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence, quote
from mcproof.rules.state import ROUND_TRIP

#: The least integer that a double cannot hold.
_LARGE = 2**53 + 1
_MOST_PARAMETERS = 2


def _texts() -> list[tuple[str, str, str]]:
    """Return each text, with its digits, and what is left of them once it has been parsed and written out again.

    Text with no mark must still be new: a store that merges duplicates would return the id of a thing that it held.
    """
    number, large = 10**11 + randbelow(10**11), _LARGE + 4 * randbelow(10**11)
    return [
        (f'{{"{MARK}": 70193.50}}', "70193.50", "70193.5"),
        (f"00{number}", f"00{number}", str(number)),
        (str(large), str(large), str(large - 1)),
    ]


def checks_of(variations: Variations) -> Iterator[TrialCheck]:
    write = variations.write
    for parameter in list(dict.fromkeys(write.example.prose))[:_MOST_PARAMETERS] if write.views else ():
        for text, digits, parsed in _texts():
            step = replace(write.step, text=Text(parameter, text, is_bare=True))
            if (plan := variations.plan(step)) and digits in compact(plan.arguments):
                yield partial(_digits, step, parameter, digits, parsed)
    for field in variations.fields() if write.views else ():
        if field.place.variant.type == "integer" and field.place.variant.admits(_LARGE) and len(field.values()) > 1:
            yield partial(_large_integer, variations.lean, field)


async def _large_integer(step: PlannedCall, field: WritableField, trial: Trial) -> list[Finding]:
    """A small number must first be seen to be stored, since a count of so many things would never end."""
    control, small = Trial(trial.graph), field.values()[0]
    await control.run(step.choosing(*field.set_to(small)).afresh())
    marks = {mark for call in (*control.earlier, control.call) for mark in call.marks}
    shown = control.after.fields(field_words(field.place.name), marks).values()
    await trial.graph.undo(control.attempt)
    if not any(each.value == small for each in shown):
        return []
    return await _digits(step.choosing(*field.set_to(_LARGE)), field.place.name, str(_LARGE), str(_LARGE - 1), trial)


async def _digits(step: PlannedCall, parameter: str, digits: str, parsed: str, trial: Trial) -> list[Finding]:
    await trial.run(step.afresh())
    call = trial.call

    def gained(text: str) -> list[PlannedCall]:
        before = {planned: compact(read.exchange.result).count(text) for planned, read in trial.before.reads.items()}
        return [
            p for p, read in trial.after.reads.items() if compact(read.exchange.result).count(text) > before.get(p, 0)
        ]

    if not call.worked or gained(digits):
        return [ROUND_TRIP.held] if call.worked else []
    for planned in gained(parsed) if not states_a_conversion(compact(step.operation.tool.definition)) else ():
        sent = next(given.value for given in trial.new if digits in str(given.value))
        message = f"{quote(sent)} in `{fence(parameter)}` comes back from {fence(planned.operation.name)} with {parsed}"
        fix = "Store text without parsing it, and an integer without a float. Or give the integer a `maximum`."
        finding = ROUND_TRIP.broken(message, cause=f"{parameter} digits", at_most=Verdict.WARN, fix=fix)
        return [trial.with_repro(finding, trial.after.reads[planned], shows(digits))]
    return []
