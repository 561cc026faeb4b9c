"""Sends a tool its fuzz cases, and reports one confirmed, minimised finding for each cause."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from mcproof.client.client import ProtocolClient
from mcproof.engine.context import CaseLog
from mcproof.engine.minimiser import Minimiser, fewest, smaller
from mcproof.explore.fuzz.cases import Case, Cases
from mcproof.explore.fuzz.renewal import RecipeRenewal, Renewal
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Transport
from mcproof.model.text import fence
from mcproof.model.values import JsonObject, is_number, same
from mcproof.rules.reply_errors import gist, values_sent, worked
from mcproof.rules.server import RESPONDS, SURVIVES

#: To distinguish a slow tool from a hung one, one part in so many of the requested work is timed.
_PART = 20
#: A shorter time may be all noise.
_LEAST_DURATION = 0.25
#: Each crash costs a restart.
_MOST_CRASHES = 3
#: Time for a crash that comes just after the answer.
_CRASH_DELAY = 0.1
#: How many of the latest cases may be to blame for such a crash.
_SUSPECTS = 1024
_BATCH = 64
_OVERLAP_AFTER = 1000


@dataclass
class Sweep:
    cases: int = 0
    #: How many cases the tool accepted, which shows whether any got past its validation.
    succeeded: int = 0
    findings: dict[tuple[Rule, str], Finding] = field(default_factory=dict)
    #: How many cases failed each rule.
    hits: Counter[Rule] = field(default_factory=Counter)
    #: Why the sweep stopped with cases left. Empty if it did not.
    cut_short: str = ""


class Sweeper:
    """Runs one sweep of one tool: of generated cases with `run`, or of recorded ones with `replay`."""

    def __init__(
        self,
        client: ProtocolClient,
        tool: Tool,
        source: Cases,
        intent: Intent,
        log: CaseLog,
        renewal: Renewal | None = None,
        judge: Callable[[Exchange], Iterable[Finding]] | None = None,
    ) -> None:
        """`judge` finds faults in a call besides those of the passive rules. They are confirmed and shrunk alike."""
        self._judge = judge
        self._renewal = renewal
        self._client = client
        self._tool = tool
        self._source = source
        self._intent = replace(
            intent, label="a call with these arguments", self_contained=not isinstance(renewal, RecipeRenewal)
        )
        self.sweep = Sweep()
        self._deadline = math.inf
        self._last_message = math.inf
        #: How the arguments that crashed the server differ from the plain ones. They are not sent again.
        self._fatal_arguments: list[JsonObject] = []
        self._slowest = 0.0
        #: The kinds of refusal so far, and how many cases had been sent when the latest was first seen.
        self._refusals: set[tuple[int | None, str]] = set()
        self._latest_news = 0
        self._patience = math.inf
        self._log = log
        #: The latest cases, each with the time at which it was sent.
        self._recent: deque[tuple[float, Case]] = deque(maxlen=_SUSPECTS)

    async def run(self, cases: Iterable[Case], seconds: float, messages: float, patience: float = math.inf) -> Sweep:
        """Send generated cases. Shrinking counts against both limits.

        While no case has succeeded, stop once `patience` cases in a row have brought no new kind of refusal.
        """
        self._patience = patience
        self._deadline = time.monotonic() + seconds
        self._last_message = self._client.call_policy.sent + messages
        return await self._collect(self._in_batches(cases))

    async def replay(self, cases: Iterable[Case]) -> Sweep:
        """Send recorded cases one at a time, leaving none out."""
        return await self._collect(self._one_by_one(cases))

    async def _collect(self, sending: Awaitable[None]) -> Sweep:
        with self._client.findings() as self._pending:
            try:
                await sending
                await self._client.confirm_alive()
                await self._investigate()
            except NotSent as reason:
                self.sweep.cut_short = str(reason)
                for finding in self._pending:
                    self._keep(finding)
        if self._renewal is not None:
            self.sweep.findings = {key: self._renewal.with_repro(each) for key, each in self.sweep.findings.items()}
        return self.sweep

    async def _in_batches(self, cases: Iterable[Case]) -> None:
        """Generating many cases in a row is faster than generating each between two calls."""
        source = iter(cases)
        while not self.sweep.cut_short and (batch := list(islice(source, _BATCH))):
            unexplained: list[Finding] = []
            if self._may_overlap():
                batch, unexplained = await self._together(list(filter(self._is_wanted, batch)))
            await self._one_by_one(filter(self._is_wanted, batch))
            for finding in unexplained:
                self._keep(finding)

    def _is_wanted(self, case: Case) -> bool:
        return not any(_has(case.arguments, fatal) for fatal in self._fatal_arguments)

    def _count(self, case: Case, exchange: Exchange) -> None:
        self._log.add("cases", case.arguments)
        self._recent.append((exchange.started, case))
        self.sweep.cases += 1
        self.sweep.succeeded += worked(exchange)
        if not self.sweep.succeeded and self._patience < math.inf:
            text = (exchange.complaint or " ".join(exchange.texts))[:2000]
            for value in values_sent(exchange):
                text = text.replace(value, "") if len(value) > 1 else text
            if (refusal := (exchange.code, gist(text))) not in self._refusals:
                self._refusals.add(refusal)
                self._latest_news = self.sweep.cases

    async def _one_by_one(self, cases: Iterable[Case]) -> None:
        for case in cases:
            if self.sweep.cases and (reason := self._reason_to_stop()):
                self.sweep.cut_short = reason
                return
            self._count(case, await self._call(case.arguments))
            if self._pending:
                await self._investigate()

    def _may_overlap(self) -> bool:
        """Calls overlap only in a long sweep of a quick read-only tool, where most of the time is waiting."""
        client = self._client
        return (
            self.sweep.cases >= _OVERLAP_AFTER
            and self._renewal is None
            and self._judge is None
            and self._slowest * _BATCH * 2 < client.server.timeout
            and client.session.transport is Transport.STDIO
            and not client.call_policy.network.is_suspicious
            and not (
                client.call_policy.access(self._tool).writes or client.call_policy.is_limited or self._reason_to_stop()
            )
        )

    async def _together(self, batch: list[Case]) -> tuple[list[Case], list[Finding]]:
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
                self._count(case, await client.finish(call))
            raise
        answered = 0
        while answered < len(calls) and (await client.finish(calls[answered])).reply is not None:
            answered += 1
        for call in calls[answered + 1 :]:
            client.give_up(call)
        if any(call.needs_input for call in calls) or (
            answered == len(calls) and any(map(self._is_new, self._pending))
        ):
            # Some findings, such as a stray line, cannot be attributed to a call while calls overlap.
            findings = list(self._pending)
            self._pending.clear()
            return batch, findings
        # The first call with no answer is the one to suspect, and so it goes last.
        for case, call in zip(batch[: answered + 1], calls, strict=False):
            self._count(case, call)
        await self._investigate()
        return batch[answered + 1 :], []

    def _reason_to_stop(self) -> str:
        if self.sweep.hits[RESPONDS] or self._tool.name in self._client.call_policy.stuck:
            return "it hung"
        if self.sweep.hits[SURVIVES] >= _MOST_CRASHES:
            return f"it brought the server down {_MOST_CRASHES} times"
        if not self.sweep.succeeded and self.sweep.cases - self._latest_news >= self._patience:
            return "its refusals showed nothing new"
        return self._limit_reached()

    def _limit_reached(self) -> str:
        if self._client.call_policy.sent >= self._last_message:
            return "its share of the calls was spent"
        return "its share of the time was spent" if time.monotonic() > self._deadline else ""

    async def _call(self, arguments: JsonObject, timeout: float | None = None) -> Exchange:
        if self._renewal is not None:
            arguments = await self._renewal.up_to_date(arguments)
        params = {"name": self._tool.name, "arguments": arguments}
        exchange = await self._client.request("tools/call", params, self._intent, timeout=timeout)
        self._pending += self._judge(exchange) if self._judge else ()
        if self._renewal is not None:
            self._renewal.note(exchange, has_findings=bool(self._pending))
        if exchange.outcome is Outcome.ANSWERED and exchange.duration > self._slowest:
            self._slowest = exchange.duration
        return exchange

    def _keep(self, finding: Finding) -> None:
        if self._is_new(finding):
            self.sweep.findings[finding.rule, finding.cause] = finding

    def _is_new(self, finding: Finding) -> bool:
        known = self.sweep.findings.get((finding.rule, finding.cause))
        return known is None or finding.verdict.severity > known.verdict.severity

    async def _investigate(self) -> None:
        findings = list(self._pending)
        self._pending.clear()
        failed = {(f.rule, f.exchange) for f in findings if f.verdict is Verdict.FAIL or f.rule is SURVIVES}
        self.sweep.hits.update(rule for rule, _ in failed)
        fresh = [finding for finding in findings if self._is_new(finding)]
        # Kept first as they are, in case the server goes away before they can be improved on.
        for finding in fresh:
            self._keep(finding)
        for finding in fresh:
            if self._recent and (finding.verdict.is_fail_or_warn or finding.rule is SURVIVES):
                self.sweep.findings[finding.rule, finding.cause] = await self._confirm(finding)

    async def _confirm(self, finding: Finding) -> Finding:
        minimiser = Minimiser(finding, self._resend, lambda: self._slowest, self._client.server.timeout)
        latest = self._recent[-1][1]
        if await minimiser.reproduces([latest.arguments]):
            return await self._unless_slow(await self._shrink(minimiser, latest))
        culprit = await self._cause_of_late_crash(finding) if finding.rule is SURVIVES else None
        if culprit and await minimiser.reproduces([culprit.arguments]):
            return await self._shrink(minimiser, culprit)
        # A new process may give out ids that it held before, and a recipe does not use those, so its miss shows little.
        return minimiser.unconfirmed if self._intent.self_contained else finding

    async def _unless_slow(self, finding: Finding) -> Finding:
        if finding.rule is not RESPONDS or finding.exchange is None:
            return finding
        arguments = finding.exchange.arguments
        why = await _why_slow(arguments, self._source, self._client.server.timeout, self._call)
        self._pending.clear()
        return replace(finding, verdict=Verdict.INCONCLUSIVE, message=f"{finding.message}; {why}") if why else finding

    async def _cause_of_late_crash(self, finding: Finding) -> Case | None:
        """Bisect the recent cases. A server may die a moment after its answer, when many more have been sent."""
        *earlier, (latest, _) = self._recent
        suspects = [case for sent, case in earlier if sent > latest - 2 * _CRASH_DELAY]
        suspects = suspects or [case for _, case in earlier[-1:]]

        async def crashes(cases: list[Case]) -> bool:
            can_send = self._client.call_policy.sent + len(cases) <= self._last_message
            return can_send and await self._resend(finding, [case.arguments for case in cases]) is not None

        return next(reversed(await fewest(suspects, crashes, most_needed=1)), None)

    async def _resend(self, finding: Finding, calls: list[JsonObject], timeout: float | None = None) -> Finding | None:
        """Return the same finding, if calls with these arguments cause it."""
        if not self._log.may_send(calls[0]):
            return None
        for arguments in calls:
            await self._call(arguments, timeout)
            if any(other.rule is SURVIVES for other in self._pending):
                break
        if finding.rule is SURVIVES and not any(other.rule is SURVIVES for other in self._pending):
            await asyncio.sleep(_CRASH_DELAY)
            await self._client.confirm_alive()
        findings = list(self._pending)
        self._pending.clear()
        alike = [
            other
            for other in findings
            if (other.rule, other.cause) == (finding.rule, finding.cause)
            and other.verdict.severity >= max(finding.verdict.severity, Verdict.WARN.severity)
        ]
        for other in findings:
            if other.rule is not finding.rule:
                self._keep(other)
        return next(iter(alike), None)

    async def _shrink(self, minimiser: Minimiser[JsonObject], case: Case) -> Finding:
        source, finding = self._source.source, minimiser.finding

        def simpler(calls: list[JsonObject]) -> Iterator[list[JsonObject]]:
            # A somewhat smaller number might only be slow, and the shorter timeout would take that for the hang.
            return ([arguments] for arguments in smaller(calls[0], scalars=finding.rule is not RESPONDS))

        def may_try(calls: list[JsonObject]) -> bool:
            if self._client.call_policy.sent >= self._last_message or time.monotonic() > self._deadline + 10:
                return False
            if not source.is_as_harmless(calls[0], case.arguments):
                return False
            # A fault that valid arguments cause matters more, and should be shown with valid ones.
            return not (case.valid and source.validator) or source.validator.is_valid(calls[0])

        try:
            [smallest] = await minimiser.shrink([case.arguments], simpler, may_try)
        finally:
            # The budget may run out part way.
            self.sweep.findings[finding.rule, finding.cause] = minimiser.finding
        base = self._source.base
        fatal = {k: v for k, v in case.arguments.items() if k in smallest and not same(v, base.get(k))}
        if minimiser.is_costly and fatal:
            self._fatal_arguments.append(fatal)
        return minimiser.finding


def _has(arguments: JsonObject, part: JsonObject) -> bool:
    return all(key in arguments and same(arguments[key], value) for key, value in part.items())


async def _why_slow(
    arguments: JsonObject, cases: Cases, timeout: float, call: Callable[[JsonObject], Awaitable[Exchange]]
) -> str:
    """Explain a timeout by timing a fraction of a numeric argument. Empty unless the whole must outlast the timeout.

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
        if taken > _LEAST_DURATION and taken * (amount - usual) / step > timeout:
            return f"with `{fence(name)}` at {usual + step} it took {taken:.1f} s, so it may only be slow"
    return ""


def _maximum_of(name: str, cases: Cases) -> float:
    nodes = [variant.properties[name] for variant in cases.source.root.variants if name in variant.properties]
    # Validators give an unbounded integer the bounds of its machine type.
    return max((form.high for node in nodes for form in node.variants if form.high < 2**31 - 1), default=0)
