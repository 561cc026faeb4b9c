"""Traces a server's death to the test that caused it, which may have had its reply some time before.

Waiting after every test would be slow, so the evidence is of three kinds:

- Calls that only read are sent again to a new process, and halved until one is left.
- A call that may write is never sent again. The server is watched for a moment after the first one of each tool.
- A request that the process never read did not end it.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.hosts import AnsweredCall, Host, SeenDeath, only_reads
from mcproof.engine.suites.plan import Step, Test
from mcproof.engine.suites.trial import Trial
from mcproof.engine.survival import GRACE, confirm_survival
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Exchange, Intent, Phase
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.words import compact
from mcproof.rules.monitor import Monitor
from mcproof.rules.server import SURVIVES

#: A call that was sent more than this many seconds before the last one is not suspected.
_WINDOW = 1.0
_LONGEST_WAIT = 2.0
_INTENT = Intent(consent=True, phase=Phase.TEST)


class Crash(NamedTuple):
    test: Test
    call: Exchange
    #: None if the death is no fault: the test waives the rule, or the server exited once, with status 0.
    fault: tuple[Step, Finding] | None


class CrashTracer:
    def __init__(self, estate: Estate, *, after_each_test: bool) -> None:
        """`after_each_test` spends a request on each test, so that fewer results need changing later."""
        self._estate = estate
        self._after_each_test = after_each_test

    async def after_test(self, trial: Trial) -> list[Crash]:
        """Update the trial, and return the crashes that earlier tests caused."""
        earlier = []
        for host in trial.witnesses:
            if (grace := self._grace_after(trial, host)) is not None and host.running:
                await confirm_survival(host.running, grace)
            while host.history.deaths:
                death = host.history.deaths.pop(0)
                crash = await self._trace(host, death)
                if crash is not None and crash.test is not trial.test:
                    earlier.append(crash)
                    if death.during is trial.test:
                        self._clear(trial, host, death, crash)
                elif crash is not None and crash.fault and death.during is not trial.test:
                    trial.faults.append(crash.fault)
        return earlier

    async def before_closing(self, hosts: Iterable[Host]) -> list[Crash]:
        crashes = []
        for host in hosts:
            if host.history.calls and host.running:
                await confirm_survival(host.running)
            while host.history.deaths:
                crashes.append(await self._trace(host, host.history.deaths.pop(0)))
        return [crash for crash in crashes if crash is not None]

    def _grace_after(self, trial: Trial, host: Host) -> float | None:
        """How long to watch the server after the test. None does not even ask whether it lives."""
        history = host.history
        if not history.calls or history.calls[-1].test is not trial.test or not host.visit.server.is_local:
            return None
        if any(step.shutdown is not None for step in trial.test.steps):
            history.calls.clear()
            return None
        if host.is_fresh:
            return GRACE
        grace = 0.0 if self._after_each_test else None
        for call in trial.calls:
            if call.target is not None and call.target not in history.watched:
                history.watched.add(call.target)
                if not (self._estate.repeats_calls and host.running and only_reads(call, host.running.session)):
                    grace = GRACE
        return grace

    async def _trace(self, host: Host, death: SeenDeath) -> Crash | None:
        """None leaves the death with the test that was running."""
        last, found = death.finding.exchange, None
        since = (last.started if last else death.at) - _WINDOW
        suspects = [call for call in death.calls if call.started > since and call.test is not death.during]
        if self._estate.repeats_calls and (death.during or len({id(call.test) for call in suspects}) > 1):
            with contextlib.suppress(StartError, NotSent):
                found = await _reproduced(host, suspects, death.at)
        if found is None and death.during is not None and not (last and last.unread):
            return None
        culprit = found or death.calls[-1]
        call = Exchange(culprit.request, _INTENT)
        how = death.finding.message.rpartition(" after ")[0]
        finding = replace(death.finding, message=f"{how} after it had answered the call", verdict=Verdict.FAIL)
        if host.visit.waives(SURVIVES, culprit.test):
            return Crash(culprit.test, call, None)
        if death.finding.verdict is not Verdict.FAIL and found is None:
            # A server may leave of its own accord, so an exit with status 0 fails only if it was reproduced.
            host.visit.ledger.add(replace(finding, verdict=Verdict.WARN, exchange=call), host.visit.clients[0].session)
            return Crash(culprit.test, call, None)
        steps = list(culprit.test.all_steps())
        step = next((step for step in reversed(steps) if step.subject == call.target), steps[0])
        return Crash(culprit.test, call, (step, finding))

    def _clear(self, trial: Trial, host: Host, death: SeenDeath, crash: Crash) -> None:
        """Take back what the death did to a test that did not cause it."""
        trial.faults = [(step, fault) for step, fault in trial.faults if fault is not death.finding]
        if trial.faults:
            return
        trial.shortfalls.clear()
        trial.undecided.append(f"the server ended during this test, because of the test `{crash.test.name}`")
        session = host.visit.clients[0].session if host.running else None
        trial.runs_again = self._estate.repeats_calls and all(
            call.unread or (session and only_reads(call, session)) for call in trial.calls
        )


async def _reproduced(host: Host, suspects: list[AnsweredCall], died_at: float) -> AnsweredCall | None:
    """The call that ends a new process by itself, of those that are safe to send again."""
    distinct: dict[str, AnsweredCall] = {}
    for call in (call for call in suspects if call.repeatable):
        params = {key: value for key, value in call.request.get("params", {}).items() if key != "_meta"}
        distinct.setdefault(compact([call.request["method"], params]), call)
    calls = list(distinct.values())
    if not calls or not await _end_the_server(host, calls, died_at):
        return None
    is_shown = True
    while len(calls) > 1:
        half = len(calls) // 2
        is_shown = await _end_the_server(host, calls[:half], died_at)
        calls = calls[:half] if is_shown else calls[half:]
    return calls[0] if is_shown or await _end_the_server(host, calls, died_at) else None


async def _end_the_server(host: Host, calls: list[AnsweredCall], died_at: float) -> bool:
    client = await host.client()
    await client.ready()
    connection, monitor = client.connection, client.dialer.observer
    assert isinstance(monitor, Monitor)
    with monitor.diverted() as findings:
        for call in calls:
            if not connection.ended_by:
                await client.request(call.request["method"], call.request.get("params"), _INTENT)
        await confirm_survival(client, min(died_at - calls[0].started + GRACE, _LONGEST_WAIT))
    return any(finding.rule is SURVIVES for finding in findings)
