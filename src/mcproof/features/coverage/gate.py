"""Turns coverage into verdicts, by the committed record and the excuses in the `untested` file.

The record has figures, floors, and an outline of the calls of each test. The outline is read from the suite alone, and
the record holds for as long as it is unchanged. It names only coverage entries, so that one machine's paths and tokens
never get into it. The verdicts are added to a report, so every reporter and the exit status include them.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from mcproof.config.forms import Field, MapOf, Record, Then, read_literal_file
from mcproof.display.figures import percent
from mcproof.engine.options import RunOptions
from mcproof.engine.plan import Action, Step, Suite, Test, flattened
from mcproof.engine.results import Check
from mcproof.engine.suite_run import SuiteRun
from mcproof.features.coverage.collector import shows, uri_pattern
from mcproof.features.list_files import REASON
from mcproof.model.coverage import Coverage, Standing, Subject, Use
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, write_atomically
from mcproof.model.results import ExitStatus, Report, Result, Verdict
from mcproof.model.source import Place
from mcproof.model.text import count, did_you_mean, series
from mcproof.model.values import as_object

#: The three percentages that can have a floor, with their labels.
FIGURES = {"covered": "covered", "failures": "failure paths checked", "arguments": "argument variants tried"}
#: A listed resource, or a prompt with no arguments, cannot be requested wrongly.
_CAN_FAIL = ("tool", "action")


FORMAT = 1
RECORD_NAME = "coverage-record.json"

UNTESTED_NAMES = ("untested.yml", "untested.yaml")

_FILE = Record(
    "an `untested` file",
    {
        f"{kind}s": Field(MapOf(Then(REASON, lambda reason, place: (reason, place))), "Reasons, by name.")
        for kind in ("tool", "action", "resource", "prompt")
    },
    sections=True,
)

_NOTHING_TO_COVER = "The servers list no tool, resource or prompt to cover. Check that the suite starts the right ones."
COMPLETE = Check("coverage.complete", "everything is exercised on every surface")
FLOOR = Check("coverage.floor", "coverage is at its floor or above")
EXCUSES = Check("coverage.excuses", "no excuse is stale")
CURRENT = Check("coverage.record", "the coverage record fits the suite")
CHECKS = (COMPLETE, FLOOR, EXCUSES, CURRENT)

_GAPS = (Standing.PARTIAL, Standing.FAILING, Standing.NOT_EXERCISED)


def testable_uses(coverage: Coverage) -> Iterator[tuple[Subject, str, Use]]:
    for subject, entry in sorted(coverage.entries.items()):
        if entry.standing is not Standing.UNTESTABLE:
            yield from ((subject, surface, use) for surface, use in entry.surfaces.items())


def lacks_a_failure(subject: Subject, use: Use) -> bool:
    return subject.kind in _CAN_FAIL and not use.refused


def counts_of(coverage: Coverage) -> dict[str, tuple[int, int]]:
    """Return each figure's part and whole, leaving out excused entries."""
    standings = [entry.standing for entry in coverage.entries.values() if entry.standing is not Standing.UNTESTABLE]
    uses = list(testable_uses(coverage))
    met = {
        "covered": [standing is Standing.COVERED for standing in standings],
        "failures": [bool(use.refused) for subject, _, use in uses if subject.kind in _CAN_FAIL],
        "arguments": [tried for _, _, use in uses for tried in use.variants.values()],
    }
    return {figure: (sum(each), len(each)) for figure, each in met.items()}


def ids_of(suites: Sequence[Suite]) -> Iterator[tuple[str, Test]]:
    """Yield each test with its id as reports show it, with secrets masked."""
    for suite in suites:
        mask = SuiteRun(suite, RunOptions()).mask_name
        yield from ((mask(test.id), test) for test in suite.tests)


def outline_of(suites: Sequence[Suite], coverage: Coverage) -> dict[str, list[str]]:
    """Describe each test's calls. Skipped tests and clean-up steps are left out, as they are from coverage."""
    lines: dict[str, dict[str, set[str]]] = {}
    for id, test in ids_of(suites):
        surface = test.cell.surface.name if test.cell and test.cell.surface else ""
        for step in () if test.skip else flattened(test.steps):
            if step.action.is_an_mcp_call or step.blocks:
                lines.setdefault(id, {}).setdefault(
                    _outline_line(step, coverage) + " (xfail)" * bool(test.xfail), set()
                ).add(surface)
    return {
        id: sorted(line + "".join(f" @{name}" for name in sorted(on - {""})) for line, on in calls.items())
        for id, calls in lines.items()
    }


