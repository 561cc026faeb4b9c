"""Groups results so that one cause is one block, and shows a block as lines of text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mcproof.display.causes import ALSO_BREAKS, explains, mistakes_of
from mcproof.display.evidence import LABEL_WIDTH, evidence_lines
from mcproof.display.harm import harm_rank
from mcproof.display.kinds import ReportKind, report_kind
from mcproof.display.terminal import View, escape, labelled
from mcproof.model.results import XFAIL, Report, Result, Verdict
from mcproof.model.text import clip, count, series

_STYLES = {Verdict.FAIL: "red", Verdict.ERROR: "red", Verdict.WARN: "yellow", Verdict.PASS: "green"}
INTERRUPTED = "Interrupted: this report is partial."
#: The categories that are counted apart from their verdict.
SDK, ACCEPTED = "sdk", "accepted"
_MOST_IN_A_TITLE = 4
_MOST_LINES_OF_NAMES = 3
_MOST_VARIANTS = 3


@dataclass
class ResultGroup:
    """The results that share one cause, however many tools and revisions have it. The most severe is first."""

    results: list[Result]

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def category(self) -> str:
        """What the block is counted as: `accepted`, `sdk`, or its verdict."""
        first = self.first
        return (
            ACCEPTED if first.baselined else SDK if first.sdk and first.verdict is Verdict.WARN else first.verdict.value
        )

    @property
    def rules(self) -> list[str]:
        """The ids of the rules that the one mistake breaks."""
        return list(dict.fromkeys(result.id for result in self.results))

    @property
    def variants(self) -> list[Result]:
        """A result for each rule and `cause` but that of the first: the other ways in which the mistake shows."""
        by_cause: dict[tuple[str, str], Result] = {}
        for result in self.results:
            by_cause.setdefault((result.id, result.cause), result)
        return list(by_cause.values())[1:]

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(result.subject for result in self.results if result.subject))

    @property
    def revisions(self) -> list[str]:
        return list(dict.fromkeys(result.revision for result in self.results if result.revision))

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(result.cell for result in self.results if result.cell))


def fold(results: Iterable[Result], *, by_cell: bool = False) -> list[ResultGroup]:
    """Group results by their mistake, and passes and skips by their message.

    The most severe come first, and then the most harmful. An SDK's follow those that the server's author can fix, and
    those that a baseline accepts come last.
    """
    scopes: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        verdict = result.verdict.is_fail_or_warn or result.verdict
        key = result.server, verdict, result.sdk, result.baselined, by_cell and result.cell
        scopes.setdefault(key, []).append(result)
    groups = (group for scope in scopes.values() for group in _with_their_effects(_by_mistake(scope)))
    return sorted(map(_block, groups), key=_place)


def _by_mistake(results: list[Result]) -> list[list[Result]]:
    groups: dict[tuple[str, str | None], list[Result]] = {}
    for result, mistake in zip(results, mistakes_of(results), strict=True):
        groups.setdefault((result.id, mistake), []).append(result)
    return list(groups.values())


def _block(group: list[Result]) -> ResultGroup:
    """The example is the most severe, then of the rule that explains the rest, of a tool, and the shortest."""

    def rank(result: Result) -> tuple[int, bool, bool, bool, int]:
        return (
            -result.verdict.severity,
            result.id != group[0].id,
            not result.subject,
            not result.repro,
            len(result.repro),
        )

    return ResultGroup(sorted(group, key=rank))


def _with_their_effects(groups: list[list[Result]]) -> Iterator[list[Result]]:
    """Move each group that another explains into that one."""
    for rule in ALSO_BREAKS if groups[0][0].verdict.is_fail_or_warn else ():
        for causes in [group for group in groups if group and group[0].id == rule]:
            for effects in groups:
                if effects and explains(causes, effects):
                    causes += effects
                    effects.clear()
    return filter(None, groups)


def _place(block: ResultGroup) -> tuple[bool, int, bool, int]:
    first = block.first
    harm = harm_rank(first.id) if first.verdict.is_fail_or_warn else 0
    return first.baselined, -first.verdict.severity, first.sdk, harm


def needs_attention(result: Result) -> bool:
    return result.verdict.severity > Verdict.PASS.severity


def blocks_of(report: Report, *, by_cell: bool = False) -> list[ResultGroup]:
    """All of a report's blocks, in order. A test, and a place in a file, is a block by itself."""
    of_files = report_kind(report) is ReportKind.FILE_AUDIT
    apart = [ResultGroup([result]) for result in report.results if of_files or result.location is not None]
    rest = (result for result in report.results if not of_files and result.location is None)
    return sorted([*apart, *fold(rest, by_cell=by_cell)], key=_place)


def verdict_label(verdict: Verdict, view: View, layout: str = "{}") -> str:
    return view.paint(layout.format(verdict.upper()), _STYLES.get(verdict, "blue"))


