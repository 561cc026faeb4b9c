"""Coverage for people: the gaps by name, and then the figures."""

from collections import Counter
from collections.abc import Iterator

from mcproof.display.figures import percent
from mcproof.display.groups import verdict_label
from mcproof.display.terminal import View, escape
from mcproof.features.coverage.gate import FIGURES, counts_of, lacks_a_failure, testable_uses
from mcproof.model.coverage import Coverage, Standing, Subject
from mcproof.model.results import Result, Verdict
from mcproof.model.text import series

_MOST_UNTRIED = 20


def gate_lines(results: list[Result], coverage: Coverage, view: View) -> Iterator[str]:
    """Yield the coverage gate's `results`, and then the variants that no test tried."""
    several = len({subject.server for subject in coverage.entries}) > 1
    shown = [result for result in results if result.verdict is not Verdict.PASS or result.id == "coverage.floor"]
    for result in shown:
        where = f"{result.server}: " if several and result.id == "coverage.complete" and result.subject else ""
        what = f"{where}{result.subject}: " if result.subject and result.id != "coverage.floor" else ""
        label = verdict_label(result.verdict, view, "[{}]")
        yield f"  {label} {escape(what + result.message)}"
    yield from (view.paint(f"  {fix}", "dim") for fix in dict.fromkeys(result.fix for result in shown) if fix)
    untried = list(_untried(coverage))
    if untried:
        kept = untried if view.verbosity else untried[:_MOST_UNTRIED]
        yield from [""] * bool(shown)
        yield "Not tried:"
        yield from (f"  {escape(line)}" for line in kept)
        yield from [f"  and {len(untried) - len(kept)} more; -v shows all"] if len(kept) < len(untried) else []
    for subject, entry in sorted(coverage.entries.items()) if view.verbosity else ():
        reason = f" ({entry.excuse})" if entry.standing is Standing.UNTESTABLE else ""
        yield escape(f"{entry.standing.value:13} {subject.kind} {subject.name}{reason}")


def _untried(coverage: Coverage) -> Iterator[str]:
    """Yield the untried variants of each subject that was reached. One that was not is reported as a gap."""
    lacking: dict[Subject, dict[str, list[str]]] = {}
    for subject, surface, use in testable_uses(coverage):
        ways = ["a failure"] * lacks_a_failure(subject, use) + [way for way, met in use.variants.items() if not met]
        for way in ways if use.succeeded else ():
            lacking.setdefault(subject, {}).setdefault(way, []).append(surface)
    for subject, missed in lacking.items():
        everywhere = len(coverage.entries[subject].surfaces)
        named = (way if len(on) == everywhere else f"{way} (on {series(on)})" for way, on in missed.items())
        yield f"{subject.kind} {subject.name}: {'; '.join(named)}"


def figure_lines(coverage: Coverage) -> list[str]:
    standings = Counter(entry.standing for entry in coverage.entries.values())
    surfaces = {surface for entry in coverage.entries.values() for surface in entry.surfaces if surface}
    where = f" on all {len(surfaces)} surfaces" if len(surfaces) > 1 else ""
    failing = f"{standings[Standing.FAILING]} with a failing test, " if standings[Standing.FAILING] else ""
    tallies = counts_of(coverage)
    finer = [
        f"{part}/{whole} {FIGURES[figure]} ({percent(part, whole):g}%)"
        for figure, (part, whole) in tallies.items()
        if figure != "covered" and whole
    ]
    return [
        *([", ".join(finer)] if finer else []),
        f"Coverage: {standings[Standing.COVERED]}/{len(coverage.entries)} covered{where}, "
        f"{standings[Standing.PARTIAL]} partial, {standings[Standing.UNTESTABLE]} untestable (listed), "
        f"{failing}{standings[Standing.NOT_EXERCISED]} not exercised",
    ]