def _outline_line(step: Step, coverage: Coverage) -> str:
    name = _entry_name(step, coverage)
    entry = coverage.entries.get(Subject(step.server, step.action.value, name))
    variants = {variant for use in entry.surfaces.values() for variant in use.variants} if entry else set()
    details = [variant for variant in sorted(variants) if shows(step.args or {}, variant)]
    details += [block.technique.key for block in step.blocks]
    if any(a.target.root in ("error", "outcome") or "isError" in a.target.path for a in step.expect):
        details.append("outcome asserted")
    call = f"{step.action.value} {name}".strip() if step.action.is_an_mcp_call else "calls"
    return f"{call} ({', '.join(details)})" if details else call


def _entry_name(step: Step, coverage: Coverage) -> str:
    if not isinstance(step.subject, str):
        return ""
    if step.action is not Action.RESOURCE or Subject(step.server, "resource", step.subject) in coverage.entries:
        return step.subject
    templates = (subject.name for subject in coverage.entries if subject[:2] == (step.server, "resource"))
    return min((name for name in templates if uri_pattern(name).fullmatch(step.subject)), default="")


class CoverageRecord(NamedTuple):
    coverage: Coverage
    floors: dict[str, float]
    #: The outline of each test, by its id.
    tests: dict[str, list[str]]


def read_record(path: Path) -> CoverageRecord:
    """Read and validate a record. Raises UsageError."""
    document = as_object(read_json(path))
    if document.get("format") != FORMAT or not {"entries", "tests"} <= document.keys():
        raise UsageError(f"{path}: not a coverage record of format {FORMAT}")
    try:
        floors = msgspec.convert(document.get("floors", {}), dict[str, float])
        if not floors.keys() <= FIGURES.keys() or not all(0 <= floor <= 100 for floor in floors.values()):
            raise ValueError(f"its floors are not percentages for {', '.join(FIGURES)}")
        tests = msgspec.convert(document["tests"], dict[str, list[str]])
        return CoverageRecord(Coverage.from_json(document["entries"]), floors, tests)
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path}: the record is damaged: {error}") from None


def write_record(path: Path, record: CoverageRecord) -> None:
    """Write the record atomically. Raises UsageError."""
    document = {
        "format": FORMAT,
        "floors": dict(sorted(record.floors.items())),
        "entries": record.coverage.as_json(),
        "tests": dict(sorted(record.tests.items())),
    }
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n", read_record)


class Excuse(NamedTuple):
    kind: str
    name: str
    reason: str
    place: Place


def read_excuses(path: Path) -> list[Excuse]:
    """Read an `untested` file, which lists what cannot be tested and why. Raises UsageError."""
    found = read_literal_file(path, _FILE)
    return [
        Excuse(key.removesuffix("s"), name, *reason_and_place)
        for key, names in found.items()
        for name, reason_and_place in names.items()
    ]


def apply_excuses(excuses: list[Excuse], coverage: Coverage) -> Iterator[tuple[Excuse, str]]:
    """Mark the excused entries, and yield each stale excuse with the reason that it is stale."""
    for entry in coverage.entries.values():
        entry.excuse = None
    for excuse in excuses:
        same_kind = [
            (subject.name, entry) for subject, entry in coverage.entries.items() if subject.kind == excuse.kind
        ]
        named = [entry for name, entry in same_kind if name == excuse.name]
        uncovered = [entry for entry in named if entry.standing is not Standing.COVERED]
        for entry in uncovered:
            entry.excuse = excuse.reason
        if not named:
            yield excuse, f"no server lists it.{did_you_mean(excuse.name, [name for name, _ in same_kind])}"
        elif not uncovered:
            yield excuse, "it is covered now"


