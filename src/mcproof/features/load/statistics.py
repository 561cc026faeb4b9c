"""The statistics of a load: latencies, errors, the server's memory, and mcproof's own saturation."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from mcproof.client.failures import requested_pause
from mcproof.model.exchange import Exchange
from mcproof.model.replies import ReplyKind, classify
from mcproof.model.values import JsonObject

#: Each bucket is this much wider than the one before it, which is also the most that a percentile is off by.
_GROWTH = 1.005
_PER_BUCKET = 1 / math.log(_GROWTH)
_SHORTEST_TIME = 1e-6

_MB = 1024 * 1024
_SAMPLE_EVERY = 0.5
_TICK = 0.02
#: mcproof runs on one thread, so this percentage of a core saturates it.
_FULL_CPU = 90
_SOME_CPU = 25
#: Timers are late by less than this on a machine that is not overloaded.
_LONG_STALL_MS = 500
_NOTABLE_LAG_MS = 10
#: Over a shorter time, the share of a core says little.
_SHORTEST_CPU_SAMPLE = 0.2


class Histogram:
    """Percentiles of any number of times, in bounded memory. Times go in as seconds and come out as milliseconds."""

    def __init__(self) -> None:
        self.count = 0
        self._buckets: Counter[int] = Counter()
        self._sum = self._most = 0.0

    def add(self, seconds: float) -> None:
        self._buckets[math.ceil(math.log(max(seconds, _SHORTEST_TIME)) * _PER_BUCKET)] += 1
        self.count += 1
        self._sum += seconds
        self._most = max(self._most, seconds)

    def merge(self, other: "Histogram") -> None:
        self._buckets += other._buckets
        self.count += other.count
        self._sum += other._sum
        self._most = max(self._most, other._most)

    def percentile(self, percent: int) -> float:
        """Return the nearest-rank percentile, never below the true value, or zero if there are no times."""
        left = -(-self.count * percent // 100)
        for bucket in sorted(self._buckets):
            if (left := left - self._buckets[bucket]) <= 0:
                return round(min(_GROWTH**bucket, self._most) * 1000, 3)
        return 0.0

    def measures(self) -> JsonObject:
        """Return the latency measures. With no times there are none, since a zero would pass any limit."""
        if not self.count:
            return {}
        return {
            **{f"p{percent}_ms": self.percentile(percent) for percent in (50, 90, 95, 99)},
            "max_ms": round(self._most * 1000, 3),
            "mean_ms": round(self._sum / self.count * 1000, 3),
        }


class FailureKind(StrEnum):
    TOOL_ERROR = "tool_error"
    PROTOCOL_ERROR = "protocol_error"
    RATE_LIMITED = "rate_limited"
    HTTP_ERROR = "http_error"
    TIMEOUT = "timeout"
    CONNECTION = "connection"
    #: A reply with no result, or one that asks for input.
    OTHER = "other"


_FAILURE_KINDS = {
    ReplyKind.SUCCESS: None,
    ReplyKind.TOOL_ERROR: FailureKind.TOOL_ERROR,
    ReplyKind.PROTOCOL_ERROR: FailureKind.PROTOCOL_ERROR,
    ReplyKind.HTTP_ERROR: FailureKind.HTTP_ERROR,
    ReplyKind.TIMEOUT: FailureKind.TIMEOUT,
    ReplyKind.CONNECTION_LOST: FailureKind.CONNECTION,
}


def failure_kind(exchange: Exchange) -> FailureKind | None:
    kind = _FAILURE_KINDS.get(classify(exchange).kind, FailureKind.OTHER)
    is_rate_limited = kind is FailureKind.HTTP_ERROR and requested_pause(exchange) is not None
    return FailureKind.RATE_LIMITED if is_rate_limited else kind


class CallCounts:
    """Counts the outcomes of the calls of one tool, or of all tools."""

    def __init__(self) -> None:
        self.times = Histogram()
        self.succeeded = 0
        self.failed: Counter[FailureKind] = Counter()
        #: The first exchange of each kind, as evidence. The key None stands for success.
        self.first: dict[FailureKind | None, Exchange] = {}

    def add(self, exchange: Exchange, kind: FailureKind | None, seconds: float) -> None:
        # Quick refusals would flatter the percentiles, and so would leaving out the calls that we gave up on.
        if kind is None or kind is FailureKind.TIMEOUT:
            self.times.add(seconds)
        if kind is None:
            self.succeeded += 1
        else:
            self.failed[kind] += 1
        self.first.setdefault(kind, exchange)

    @property
    def calls(self) -> int:
        return self.succeeded + self.failed.total()

    def measures(self, seconds: float) -> JsonObject:
        errors = self.failed.total()
        return {
            "calls": self.calls,
            "succeeded": self.succeeded,
            "errors": errors,
            # Not rounded, or one error in a long run would read as none.
            "error_rate": errors / self.calls if errors else 0,
            "errors_by_kind": {kind.value: self.failed[kind] for kind in FailureKind},
            "throughput": round(self.succeeded / seconds, 2) if seconds else 0,
            **self.times.measures(),
        }


def total_of(counts: Iterable[CallCounts]) -> CallCounts:
    total = CallCounts()
    for each in counts:
        total.times.merge(each.times)
        total.succeeded += each.succeeded
        total.failed += each.failed
    return total


class Memory:
    """The resident memory of a process and all its descendants, since the command may be only a launcher."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._start = self._peak = self._end = 0

    def sample(self) -> None:
        import psutil

        sizes = []
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self._pid)
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    sizes.append(process.memory_info().rss)
        self._end = sum(sizes)
        self._start, self._peak = self._start or self._end, max(self._peak, self._end)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_SAMPLE_EVERY)
            await asyncio.to_thread(self.sample)

    def measures(self) -> JsonObject:
        """Return the memory measures. A process that has exited has none, since it would seem to have shrunk."""
        sizes = {"start": self._start, "end": self._end, "peak": self._peak, "growth": self._end - self._start}
        return {"memory": {f"{key}_mb": round(size / _MB, 1) for key, size in sizes.items()}} if self._end else {}


