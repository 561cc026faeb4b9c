"""Sends the calls of a load, at a fixed rate or a fixed concurrency."""

import asyncio
import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcproof.client.client import ProtocolClient
from mcproof.client.failures import requested_pause
from mcproof.features.load.statistics import CallCounts, FailureKind, failure_kind
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.values import JsonObject

DURATION = 10.0
CONCURRENCY = 4
#: At a fixed rate, this bounds our memory and our sockets when the server falls behind.
MOST_IN_FLIGHT = 1000

#: Timers wake up to this late, which would count as the server's latency. So a call may go this early.
_TIMER_SLACK = 0.001
#: On a schedule, the last calls fall due just ahead of the deadline, and a moment's delay is no miss.
_DEADLINE_GRACE = 0.25
#: With no rate limit, the call policy delays a call this long only for a pause that the server requested before the
#: load began.
_SHORTEST_PAUSE = 0.05
#: This many timeouts close together show an overloaded server. More load would only do harm.
_MOST_TIMEOUTS = 200
_MOST_DROPS_IN_A_ROW = 20
#: The operating system's errors for when mcproof itself has run out of sockets.
_SOCKET_ERRORS = ("too many open files", "assign requested address", "no buffer space")


class LoadCall(NamedTuple):
    #: The tool's name, or the resource's URI.
    name: str
    method: str
    #: The params of the call with this number, which counts from 1.
    params: Callable[[int], JsonObject]
    weight: int = 1


@dataclass(frozen=True, kw_only=True)
class Pace:
    #: Calls a second. With none, each call follows the answer to another.
    rate: float | None = None
    concurrency: int | None = None
    duration: float = DURATION
    count: int | None = None
    warmup: float = 0.0

    @property
    def most_in_flight(self) -> int:
        return self.concurrency or (MOST_IN_FLIGHT if self.rate else CONCURRENCY)


class Limit(NamedTuple):
    """One client may make `allowance` requests in `per` seconds."""

    allowance: int
    per: float

    def __str__(self) -> str:
        return f"{self.allowance:,} in {self.per:g} s"


def in_turn(calls: Sequence[LoadCall]) -> list[LoadCall]:
    """Return one round of calls, in which each occurs as often as its weight says, evenly spread."""
    turns = [((turn + 0.5) / call.weight, at) for at, call in enumerate(calls) for turn in range(call.weight)]
    return [calls[at] for _, at in sorted(turns)]


