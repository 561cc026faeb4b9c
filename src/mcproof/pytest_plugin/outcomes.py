"""Findings as pytest's outcomes, and exit status 7 where too few tests passed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import pytest

from mcproof.api.findings import RuleBroken, RuleWarning, raise_or_warn
from mcproof.display.terminal import escape_message
from mcproof.engine.results import Check
from mcproof.model.errors import UsageError
from mcproof.model.results import (
    TURNED_AWAY,
    XFAIL,
    ExitStatus,
    Report,
    Result,
    Verdict,
    checked_minimum,
    too_few_tests,
)

#: Only a test's verdict, message and measures count towards completeness.
_ANY_TEST = Check("", "")


def fail(text: str) -> NoReturn:
    """Fail the test with our own text and no traceback."""
    raise pytest.fail.Exception(escape_message(text), pytrace=False) from None


def report_to_pytest(results: Sequence[Result], preface: str) -> None:
    try:
        raise_or_warn(results, preface)
    except (RuleBroken, RuleWarning) as found:
        fail(str(found))


class Completeness:
    """Turns a green session into exit status 7 if too few of the suites' tests passed.

    It is a plugin of the process that gets every report, which under xdist is not the one that runs the tests.
    """

    def __init__(self, minimum: str | None) -> None:
        try:
            self._report = Report(min_succeeded=checked_minimum(minimum))
        except UsageError as error:
            raise pytest.UsageError(str(error).replace("--", "--mcproof-", 1)) from None
        self._cause = ""

    def add(self, report: pytest.TestReport) -> None:
        verdict = Verdict.PASS if report.passed else Verdict.SKIP
        reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
        measures = {name: value for name, value in report.user_properties if name in (TURNED_AWAY, XFAIL)}
        self._report.results.append(replace(_ANY_TEST.result(verdict, reason), measures=measures))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._report.results and session.exitstatus == pytest.ExitCode.OK:
            self._cause = too_few_tests(self._report.results, self._report)
            session.exitstatus = ExitStatus.INCOMPLETE if self._cause else session.exitstatus

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._cause:
            terminalreporter.write_line(f"INCOMPLETE  {self._cause.replace('--min', '--mcproof-min')}", yellow=True)
