"""One page that needs no other file and no network. Its template, style and script are in `page/`."""

import json
from base64 import b64encode
from collections import Counter
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from mcproof import __version__
from mcproof.display.kinds import is_test
from mcproof.display.terminal import View, duration, escape, escape_lines
from mcproof.features.line_coverage import report as line_coverage
from mcproof.model.results import Report, Verdict
from mcproof.model.text import clip, count, series
from mcproof.model.values import Json
from mcproof.report import outline

_PAGE = Path(__file__).with_name("page")
_LONGEST = 20_000
_LINE = 62


def render(report: Report, view: View) -> str:
    style, script = ((_PAGE / name).read_text(encoding="utf-8") for name in ("style.css", "script.js"))
    page = _template().render(
        report=report,
        outline=outline.Outline(report, view),
        remarks=[*report.remarks, *line_coverage.describe(report)],
        counts=_counts(report),
        timings=outline.timings(report),
        loads=outline.loads(report),
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'",
    )
    # In ASCII, the page is right whatever encoding stdout has.
    return page.encode("ascii", "xmlcharrefreplace").decode()


@cache
def _template() -> Template:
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
        "subjects": outline.subjects_of,
        "surfaces": lambda entries: sorted({surface for _, entry in entries for surface in entry.surfaces}),
        "heading": outline.title_of,
        "about_server": outline.about_server,
    }
    environment.tests |= {"link": outline.is_link, "a_test": is_test}
    return environment.get_template("report.html")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _counts(report: Report) -> dict[str, int]:
    counts = Counter("accepted" if result.baselined else result.verdict.value for result in report.results)
    by_severity = sorted(Verdict, key=lambda verdict: -verdict.severity)
    return {name: counts[name] for name in (*map(str, by_severity), "accepted") if counts[name]}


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