class Driver:
    """Sends one period of load. Unlike `ProtocolClient.request` it never retries, so each failure is counted."""

    def __init__(
        self, client: ProtocolClient, calls: Sequence[LoadCall], pace: Pace, intent: Intent, numbers: Iterator[int]
    ) -> None:
        self._client = client
        self._pace = pace
        self._intent = intent
        self._numbers = numbers
        self._turns = itertools.cycle(in_turn(calls))
        self._connection = client.connection
        self._in_flight: dict[Exchange, asyncio.Task[None]] = {}
        self._slot_freed = asyncio.Event()
        self._crash: BaseException | None = None
        self._paused_until = 0.0
        self._drops = 0
        self._timeouts: deque[float] = deque(maxlen=_MOST_TIMEOUTS)
        self.counts = {call.name: CallCounts() for call in calls}
        self.sent = 0
        #: Calls that fell due and were not sent: while the server had asked for a pause, or for lack of time.
        self.held_back = self.unsent = 0
        #: A call was due while the maximum was in flight, so the server delayed the schedule.
        self.was_full = False
        #: Why the load ended early, and the system's error if mcproof ran out of sockets.
        self.stopped = self.socket_error = ""
        self.seconds = self.policy_wait = 0.0

    async def run(self) -> None:
        began = time.perf_counter()
        try:
            try:
                await self._send_all(began, began + self._pace.duration)
            except NotSent as reason:
                self.stopped = self.stopped or str(reason)
            while self._in_flight and not self._is_overloaded:
                await self._wait_for_slot(None)
            if self._crash is not None:
                raise self._crash
        finally:
            self.seconds = time.perf_counter() - began
            await self._abandon_in_flight()

    async def _send_all(self, began: float, deadline: float) -> None:
        pace, call_policy = self._pace, self._client.call_policy
        rate = min(pace.rate, call_policy.rate or math.inf) if pace.rate else None
        most = min(pace.count or math.inf, math.ceil(round(pace.duration * rate, 6)) if rate else math.inf)
        turn = 0
        while turn < most and not self.stopped:
            now = time.perf_counter()
            due = began + turn / rate if rate else max(now, self._paused_until)
            if due >= deadline:
                break
            if rate and now > deadline + _DEADLINE_GRACE:
                self.unsent = int(min(most, math.ceil((deadline - began) * rate))) - turn
                break
            if due - now > _TIMER_SLACK:
                await asyncio.sleep(min(due - now - _TIMER_SLACK / 2, 0.5))
            elif rate and max(due, now) < self._paused_until:
                turn, self.held_back = turn + 1, self.held_back + 1
            elif len(self._in_flight) >= pace.most_in_flight:
                self.was_full = True
                await self._wait_for_slot(max(deadline - now, 0.05))
            else:
                held = await self._send(due)
                # The policy's own pacing must not pile up as lateness.
                began, turn = began + held, turn + 1
                if turn % 32 == 0:
                    await asyncio.sleep(0)
        if rate and not self.stopped and turn != pace.count:
            await asyncio.sleep(max(deadline - time.perf_counter(), 0))

    async def _wait_for_slot(self, seconds: float | None) -> None:
        self._slot_freed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._slot_freed.wait()

    async def _send(self, due: float) -> float:
        """Send the next call. Return how long the call policy delayed it, which is not part of its latency."""
        client, call = self._client, next(self._turns)
        if self._connection.ended_by:
            # The client would start it again, and the figures would be those of two processes.
            self.stopped = f"the server {self._connection.ended_by}"
            return 0.0
        asked = time.perf_counter()
        exchange = await client.begin(call.method, call.params(next(self._numbers)), self._intent)
        held = exchange.started - asked
        held = held if client.call_policy.rate or held > _SHORTEST_PAUSE else 0.0
        self.policy_wait += held
        self.sent += 1
        late = max(exchange.started - held - due, 0) if self._pace.rate else 0.0
        self._in_flight[exchange] = asyncio.create_task(self._await_reply(exchange, self.counts[call.name], late))
        return held

    async def _await_reply(self, exchange: Exchange, counts: CallCounts, late: float) -> None:
        client = self._client
        try:
            await self._connection.settle(exchange, client.timeout_for(exchange))
            kind = failure_kind(exchange)
            if kind in (FailureKind.TIMEOUT, FailureKind.CONNECTION):
                # Under load these are figures to set limits on, and do not break a rule.
                self._connection.forget(exchange)
            client.give_up(exchange)
            if kind is FailureKind.CONNECTION and any(words in exchange.trouble.lower() for words in _SOCKET_ERRORS):
                self.stopped = self.socket_error = exchange.trouble
                return
            counts.add(exchange, kind, late + exchange.elapsed)
            self._pause_or_stop(exchange, kind)
            if kind is FailureKind.TIMEOUT and not self._is_overloaded:
                await self._cancel(exchange)
        except Exception as error:
            self._crash, self.stopped = error, "mcproof itself broke"
        finally:
            del self._in_flight[exchange]
            self._slot_freed.set()

    def _pause_or_stop(self, exchange: Exchange, kind: FailureKind | None) -> None:
        now = time.perf_counter()
        self._drops = self._drops + 1 if kind is FailureKind.CONNECTION else 0
        if self._drops >= _MOST_DROPS_IN_A_ROW and exchange.outcome is Outcome.DROPPED:
            self.stopped = self.stopped or f"{self._drops} connections in a row failed"
        elif kind is FailureKind.RATE_LIMITED:
            self._paused_until = max(self._paused_until, now + (requested_pause(exchange) or 0))
            # A pause too long to wait for has ended the run.
            self.stopped = self.stopped or self._client.connector.availability.cut_short
        elif kind is FailureKind.TIMEOUT:
            self._timeouts.append(now)
            if self._is_overloaded:
                self.stopped = f"{_MOST_TIMEOUTS} calls timed out"

    @property
    def _is_overloaded(self) -> bool:
        times = self._timeouts
        return len(times) == _MOST_TIMEOUTS and times[-1] - times[0] < 10 * self._client.server.timeout

    async def _cancel(self, exchange: Exchange) -> None:
        self._connection.wire.abandon(exchange)
        if not self._connection.ended_by:
            with contextlib.suppress(NotSent):
                await self._client.cancel(exchange, self._intent)

    async def _abandon_in_flight(self) -> None:
        """Abandon the calls that are still in flight after an interruption or an overload."""
        left = dict(self._in_flight)
        for task in left.values():
            task.cancel()
        await asyncio.gather(*left.values(), return_exceptions=True)
        for exchange in left:
            self._connection.forget(exchange)
            with contextlib.suppress(KeyError):
                self._client.give_up(exchange)
        if self._is_overloaded:
            await self._client.close(at_once=True)
