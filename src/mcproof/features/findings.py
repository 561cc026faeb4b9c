"""Builds the report of a diff or an audit, in the form that every reporter renders."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from mcproof.engine.results import Check
from mcproof.model.errors import UsageError
from mcproof.model.results import Report, Result, ServerSummary, Verdict
from mcproof.model.text import series


class FileCheck(Check):
    """A check of files or releases. Its findings have no other cause than their message."""

    def found(self, verdict: Verdict, subject: str | None, message: str, location: str | None = None) -> Result:
        return self.result(verdict, message, subject=subject, cause=message, location=location)

    def broken(self, subject: str | None, message: str, location: str | None = None) -> Result:
        return self.found(Verdict.FAIL, subject, message, location)


PAGE_CURRENT = FileCheck("generated.current", "the generated page is up to date")


def report_of(label: str, tested: Iterable[Check], results: Iterable[Result], remarks: Iterable[str]) -> Report:
    """Build a report in which each `tested` check passes unless it has a finding."""
    found = list({(result.location, result.key): result for result in results}.values())
    with_findings = {result.id for result in found if result.verdict.is_fail_or_warn}
    found += [check.result(Verdict.PASS) for check in tested if check.id not in with_findings]
    return Report(
        is_audit=True,
        # A file has no revision, but None would say that a server never started.
        servers=[ServerSummary(name=label, transport="file", revision="")],
        results=[replace(result, server=label, revision="") for result in found],
        remarks=list(remarks),
    )


def add_results(report: Report, check: Check, findings: Sequence[Result]) -> None:
    """Add a check's findings to a finished report, or its pass if there are none."""
    label = report.servers[0].name if report.is_audit else ""
    report.results += [replace(each, server=label, revision="") for each in findings or [check.result(Verdict.PASS)]]


def apply_ignores(report: Report, globs: Sequence[str], checks: Sequence[FileCheck]) -> Report:
    """Replace the results of the checks that `--ignore` names with skips. Raises UsageError."""
    for glob in globs:
        if not any(fnmatchcase(check.id, glob) for check in checks):
            raise UsageError(f"--ignore {glob} matches none of {series([check.id for check in checks], 20, 'or')}.")
    reason = "it was left out with --ignore"
    ignored = {check.id: check for check in checks if any(fnmatchcase(check.id, glob) for glob in globs)}
    skips = [replace(c.found(Verdict.SKIP, None, reason), server=report.servers[0].name) for c in ignored.values()]
    return replace(report, results=[result for result in report.results if result.id not in ignored] + skips)
