"""The text reports of audits: a line for each place in a file that has drifted, or each web page and what to set."""

from collections.abc import Iterator

from mcproof.display.groups import block_lines, closing_lines, fold, one_line, paragraphs, summary_line, verdict_label
from mcproof.display.terminal import View, escape
from mcproof.model.results import Report, Result, Verdict

#: Scripts that gate on copies look for these words.
_LABELS = {"fixtures.drift": "DRIFT", "fixtures.extra": "EXTRA"}


def render_files(report: Report, view: View) -> str:
    shown = [r for r in report.results if r.verdict is not Verdict.PASS and (r.subject or r.verdict.is_fail_or_warn)]
    fixes = dict.fromkeys(result.fix for result in shown if result.fix)
    parts = [
        [line for result in shown for line in _problem(result, view)],
        [line for fix in fixes for line in view.wrap(fix, 0)],
        [*map(escape, report.remarks), summary_line(report, view)],
    ]
    return paragraphs(parts)


def _problem(result: Result, view: View) -> Iterator[str]:
    if result.id in _LABELS:
        label = verdict_label(result.verdict, view, f"{_LABELS[result.id]}:")
        yield f"{label} {escape(f'{result.subject} {result.message}')}"
        return
    place = result.location or result.subject or ""
    yield f"{verdict_label(result.verdict, view)}  {view.paint(result.id, 'bold')}  {escape(place)}"
    yield from (f"      {line}" for line in view.wrap(escape(result.message), 6))


def render_pages(report: Report, view: View) -> str:
    parts = []
    for page in report.servers:
        results = [result for result in report.results if result.server == page.name]
        wrong = fold(result for result in results if result.verdict.severity > Verdict.PASS.severity)
        rest = fold(result for result in results if result.verdict.severity <= Verdict.PASS.severity)
        parts += [
            [view.paint(escape(page.name), "bold")],
            *(block_lines(block, 1, view) for block in wrong),
            [one_line(block, 1, view) for block in rest],
        ]
    parts.append(closing_lines(report, view))
    return paragraphs(parts)
