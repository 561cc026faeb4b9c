"""The text report of `mutate`: the surviving mutants by test, and then the score."""

import math
from collections.abc import Iterator
from itertools import groupby

from mcproof.display.groups import incomplete_headline, paragraphs
from mcproof.display.terminal import View, defuse, escape
from mcproof.features.authoring.writer import assertion_line
from mcproof.features.mutation.run import MutantOutcome, Score, Survivor
from mcproof.model.text import clip, count, series

#: How many are shown for one test, and how many of the tests that were left out, without -v.
_MOST_SHOWN = 8


def render(score: Score, view: View, floor: float | None, incomplete: str) -> str:
    shown = [each for each in score.survivors if each.excuse is None or view.verbosity]
    parts = [list(_of_a_test(list(group), view)) for _, group in groupby(_by_test(shown), key=lambda each: each.test)]
    parts += [list(_left_out(score, view)), list(_summary(score, view, floor))]
    parts.insert(0, [incomplete_headline(incomplete, view).rstrip()] if incomplete else [])
    return defuse(paragraphs(parts))


def _by_test(survivors: list[Survivor]) -> list[Survivor]:
    order = {test: rank for rank, test in enumerate(dict.fromkeys(each.test for each in survivors))}
    return sorted(survivors, key=lambda each: order[each.test])


def _of_a_test(survivors: list[Survivor], view: View) -> Iterator[str]:
    yield f"{view.paint('SURVIVED', 'yellow')}  {view.paint(escape(survivors[0].name), 'bold')}"
    # An assertion on a value also notices that it is gone.
    valued = {(each.location, each.path) for each in survivors if each.change == "value" and each.excuse is None}
    gone = {(each.location, each.path) for each in survivors if each.change == "field" and each.excuse is None}
    rows = [each for each in survivors if each.change != "field" or (each.location, each.path) not in valued & gone]
    visible = rows if view.verbosity else rows[:_MOST_SHOWN]
    for location, group in groupby(visible, key=lambda each: each.location):
        yield f"    {escape(location)}"
        for each in group:
            also = ", or it was dropped" if each.change == "value" and (location, each.path) in valued & gone else ""
            cells = f"  (in {series(each.cells, 3)})" if each.cells else ""
            yield escape(f"      {each.path}: {each.what}{also}{cells}")
            advice = assertion_line(each.assertion) if each.excuse is None else f"excused: {each.excuse}"
            yield f"        {view.paint(escape(advice), 'dim')}"
    if len(visible) < len(rows):
        yield f"      and {len(rows) - len(visible):,} more (-v shows them)"


def _left_out(score: Score, view: View) -> Iterator[str]:
    visible = score.left_out if view.verbosity else score.left_out[:_MOST_SHOWN]
    for each in visible:
        name = each.name + (f" [{each.cell}]" if each.cell else "")
        yield f"{view.paint('NOT MEASURED', 'blue')}  {escape(f'{name}: {clip(each.reason, 200)}')}"
    if len(visible) < len(score.left_out):
        yield f"and {len(score.left_out) - len(visible):,} more (-v shows them)"
    for place in score.stale_excuses:
        yield f"{view.paint('WARN', 'yellow')}  {escape(place)}: this excuses no surviving mutant. Remove it."


def _summary(score: Score, view: View, floor: float | None) -> Iterator[str]:
    outcomes = score.outcomes
    if undecided := outcomes[MutantOutcome.UNDECIDED]:
        yield f"Not in the score: {count(undecided, 'mutant')} that led to a call that was never recorded."
    if score.untried:
        yield f"Not tried: {count(score.untried, 'mutant')} of large replies. --max-mutants raises the limit."
    counts = ", ".join(
        f"{outcomes[outcome]:,} {outcome}"
        for outcome in (MutantOutcome.KILLED, MutantOutcome.SURVIVED, MutantOutcome.EXCUSED)
    )
    # Rounded down, so that it never shows a floor that it misses.
    figure = "none" if score.percent is None else f"{math.floor(round(score.percent * 10, 6)) / 10:g}%"
    extent = f"over {count(score.tests, 'test')} in {score.seconds:.1f} s"
    yield f"Mutation score: {view.paint(figure, 'bold')} ({counts}) {extent}"
    if score.failing:
        yield f"{view.paint('FAIL', 'red')}  There is no score while the suite fails, in {count(score.failing, 'test')}"
    elif floor is not None and score.percent is not None and not score.reaches(floor):
        yield f"{view.paint('FAIL', 'red')}  --min-score asks for {floor:g}%"
