"""The report for people: what is wrong comes first, and what passed is folded away."""

from collections.abc import Iterator

from mcproof.client import policy
from mcproof.model.results import Report, Result, ServerSummary, Verdict
from mcproof.model.values import JsonObject
from mcproof.model.words import clip, count, series
from mcproof.report import audit_text
from mcproof.report.blocks import block_lines, incomplete_headline, summary_line, title_of
from mcproof.report.folding import Block, fold
from mcproof.report.suite_text import render_run
from mcproof.report.terminal import View, escape

_HOW_TO_INCLUDE = {
    policy.NOT_READ_ONLY: "vouch for some with --read-only GLOB, or use --allow-writes on a disposable instance",
    policy.NEEDS_NAMING: "name each with --tools",
}
_BARELY = ", and the rest were barely tested: give real arguments in a suite. Paths are made up inside --scratch DIR"


def render(report: Report, view: View) -> str:
    if report.is_audit:
        body = audit_text.render(report, view)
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
    from mcproof.report.load_text import command_lines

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


def _one_line(block: Block, view: View) -> str:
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
