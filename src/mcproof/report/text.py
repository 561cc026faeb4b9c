"""The text reporter. It chooses the layout by the report's kind, and has the layout for suites itself."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name

from mcproof.display.evidence import evidence_lines, failure_lines
from mcproof.display.groups import (
    INTERRUPTED,
    block_lines,
    fold,
    incomplete_headline,
    needs_attention,
    summary_line,
    verdict_label,
)
from mcproof.display.headline import headline_of
from mcproof.display.kinds import ReportKind, ResultKind, is_test, report_kind, result_kind, results_of_kind, suite_of
from mcproof.display.terminal import View, escape
from mcproof.model.results import FAULTS, XFAIL, Report, Result, Verdict

#: The function that lays out each kind of report. Only the one that is needed is imported.
_LAYOUTS = {
    ReportKind.RUN: "mcproof.report.text:render_run",
    ReportKind.CHECK: "mcproof.features.check.text:render",
    ReportKind.LOAD: "mcproof.features.load.text:render",
    ReportKind.DIFF: "mcproof.features.diff.text:render",
    ReportKind.FILE_AUDIT: "mcproof.features.audit.text:render_files",
    ReportKind.SITE_AUDIT: "mcproof.features.audit.text:render_pages",
}


def render(report: Report, view: View) -> str:
    body: str = resolve_name(_LAYOUTS[report_kind(report)])(report, view)
    if report.line_coverage is not None:
        from mcproof.features.line_coverage.report import describe

        body += "".join(f"{escape(line)}\n" for line in describe(report, each_file=view.verbosity > 0))
    cause = report.incomplete(strict=view.strict)
    if cause:
        return f"{incomplete_headline(cause, view)}\n{body}"
    headline = headline_of(report, view)
    return f"{headline.line(view)}\n{body}" if headline else body


def render_run(report: Report, view: View) -> str:
    """A line for each test, with the reasons under one that failed, and then the rules that were broken."""
    lines: list[str] = []
    suite, servers = "", {server.name for server in report.servers}
    # Under the coverage gate, the tests matter only if they did not pass.
    gate = results_of_kind(report.results, ResultKind.COVERAGE_GATE)
    rest = [result for result in report.results if result_kind(result) is not ResultKind.COVERAGE_GATE]
    hides_passes = bool(gate) and not view.verbosity
    tests = results_of_kind(rest, ResultKind.TEST)
    for result in (result for result in tests if not hides_passes or result.verdict is not Verdict.PASS):
        if len(report.suites) > 1 and suite != (suite := suite_of(result)):
            lines.append(view.paint(escape(suite), "bold"))
        lines += _test(result, view)
    grid: list[str] = []
    if any(FAULTS in test.measures for test in tests):
        from mcproof.features.faults.text import grid_lines

        grid += grid_lines(report, view)
    for block in fold(result for result in rest if not is_test(result)):
        if grid and not view.verbosity and not needs_attention(block.first):
            continue
        title, *details = block_lines(block, 1, view)
        if block.cells:
            title += f"  [{escape('; '.join(block.cells))}]"
        if len(servers) > 1 and block.first.server in servers:
            title += f"  (server {escape(block.first.server)})"
        lines += ["", title, *details]
    lines += grid
    if lines and lines[-1].startswith("      "):
        lines.append("")
    if gate and report.coverage is not None:
        from mcproof.features.coverage.text import gate_lines

        lines += gate_lines(gate, report.coverage, view)
    lines += map(escape, report.remarks)
    if report.interrupted:
        lines.append(INTERRUPTED)
    if tests or not gate:
        ran = replace(report, results=rest)
        lines.append(summary_line(ran, view) + (f" in {report.seconds:.1f} s" if view.colour else ""))
    if report.coverage is not None:
        from mcproof.features.coverage.text import figure_lines

        lines += figure_lines(report.coverage)
    return "\n".join(lines) + "\n"


def _test(result: Result, view: View) -> Iterator[str]:
    is_expected = XFAIL in result.measures
    label = view.paint("[XFAIL]", "yellow") if is_expected else verdict_label(result.verdict, view, "[{}]")
    cell = " " + view.paint(f"[{escape(result.cell)}]", "dim") if result.cell else ""
    yield f"  {label} {escape(result.name)}{cell}"
    if "load" in result.measures:
        from mcproof.features.load.text import table

        yield from (f"      {line}" for line in table(result.measures["load"], view))
    if result.message and not result.failures:
        yield f"      {view.paint(escape(result.message), 'dim')}"
    for failure in result.failures:
        yield from (f"      {line}" for line in failure_lines(failure, view))
    if result.verdict is not Verdict.PASS and (view.verbosity or not is_expected):
        yield from evidence_lines(result, view)
