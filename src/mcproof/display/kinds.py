"""The kinds of result, server summary and report, by which reporters choose a layout.

Each is derived here from what the JSON report stores, so a saved report has the same kinds as a live one.
"""

from enum import Enum, auto

from mcproof.model.results import Report, Result, ServerSummary
from mcproof.model.rule import SPECIFICATION
from mcproof.model.text import matches_any

_COVERAGE_GATE = ("coverage.complete", "coverage.floor", "coverage.excuses", "coverage.record")
#: The rules that the specification says nothing about, and the exceptions among them.
OWN_RULES = ("tool.*", "state.*", "upstream.*", "prompt.*", "resource.*", "SCH-*", "server.*")
SPECIFIED_RULES = ("tool.error-flagged", "upstream.error-reported", "server.exits-on-signal")


class ResultKind(Enum):
    #: A suite's test.
    TEST = auto()
    #: A verdict of `mcproof load`.
    LOAD = auto()
    #: A change between two catalogs.
    CHANGE = auto()
    COVERAGE_GATE = auto()
    #: A verdict on a rule, or on any other named check, such as an audit's.
    RULE = auto()


class SummaryKind(Enum):
    UNREACHED = auto()
    #: Its tools were listed and judged, and none was called.
    LINTED = auto()
    REACHED = auto()


class ReportKind(Enum):
    #: From `check`, `fuzz`, `lint` or `proxy`.
    CHECK = auto()
    LOAD = auto()
    #: From any command that reports on suites.
    RUN = auto()
    DIFF = auto()
    FILE_AUDIT = auto()
    SITE_AUDIT = auto()


def result_kind(result: Result) -> ResultKind:
    # An audit's finding may have a location too, but only a test's id is `FILE::NAME`.
    if result.location is not None and "::" in result.id:
        return ResultKind.TEST
    if result.id in _COVERAGE_GATE:
        return ResultKind.COVERAGE_GATE
    if result.id.startswith("load."):
        return ResultKind.LOAD
    return ResultKind.CHANGE if result.id.startswith("diff.") else ResultKind.RULE


def is_test(result: Result) -> bool:
    return result_kind(result) is ResultKind.TEST


def source_of(result: Result) -> str | None:
    """The page that backs the result's rule. For a rule of mcproof's own, `spec` is only the nearest page."""
    is_own = matches_any(result.id, OWN_RULES) and result.id not in SPECIFIED_RULES
    return None if is_own and (result.spec or "").startswith(SPECIFICATION) else result.spec


def suite_of(test: Result) -> str:
    return test.id.partition("::")[0]


def results_of_kind(results: list[Result], kind: ResultKind) -> list[Result]:
    return [result for result in results if result_kind(result) is kind]


def distinct_servers(report: Report) -> list[ServerSummary]:
    """The first summary of each server. Each of its revisions has one, and they share their calls."""
    return list(reversed({server.name: server for server in reversed(report.servers)}.values()))


def summary_kind(server: ServerSummary) -> SummaryKind:
    if server.revision is None:
        return SummaryKind.UNREACHED
    return SummaryKind.REACHED if server.tokens is None else SummaryKind.LINTED


def report_kind(report: Report) -> ReportKind:
    if report.is_audit:
        if results_of_kind(report.results, ResultKind.CHANGE):
            return ReportKind.DIFF
        of_files = {server.transport for server in report.servers} == {"file"}
        return ReportKind.FILE_AUDIT if of_files else ReportKind.SITE_AUDIT
    if report.suites:
        return ReportKind.RUN
    return ReportKind.LOAD if results_of_kind(report.results, ResultKind.LOAD) else ReportKind.CHECK
