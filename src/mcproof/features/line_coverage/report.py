"""Judges, merges and describes the line coverage in reports."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from mcproof.display.figures import percent
from mcproof.engine.results import Check
from mcproof.model.results import FileLines, LineCoverage, Report, Verdict
from mcproof.model.text import clip, count

_MINIMUM = Check(
    "lines.minimum",
    "the run reaches enough of the server's lines",
    "Reach more with real arguments in a suite, or lower --min-lines. -v lists the lines that were missed.",
)


def judge(report: Report) -> None:
    """Replace the result of `--min-lines`. The minimum is for the whole run, so a shard is not held to it."""
    if (lines := report.line_coverage) is None or lines.minimum is None:
        return
    message = f"{_share(lines.reached, lines.total)} reached, and --min-lines is {lines.minimum:g}"
    if lines.unmeasured or not (lines.total or report.shard):
        verdict, message = Verdict.ERROR, "--min-lines cannot be judged, since a server's lines were not measured"
    elif report.shard:
        verdict, message = Verdict.SKIP, "--min-lines is judged when `mcproof report` merges the shards"
    else:
        verdict = Verdict.PASS if lines.reached * 100 >= lines.minimum * lines.total - 1e-9 else Verdict.FAIL
    # The report of a check lists results under their servers.
    server = report.servers[0].name if report.servers and not report.suites else "mcproof"
    report.results = [result for result in report.results if result.id != _MINIMUM.id]
    report.results.append(_MINIMUM.result(verdict, message, server=server))


def merge_into(merged: Report, reports: Sequence[Report]) -> None:
    if not (parts := [report.line_coverage for report in reports if report.line_coverage]):
        return
    files: dict[tuple[str, str], FileLines] = {}
    for file in (file for part in parts for file in part.files):
        known = files.get((file.name, file.digest), file)
        reached = {*known.reached, *file.reached}
        missed = {*known.missed, *file.missed} - reached
        files[file.name, file.digest] = FileLines(file.name, file.digest, sorted(reached), sorted(missed))
    unmeasured = list(dict.fromkeys(reason for part in parts for reason in part.unmeasured))
    unmeasured += ["one of the reports was made without --line-coverage"] * (len(parts) < len(reports))
    minimum = max((part.minimum for part in parts if part.minimum is not None), default=None)
    merged.line_coverage = LineCoverage([files[key] for key in sorted(files)], unmeasured, minimum)
    judge(merged)


def describe(report: Report, *, each_file: bool = False) -> Iterator[str]:
    """Lines of plain text, not escaped."""
    if (lines := report.line_coverage) is None:
        return
    if lines.files:
        written = f"; written to {' and '.join(lines.data_files)}" if lines.data_files else ""
        yield f"Line coverage: {_share(lines.reached, lines.total)} in {count(len(lines.files), 'file')}{written}"
    for file in lines.files if each_file else ():
        missed = f"; missed {clip(_ranges(file), 200)}" if file.missed and file.reached else ""
        yield f"  {file.name}: {_share(len(file.reached), len(file.reached) + len(file.missed))}{missed}"
    yield from (f"Line coverage was not measured: {reason}." for reason in lines.unmeasured)


def _share(reached: int, total: int) -> str:
    return f"{reached:,} of {count(total, 'line')} ({percent(reached, max(total, 1)):g}%)"


def _ranges(file: FileLines) -> str:
    runs = groupby(sorted(file.reached + file.missed), set(file.missed).__contains__)
    missed = (list(run) for is_missed, run in runs if is_missed)
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in missed)
