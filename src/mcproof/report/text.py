"""The report for people: what is wrong comes first, and what passed is folded away."""

from collections.abc import Iterator
from dataclasses import replace

from mcproof.client import policy
from mcproof.display.blocks import (
    STYLES,
    ResultGroup,
    block_lines,
    evidence_lines,
    fold,
    incomplete_headline,
    summary_line,
    title_of,
)
from mcproof.display.terminal import View, escape
from mcproof.model.results import Failure, Report, Result, ServerSummary, Verdict
from mcproof.model.text import clip, count, series
from mcproof.model.values import JsonObject

# A run of suites for people: a line for each test, and under one that failed, why.


_GATE = ("coverage.complete", "coverage.floor", "coverage.excuses", "coverage.record")
_DIFF_STYLES = {"-": "green", "+": "red"}


def render_run(report: Report, view: View) -> str:
    lines: list[str] = []
    suite, servers = "", {server.name for server in report.servers}
    # Under the coverage gate, the tests matter only if they did not pass.
    gate = [result for result in report.results if result.location is None and result.id in _GATE]
    hides_passes = bool(gate) and not view.verbosity
    tests = [result for result in report.results if result.location is not None]
    for result in (result for result in tests if not hides_passes or result.verdict is not Verdict.PASS):
        if len(report.suites) > 1 and suite != (suite := result.id.partition("::")[0]):
            lines.append(view.paint(escape(suite), "bold"))
        lines += _test(result, view)
    for block in fold(result for result in report.results if result.location is None and result.id not in _GATE):
        title, *rest = block_lines(block, 1, view)
        if block.cells:
            title += f"  [{escape('; '.join(block.cells))}]"
        if len(servers) > 1 and block.first.server in servers:
            title += f"  (server {escape(block.first.server)})"
        lines += ["", title, *rest]
    if lines and lines[-1].startswith("      "):
        lines.append("")
    if gate and report.coverage is not None:
        from mcproof.features.coverage.text import gate_lines

        lines += gate_lines(gate, report.coverage, view)
    lines += map(escape, report.remarks)
    if report.interrupted:
        lines.append("Interrupted: this report is partial.")
    if tests or not gate:
        ran = replace(report, results=[r for r in report.results if r.id not in _GATE]) if gate else report
        lines.append(summary_line(ran, view) + (f" in {report.seconds:.1f} s" if view.colour else ""))
    if report.coverage is not None:
        from mcproof.features.coverage.text import figure_lines

        lines += figure_lines(report.coverage)
    return "\n".join(lines) + "\n"


def _test(result: Result, view: View) -> Iterator[str]:
    label = view.paint(f"[{result.verdict.upper()}]", STYLES.get(result.verdict, "blue"))
    cell = " " + view.paint(f"[{escape(result.cell)}]", "dim") if result.cell else ""
    yield f"  {label} {escape(result.name)}{cell}"
    if "load" in result.measures:
        from mcproof.features.load.text import table

        yield from (f"      {line}" for line in table(result.measures["load"], view))
    if result.message and not result.failures:
        yield f"      {view.paint(escape(result.message), 'dim')}"
    for failure in result.failures:
        yield from (f"      {line}" for line in _failure(failure, view))
    if result.verdict is not Verdict.PASS:
        yield from evidence_lines(result, view)


def _failure(failure: Failure, view: View) -> Iterator[str]:
    yield f"{view.paint(escape(failure.location), 'bold')}: {escape(failure.message)}"
    yield from (f"  {view.paint(escape(line), 'dim')}" for line in failure.excerpt)
    if failure.diff:
        yield f"  {view.paint('- expected', 'green')}  {view.paint('+ actual', 'red')}"
    for line in failure.diff:
        yield f"  {view.paint(clip(escape(line), 4000 if view.verbosity else 300), _DIFF_STYLES.get(line[0], 'dim'))}"


# An audit's report for people: each page and what to set on it, or a line for each place that has drifted.


