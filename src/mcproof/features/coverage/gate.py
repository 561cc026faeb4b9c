"""Turns coverage into verdicts, allowing for the excuses in the `untested` file.

The verdicts are added to a report, so every reporter and the exit status include them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcproof.config.forms import Field, MapOf, Record, Then, read_literal_file
from mcproof.engine.plan import Suite
from mcproof.features.coverage.record import (
    FIGURES,
    CoverageRecord,
    counts_of,
    ids_of,
    outline_of,
    percent,
    read_record,
    write_record,
)
from mcproof.features.list_files import REASON
from mcproof.model.coverage import Coverage, Standing
from mcproof.model.errors import UsageError
from mcproof.model.results import ExitStatus, Report, Result, Verdict
from mcproof.model.source import Place
from mcproof.model.text import count, did_you_mean, series

NAMES = ("untested.yml", "untested.yaml")

_FILE = Record(
    "an `untested` file",
    {
        f"{kind}s": Field(MapOf(Then(REASON, lambda reason, place: (reason, place))), "Reasons, by name.")
        for kind in ("tool", "action", "resource", "prompt")
    },
    sections=True,
)

COMPLETE, FLOOR, EXCUSES, CURRENT = "coverage.complete", "coverage.floor", "coverage.excuses", "coverage.record"
_NOTHING_TO_COVER = "The servers list no tool, resource or prompt to cover. Check that the suite starts the right ones."
CHECKS = {
    COMPLETE: "everything is exercised on every surface",
    FLOOR: "coverage is at its floor or above",
    EXCUSES: "no excuse is stale",
    CURRENT: "the coverage record fits the suite",
}

_GAPS = (Standing.PARTIAL, Standing.NOT_EXERCISED)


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

    def judge_run(self, report: Report, *, record: bool = False, ratchet: bool = False) -> None:
        """Add the verdicts to the report. Raises UsageError if `record` is set and the run left tests out."""
        if report.coverage is None or report.interrupted:
            return
        coverage, floors = report.coverage, {**self.stored_floors(), **self.floors}
        passed = report.exit_status() is ExitStatus.OK and bool(coverage.entries)
        stale = list(self._stale_excuses(coverage))
        if record:
            self._require_every_test(report)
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

    def _require_every_test(self, report: Report) -> None:
        ran = {(result.id, result.cell) for result in report.results}
        absent = [id for id, test in ids_of(self.suites) if (id, test.cell.label if test.cell else None) not in ran]
        if absent:
            raise UsageError(f"A record needs a complete run, and this one lacks {series(sorted(set(absent)), 3)}.")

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
            use.variants = use.variants if use.succeeded else dict.fromkeys(use.variants, False)
        stale = list(self._stale_excuses(coverage))
        report = Report(suites=[str(suite.path) for suite in self.suites], coverage=coverage)
        report.untested = "" if coverage.entries else _NOTHING_TO_COVER
        report.results = [*self._gaps(coverage, {**floors, **self.floors}), *stale]
        for id in changed:
            what = (
                "is not in the record"
                if id not in recorded
                else "is gone or skipped"
                if id not in now
                else "has changed"
            )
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
        fix = "Test it, or give a reason in untested.yml."
        gaps = [item for item in sorted(coverage.entries.items()) if item[1].standing in _GAPS]
        for subject, entry in gaps:
            lacking = [f"`{surface}`" for surface, use in entry.surfaces.items() if surface and not use.succeeded]
            message = "not exercised"
            if entry.standing is Standing.PARTIAL:
                message = "partial: no call succeeded" + (f" on {series(lacking, last='or')}" if lacking else "")
            result = self._result(COMPLETE, verdict, message, f"{subject.kind} {subject.name}", fix)
            result.server = subject.server
            yield result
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

    def _result(self, id: str, verdict: Verdict, message: str, subject: str | None = None, fix: str = "") -> Result:
        where = str(self.suites[0].path)
        return Result(
            id=id, name=CHECKS[id], verdict=verdict, server=where, subject=subject, message=message, fix=fix or None
        )
