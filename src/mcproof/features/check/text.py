"""The text report of a check: for each server, what is wrong, and then how much of it was reached."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from mcproof.client import policy
from mcproof.display.groups import SDK, ResultGroup, block_lines, closing_lines, fitted, fold, one_line, paragraphs
from mcproof.display.kinds import SummaryKind, summary_kind
from mcproof.display.terminal import View, escape
from mcproof.features.lint.text import token_cost_lines
from mcproof.model.results import NOT_READ_ONLY, Obstacle, Report, Result, ServerSummary, Verdict
from mcproof.model.text import clip, count, series

_HOW_TO_INCLUDE = {
    NOT_READ_ONLY: "vouch for some with --read-only GLOB, or use --allow-writes on a disposable instance",
    policy.NEEDS_NAMING: "name each with --tools",
}
#: Without -v, the blocks of each of these categories take one line together.
_SET_APART = {SDK: "Warnings from the SDK", Verdict.NOTE: "Notes", Verdict.INCONCLUSIVE: "Inconclusive"}
_MOST_REFUSALS = 3
_OUT_OF_TIME = "raise --budget."
_TIME_SPENT = "time was spent"
_NOTHING_NEW = "showed nothing new"
#: Where the time ran out for more tools than this, the budget is the cause, and they are only counted.
_MOST_NAMED_AS_SLOW = 2
#: A reply with this many tokens is worth a line, although hosts accept it.
_LARGE_REPLY = 10_000


def render(report: Report, view: View, figures: Callable[[list[Result], View], list[str]] | None = None) -> str:
    """`figures` makes the lines that go above a server's findings, from its results."""
    by_name: dict[str, list[ServerSummary]] = {}
    for server in report.servers:
        by_name.setdefault(server.name, []).append(server)
    parts = []
    for name, summaries in by_name.items():
        results = [result for result in report.results if result.server == name and not result.baselined]
        above = figures(results, view) if figures else []
        parts += [
            [_heading(summaries, view)],
            above,
            *_findings(results, summaries, view),
            list(_reach(summaries[0], report.seed, view, has_figures=bool(above))),
        ]
    parts.append(closing_lines(replace(report, remarks=_remarks(report.remarks, view)), view))
    return paragraphs(parts)


def _heading(summaries: list[ServerSummary], view: View) -> str:
    first = summaries[0]
    revisions = series([summary.revision for summary in summaries if summary.revision])
    title = view.paint(escape(f"{first.name} {first.version}".strip()), "bold")
    return f"{title} over {first.transport}{' in a sandbox' * first.in_sandbox}" + (
        f", revision {revisions}" if revisions else ""
    )


def _remarks(remarks: list[str], view: View) -> list[str]:
    """Each part of a check says for itself that the time ran out, and one line will do."""
    rest = [remark for remark in remarks if not remark.endswith(_OUT_OF_TIME)]
    if view.verbosity or len(rest) == len(remarks):
        return remarks
    return [f"Some checks stopped early for lack of time (-v says which); {_OUT_OF_TIME}", *rest]


def _findings(results: list[Result], summaries: list[ServerSummary], view: View) -> Iterator[list[str]]:
    blocks = fold(results)
    rest = [block for block in blocks if block.category in (Verdict.PASS, Verdict.SKIP)]
    for block in blocks[: len(blocks) - len(rest)]:
        if view.verbosity or block.category not in _SET_APART:
            revisions = len(summaries) - len(_skipped_in(block, results))
            yield block_lines(block, revisions, view, all_in_sandbox=summaries[0].in_sandbox)
    yield [
        _named_in_a_line(title, named, view)
        for category, title in _SET_APART.items()
        if not view.verbosity and (named := [block for block in blocks if block.category == category])
    ]
    if view.verbosity > 1:
        yield [one_line(block, len(summaries), view) for block in rest]


def _skipped_in(block: ResultGroup, results: list[Result]) -> set[str | None]:
    """The revisions in which the block's rule was not tried, and which may therefore have the fault too."""
    own = [result for result in results if result.id == block.first.id]
    return {r.revision for r in own} - {r.revision for r in own if r.verdict is not Verdict.SKIP}


def _named_in_a_line(title: str, blocks: list[ResultGroup], view: View) -> str:
    ids = list(dict.fromkeys(escape(block.first.id) for block in blocks))
    lines = [f"{title}: {series(ids, limit)} (-v shows them)" for limit in range(len(ids), 1, -1)]
    shortest = f"{title}: {ids[0] if len(ids) == 1 else count(len(ids), 'rule')} (-v shows them)"
    return next((line for line in lines if len(line) <= view.width), shortest)


