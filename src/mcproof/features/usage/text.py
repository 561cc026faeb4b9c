"""A usage report, as tables for a terminal."""

from collections.abc import Iterator
from itertools import islice

from mcproof.display.figures import aligned, duration
from mcproof.display.groups import paragraphs
from mcproof.display.terminal import View, defuse, escape
from mcproof.features.usage.counts import GROUPS
from mcproof.model.text import clip, count
from mcproof.model.values import JsonObject

_TIMES = ("p50", "p95", "p99", "max")
_HEADINGS = ("calls", "errors", *_TIMES, "mean reply", "max reply")
_LONGEST_NAME = 64


def render(usage: JsonObject, view: View) -> str:
    headline = f"{count(usage['total']['calls'], 'tool call')} in {count(len(usage['recordings']), 'recording')}"
    parts = [
        [view.paint(headline, "bold")],
        list(_tables(usage, view)) if usage["total"]["calls"] else [],
        [line for text in _never_called(usage["never_called"]) for line in view.wrap(escape(text), 0)],
        [line for remark in usage["remarks"] for line in view.wrap(escape(remark), 0)],
    ]
    return defuse(paragraphs(parts))


def _tables(usage: JsonObject, view: View) -> Iterator[str]:
    """Yield a table for each group, all with the same columns."""
    tables = []
    for group, members in GROUPS.items():
        named = members if len(usage["never_called"]) > 1 else members[-1:]
        rows = [[": ".join(_name(row[each]) for each in named), *_cells(row)] for row in usage[f"by_{group}"]]
        tables.append([["day (UTC)" if group == "day" else group, *_HEADINGS], *rows])
    tables[0].append(["all", *_cells(usage["total"])])
    all_lines = iter(aligned([row for table in tables for row in table]))
    for table in tables:
        heading, *lines = islice(all_lines, len(table))
        yield from (view.paint(heading, "dim"), *lines, "")
    yield view.paint("Latency is that of calls that succeeded, or that the client gave up on.", "dim")


def _name(name: str | None) -> str:
    return clip(escape(name or "(unknown)"), _LONGEST_NAME)


def _cells(row: JsonObject) -> list[str]:
    times = [duration(row["latency"][f"{key}_ms"]) if row["latency"] else "-" for key in _TIMES]
    sizes = [_bytes(row["reply_bytes"][key]) if row["reply_bytes"] else "-" for key in ("mean", "max")]
    return [f"{row['calls']:,}", f"{row['errors']:,}", *times, *sizes]


def _bytes(size: int) -> str:
    return f"{size:,} B" if size < 10_000 else f"{size / 1000:,.0f} kB"


def _never_called(by_server: JsonObject) -> Iterator[str]:
    for server, tools in by_server.items():
        if tools is None:
            yield f"No recording has the tool list of {server}, so its unused tools are not known."
        elif tools:
            yield f"Never called on {server}: {', '.join(tools)}"
        else:
            yield f"Every tool that {server} lists was called."
