"""Confirms a finding by replaying the calls that caused it, and shrinks them. One call is a sequence of one."""

import json
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Generic, TypeVar

from mcproof.model.rule import Finding
from mcproof.rules.server import RESPONDS, SURVIVES

_Value = TypeVar("_Value")
_Call = TypeVar("_Call")

#: Each reproduction of a crash costs a restart, and each one of a hang costs a wait.
MOST_COSTLY_STEPS = 6


async def shrink(
    value: _Value,
    smaller: Callable[[_Value], Iterable[_Value]],
    still_fails: Callable[[_Value], Awaitable[bool]],
    most_tries: int = 300,
) -> _Value:
    """Take the first smaller value that still fails, until there is none. No value is tried twice."""
    tried: set[int] = set()
    while True:
        for candidate in smaller(value):
            key = hash(json.dumps(candidate, default=id))
            if key in tried:
                continue
            if len(tried) >= most_tries:
                return value
            tried.add(key)
            if await still_fails(candidate):
                value = candidate
                break
        else:
            return value


class Minimiser(Generic[_Call]):
    """Holds the latest reproduction of one finding. A technique supplies how to replay calls and how to shrink them."""

    def __init__(
        self,
        finding: Finding,
        replay: Callable[[Finding, list[_Call], float | None], Awaitable[Finding | None]],
        slowest: Callable[[], float],
        timeout: float,
    ) -> None:
        """`replay` sends the calls, with a timeout if one is given, and returns the same finding if it recurs.

        `slowest` returns the duration of the slowest answered call, and `timeout` is the server's.
        """
        self.finding = finding
        self.is_confirmed = False
        self.is_costly = finding.rule in (SURVIVES, RESPONDS)
        #: `shrink` stops when this runs out.
        self.replays_left = math.inf
        self._replay = replay
        self._slowest = slowest
        self._timeout = timeout

    async def reproduces(self, calls: list[_Call]) -> bool:
        """Replay the calls, and keep the finding that they cause if it is the same one."""
        self.replays_left -= 1
        is_hang = self.finding.rule is RESPONDS
        # One whole timeout has shown the hang. A call that outlasts every other twenty times over confirms it.
        timeout = min(max(1.0, 20 * self._slowest()), self._timeout) if is_hang else None
        again = await self._replay(self.finding, calls, timeout)
        if again is None:
            return False
        # The first message of a hang names the whole timeout.
        self.finding = replace(again, message=self.finding.message) if is_hang else again
        self.is_confirmed = True
        return True

    async def shrink(
        self,
        calls: list[_Call],
        smaller: Callable[[list[_Call]], Iterable[list[_Call]]],
        may_try: Callable[[list[_Call]], bool] = lambda _: True,
    ) -> list[_Call]:
        """Return the smallest calls found that reproduce the finding. The given ones must do so."""
        steps_left = MOST_COSTLY_STEPS if self.is_costly else math.inf

        async def still_fails(candidate: list[_Call]) -> bool:
            nonlocal steps_left
            if min(steps_left, self.replays_left) <= 0 or not may_try(candidate):
                return False
            reproduced = await self.reproduces(candidate)
            steps_left -= reproduced
            return reproduced

        return await shrink(calls, smaller, still_fails)