class ClientSaturation:
    """Measures mcproof's share of a core, and how late its timers are. A reply waits about as long to be read."""

    def __init__(self) -> None:
        self.lag = Histogram()
        self.cpu_percent = 0.0
        self._seconds = 0.0

    async def watch(self) -> None:
        began, worked = time.perf_counter(), time.thread_time()
        try:
            while True:
                due = time.perf_counter() + _TICK
                await asyncio.sleep(_TICK)
                self.note_lag(time.perf_counter() - due)
        finally:
            self.note_work(time.thread_time() - worked, time.perf_counter() - began)

    def note_lag(self, seconds: float) -> None:
        """Record a late tick, and each further tick that the stall skipped."""
        for missed in range(int(max(seconds, 0) / _TICK) + 1):
            self.lag.add(seconds - missed * _TICK)

    def note_work(self, worked: float, seconds: float) -> None:
        self._seconds, self.cpu_percent = seconds, min(100 * worked / seconds, 100) if seconds else 0

    def could_not_send(self, rate: float, sent: int) -> bool:
        """Whether the rate needs more than one core, at the measured cost of a call. False if mostly idle."""
        return self.cpu_percent >= _SOME_CPU and self.cpu_percent * rate * self._seconds >= _FULL_CPU * sent

    def why_bottleneck(self, times: Histogram, *, scheduled: bool) -> str:
        """Explain why mcproof was the bottleneck, or return an empty string.

        p99 is compared only for `scheduled` calls, since only there does a rare stall delay many calls.
        """
        if self._seconds >= _SHORTEST_CPU_SAMPLE and self.cpu_percent >= _FULL_CPU:
            return f"it used {self.cpu_percent:.0f}% of its one core"
        if self.lag.count and (longest := self.lag.percentile(100)) >= max(_LONG_STALL_MS, times.percentile(100) / 2):
            return f"it was stalled for {longest:.0f} ms"
        for percent in (50, 95, 99) if scheduled else (50, 95):
            lag, latency = self.lag.percentile(percent), times.percentile(percent)
            if times.count and lag >= max(_NOTABLE_LAG_MS, latency / 2):
                return f"it ran {lag:.0f} ms late at p{percent}, where calls took {latency:.0f} ms"
        return ""
