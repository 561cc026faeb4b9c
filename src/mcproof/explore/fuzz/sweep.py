"""Sends a tool its cases, and makes one confirmed, smallest finding of each cause."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from mcproof.client.client import ProtocolClient
from mcproof.explore.fuzz.cases import Case, Cases
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Transport
from mcproof.model.text import fence
from mcproof.model.values import JsonObject, as_object, is_number, same
from mcproof.rules.monitor import Monitor
from mcproof.rules.server import RESPONDS, SURVIVES
from mcproof.schema.shrink import shrink

# Tells a tool that was asked for much work, and is doing it, from one that hangs.


#: The share of the work that is timed.
_PART = 20
#: A shorter time may be all noise.
_TELLING = 0.25


async def why_slow(
    arguments: JsonObject, cases: Cases, timeout: float, call: Callable[[JsonObject], Awaitable[Exchange]]
) -> str:
    """Empty unless a part of some amount in the arguments takes so long that all of it must outlast the timeout.

    Only an amount that the schema bounds counts: a tool that takes any amount has not chosen to be slow.
    """
    for name, amount in arguments.items():
        usual = cases.base.get(name, 0)
        if not (is_number(amount) and is_number(usual) and usual + 1 < amount <= _maximum_of(name, cases)):
            continue
        step = max(1, int(amount - usual) // _PART)
        part = await call({**arguments, name: usual + step})
        if part.reply is None:
            break
        taken = part.duration
        if taken > _TELLING and taken * (amount - usual) / step > timeout:
            return f"with `{fence(name)}` at {usual + step} it took {taken:.1f} s, so it may only be slow"
    return ""


def _maximum_of(name: str, cases: Cases) -> float:
    nodes = [variant.properties[name] for variant in cases.source.root.variants if name in variant.properties]
    # Validators give an unbounded integer the bounds of its machine type.
    return max((form.high for node in nodes for form in node.variants if form.high < 2**31 - 1), default=0)


#: Each crash costs a restart, and so does each step of shrinking one that works.
_MOST_CRASHES = 3
_COSTLY_STEPS = 6
#: Time for a crash that comes just after the answer.
_LAST_BREATH = 0.1
#: How many of the latest cases may be to blame for such a crash.
_SUSPECTS = 1024
_BATCH = 64
_OVERLAP_AFTER = 1000


@dataclass
class Sweep:
    cases: int = 0
    #: How many of them the tool accepted, which shows whether any got past its validation.
    succeeded: int = 0
    findings: dict[tuple[Rule, str], Finding] = field(default_factory=dict)
    #: How many cases failed each rule.
    hits: Counter[Rule] = field(default_factory=Counter)
    #: Why it ended before its cases did. Empty if it did not.
    cut_short: str = ""


class Sweeper:
    def __init__(self, client: ProtocolClient, tool: Tool, source: Cases, intent: Intent) -> None:
        monitor = client.connector.observer
        assert isinstance(monitor, Monitor)
        self._monitor = monitor
        self._client = client
        self._tool = tool
        self._source = source
        self._intent = replace(intent, label="a call with these arguments")
        self._sweep = Sweep()
        self._deadline = math.inf
        self._last_message = math.inf
        #: How the arguments that crashed the server differ from the plain ones. They are not sent again.
        self._poisons: list[JsonObject] = []
        self._slowest = 0.0

    async def run(self, cases: Iterable[Case], seconds: float = math.inf, messages: float = math.inf) -> Sweep:
        """Shrinking counts against both limits."""
        sweep, call_policy = self._sweep, self._client.call_policy
        self._deadline, self._last_message = time.monotonic() + seconds, call_policy.sent + messages
        recent: deque[tuple[float, Case]] = deque(maxlen=_SUSPECTS)
        with self._monitor.diverted() as self._drawn:
            try:
                for batch in _in_batches(cases):
                    unexplained: list[Finding] = []
                    if self._may_overlap():
                        batch, unexplained = await self._together([c for c in batch if self._is_wanted(c)], recent)
                    await self._one_by_one(batch, recent)
                    for finding in unexplained:
                        self._keep(finding)
                    if sweep.cut_short:
                        break
                await self._client.confirm_alive()
                await self._investigate(recent)
            except NotSent as reason:
                sweep.cut_short = str(reason)
                for finding in self._drawn:
                    self._keep(finding)
        return sweep

    def _is_wanted(self, case: Case) -> bool:
        return not any(_has(case.arguments, poison) for poison in self._poisons)

    def _count(self, case: Case, exchange: Exchange, recent: deque[tuple[float, Case]]) -> None:
        recent.append((exchange.started, case))
        self._sweep.cases += 1
        self._sweep.succeeded += exchange.succeeded

    async def _one_by_one(self, batch: list[Case], recent: deque[tuple[float, Case]]) -> None:
        for case in filter(self._is_wanted, batch):
            if self._sweep.cases and (reason := self._reason_to_stop()):
                self._sweep.cut_short = reason
                return
            self._count(case, await self._call(case.arguments), recent)
            if self._drawn:
                await self._investigate(recent)

    def _may_overlap(self) -> bool:
        """Only in a long sweep of a quick tool that reads, where waiting for each answer is most of the time."""
        client = self._client
        return (
            self._sweep.cases >= _OVERLAP_AFTER
            and self._slowest * _BATCH * 2 < client.server.timeout
            and client.session.transport is Transport.STDIO
            and not client.call_policy.network.is_suspicious
            and not (
                client.call_policy.access(self._tool).writes or client.call_policy.is_limited or self._reason_to_stop()
            )
        )

    async def _together(self, batch: list[Case], recent: deque[tuple[float, Case]]) -> tuple[list[Case], list[Finding]]:
        """Send the cases at once. Returns those to send again singly, and findings to keep if that shows none."""
        client, name = self._client, self._tool.name
        calls: list[Exchange] = []
        try:
            with client.connection.wire.bursting():
                for case in batch:
                    calls.append(
                        await client.begin("tools/call", {"name": name, "arguments": case.arguments}, self._intent)
                    )
        except NotSent:
            for case, call in zip(batch, calls, strict=False):
                self._count(case, await client.finish(call), recent)
            raise
        answered = 0
        while answered < len(calls) and (await client.finish(calls[answered])).reply is not None:
            answered += 1
        for call in calls[answered + 1 :]:
            client.give_up(call)
        if any(call.needs_input for call in calls) or (answered == len(calls) and any(map(self._is_new, self._drawn))):
            # Which call drew a stray line, for one, cannot be told while they overlap.
            drawn = list(self._drawn)
            self._drawn.clear()
            return batch, drawn
        # The first call with no answer is the one to suspect, and so it goes last.
        for case, call in zip(batch[: answered + 1], calls, strict=False):
            self._count(case, call, recent)
        await self._investigate(recent)
        return batch[answered + 1 :], []

    def _reason_to_stop(self) -> str:
        if self._sweep.hits[RESPONDS] or self._tool.name in self._client.call_policy.stuck:
            return "it hung"
        if self._sweep.hits[SURVIVES] >= _MOST_CRASHES:
            return f"it brought the server down {_MOST_CRASHES} times"
        return self._limit_reached()

    def _limit_reached(self) -> str:
        if self._client.call_policy.sent >= self._last_message:
            return "its share of the calls was spent"
        return "its share of the time was spent" if time.monotonic() > self._deadline else ""

    async def _call(self, arguments: JsonObject, timeout: float | None = None) -> Exchange:
        params = {"name": self._tool.name, "arguments": arguments}
        exchange = await self._client.request("tools/call", params, self._intent, timeout=timeout)
        if exchange.outcome is Outcome.ANSWERED and exchange.duration > self._slowest:
            self._slowest = exchange.duration
        return exchange

    def _keep(self, finding: Finding) -> None:
        if self._is_new(finding):
            self._sweep.findings[finding.rule, finding.cause] = finding

    def _is_new(self, finding: Finding) -> bool:
        known = self._sweep.findings.get((finding.rule, finding.cause))
        return known is None or finding.verdict.severity > known.verdict.severity

    async def _investigate(self, recent: deque[tuple[float, Case]]) -> None:
        drawn = list(self._drawn)
        self._drawn.clear()
        failed = {(f.rule, f.exchange) for f in drawn if f.verdict is Verdict.FAIL or f.rule is SURVIVES}
        self._sweep.hits.update(rule for rule, _ in failed)
        fresh = [finding for finding in drawn if self._is_new(finding)]
        # Kept first as they are, in case the server goes away before they can be improved on.
        for finding in fresh:
            self._keep(finding)
        for finding in fresh:
            if recent and (finding.verdict.is_finding or finding.rule is SURVIVES):
                self._sweep.findings[finding.rule, finding.cause] = await self._confirm(finding, recent)

    async def _confirm(self, finding: Finding, recent: deque[tuple[float, Case]]) -> Finding:
        latest, case = recent[-1]
        if again := await self._draws(finding, case.arguments):
            return await self._unless_slow(await self._shrink(again, case))
        if finding.rule is SURVIVES:
            # A server may die a moment after its answer, when many more cases have been sent.
            earlier = list(recent)[:-1]
            suspects = [case for sent, case in earlier if sent > latest - 2 * _LAST_BREATH]
            culprit = await self._culprit(finding, suspects or [case for _, case in earlier[-1:]])
            if culprit and (again := await self._draws(finding, culprit.arguments)):
                return await self._shrink(again, culprit)
        if finding.rule in (SURVIVES, RESPONDS):
            message = f"{finding.message}, but not when the call was made again"
            # A crash was seen, whatever caused it. One slow answer may be the machine's doing.
            verdict = Verdict.WARN if finding.rule is RESPONDS else finding.verdict
            return replace(finding, verdict=verdict, message=message)
        # The reply is evidence enough, though it seems to depend on what came before.
        return finding

    async def _unless_slow(self, finding: Finding) -> Finding:
        if finding.rule is not RESPONDS or finding.exchange is None:
            return finding
        arguments = as_object(finding.exchange.params.get("arguments"))
        why = await why_slow(arguments, self._source, self._client.server.timeout, self._call)
        self._drawn.clear()
        return replace(finding, verdict=Verdict.INCONCLUSIVE, message=f"{finding.message}; {why}") if why else finding

    async def _culprit(self, finding: Finding, suspects: list[Case]) -> Case | None:
        """The case that is left when the half that does not draw the finding is dropped, again and again."""
        while len(suspects) > 1:
            half = suspects[: len(suspects) // 2]
            if self._client.call_policy.sent + len(half) > self._last_message:
                return None
            drew = await self._draws(finding, *(case.arguments for case in half))
            suspects = half if drew else suspects[len(half) :]
        return next(iter(suspects), None)

    async def _draws(self, finding: Finding, *calls: JsonObject) -> Finding | None:
        """The same finding, if calls with these arguments draw it."""
        hang = finding.rule is RESPONDS
        # One whole timeout has shown the hang. A call that outlasts every other twenty times over confirms it.
        timeout = min(max(1.0, 20 * self._slowest), self._client.server.timeout) if hang else None
        for arguments in calls:
            await self._call(arguments, timeout)
            if any(other.rule is SURVIVES for other in self._drawn):
                break
        if finding.rule is SURVIVES and not any(other.rule is SURVIVES for other in self._drawn):
            await asyncio.sleep(_LAST_BREATH)
            await self._client.confirm_alive()
        drawn = list(self._drawn)
        self._drawn.clear()
        alike = [
            other
            for other in drawn
            if (other.rule, other.cause) == (finding.rule, finding.cause)
            and other.verdict.severity >= max(finding.verdict.severity, Verdict.WARN.severity)
        ]
        for other in drawn:
            if other.rule is not finding.rule:
                self._keep(other)
        return None if not alike else replace(alike[0], message=finding.message) if hang else alike[0]

    async def _shrink(self, finding: Finding, case: Case) -> Finding:
        source, costly, steps = self._source.source, finding.rule in (SURVIVES, RESPONDS), 0

        async def still_shows(candidate: JsonObject) -> bool:
            nonlocal finding, steps
            if (costly and steps >= _COSTLY_STEPS) or self._client.call_policy.sent >= self._last_message:
                return False
            if time.monotonic() > self._deadline + 10 or not source.is_as_harmless(candidate, case.arguments):
                return False
            # A fault that valid arguments draw matters more, and should be shown with valid ones.
            if case.valid and source.validator and not source.validator.is_valid(candidate):
                return False
            smaller = await self._draws(finding, candidate)
            if smaller is not None:
                finding = self._sweep.findings[finding.rule, finding.cause] = smaller
                steps += 1
            return smaller is not None

        # A somewhat smaller number might only be slow, and the shorter timeout could not tell.
        smallest = await shrink(case.arguments, still_shows, scalars=finding.rule is not RESPONDS)
        base = self._source.base
        if costly and (
            poison := {k: v for k, v in case.arguments.items() if k in smallest and not same(v, base.get(k))}
        ):
            self._poisons.append(poison)
        return finding


def _in_batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """Making many cases in a row is faster than making each between two calls."""
    source = iter(cases)
    while batch := list(islice(source, _BATCH)):
        yield batch


def _has(arguments: JsonObject, part: JsonObject) -> bool:
    return all(key in arguments and same(arguments[key], value) for key, value in part.items())
