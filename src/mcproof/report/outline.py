"""The parts that the formats for CI and browsers share: the order of results, their titles, evidence and timings."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mcproof.display.evidence import evidence_lines, failure_lines
from mcproof.display.figures import LATENCIES, percentile
from mcproof.display.groups import ResultGroup, blocks_of, needs_attention, tally, variant_lines
from mcproof.display.headline import headline_of
from mcproof.display.kinds import ReportKind, SummaryKind, is_test, report_kind, suite_of, summary_kind
from mcproof.display.terminal import View, escape
from mcproof.heuristics.own_code import is_installed
from mcproof.model.results import ExitStatus, Report, Result, ServerSummary, Verdict
from mcproof.model.text import clip, count, series
from mcproof.model.values import Json, as_object, is_number

_OUTCOMES = {
    ExitStatus.OK: "Passed",
    ExitStatus.FAILED: "Failed",
    ExitStatus.NO_SERVER: "A server could not be reached",
    ExitStatus.INCOMPLETE: "INCOMPLETE",
    ExitStatus.INTERRUPTED: "Interrupted: this report is partial",
}

_SLOWEST = 12


class Outline:
    """A report in blocks. No block spans two cells, or two places in a file. Nothing here is escaped."""

    def __init__(self, report: Report, view: View) -> None:
        self.status = report.exit_status(strict=view.strict)
        #: For `check` and `fuzz`: the verdict, what was found, and how many tools worked.
        self.headline = headline_of(report, view)
        is_partial = self.headline is not None and self.headline.is_partial
        self.outcome = "Passed in part" if is_partial else _OUTCOMES.get(self.status, "Failed")
        #: The cause and the next step, if too little was tested.
        self.incomplete = report.incomplete(strict=view.strict)
        self._revisions: dict[str, set[str | None]] = {}
        for server in report.servers:
            self._revisions.setdefault(server.name, set()).add(server.revision)
        #: The names of the suites, or else of the servers.
        self.names = report.suites or list(self._revisions)
        self._several_suites = len(report.suites) > 1
        blocks = blocks_of(report, by_cell=True)
        #: How many blocks there are of each verdict, of `sdk` and of `accepted`.
        self.counts = tally(blocks)
        #: The most severe first, then the most harmful, and those that a baseline accepts last.
        self.findings = [block for block in blocks if needs_attention(block.first)]
        self.passed = [block for block in blocks if block.first.verdict is Verdict.PASS]
        self.skipped = [block for block in blocks if block.first.verdict is Verdict.SKIP]

    def context(self, block: ResultGroup) -> list[str]:
        """The labels that distinguish a block from others with the same title."""
        first = block.first
        in_some = not is_test(first) and not first.cell
        in_some &= 0 < len(block.revisions) < len(self._revisions.get(first.server, ()))
        return [
            *([group_of(first)] if is_test(first) and self._several_suites else []),
            *([first.location] if first.location and not is_test(first) else []),
            *([first.server] if len(self._revisions) > 1 and first.server else []),
            *block.cells,
            *([f"seen in {series(block.revisions)}"] if in_some else []),
        ]


def fails_the_run(result: Result, view: View) -> bool:
    least = Verdict.WARN if view.strict else Verdict.FAIL
    return result.verdict.severity >= least.severity and not result.baselined


def title_of(result: Result) -> str:
    return result.name if is_test(result) else result.id


def group_of(result: Result) -> str:
    """A test's suite, or the server that a rule judged."""
    return suite_of(result) if is_test(result) else result.server


def subjects_of(block: ResultGroup) -> list[str]:
    """The block's subjects. A test has none, since its name says enough."""
    return [] if is_test(block.first) else block.subjects


def about_server(server: ServerSummary, report: Report) -> str:
    """The description that follows a server's name."""
    how = "" if server.transport == "file" else f"over {server.transport}"
    return ", ".join(filter(None, (how, server.revision and f"revision {server.revision}", _reach(server, report))))


def _reach(server: ServerSummary, report: Report) -> str:
    """How much of a server was reached, so that a clean report is not overrated."""
    kind = summary_kind(server)
    if kind is SummaryKind.UNREACHED:
        return "not reached"
    if kind is SummaryKind.LINTED:
        tokens = server.tokens or {}
        return f"{count(len(tokens), 'tool')}, which cost about {count(sum(tokens.values()), 'token')}"
    if report_kind(report) not in (ReportKind.CHECK, ReportKind.LOAD):
        return ""
    cases = sum(sweep["cases"] for sweep in server.fuzzed.values())
    parts = [f"{server.tools_called:,} of {count(server.tools, 'tool')} called"]
    parts += [f"{server.tools_succeeded:,} worked"] if server.tools_called else []
    parts += [f"{count(cases, 'generated case')} from the seed {report.seed}"] if cases else []
    return "; ".join([*parts, *(f"{number:,} {reason}" for reason, number in server.tools_withheld.items())])


