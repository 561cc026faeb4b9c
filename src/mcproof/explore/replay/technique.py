"""Chooses which findings are replayed, in what order, and which of them share a process."""

import contextlib
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace

from mcproof.client.client import ProtocolClient
from mcproof.client.history import sent_as
from mcproof.client.policy import Budget
from mcproof.engine.handle import ServerHandle
from mcproof.explore.replay.process import FreshProcess, why_no_restart
from mcproof.explore.replay.steps import earlier_calls
from mcproof.explore.replay.suspect import Suspect
from mcproof.model.errors import NotSent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Replay, Rule
from mcproof.model.server import Transport
from mcproof.rules import auth, upstream
from mcproof.rules.server import SURVIVES

_OUT_OF_TIME = "the time for replays was spent; raise --budget"
_NO_TOOL = "messages that name no tool"
_NOT_BY_THE_REPLY = "the reply to its calls is not enough to judge it"
#: A probe's finding on a tool that worked rests on other calls too, unless it is on the call's upstream requests.
_BY_THE_REQUESTS = frozenset(upstream.ALL) - {upstream.TIMES_OUT}


class Replayer:
    def __init__(self, handle: ServerHandle, rules: Collection[Rule], seconds: float) -> None:
        """`rules` are those reported. The handle's result builder may also hold the findings of other handles."""
        self._handle = handle
        self._builder = handle.result_builder
        self._rules = set(rules)
        self._budget = Budget(seconds)

    async def run(self) -> None:
        self._budget.start(self)
        for client in self._handle.clients:
            suspects = list(self._suspects_of(client, FreshProcess(client)))
            if not suspects:
                continue
            # One process at a time: two copies of a server may fight over a port or a file.
            for each in self._handle.clients:
                await each.close(at_once=each.server.sandbox)
            with self._own_limits(client):
                await _replay(suspects)
            for suspect in suspects:
                if suspect.skipped and suspect.skipped == self._budget.refusal:
                    suspect.skipped = _OUT_OF_TIME
                self._builder.revise(suspect.finding, suspect.outcome(), client.session)

    def _suspects_of(self, client: ProtocolClient, process: FreshProcess) -> Iterator[Suspect]:
        """Yield the client's findings that can be replayed, and note why the others are not."""
        for finding in filter(self._needs_a_replay, self._builder.findings()):
            replay = finding.replay or Replay()
            if (sent := sent_as(finding.exchange)) is None:
                replay = replay._replace(skipped=why_no_restart(client) or "it comes from no call after the handshake")
            elif sent.sender is not client:
                continue
            elif _was_seen_afresh(finding, client):
                replay = Replay(1, 1)
            elif reason := why_no_restart(client) or _why_not_replayable(suspect := Suspect(finding, process), process):
                replay = replay._replace(skipped=reason)
            else:
                yield suspect
                continue
            self._builder.revise(finding, replace(finding, replay=replay), client.session)

    def _needs_a_replay(self, finding: Finding) -> bool:
        if finding.rule not in self._rules or (finding.replay and finding.replay.reproduced):
            return False
        # Any death may have been blamed on the wrong message, and an exit with status 0 counts only if it recurs.
        is_a_death = finding.rule is SURVIVES and finding.seen_at is not None
        return is_a_death or (finding.verdict.is_fail_or_warn and not finding.sdk)

    @contextlib.contextmanager
    def _own_limits(self, client: ProtocolClient) -> Iterator[None]:
        """Give the replays their own time. If the server does not start for one, the run has lost nothing."""
        call_policy, availability = client.call_policy, client.connector.availability
        before = call_policy.budget, availability.lost, availability.cut_short
        call_policy.budget = self._budget
        try:
            yield
        finally:
            call_policy.budget, availability.lost, availability.cut_short = before


def _was_seen_afresh(finding: Finding, client: ProtocolClient) -> bool:
    """Whether a technique has already sent these steps, and no other calls, to a new process."""
    if finding.exchange is None or finding.replay or client.session.transport is not Transport.STDIO:
        return False
    earlier = [call for call in earlier_calls(finding.exchange) if call.message.target]
    return len(earlier) < len(finding.steps) and finding.verdict.is_fail_or_warn


