"""Pages that need no other file and no network. Their templates, styles and scripts are in `page/`."""

import json
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from mcproof import __version__
from mcproof.display.evidence import place_line, reply_gist
from mcproof.display.figures import duration
from mcproof.display.groups import ACCEPTED, SDK, ResultGroup
from mcproof.display.kinds import (
    ReportKind,
    SummaryKind,
    distinct_servers,
    is_test,
    report_kind,
    source_of,
    summary_kind,
)
from mcproof.display.terminal import View, escape, escape_lines
from mcproof.features.line_coverage import report as line_coverage
from mcproof.heuristics.error_text import unwrapped
from mcproof.model.results import Report, ServerSummary, Verdict
from mcproof.model.text import clip, compact, count, series
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.report import outline
from mcproof.report.outline import Outline

_PAGE = Path(__file__).with_name("page")
_LONGEST = 20_000
_LINE = 110


def render(report: Report, view: View) -> str:
    parts = Outline(report, view)
    return _page(
        "report.html",
        _read("style.css"),
        _read("script.js"),
        report=report,
        outline=parts,
        grids=_tool_grids(report, parts.findings),
        remarks=[*report.remarks, *line_coverage.describe(report)],
        counts=_counts(parts),
        timings=outline.timings(report),
        loads=outline.loads(report),
    )


def render_status(status: JsonObject) -> str:
    """The page of `mcproof monitor`, from its `status.json`."""
    return _page("status.html", _read("style.css") + _read("status.css"), _read("status.js"), **status)


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _page(template: str, style: str, script: str, **values: object) -> str:
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'"
    own = {"version": __version__, "style": Markup(style), "script": Markup(script), "policy": policy}
    page = _environment().get_template(template).render(values | own)
    # In ASCII, the page is right whatever encoding stdout has.
    return page.encode("ascii", "xmlcharrefreplace").decode()


@cache
def _environment() -> Environment:
    # Every value is cleared of control characters here, and then escaped as HTML, whatever the template does.
    environment = Environment(
        loader=FileSystemLoader(_PAGE),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "clip": clip,
        "counted": count,
        "series": series,
        "duration": duration,
        "json_lines": _json_lines,
        "log_lines": escape_lines,
        "step": _step,
        "gist": reply_gist,
        "place": place_line,
        "subjects": outline.subjects_of,
        "surfaces": lambda entries: sorted({surface for _, entry in entries for surface in entry.surfaces}),
        "source": source_of,
        "heading": outline.title_of,
        "about_server": outline.about_server,
    }
    environment.tests |= {"link": outline.is_link, "a_test": is_test}
    return environment


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _counts(outline: Outline) -> dict[str, int]:
    order = ("error", "fail", "warn", SDK, "note", "inconclusive", "pass", "skip", ACCEPTED)
    return {name: outline.counts[name] for name in order if outline.counts[name]}


def _step(step: JsonObject) -> tuple[str, Json, list[str]]:
    """Split a step of a repro into its title, its body (None for none), and a tag for each of its other members."""
    others = {key: value for key, value in step.items() if key not in ("method", "params", "raw")}
    tags = [key if value is True else clip(f"{key}: {compact(value)}", 2000) for key, value in others.items()]
    if "raw" in step:
        return "raw bytes", step["raw"], tags
    title, params = step.get("method", "HTTP"), step.get("params", {})
    if as_object(params).keys() == {"name", "arguments"} and isinstance(params["name"], str):
        return f"{title} {params['name']}", params["arguments"], tags
    return title, None if params == {} else params, tags


def _json_lines(value: Json) -> list[str]:
    text = value if isinstance(value, str) else _laid_out(value, "")
    cut = [f"({len(text):,} characters in all: the JSON report has the rest)"] if len(text) > _LONGEST else []
    return [*clip(text, _LONGEST).split("\n"), *cut]


def _laid_out(value: Json, indent: str, label: str = "") -> str:
    """Indent JSON, but keep each value that fits on one line."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if len(indent + label + flat) <= _LINE or not value or not isinstance(value, dict | list):
        return label + flat
    if isinstance(value, list):
        items = [_laid_out(item, inner) for item in value]
    else:
        items = [_laid_out(item, inner, f"{json.dumps(key, ensure_ascii=False)}: ") for key, item in value.items()]
    return f"{label}{flat[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{flat[-1]}"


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


def _tool_grids(report: Report, findings: list[ResultGroup]) -> list[ToolGrid]:
    """The rows of the page's grid: for each tool, how far a check reached it, and what it found there."""
    if report_kind(report) is not ReportKind.CHECK:
        return []
    servers = distinct_servers(report)
    grids = [
        ToolGrid(each, _tool_rows(each, findings)) for each in servers if summary_kind(each) is SummaryKind.REACHED
    ]
    return [grid for grid in grids if grid.rows]


def _tool_rows(server: ServerSummary, findings: list[ResultGroup]) -> list[ToolRow]:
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
    return sorted(rows.values(), key=_row_order)


def _refusal(server: ServerSummary, tool: str) -> str:
    text = str(server.refusals.get(tool, {}).get("refusal") or "")
    return " ".join((unwrapped(text) or text).split())


def _row_order(row: ToolRow) -> tuple[int, list[int], bool, bool]:
    severity = max((verdict.severity for *_, verdict in row.findings), default=0)
    return -severity, [number for number, *_ in row.findings[:1]], row.succeeded, not row.is_called
