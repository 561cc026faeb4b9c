"""Checks a rate limit: a client past its allowance gets 429 with a delay, another does not, and service resumes."""

import asyncio
import itertools
import time
from dataclasses import replace

from mcproof.client.client import ProtocolClient
from mcproof.client.failures import LONGEST_PAUSE, delay_in, requested_pause
from mcproof.engine.technique import BlockOutcome
from mcproof.features.load.driver import Limit, LoadCall
from mcproof.model.errors import NotSent, Skipped, Undecided
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.replies import classify
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import count, quote
from mcproof.model.values import JsonObject
from mcproof.rules import reply_errors

_AT_ONCE = 8
#: Calls by the other identity. A single one could pass a shared limit that has just refilled by one.
_OTHER_CALLS = 3
#: Clocks differ, and a delay in whole seconds may have been rounded down.
_GRACES = (0.05, 1.0)


class RateLimitCheck:
    def __init__(
        self, client: ProtocolClient, other: ProtocolClient | None, call: LoadCall, limit: Limit, intent: Intent
    ) -> None:
        self._client = client
        self._other = other
        self._call = call
        self._limit = limit
        self._intent = replace(intent, pressing=True)
        self._numbers = itertools.count(1)
        self._measures: JsonObject = {"allowed": 0, "limited": False}
        self._outcome = BlockOutcome({"rate_limit": self._measures})

    async def run(self, duration: float, concurrency: int | None) -> BlockOutcome:
        """Exceed the limit, try the other identity, and wait for service to resume. Raises Skipped on stdio."""
        if self._client.session.transport is Transport.STDIO:
            raise Skipped("a rate limit is checked over HTTP, and stdio has no 429")
        try:
            spare = await self._spare_calls_of_other()
            refusals = await self._exhaust(duration, concurrency or min(_AT_ONCE, self._limit.allowance))
            if refusals:
                delay, since = self._delay_in(refusals), time.monotonic()
                await self._check_other(spare, since + delay)
                await self._check_resumption(since, delay)
        except (NotSent, Undecided) as reason:
            self._outcome.undecided.append(f"the rate limit was not checked to the end: {reason}")
        return self._outcome

    def _fail(self, message: str, *exchanges: Exchange) -> None:
        self._outcome.problems.append(Finding.failed(message, exchanges))

    async def _send_batch(self, client: ProtocolClient, size: int) -> list[Exchange]:
        sent: list[Exchange] = []
        try:
            # After a 429, the next call would wait out the delay, and find the limit lifted.
            while len(sent) < size and not any(map(_is_busy, sent)):
                sent.append(await client.begin(self._call.method, self._call.params(next(self._numbers)), self._intent))
        except NotSent:
            if not sent:
                raise
        return list(await asyncio.gather(*map(client.finish, sent)))

    async def _spare_calls_of_other(self) -> int:
        """Return how many calls the other identity can safely make. Connecting used some of its allowance."""
        if self._other is None:
            return 0
        # One more for the event stream, which is no message.
        spare = self._limit.allowance - self._other.call_policy.sent - 1
        if spare < 1 and self._limit.per <= LONGEST_PAUSE:
            await asyncio.sleep(self._limit.per)
            return 1
        return min(spare, _OTHER_CALLS)

    async def _exhaust(self, duration: float, at_once: int) -> list[Exchange]:
        """Call until the server refuses, and return the refusals. Return none if the check has already failed."""
        limit, began, measures = self._limit, time.monotonic(), self._measures
        while True:
            batch = await self._send_batch(self._client, at_once)
            measures["allowed"] += sum(exchange.succeeded for exchange in batch)
            seconds, allowed = time.monotonic() - began, count(measures["allowed"], "call")
            if refusals := [exchange for exchange in batch if _is_busy(exchange)]:
                measures["limited"] = True
                self._outcome.remarks.append(f"refused after {allowed}")
                return refusals
            if failed := next((exchange for exchange in batch if not exchange.succeeded), None):
                if why := reply_errors.obstacle(failed):
                    raise Undecided(why)
                self._fail(f"after {allowed} there was no 429, but {classify(failed).reason}", failed)
                return []
            # A fixed window lets twice its allowance through around its edge, and a bucket refills meanwhile.
            if measures["allowed"] > limit.allowance * (2 + seconds / limit.per):
                self._fail(f"{allowed} in {seconds:.1f} s got no 429, and the allowance is {limit}", batch[-1])
                return []
            if seconds >= duration:
                raise Undecided(
                    f"{allowed} in {seconds:.1f} s did not get well past {limit}; give it more time or concurrency"
                )

    def _delay_in(self, refusals: list[Exchange]) -> float:
        """Check the first refusal. Return the requested delay, or else the longest that the limit could last."""
        first = refusals[0]
        assert first.http is not None
        header = first.http.headers.get("retry-after")
        if first.http.status != 429:
            self._fail(f"past the allowance came HTTP {first.http.status}, and not 429", first)
        if header is None or delay_in(header) is None:
            has = "no Retry-After" if header is None else f"the Retry-After {quote(header)}, which is no delay or date"
            self._fail(f"the 429 has {has}", first)
            return self._limit.per
        delay = max(requested_pause(refusal) or 0 for refusal in refusals)
        self._measures["retry_after_s"] = round(min(delay, 1e9), 3)
        self._outcome.remarks.append(f"asked to wait {delay:.3g} s")
        return delay

    async def _check_other(self, spare: int, limited_until: float) -> None:
        if self._other is None:
            self._outcome.remarks.append("no other identity was given, so whose limit it is was not checked")
            return
        if spare < 1:
            self._outcome.undecided.append("the other identity has used up its own allowance by connecting")
            return
        began = time.monotonic()
        batch = await self._send_batch(self._other, spare)
        if limited := next(filter(_is_busy, batch), None):
            self._measures["other_served"] = False
            self._fail("another identity was refused too, though it was within its own allowance", limited)
        elif failed := next((exchange for exchange in batch if not exchange.succeeded), None):
            self._outcome.undecided.append(f"the other identity cannot make the call: {classify(failed).reason}")
        elif began + min(exchange.elapsed for exchange in batch) > limited_until and len(batch) < _OTHER_CALLS:
            self._outcome.undecided.append("the delay was over before the other identity had its answer")
        else:
            self._measures["other_served"] = True
            self._outcome.remarks.append("another identity was served meanwhile")

    async def _check_resumption(self, since: float, delay: float) -> None:
        if delay > LONGEST_PAUSE:
            raise Undecided(f"service is to resume in {delay:.0f} s, and we wait {LONGEST_PAUSE:.0f} s at most")
        await asyncio.sleep(max(since + delay - time.monotonic(), 0))
        for grace in _GRACES:
            await asyncio.sleep(grace)
            (again,) = await self._send_batch(self._client, 1)
            if not _is_busy(again) or (requested_pause(again) or 0) > _GRACES[-1]:
                break
        self._measures["resumed"] = again.succeeded
        if again.succeeded:
            self._outcome.remarks.append("service resumed")
        else:
            self._fail(f"after the delay of {delay:.3g} s, service had not resumed: {classify(again).reason}", again)


def _is_busy(exchange: Exchange) -> bool:
    return requested_pause(exchange) is not None
