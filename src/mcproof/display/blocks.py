"""Groups results so that one cause is one block, and shows a block as lines of text."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mcproof.display.terminal import View, escape, escape_lines
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import clip, compact, count, series
from mcproof.model.values import Json, as_object

# Groups results for people: one cause is one block, however many tools and revisions share it.


@dataclass
class ResultGroup:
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
    """The gravest first. What an SDK does comes after what the server's author can fix."""
    blocks: dict[tuple[object, ...], ResultGroup] = {}
    for result in results:
        why = result.message if by_message else result.cause
        key = result.server, result.id, result.verdict, result.sdk, result.baselined, why, by_cell and result.cell
        blocks.setdefault(key, ResultGroup([])).results.append(result)
    return sorted(blocks.values(), key=lambda block: (-block.first.verdict.severity, block.first.sdk))


# The pieces of a text report that `check` and `run` share.


STYLES = {Verdict.FAIL: "red", Verdict.ERROR: "red", Verdict.WARN: "yellow", Verdict.PASS: "green"}
_LABEL = 9


def title_of(block: ResultGroup, eras: int, view: View) -> str:
    result = block.first
    verdict = view.paint(result.verdict.upper(), STYLES.get(result.verdict, "blue"))
    title = f"{verdict}  {view.paint(result.id, 'bold')}"
    if subjects := block.subjects:
        title += f"  {series([clip(escape(subject), 60) for subject in subjects], 4)}"
    return title + (f"  (seen in {series(block.revisions)})" if 0 < len(block.revisions) < eras else "")


def block_lines(block: ResultGroup, eras: int, view: View) -> list[str]:
    """One finding: what is wrong, and then its evidence."""
    first, said = block.first, block.first.message
    if first.subject and len(block.subjects) > 1 and any(result.message != said for result in block.results):
        said = f"{clip(first.subject, 60)}, for one: {said}"
    message = [f"      {line}" for line in view.wrap(escape(said), 6)]
    return [title_of(block, eras, view), *message, *evidence_lines(first, view)]


def evidence_lines(result: Result, view: View) -> list[str]:
    """The request, the reply, stderr, the fix and the source."""
    longest = 4000 if view.verbosity else 300
    logged = [line for line in escape_lines(result.stderr) if line.strip(" ^~|")]
    stderr = textwrap.dedent("\n".join(logged[0 if view.verbosity else -8 if result.repro else -15 :])).splitlines()
    rows = {
        "request": [_request(step, longest) for step in result.repro],
        "reply": [] if result.reply is None else [clip(_reply(result.reply), longest)],
        "stderr": [clip(line, 200) for line in stderr],
        "fix": view.wrap(escape(result.fix or ""), 6 + _LABEL),
        "source": [result.spec] if result.spec and result.revision else [],
    }
    return [
        f"      {view.paint((label if number == 0 else '').ljust(_LABEL), 'dim')}{value}".rstrip()
        for label, values in rows.items()
        for number, value in enumerate(values)
    ]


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


def incomplete_headline(cause: str, view: View) -> str:
    lines = f"\n{'':12}".join(view.wrap(escape(cause), 12))
    return f"{view.paint('INCOMPLETE', 'yellow')}  {lines}\n"
