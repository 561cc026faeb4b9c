"""Groups results so that one cause is one block, and shows a block as lines of text."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mcproof.display.terminal import View, escape, escape_lines
from mcproof.model.results import Failure, Report, Result, Verdict
from mcproof.model.text import clip, compact, count, series
from mcproof.model.values import Json, as_object

_STYLES = {Verdict.FAIL: "red", Verdict.ERROR: "red", Verdict.WARN: "yellow", Verdict.PASS: "green"}
_DIFF_STYLES = {"-": "green", "+": "red"}
_LABEL_WIDTH = 9
INTERRUPTED = "Interrupted: this report is partial."


@dataclass
class ResultGroup:
    """The results that share one cause, however many tools and revisions have it."""

    results: list[Result]

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(result.subject for result in self.results if result.subject))

    @property
    def revisions(self) -> list[str]:
        return list(dict.fromkeys(result.revision for result in self.results if result.revision))

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(result.cell for result in self.results if result.cell))


def fold(results: Iterable[Result], *, by_message: bool = False, by_cell: bool = False) -> list[ResultGroup]:
    """Group results, the most severe first. An SDK's findings follow those that the server's author can fix."""
    blocks: dict[tuple[object, ...], ResultGroup] = {}
    for result in results:
        why = result.message if by_message else result.cause
        key = result.server, result.id, result.verdict, result.sdk, result.baselined, why, by_cell and result.cell
        blocks.setdefault(key, ResultGroup([])).results.append(result)
    return sorted(blocks.values(), key=lambda block: (-block.first.verdict.severity, block.first.sdk))


def verdict_label(verdict: Verdict, view: View, layout: str = "{}") -> str:
    return view.paint(layout.format(verdict.upper()), _STYLES.get(verdict, "blue"))


def paragraphs(parts: Iterable[list[str]]) -> str:
    """Join groups of lines, with a blank line between those that are not empty."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def title_of(block: ResultGroup, revisions: int, view: View) -> str:
    """`revisions` is how many were tested. A block that was seen in fewer names them."""
    result = block.first
    verdict = verdict_label(result.verdict, view)
    title = f"{verdict}  {view.paint(result.id, 'bold')}"
    if subjects := block.subjects:
        title += f"  {series([clip(escape(subject), 60) for subject in subjects], 4)}"
    title += "  (in the sandbox)" if all(each.in_sandbox for each in block.results) else ""
    return title + (f"  (seen in {series(block.revisions)})" if 0 < len(block.revisions) < revisions else "")


def one_line(block: ResultGroup, revisions: int, view: View) -> str:
    return f"{title_of(block, revisions, view)}  {escape(block.first.message or block.first.name)}"


def block_lines(block: ResultGroup, revisions: int, view: View) -> list[str]:
    """One finding: what is wrong, and then its evidence."""
    first, message_text = block.first, block.first.message
    if first.subject and len(block.subjects) > 1 and any(result.message != message_text for result in block.results):
        message_text = f"For example, {clip(first.subject, 60)}: {message_text}"
    message = [f"      {line}" for line in view.wrap(escape(message_text), 6)]
    return [title_of(block, revisions, view), *message, *evidence_lines(first, view)]


def failure_lines(failure: Failure, view: View) -> Iterator[str]:
    yield f"{view.paint(escape(failure.location), 'bold')}: {escape(failure.message)}"
    yield from (f"  {view.paint(clip(escape(line), 4000), 'dim')}" for line in failure.excerpt)
    if failure.diff:
        yield f"  {view.paint('- expected', 'green')}  {view.paint('+ actual', 'red')}"
    for line in failure.diff:
        yield f"  {view.paint(clip(escape(line), 4000 if view.verbosity else 300), _DIFF_STYLES.get(line[0], 'dim'))}"


def evidence_lines(result: Result, view: View) -> list[str]:
    """The request, the reply, stderr, the fix and the source."""
    longest = 4000 if view.verbosity else 300
    logged = [line for line in escape_lines(result.stderr) if line.strip(" ^~|")]
    stderr = textwrap.dedent("\n".join(logged[0 if view.verbosity else -8 if result.repro else -15 :])).splitlines()
    rows = {
        "request": [_request(step, longest) for step in result.repro],
        "upstream": [_upstream(each, longest) for each in result.upstream[: None if view.verbosity else 3]],
        "reply": [] if result.reply is None else [clip(_reply(result.reply), longest)],
        "stderr": [clip(line, 200) for line in stderr],
        "fix": view.wrap(escape(result.fix or ""), 6 + _LABEL_WIDTH),
        "source": [result.spec] if result.spec and result.revision else [],
    }
    return [
        f"      {view.paint((label if number == 0 else '').ljust(_LABEL_WIDTH), 'dim')}{value}".rstrip()
        for label, values in rows.items()
        for number, value in enumerate(values)
    ]


def _upstream(request: Json, longest: int) -> str:
    body = request.get("body")
    shown = "" if body is None else f" {clip(body if isinstance(body, str) else compact(body), longest // 3)}"
    return escape(
        f"{request.get('method')} {clip(str(request.get('url')), longest)}{shown}  -> {request.get('answer')}"
    )


def _request(step: Json, longest: int) -> str:
    if step.get("parallel") and "raw" not in step:
        # It goes after the cut, since the finding makes no sense without it.
        return f"{clip(_message(step), longest)}  (together with the one before)"
    if "http" not in step:
        return clip(_message(step), longest)
    http = as_object(step["http"])
    headers = [
        f"no {name}" if value is None else f"{name}: {value}" for name, value in as_object(http.get("headers")).items()
    ]
    how = clip(escape(f"{http.get('method')} with {', '.join(headers)}".removesuffix(" with ")), longest)
    return f"{clip(_message(step), longest)}  ({how})" if len(step) > 1 else how


def _message(step: Json) -> str:
    if "raw" in step:
        return escape(step["raw"])
    extras = [f"id {compact(step['id'])}"] if "id" in step else []
    extras += [f"with a pause after byte {step['split_at']}"] if "split_at" in step else []
    params = f" {compact(step['params'])}" if step["params"] else ""
    return escape(f"{step['method']}{params}" + (f"  ({', '.join(extras)})" if extras else ""))


def _reply(reply: Json) -> str:
    if isinstance(reply, dict) and reply.get("jsonrpc") == "2.0":
        reply = {key: value for key, value in reply.items() if key != "jsonrpc"}
        if "_meta" in as_object(reply.get("result")):
            # It is long and seldom the point, so it goes last, where a cut does least harm.
            reply["result"] = dict(sorted(reply["result"].items(), key=lambda member: member[0] == "_meta"))
    return escape(reply if isinstance(reply, str) else compact(reply))


def summary_line(report: Report, view: View) -> str:
    counts = Counter(result.verdict for result in report.results if not result.baselined)
    accepted = sum(result.baselined for result in report.results)
    failed = f"{counts[Verdict.FAIL]} failed"
    parts = [
        f"{counts[Verdict.PASS]} passed",
        view.paint(failed, "red") if counts[Verdict.FAIL] else failed,
        f"{counts[Verdict.SKIP]} skipped",
        *(
            count(counts[verdict], noun)
            for verdict, noun in ((Verdict.ERROR, "error"), (Verdict.WARN, "warning"), (Verdict.NOTE, "note"))
            if counts[verdict]
        ),
        *([f"{counts[Verdict.INCONCLUSIVE]} inconclusive"] if counts[Verdict.INCONCLUSIVE] else []),
        *([f"{accepted} accepted by the baseline"] if accepted else []),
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
