"""Markdown, for a job's summary or a pull request.

A server's words go only inside code: elsewhere GitHub would make links, mentions and emoji of them, escaped or not.
"""

import re
from collections import Counter
from collections.abc import Iterator

from mcproof.display.figures import duration
from mcproof.display.groups import ACCEPTED, SDK, ResultGroup, summary_line
from mcproof.display.kinds import is_test, source_of
from mcproof.display.markdown import backticks, fenced
from mcproof.display.terminal import View, escape
from mcproof.features.line_coverage import report as line_coverage
from mcproof.model.results import Report, ServerSummary, Verdict
from mcproof.model.text import clip, count, series
from mcproof.report.outline import Outline, about_server, block_explanation, is_link, loads, subjects_of, title_of

_MARKS = {
    Verdict.PASS: "✅",
    Verdict.FAIL: "❌",
    Verdict.ERROR: "❌",
    Verdict.WARN: "⚠️",
    Verdict.NOTE: "💡",
    Verdict.INCONCLUSIVE: "❔",
    Verdict.SKIP: "⏭️",
}
_SET_APART = {
    "Warnings that come from the SDK": (SDK,),
    "Notes and inconclusive": (Verdict.NOTE, Verdict.INCONCLUSIVE),
    "Accepted by the baseline": (ACCEPTED,),
}


def render(report: Report, view: View) -> str:
    outline = Outline(report, view)
    severe = [block for block in outline.findings if block.category in (Verdict.ERROR, Verdict.FAIL, Verdict.WARN)]
    names = series([_code(name) for name in outline.names], 4)
    shard = f", in shard {report.shard}" if report.shard else ""
    summary = summary_line(report, View(strict=view.strict), by_cell=True)
    detail = f": {outline.headline.detail}" if outline.headline else ""
    verdict = Verdict.WARN if outline.headline and outline.headline.is_partial else Verdict.PASS
    parts = [
        f"## {_MARKS[Verdict.FAIL if outline.status else verdict]} mcproof{f': {names}' if names else ''}",
        f"**{outline.outcome}{detail}.** {summary} in {report.seconds:.1f} s{shard}.",
        fenced([escape(outline.incomplete)] if outline.incomplete else []),
        "\n".join(_server(server, report) for server in report.servers),
        fenced([escape(remark) for remark in (*report.remarks, *line_coverage.describe(report))]),
        *(_finding(block, outline, view) for block in severe),
        *_coverage(report),
        *_loads(report, outline),
        *(
            _folded(heading, [_finding(b, outline, view) for b in outline.findings if b.category in categories], "\n\n")
            for heading, categories in _SET_APART.items()
        ),
        _folded("Passed", [_item(block, outline) for block in outline.passed], "\n"),
        _folded("Skipped", [_item(block, outline) for block in outline.skipped], "\n"),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _words(text: str) -> str:
    """Escape inline text that mcproof or the user wrote. A server's text goes through `_code`."""
    return re.sub(r"[\\`*_\[\]<>&|~$#!]", r"\\\g<0>", escape(text))


def _code(text: str) -> str:
    text = escape(text) or " "
    # One space is dropped from each end, where both have one.
    pad = " " if text.strip(" ") and {text[0], text[-1]} & {"`", " "} else ""
    return f"{backticks(text, 1)}{pad}{text}{pad}{backticks(text, 1)}"


def _server(server: ServerSummary, report: Report) -> str:
    return f"- {_code(f'{server.name} {server.version}'.strip())} {_words(about_server(server, report))}".rstrip()


def _title(block: ResultGroup, outline: Outline) -> str:
    first = block.first
    title = (_words if is_test(first) else _code)(title_of(first))
    subjects = series([_code(clip(subject, 100)) for subject in subjects_of(block)], 20)
    context = ", ".join(map(_code, outline.context(block)))
    return title + (f" on {subjects}" if subjects else "") + (f" ({context})" if context else "")


def _finding(block: ResultGroup, outline: Outline, view: View) -> str:
    first = block.first
    rule = f"The rule: {_words(first.name)}" if first.name and not is_test(first) else ""
    parts = [
        f"### {_MARKS[first.verdict]} {first.verdict.upper()} {_title(block, outline)}",
        f"[{rule}]({first.spec})" if rule and is_link(source_of(first)) else rule,
        fenced(block_explanation(block, view)),
    ]
    return "\n\n".join(filter(None, parts))


def _item(block: ResultGroup, outline: Outline) -> str:
    first = block.first
    detail = _code(first.message) if first.message else "" if is_test(first) else _words(first.name)
    return f"- {_MARKS[first.verdict]} {_title(block, outline)}{f': {detail}' if detail else ''}"


def _folded(heading: str, parts: list[str], between: str) -> str:
    return (
        f"<details><summary>{heading} ({len(parts):,})</summary>\n\n{between.join(parts)}\n\n</details>"
        if parts
        else ""
    )


def _coverage(report: Report) -> Iterator[str]:
    if report.coverage is None or not report.coverage.entries:
        return
    entries = sorted(report.coverage.entries.items())
    standings = Counter(entry.standing for _, entry in entries)
    yield "### Coverage"
    yield ", ".join(f"{number:,} {standing}" for standing, number in standings.most_common()) + "."
    several = len({subject.server for subject, _ in entries}) > 1
    yield "\n".join(
        f"- {entry.standing}: {_words(subject.kind)} {_code(subject.name)}"
        + (f" of {_code(subject.server)}" if several else "")
        for subject, entry in entries
        if entry.standing != "covered"
    )


def _loads(report: Report, outline: Outline) -> Iterator[str]:
    for load in loads(report):
        yield f"### Under load: {_title(ResultGroup([load.result]), outline)}"
        yield "\n".join(
            f"- {_code(tool)}, {count(calls, 'call')}: "
            + ", ".join(f"{key} {duration(taken)}" for key, taken in times.items())
            for tool, calls, times in load.tools
        )