#: Scripts that gate on copies look for these words.
_LABELS = {"fixtures.drift": "DRIFT", "fixtures.extra": "EXTRA"}


def _render_audit(report: Report, view: View) -> str:
    if any(result.id.startswith("diff.") for result in report.results):
        from mcproof.features.diff import text

        return text.render(report, view)
    if report.servers and all(server.transport == "file" for server in report.servers):
        return _of_files(report, view)
    return _of_pages(report, view)


def _of_files(report: Report, view: View) -> str:
    shown = [r for r in report.results if r.verdict is not Verdict.PASS and (r.subject or r.verdict.is_finding)]
    fixes = dict.fromkeys(result.fix for result in shown if result.fix)
    parts = [
        [line for result in shown for line in _problem(result, view)],
        [line for fix in fixes for line in view.wrap(fix, 0)],
        [*map(escape, report.remarks), summary_line(report, view)],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _problem(result: Result, view: View) -> Iterator[str]:
    style = STYLES.get(result.verdict, "blue")
    if result.id in _LABELS:
        yield f"{view.paint(_LABELS[result.id] + ':', style)} {escape(f'{result.subject} {result.message}')}"
        return
    place = result.location or result.subject or ""
    yield f"{view.paint(result.verdict.upper(), style)}  {view.paint(result.id, 'bold')}  {escape(place)}"
    yield from (f"      {line}" for line in view.wrap(escape(result.message), 6))


def _of_pages(report: Report, view: View) -> str:
    parts = []
    for page in report.servers:
        results = [result for result in report.results if result.server == page.name]
        wrong = fold(result for result in results if result.verdict.severity > Verdict.PASS.severity)
        rest = fold(result for result in results if result.verdict.severity <= Verdict.PASS.severity)
        parts += [
            [view.paint(escape(page.name), "bold")],
            *(block_lines(block, 1, view) for block in wrong),
            [f"{title_of(block, 1, view)}  {escape(block.first.message or block.first.name)}" for block in rest],
        ]
    partial = ["Interrupted: this report is partial."] if report.interrupted else []
    parts.append([*map(escape, report.remarks), *partial, f"{summary_line(report, view)} in {report.seconds:.1f} s"])
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


_HOW_TO_INCLUDE = {
    policy.NOT_READ_ONLY: "vouch for some with --read-only GLOB, or use --allow-writes on a disposable instance",
    policy.NEEDS_NAMING: "name each with --tools",
}
_BARELY = ", and the rest were barely tested: give real arguments in a suite. Paths are made up inside --scratch DIR"


def render(report: Report, view: View) -> str:
    if report.is_audit:
        body = _render_audit(report, view)
    else:
        body = render_run(report, view) if report.suites else _render_check(report, view)
    cause = report.incomplete(strict=view.strict)
    return f"{incomplete_headline(cause, view)}\n{body}" if cause else body


def _render_check(report: Report, view: View) -> str:
    by_name: dict[str, list[ServerSummary]] = {}
    for server in report.servers:
        by_name.setdefault(server.name, []).append(server)
    parts = []
    for name, eras in by_name.items():
        results = [result for result in report.results if result.server == name and not result.baselined]
        load = _load(results, view)
        parts += [
            [_heading(eras, view)],
            load,
            *_findings(results, len(eras), view),
            list(_coverage(eras[0], report.seed, view, is_load=bool(load))),
        ]
    parts.append([*map(escape, report.remarks), *_summary(report, view)])
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _load(results: list[Result], view: View) -> list[str]:
    if not any(result.id.startswith("load.") for result in results):
        return []
    from mcproof.features.load.text import command_lines

    return command_lines(results, view)


def _heading(eras: list[ServerSummary], view: View) -> str:
    first = eras[0]
    revisions = series([era.revision for era in eras if era.revision])
    title = view.paint(escape(f"{first.name} {first.version}".strip()), "bold")
    return f"{title} over {first.transport}" + (f", revision {revisions}" if revisions else "")


def _findings(results: list[Result], eras: int, view: View) -> Iterator[list[str]]:
    shown = {Verdict.FAIL, Verdict.ERROR, Verdict.WARN}
    if view.verbosity:
        shown |= {Verdict.NOTE, Verdict.INCONCLUSIVE}
    blocks = fold(result for result in results if result.verdict in shown)
    habits = [block for block in blocks if block.first.sdk and not view.verbosity]
    yield from (block_lines(block, eras, view) for block in blocks if block not in habits)
    if habits:
        heading = f"{view.paint('WARN', 'yellow')}  These usually come from the SDK, not from the server's own code:"
        yield [heading, *(_one_line(block, view) for block in habits)]
    yield [
        line
        for verdict, title in ((Verdict.NOTE, "Notes"), (Verdict.INCONCLUSIVE, "Inconclusive"))
        if verdict not in shown and (ids := list(dict.fromkeys(r.id for r in results if r.verdict is verdict)))
        for line in view.wrap(f"{title}: {', '.join(ids)} (-v shows them)", 0)
    ]
    if view.verbosity > 1:
        rest = fold((r for r in results if r.verdict in (Verdict.PASS, Verdict.SKIP)), by_message=True)
        yield [f"{title_of(block, eras, view)}  {escape(block.first.message or block.first.name)}" for block in rest]


def _one_line(block: ResultGroup, view: View) -> str:
    message = escape(block.first.message.removesuffix(Result.SDK_REMARK))
    return f"      {block.first.id:<28} {clip(message, max(view.width - 35, 45))}"


def _costs(tokens: dict[str, int], view: View) -> Iterator[str]:
    yield f"{count(len(tokens), 'tool')}, which cost a model about {sum(tokens.values()):,} tokens on every turn"
    dearest = sorted(tokens, key=lambda name: -tokens[name])
    yield from (f"  {tokens[name]:>7,}  {escape(name)}" for name in dearest[: None if view.verbosity else 10])


def _fuzzing(fuzzed: dict[str, JsonObject], seed: int, view: View) -> Iterator[str]:
    cases = sum(sweep["cases"] for sweep in fuzzed.values())
    yield f"Fuzzed {count(len(fuzzed), 'tool')} with {count(cases, 'case')}, from the seed {seed}"
    groups: dict[str, list[str]] = {}
    for name, sweep in fuzzed.items():
        if sweep["cut_short"]:
            groups.setdefault(f"stopped early, as {sweep['cut_short']}", []).append(f"{name} ({sweep['cases']:,})")
        elif not sweep["succeeded"]:
            groups.setdefault("refused every case, and so barely fuzzed", []).append(name)
    for what, names in groups.items():
        yield from (f"  {line}" for line in view.wrap(escape(f"{what}: {series(names, 8)}"), 2))


def _coverage(server: ServerSummary, seed: int, view: View, *, is_load: bool) -> Iterator[str]:
    if server.revision is None:
        return
    if server.tokens is not None:
        yield from _costs(server.tokens, view)
        return
    if server.fuzzed:
        yield from _fuzzing(server.fuzzed, seed, view)
    yield f"Tools called: {server.tools_called} of {server.tools}"
    # A load test has told of each tool already.
    if server.tools_called and not is_load:
        rest = _BARELY if server.tools_succeeded < server.tools_called else ""
        yield from (f"  {line}" for line in view.wrap(f"{server.tools_succeeded} reached a successful call{rest}", 2))
    for reason, number in server.tools_withheld.items():
        advice = f": {_HOW_TO_INCLUDE[reason]}" if reason in _HOW_TO_INCLUDE else ""
        yield from (f"  {line}" for line in view.wrap(f"{number} {reason}{advice}", 2))


def _summary(report: Report, view: View) -> Iterator[str]:
    if report.interrupted:
        yield "Interrupted: this report is partial."
    share = f" (shard {report.shard})" if report.shard else ""
    yield f"{summary_line(report, view)} in {report.seconds:.1f} s{share}"
