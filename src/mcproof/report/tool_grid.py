"""The rows of the page's grid: for each tool, how far a check reached it, and what it found there."""

from dataclasses import dataclass

from mcproof.display.groups import ResultGroup
from mcproof.display.kinds import ReportKind, SummaryKind, distinct_servers, report_kind, summary_kind
from mcproof.heuristics.error_text import unwrapped
from mcproof.model.results import Report, ServerSummary, Verdict


@dataclass
class ToolRow:
    name: str
    is_called: bool
    #: Why it was not called, or the refusal if it never succeeded. It may be empty.
    obstacle: str
    succeeded: bool
    #: The hosts that it contacted. None if it sent no request, or there was no stand-in to see one.
    hosts: list[str] | None
    cases: int
    #: Each with its number on the page, its rule, and its verdict for this tool.
    findings: list[tuple[int, str, Verdict]]


@dataclass
class ToolGrid:
    server: ServerSummary
    #: Those with findings come first, the most severe first, and then those that got least far.
    rows: list[ToolRow]


def tool_grids(report: Report, findings: list[ResultGroup]) -> list[ToolGrid]:
    if report_kind(report) is not ReportKind.CHECK:
        return []
    servers = distinct_servers(report)
    grids = [ToolGrid(each, _rows(each, findings)) for each in servers if summary_kind(each) is SummaryKind.REACHED]
    return [grid for grid in grids if grid.rows]


def _rows(server: ServerSummary, findings: list[ResultGroup]) -> list[ToolRow]:
    rows = {
        name: ToolRow(
            name,
            is_called=name in server.called,
            obstacle=server.uncalled.get(name) or _refusal(server, name),
            succeeded=server.called.get(name, False),
            hosts=server.hosts.get(name),
            cases=server.fuzzed.get(name, {}).get("cases", 0),
            findings=[],
        )
        for name in (*server.called, *server.uncalled)
    }
    for number, block in enumerate(findings, 1):
        if block.first.server != server.name or block.category not in (Verdict.ERROR, Verdict.FAIL, Verdict.WARN):
            continue
        # A prompt may have the name of a tool. A block's most severe result is first.
        own = {each.subject: each for each in reversed(block.results) if not each.id.startswith(("prompt", "resource"))}
        for name, result in own.items():
            if name in rows:
                rows[name].findings.append((number, result.id, result.verdict))
    return sorted(rows.values(), key=_place)


def _refusal(server: ServerSummary, tool: str) -> str:
    text = str(server.refusals.get(tool, {}).get("refusal") or "")
    return " ".join((unwrapped(text) or text).split())


def _place(row: ToolRow) -> tuple[int, list[int], bool, bool]:
    severity = max((verdict.severity for *_, verdict in row.findings), default=0)
    return -severity, [number for number, *_ in row.findings[:1]], row.succeeded, not row.is_called