def _fuzzing(server: ServerSummary, seed: int, view: View) -> Iterator[str]:
    fuzzed = server.fuzzed
    cases = sum(sweep["cases"] for sweep in fuzzed.values())
    timed_out = [name for name, sweep in fuzzed.items() if _TIME_SPENT in (sweep["cut_short"] or "")]
    timed_out = [name for name in timed_out if name not in server.hosts]
    if view.verbosity or len(timed_out) <= _MOST_NAMED_AS_SLOW:
        timed_out = []
    cut = f"; the time ran out for {len(timed_out)}" if timed_out else ""
    yield f"Fuzzed {count(len(fuzzed), 'tool')} with {count(cases, 'case')}, from the seed {seed}{cut}"
    groups: dict[str, list[str]] = {}
    for name, sweep in fuzzed.items():
        if name in server.hosts or name in timed_out:
            continue
        if sweep["cut_short"] and (view.verbosity or _NOTHING_NEW not in sweep["cut_short"]):
            groups.setdefault(f"stopped early, as {sweep['cut_short']}", []).append(f"{name} ({sweep['cases']:,})")
        # One that never worked is listed with its refusal.
        elif not sweep["succeeded"] and name not in server.refusals:
            what = "worked only outside fuzzing" if server.called.get(name) else "refused every case"
            groups.setdefault(f"{what}, and so barely fuzzed", []).append(name)
    for what, names in groups.items():
        yield from (f"  {line}" for line in fitted(escape(f"{what}: "), list(map(escape, names)), view, 2))


def _refusals(server: ServerSummary, view: View) -> Iterator[str]:
    """A line for each refusal, with the tools that gave it. Those that an argument would help come first."""
    by_refusal: dict[str, list[str]] = {}
    after_stand_in = []
    for name, entry in sorted(server.refusals.items(), key=lambda item: not item[1].get("argument")):
        if entry.get("obstacle") == Obstacle.STAND_IN and not view.verbosity:
            after_stand_in.append(escape(name))
        else:
            by_refusal.setdefault(" ".join(str(entry.get("refusal")).split()), []).append(name)
    shown = list(by_refusal.items())[: None if view.verbosity else _MOST_REFUSALS]
    for refusal, names in shown:
        tools = series(names, len(names) if view.verbosity else 2)
        yield escape(f"  {tools}: {clip(refusal, 400 if view.verbosity else max(view.width - len(tools) - 4, 40))}")
        for name in names[: None if view.verbosity else 1]:
            if argument := server.refusals[name].get("argument"):
                yield escape(f"    try --arg {shlex.quote(f'{name}.{argument}')}=VALUE")
    more = [escape(name) for names in list(by_refusal.values())[len(shown) :] for name in names]
    for lead, names in (("also ", more), ("after the stand-in's made-up reply: ", after_stand_in)):
        yield from (f"  {line}" for line in (fitted(lead, names, view, 2) if names else ()))


def _largest_replies(server: ServerSummary, view: View) -> Iterator[str]:
    sizes = Counter(server.reply_tokens).most_common()
    if shown := [f"{name} ({tokens:,})" for name, tokens in sizes if view.verbosity or tokens >= _LARGE_REPLY]:
        yield from (f"  {line}" for line in view.wrap(escape(f"largest replies, in tokens: {series(shown)}"), 2))


def _reach(server: ServerSummary, seed: int, view: View, *, has_figures: bool) -> Iterator[str]:
    kind = summary_kind(server)
    if kind is SummaryKind.UNREACHED:
        return
    if kind is SummaryKind.LINTED:
        yield from token_cost_lines(server.tokens or {}, view)
        return
    if server.fuzzed:
        yield from _fuzzing(server, seed, view)
    only_inside = 0 if server.in_sandbox else server.tools_sandboxed
    inside = f", {only_inside} of them only in the sandbox" if only_inside else ""
    called = f"Tools called: {server.tools_called} of {server.tools}{inside}"
    # The figures of a load already show how each tool's calls went.
    if has_figures or not server.tools_called:
        yield called
    elif server.tools_succeeded >= server.tools_called:
        yield f"{called}; {server.tools_succeeded} worked"
    else:
        rest = ", and the rest were barely tested" if server.tools_succeeded else ""
        yield f"{called}; {server.tools_succeeded} worked{rest}{':' if server.refusals else ''}"
        yield from _refusals(server, view)
    yield from _largest_replies(server, view)
    if server.hosts:
        yield f"  {len(server.hosts)} sent requests, which the stand-in answered; these are fuzzed only briefly"
    for name in dict.fromkeys((*server.hosts, *server.files)) if view.verbosity else ():
        lists = (("contacts", server.hosts.get(name)), ("writes", server.files.get(name)))
        effects = "; ".join(f"{verb} {series(items, 4)}" for verb, items in lists if items)
        yield from (
            f"  {line}" for line in view.wrap(escape(f"{name} {effects or 'contacts the host that it is given'}"), 2)
        )
    for reason, number in server.tools_withheld.items():
        advice = f": {_HOW_TO_INCLUDE[reason]}" if reason in _HOW_TO_INCLUDE else ""
        yield from (f"  {line}" for line in view.wrap(f"{number} {reason}{advice}", 2))