def is_link(spec: str | None) -> bool:
    """A report may have been read from a file, so only a plain web address is made a link."""
    return re.fullmatch(r"https?://[\w.~:/?#@!$&+,;=%-]+", spec or "", re.ASCII) is not None


def explanation(result: Result, view: View) -> list[str]:
    """Escaped lines with no colour: what is wrong, and then the evidence."""
    lines = [line for failure in result.failures for line in failure_lines(failure, View(verbosity=1))]
    lines = lines or ([escape(result.message)] if result.message else [])
    if needs_attention(result):
        # A format that wraps for itself is better off with the fix on one line.
        plain = View(verbosity=view.verbosity, width=100_000)
        lines += [escape(line.removeprefix("      ")) for line in evidence_lines(result, plain)]
    return lines


def block_explanation(block: ResultGroup, view: View) -> list[str]:
    first, lines = block.first, explanation(block.first, view)
    if lines and first.subject and len(block.subjects) > 1:
        lines[0] = f"For example, {clip(escape(first.subject), 60)}: {lines[0]}"
    return lines + [f"also     {line}" for line in variant_lines(block, view)]


class FilePosition(NamedTuple):
    file: Path
    line: int
    column: int


def position_of(result: Result) -> FilePosition | None:
    """The position of the first assertion that failed, or else of the result itself, or else of its exception."""
    location = result.failures[0].location if result.failures else result.location
    found = re.fullmatch(r"(.+):([1-9][0-9]{0,8}):([1-9][0-9]{0,8})", location or "", re.DOTALL)
    return FilePosition(in_checkout(found[1]), int(found[2]), int(found[3])) if found else _code_position(result)


def _code_position(result: Result) -> FilePosition | None:
    """Where the server raised its exception, if that is a file of the checkout. The server may have named any path."""
    exception = result.exception
    if exception is None or not exception.file or not exception.line or exception.line < 1:
        return None
    root = Path(os.environ.get("GITHUB_WORKSPACE", "")).absolute()
    path = Path(os.path.normpath(Path(exception.file).absolute()))
    # The name is judged first, so that no path elsewhere is touched, and then what its links lead to.
    with suppress(OSError, ValueError, RuntimeError):
        if (path.is_relative_to(root) or path.is_relative_to(root.resolve())) and path.is_file():
            file = path.resolve().relative_to(root.resolve())
            if not is_installed(file.as_posix()) and ".git" not in file.parts:
                return FilePosition(file, exception.line, 1)
    return None


def in_checkout(file: str) -> Path:
    """Make a path relative to the root of the checkout, from where CI services look for files."""
    path, root = Path(os.path.normpath(Path(file).absolute())), Path(os.environ.get("GITHUB_WORKSPACE", "")).absolute()
    if not path.is_relative_to(root):
        return Path(file)
    # GitHub shows no result at a symbolic link.
    with suppress(OSError, ValueError, RuntimeError):
        return path.resolve().relative_to(root.resolve())
    return path.relative_to(root)


class Timings(NamedTuple):
    tests: int
    #: In milliseconds, like every time in this module.
    median: float
    p95: float
    slowest: list[tuple[Result, float]]


class LoadFigures(NamedTuple):
    result: Result
    #: For each tool, its calls and its percentiles.
    tools: list[tuple[str, int, dict[str, float]]]
    longest: float


def timings(report: Report) -> Timings | None:
    """Summarise the tests' durations. Load tests are left out, since a setting decides how long they last."""
    timed = [(r, r.seconds * 1000) for r in report.results if r.seconds is not None and "load" not in r.measures]
    timed.sort(key=lambda pair: pair[1])
    if not timed:
        return None
    times = [taken for _, taken in timed]
    return Timings(len(timed), percentile(times, 50), percentile(times, 95), timed[: -_SLOWEST - 1 : -1])


def loads(report: Report) -> list[LoadFigures]:
    found = []
    for result in report.results:
        tools = []
        for name, measures in as_object(as_object(result.measures.get("load")).get("tools")).items():
            calls, *times = map(as_object(measures).get, ("calls", *(f"{key}_ms" for key in LATENCIES)))
            # A tool that never answered has no percentiles.
            if all(map(_is_amount, (calls, *times))):
                tools.append((name, int(measures["calls"]), {key: measures[f"{key}_ms"] for key in LATENCIES}))
        if tools:
            found.append(LoadFigures(result, tools, max(max(times.values()) for _, _, times in tools)))
    return found


def _is_amount(value: Json) -> bool:
    return is_number(value) and 0 <= value <= sys.maxsize
