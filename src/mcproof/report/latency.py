"""The figures behind the charts of how long tests and calls took."""

import math
import sys
from typing import NamedTuple

from mcproof.model.results import Report, Result
from mcproof.model.values import Json, as_object, is_number

_SLOWEST = 12
_PERCENTILES = ("p50", "p90", "p95", "p99", "max")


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
    median, p95 = (timed[math.ceil(len(timed) * share) - 1][1] for share in (0.5, 0.95))
    return Timings(len(timed), median, p95, timed[: -_SLOWEST - 1 : -1])


def loads(report: Report) -> list[LoadFigures]:
    found = []
    for result in report.results:
        tools = []
        for name, measures in as_object(as_object(result.measures.get("load")).get("tools")).items():
            calls, *times = map(as_object(measures).get, ("calls", *(f"{key}_ms" for key in _PERCENTILES)))
            # A tool that never answered has no percentiles.
            if all(map(_is_amount, (calls, *times))):
                tools.append((name, int(measures["calls"]), {key: measures[f"{key}_ms"] for key in _PERCENTILES}))
        if tools:
            found.append(LoadFigures(result, tools, max(max(times.values()) for _, _, times in tools)))
    return found


def _is_amount(value: Json) -> bool:
    return is_number(value) and 0 <= value <= sys.maxsize