def _why_not_replayable(suspect: Suspect, process: FreshProcess) -> str:
    finding, exchange = suspect.finding, suspect.finding.exchange
    if not suspect.printed or exchange is None or finding.rule in auth.ALL:
        return _NOT_BY_THE_REPLY
    if finding.seen_at is None and not suspect.has_assertions:
        intent = exchange.intent
        has_worked = exchange.subject is not None and not (exchange.refused or intent.violates_protocol)
        is_on_requests = finding.rule in _BY_THE_REQUESTS and exchange.reply is not None
        if len(suspect.printed) > 1 or (exchange.method == "tools/call" and has_worked and not is_on_requests):
            return _NOT_BY_THE_REPLY
    return process.objection(suspect.printed)


async def _replay(suspects: list[Suspect]) -> None:
    """Do what is quick first, and failures before warnings, in case the time runs out."""
    suspects = sorted(suspects, key=lambda each: (not _may_fail(each), _calls_a_tool(each) or each.is_a_death))
    kinds: dict[Hashable, list[Suspect]] = {}
    for suspect in suspects:
        kinds.setdefault(suspect.kind, []).append(suspect)
    for alike in kinds.values():
        await _try_alone(alike)
    missed = [each for each in suspects if not (each.is_reproduced or each.skipped)]
    for suspect in (each for each in missed if not each.is_reproduced):
        with _unless_stopped(suspect):
            await _investigate(suspect)
            if suspect.earlier and not suspect.is_a_death:
                await _try_after(suspect, [each for each in missed if not (each.is_reproduced or each.is_a_death)])
    for suspect in (each for each in suspects if each.is_reproduced):
        with contextlib.suppress(NotSent):
            await suspect.drop_steps()


def _may_fail(suspect: Suspect) -> bool:
    return suspect.finding.verdict is Verdict.FAIL or (suspect.is_a_death and not suspect.finding.sdk)


def _calls_a_tool(suspect: Suspect) -> bool:
    return any(call.message.subject for call in suspect.printed)


@contextlib.contextmanager
def _unless_stopped(suspect: Suspect) -> Iterator[None]:
    try:
        yield
    except NotSent as reason:
        suspect.skipped = str(reason)


async def _try_alone(alike: list[Suspect]) -> None:
    """Try the own call of each finding. Those of a kind share a process, and so do all that name no tool."""
    for suspect in alike:
        calls, is_first = suspect.own_call, suspect is alike[0]
        purpose: Hashable = suspect.kind if _calls_a_tool(suspect) else _NO_TOOL
        if suspect.has_assertions or suspect.is_a_death:
            purpose = suspect
        with _unless_stopped(suspect):
            shown = await suspect.shows(calls, purpose)
            if shown is None or not (shown or calls is suspect.printed):
                continue
            suspect.calls, suspect.tries = calls, [shown]
            has_own_process = purpose is suspect or (is_first and purpose is not _NO_TOOL)
            if is_first if shown else has_own_process:
                await suspect.count_tries(purpose)


async def _investigate(suspect: Suspect) -> None:
    """Give a finding that has not shown a process of its own, and then look for earlier calls. Raises NotSent."""
    if len(suspect.tries) <= 1:
        shown = await suspect.shows(suspect.printed, purpose := object())
        suspect.tries = [] if shown is None else [shown]
        if shown is not None:
            await suspect.count_tries(purpose)
        elif suspect.finding.seen_at is None:
            raise NotSent(_NOT_BY_THE_REPLY)
        else:
            suspect.skipped = "its calls need something that only the earlier process had"
    if not suspect.is_reproduced:
        await suspect.find_earlier_calls()
    if suspect.tries and not suspect.is_reproduced and _may_fail(suspect):
        await suspect.try_other_processes()


async def _try_after(explained: Suspect, others: list[Suspect]) -> None:
    """Send the earlier calls that one finding needs, and then the calls of the others. Raises NotSent."""
    purpose = object()
    if others and await explained.shows(explained.calls, purpose):
        for suspect in others:
            if await suspect.shows(suspect.printed, purpose):
                suspect.calls, suspect.tries = explained.earlier + suspect.printed, [True]