def paragraphs(parts: Iterable[list[str]]) -> str:
    """Join groups of lines, with a blank line between those that are not empty."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def title_of(block: ResultGroup, revisions: int, view: View, *, all_in_sandbox: bool = False) -> str:
    """`revisions` is how many were tested. A block that was seen in fewer names them."""
    result = block.first
    verdict = verdict_label(result.verdict, view)
    title = f"{verdict}  {view.paint(result.id, 'bold')}"
    if subjects := _names(block):
        # A finding has a row for the others.
        is_listed = len(subjects) > _MOST_IN_A_TITLE and needs_attention(result)
        title += f"  {series(subjects, 2 if is_listed else _MOST_IN_A_TITLE)}"
    title += "  (in the sandbox)" if not all_in_sandbox and all(each.in_sandbox for each in block.results) else ""
    return title + (f"  (seen in {series(block.revisions)})" if 0 < len(block.revisions) < revisions else "")


def _names(block: ResultGroup) -> list[str]:
    return [clip(escape(subject), 60) for subject in block.subjects]


def one_line(block: ResultGroup, revisions: int, view: View) -> str:
    return f"{title_of(block, revisions, view)}  {escape(block.first.message or block.first.name)}"


def block_lines(block: ResultGroup, revisions: int, view: View, *, all_in_sandbox: bool = False) -> list[str]:
    """One finding: what is wrong, its evidence, and where else it shows."""
    first, message_text, names = block.first, block.first.message, _names(block)
    is_one_of_few = first.subject and 1 < len(names) <= _MOST_IN_A_TITLE
    if is_one_of_few and any(result.message != message_text for result in block.results):
        message_text = f"For example, {clip(first.subject or '', 60)}: {message_text}"
    message = [f"      {line}" for line in view.wrap(escape(message_text), 6)]
    rows = {
        "also": [clip(line, 4000 if view.verbosity else view.width - 15) for line in variant_lines(block, view)],
        "also in": fitted("", names[1:], view, 15, _MOST_LINES_OF_NAMES) if len(names) > _MOST_IN_A_TITLE else [],
    }
    return [
        title_of(block, revisions, view, all_in_sandbox=all_in_sandbox),
        *message,
        *evidence_lines(first, view),
        *labelled(rows, view, 6, LABEL_WIDTH),
    ]


def variant_lines(block: ResultGroup, view: View) -> list[str]:
    """An escaped line for each other way in which the mistake shows. Every rule that it breaks is named."""
    first = block.first
    other_rules = {result.id: result for result in reversed(block.variants) if result.id != first.id}
    variants = block.variants if view.verbosity else [result for result in block.variants if result.id == first.id]
    shown = variants if view.verbosity or len(variants) <= _MOST_VARIANTS else variants[: _MOST_VARIANTS - 1]
    lines = [_variant(result, first) for result in shown]
    lines += [f"{len(variants) - len(shown)} more (-v shows them)"] if len(shown) < len(variants) else []
    return lines + [_variant(result, first) for result in reversed(other_rules.values()) if not view.verbosity]


def _variant(result: Result, first: Result) -> str:
    """The message, after whatever sets the result apart from the first."""
    about = [
        result.verdict.upper() if result.verdict is not first.verdict else "",
        result.id if result.id != first.id else "",
        clip(result.subject or "", 60) if result.subject != first.subject else "",
    ]
    return escape(": ".join(filter(None, (" ".join(filter(None, about)), result.message))))


def fitted(lead: str, names: list[str], view: View, indent: int, most_lines: int = 1) -> list[str]:
    """Wrap a list of escaped names after `lead`. Without -v, those that would need further lines are counted."""
    lines = view.wrap(lead + series(names, len(names)), indent)
    limit = min(len(names), most_lines * view.width // 3)
    while len(lines) > most_lines and limit > 2 and not view.verbosity:
        limit -= 1
        lines = view.wrap(f"{lead}{series(names, limit)} (-v lists all)", indent)
    return lines


def tally(blocks: Iterable[ResultGroup]) -> Counter[str]:
    """How many blocks there are of each `category`."""
    return Counter(block.category for block in blocks)


def summary_line(report: Report, view: View, *, by_cell: bool = False) -> str:
    counts = tally(blocks := blocks_of(report, by_cell=by_cell))
    expected = sum(XFAIL in block.first.measures for block in blocks)
    failed = f"{counts[Verdict.FAIL]} failed"
    nouns = {Verdict.ERROR: "error", Verdict.WARN: "warning", SDK: "SDK warning", Verdict.NOTE: "note"}
    parts = [
        f"{counts[Verdict.PASS]} passed",
        view.paint(failed, "red") if counts[Verdict.FAIL] else failed,
        f"{counts[Verdict.SKIP] - expected} skipped",
        *([count(expected, "expected failure")] if expected else []),
        *(count(counts[category], noun) for category, noun in nouns.items() if counts[category]),
        *([f"{counts[Verdict.INCONCLUSIVE]} inconclusive"] if counts[Verdict.INCONCLUSIVE] else []),
        *([f"{counts[ACCEPTED]} accepted by the baseline"] if counts[ACCEPTED] else []),
    ]
    incomplete = report.incomplete(strict=view.strict)
    return f"Summary: {', '.join([*parts, view.paint('incomplete', 'yellow')] if incomplete else parts)}"


def closing_lines(report: Report, view: View) -> list[str]:
    """The report's remarks, and its summary with the time that it took."""
    shard = f" (shard {report.shard})" if report.shard else ""
    summary = f"{summary_line(report, view)} in {report.seconds:.1f} s{shard}"
    return [*map(escape, report.remarks), *([INTERRUPTED] if report.interrupted else []), summary]


def incomplete_headline(cause: str, view: View) -> str:
    lines = f"\n{'':12}".join(view.wrap(escape(cause), 12))
    return f"{view.paint('INCOMPLETE', 'yellow')}  {lines}\n"
