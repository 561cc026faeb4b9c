"""What is watched while a load runs: the server's memory, and whether we ourselves keep up."""

import asyncio
import contextlib
import time

from mcproof.model.values import JsonObject
from mcproof.techniques.load.histogram import Histogram

_MB = 1024 * 1024
_SAMPLE_EVERY = 0.5
_TICK = 0.02
#: We work on one thread, so this much of a core is all that we have.
_FULL_CPU = 90
_SOME_CPU = 25
#: Timers are late by less than this on a machine that has time to spare.
_LONG_STALL_MS = 500
_NOTABLE_LAG_MS = 10
#: Over a shorter time, the share of a core says little.
_SHORTEST = 0.2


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
        """None of a process that has gone, whose memory would seem to have shrunk."""
        sizes = {"start": self._start, "end": self._end, "peak": self._peak, "growth": self._end - self._start}
        return {"memory": {f"{key}_mb": round(size / _MB, 1) for key, size in sizes.items()}} if self._end else {}


class Strain:
    """Our share of a core, and how late our timers are. A reply waits about as long before we see it."""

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
        """A stall also counts for each tick that it swallowed."""
        for missed in range(int(max(seconds, 0) / _TICK) + 1):
            self.lag.add(seconds - missed * _TICK)

    def note_work(self, worked: float, seconds: float) -> None:
        self._seconds, self.cpu_percent = seconds, min(100 * worked / seconds, 100) if seconds else 0

    def could_not_send(self, rate: float, sent: int) -> bool:
        """Whether that rate would take more than our core, at what each call cost us. Mostly idle, we cannot tell."""
        return self.cpu_percent >= _SOME_CPU and self.cpu_percent * rate * self._seconds >= _FULL_CPU * sent

    def why_bottleneck(self, times: Histogram, *, scheduled: bool) -> str:
        """Empty if we were not. Only calls on a schedule each feel a rare stall, so only there is p99 compared."""
        if self._seconds >= _SHORTEST and self.cpu_percent >= _FULL_CPU:
            return f"it used {self.cpu_percent:.0f}% of its one core"
        if self.lag.count and (longest := self.lag.percentile(100)) >= max(_LONG_STALL_MS, times.percentile(100) / 2):
            return f"it was stalled for {longest:.0f} ms"
        for percent in (50, 95, 99) if scheduled else (50, 95):
            lag, latency = self.lag.percentile(percent), times.percentile(percent)
            if times.count and lag >= max(_NOTABLE_LAG_MS, latency / 2):
                return f"it ran {lag:.0f} ms late at p{percent}, where calls took {latency:.0f} ms"
        return ""
