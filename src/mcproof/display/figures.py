"""The figures that reports share: times, percentages and percentiles, and the tables that hold them."""

import math
from collections.abc import Sequence

#: The names of a load's latency measures, each without its `_ms`.
LATENCIES = ("p50", "p90", "p95", "p99", "max")


def duration(milliseconds: float) -> str:
    if milliseconds >= 999.5:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds:.0f} ms" if milliseconds >= 9.95 else f"{milliseconds:.1f} ms"


def percent(part: int, whole: int) -> float:
    """Return the percentage rounded down, so that it meets a floor made from it, and never reads as one it misses."""
    return math.floor(1000 * part / whole) / 10 if whole else 100.0


def percentile(ascending: Sequence[float], rank: int) -> float:
    """Return the nearest-rank percentile. There must be at least one value."""
    return ascending[math.ceil(len(ascending) * rank / 100) - 1]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of a name and then figures, with the names to the left and the figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in rows]