@dataclass(frozen=True)
class CoverageGate:
    suites: Sequence[Suite]
    record_path: Path
    excuses: list[Excuse] = field(default_factory=list)
    #: Floors that override the record's.
    floors: Mapping[str, float] = field(default_factory=dict)

    def stored_floors(self) -> dict[str, float]:
        """Return the record's floors, if there is a record. Raises UsageError."""
        return read_record(self.record_path).floors if self.record_path.exists() else {}

    def judge_run(self, report: Report, *, record: bool, ratchet: bool, complete: bool) -> bool:
        """Add the verdicts to the report, and return whether its tests passed.

        Raises UsageError if `record` or `complete` is set and the run left tests out.
        """
        if report.coverage is None or report.interrupted:
            return False
        coverage, floors = report.coverage, {**self.stored_floors(), **self.floors}
        passed = report.exit_status() is ExitStatus.OK and bool(coverage.entries)
        stale = list(self._stale_excuses(coverage))
        if record or complete:
            self._require_every_test(report, "A record" if record else "A page")
        if ratchet and passed:
            # Zero of zero counts as 100%, which as a floor would fail the first test that has something to count.
            reached = {figure: percent(part, whole) for figure, (part, whole) in counts_of(coverage).items() if whole}
            floors |= {figure: max(floors.get(figure, 0), now) for figure, now in reached.items()}
        report.results += [*self._gaps(coverage, floors), *stale]
        if not coverage.entries:
            report.untested = report.untested or _NOTHING_TO_COVER
        if record and passed:
            write_record(self.record_path, CoverageRecord(coverage, floors, outline_of(self.suites, coverage)))
            report.remarks.append(f"The record is written to {self.record_path}.")
        elif record:
            report.remarks.append("The record is not written, since the run did not pass.")
        return passed

    def _require_every_test(self, report: Report, what: str) -> None:
        ran = {(result.id, result.cell) for result in report.results}
        absent = [id for id, test in ids_of(self.suites) if (id, test.cell.label if test.cell else None) not in ran]
        if absent:
            raise UsageError(f"{what} needs a complete run, and this one lacks {series(sorted(set(absent)), 3)}.")

    def check_record(self) -> Report:
        """Judge the record with no server. A changed test counts for nothing until it is recorded again."""
        if not self.record_path.exists():
            raise UsageError(f"{self.record_path}: no such file. Write it with `mcproof coverage --record`.")
        coverage, floors, recorded = read_record(self.record_path)
        now = outline_of(self.suites, coverage)
        changed = sorted(id for id in recorded.keys() | now.keys() if recorded.get(id) != now.get(id))
        for use in (use for entry in coverage.entries.values() for use in entry.surfaces.values()):
            use.succeeded.difference_update(changed)
            use.refused.difference_update(changed)
            use.failing.difference_update(changed)
            use.variants = use.variants if use.succeeded else dict.fromkeys(use.variants, False)
        stale = list(self._stale_excuses(coverage))
        report = Report(suites=[str(suite.path) for suite in self.suites], coverage=coverage)
        report.untested = "" if coverage.entries else _NOTHING_TO_COVER
        report.results = [*self._gaps(coverage, {**floors, **self.floors}), *stale]
        for id in changed:
            what = "has changed" if id in now else "is gone or skipped"
            what = what if id in recorded else "is not in the record"
            fix = "Run `mcproof coverage --record`, and commit the record."
            report.results.append(self._result(CURRENT, Verdict.FAIL, f"the test {what}", id, fix))
        if not changed:
            report.results.append(self._result(CURRENT, Verdict.PASS, count(len(now), "test")))
        return report

    def _stale_excuses(self, coverage: Coverage) -> Iterator[Result]:
        for excuse, why in apply_excuses(self.excuses, coverage):
            subject, fix = f"{excuse.kind} {excuse.name}", "Remove the excuse."
            yield self._result(EXCUSES, Verdict.ERROR, f"{excuse.place}: {why}", subject, fix)

    def _gaps(self, coverage: Coverage, floors: Mapping[str, float]) -> Iterator[Result]:
        verdict = Verdict.NOTE if "covered" in floors else Verdict.FAIL
        gaps = [item for item in sorted(coverage.entries.items()) if item[1].standing in _GAPS]
        for subject, entry in gaps:
            lacking = [f"`{surface}`" for surface, use in entry.surfaces.items() if surface and not use.succeeded]
            message, fix = "not exercised", "Test it, or give a reason in untested.yml."
            if entry.standing is Standing.FAILING:
                tests = [f"`{id.partition('::')[2]}`" for id in entry.failing]
                message = f"{'its tests fail' if tests[1:] else 'its test fails'}: {series(tests, 3)}"
                fix = "Only a test that passes counts as coverage."
            elif entry.standing is Standing.PARTIAL:
                message = "partial: no call succeeded" + (f" on {series(lacking, last='or')}" if lacking else "")
            name = f"{subject.kind} {subject.name}"
            yield COMPLETE.result(verdict, message, server=subject.server, subject=name, fix=fix)
        if not coverage.entries:
            yield self._result(COMPLETE, Verdict.INCONCLUSIVE, "the servers list nothing to cover")
        elif not gaps:
            yield self._result(COMPLETE, Verdict.PASS, "")
        counts = counts_of(coverage)
        for figure, floor in floors.items():
            part, whole = counts[figure]
            met = 100 * part >= floor * whole - 1e-6
            message = f"{percent(part, whole):g}% {FIGURES[figure]}, and the floor is {floor:g}%"
            yield self._result(FLOOR, Verdict.PASS if met else Verdict.FAIL, message, figure)

    def _result(
        self, check: Check, verdict: Verdict, message: str, subject: str | None = None, fix: str = ""
    ) -> Result:
        return check.result(verdict, message, server=str(self.suites[0].path), subject=subject, fix=fix)
