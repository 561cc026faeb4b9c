"""Pages that need no other file and no network. Their templates, styles and scripts are in `page/`."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from mcproof import __version__
from mcproof.display.evidence import place_line, reply_gist
from mcproof.display.figures import duration
from mcproof.display.groups import ACCEPTED, SDK
from mcproof.display.kinds import is_test, source_of
from mcproof.display.terminal import View, escape, escape_lines
from mcproof.features.line_coverage import report as line_coverage
from mcproof.model.results import Report
from mcproof.model.text import clip, compact, count, series
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.report import outline
from mcproof.report.outline import Outline
from mcproof.report.tool_grid import tool_grids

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
        grids=tool_grids(report, parts.findings),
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
