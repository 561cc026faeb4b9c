"""The figures of a load test, as a table for a terminal."""

from collections.abc import Iterator

from mcproof.display.figures import LATENCIES, aligned, duration
from mcproof.display.groups import verdict_label
from mcproof.display.kinds import ResultKind, results_of_kind
from mcproof.display.terminal import View, escape
from mcproof.features.check import text as check_text
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import clip
from mcproof.model.values import Json, JsonObject, as_object, is_number

_LONGEST_NAME = 32


def render(report: Report, view: View) -> str:
    return check_text.render(report, view, _figures)


def _figures(results: list[Result], view: View) -> list[str]:
    """The figures of `mcproof load`, and those of its verdicts that are not shown among the findings."""
    own = results_of_kind(results, ResultKind.LOAD)
    lines = [
        line for result in own if "load" in result.measures for line in (*table(result.measures["load"], view), "")
    ]
    for result in own:
        if result.verdict in (Verdict.PASS, Verdict.SKIP) or (
            result.verdict is Verdict.INCONCLUSIVE and not view.verbosity
        ):
            label = verdict_label(result.verdict, view)
            lines.append(f"{label}  {escape(result.subject or result.name)}")
            lines += [f"      {line}" for line in view.wrap(escape(result.message), 6)]
    return lines[:-1] if lines and not lines[-1] else lines


def table(measures: Json, view: View) -> Iterator[str]:
    """The measures may come from a report that was read from a file, and so have any shape."""
    load = as_object(measures)
    tools = [(clip(escape(name), _LONGEST_NAME), as_object(own)) for name, own in as_object(load.get("tools")).items()]
    named = [*tools, ("all", load)] if len(tools) > 1 else tools
    rows = [["", "calls", "errors", *LATENCIES], *([name, *_cells(own)] for name, own in named)]
    heading, *lines = aligned(rows)
    yield from (_pace(load), view.paint(heading, "dim"), *lines)
    if kinds := [f"{_shown(n)} {escape(kind)}" for kind, n in as_object(load.get("errors_by_kind")).items() if n]:
        yield f"Errors: {', '.join(kinds)}"
    if memory := as_object(load.get("memory")):
        start, end, peak = (_shown(memory.get(f"{key}_mb"), ",.1f") for key in ("start", "end", "peak"))
        yield f"Memory: {start} MB to {end} MB ({_shown(memory.get('growth_mb'), '+,.1f')} MB), at most {peak} MB"


def _pace(load: JsonObject) -> str:
    asked = (
        f"{_shown(load['rate'], ',g')} a second" if load.get("rate") else f"{_shown(load.get('concurrency'))} at a time"
    )
    done = f"{_shown(load.get('calls'))} calls in {_shown(load.get('seconds'), ',.1f')} s, at {asked}"
    return f"{done}: {_shown(load.get('throughput'), ',.1f')} succeeded a second"


def _cells(own: JsonObject) -> list[str]:
    times = [duration(own[f"{key}_ms"]) if _is_figure(own.get(f"{key}_ms")) else "-" for key in LATENCIES]
    return [_shown(own.get("calls")), _shown(own.get("errors")), *times]


def _is_figure(value: Json) -> bool:
    return is_number(value) and abs(value) < 1e18


def _shown(value: Json, layout: str = ",.0f") -> str:
    return format(value, layout) if _is_figure(value) else "-"
