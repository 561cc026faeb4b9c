"""Sends a long stretch of quick read-only tests together, which saves most of the time spent waiting.

Only passes are taken from calls that overlapped. A test that did not pass there is run again by itself,
so a failure is always shown, and blamed, just as it would have been without this.
"""

import contextlib
from collections.abc import Container, Sequence
from itertools import takewhile

from mcproof.client.client import Client
from mcproof.engine.suites.plan import Action, Test
from mcproof.expect.assertions import Context, check_all
from mcproof.expect.facts import facts_of_exchange
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Phase
from mcproof.model.records import record
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.templates import is_fixed
from mcproof.model.values import Json
from mcproof.rules.monitor import Monitor

MOST_AT_ONCE = 64
#: A tool's tests overlap only after so many of them in a row have passed, each in less than this long.
PROVEN_AFTER = 20
_QUICK = 0.05
_IN_THE_REPLY = frozenset({"result", "error", "text", "json", "outcome"})
_INTENT = Intent(consent=True, phase=Phase.TEST)


@record
class Batch:
    #: For each test, its call if it passed, and None if it has to be run by itself.
    passed: list[Exchange | None]
    #: What the passive rules found meanwhile, in which case no test counts as passed.
    findings: list[Finding]


class Overlap:
    def __init__(self) -> None:
        self._streaks: dict[tuple[str, str], int] = {}
        #: The tools whose streak is long enough, by server.
        self._proven: dict[str, set[str]] = {}

    def note(self, test: Test, *, passed: bool, seconds: float) -> None:
        """Learn from a test that ran by itself."""
        if len(test.steps) == 1 and isinstance(name := test.steps[0].subject, str):
            key, proven = (test.server, name), self._proven.setdefault(test.server, set())
            self._streaks[key] = self._streaks.get(key, 0) + 1 if passed and seconds < _QUICK else 0
            proven.add(name) if self._streaks[key] >= PROVEN_AFTER else proven.discard(name)

    def stretch(self, tests: Sequence[Test], client: Client | None) -> list[Test]:
        """The first of the tests, as far as they can overlap on this client."""
        if client is None or client.session.transport is not Transport.STDIO:
            return []
        if client.connection.ended_by or client.connection.tools_changed or client.gate.is_limited:
            return []
        server, cell = tests[0].server, tests[0].cell
        proven = {name for name in self._proven.get(server, ()) if _only_reads(client.session.tools.get(name))}
        return list(takewhile(lambda t: t.server == server and t.cell is cell and _is_one_call(t, proven), tests))


def _only_reads(tool: Tool | None) -> bool:
    return tool is not None and (tool.hint("readOnlyHint"), tool.hint("openWorldHint")) == (True, False)


def _is_one_call(test: Test, tools: Container[str]) -> bool:
    """Whether the test calls one of the tools, and needs nothing but the reply."""
    if len(test.steps) != 1 or test.fresh is not None or test.trials or test.same_but_for is not None:
        return False
    step = test.steps[0]
    if step.action is not Action.TOOL or step.subject not in tools:
        return False
    for each in step.expect:
        if each.target.root not in _IN_THE_REPLY or each.snapshot or each.judge:
            return False
        if test.cell and not is_fixed(each.matcher):
            return False
    return (
        not (test.skip or test.cleanup or test.stubs or test.waive or test.enforce or step.stubs or step.identity)
        and not (step.blocks or step.poll or step.answers or step.capture or step.timeout or step.log_level)
        and step.shutdown is None
        and is_fixed(step.args)
    )


async def run_together(tests: Sequence[Test], client: Client, variables: dict[str, Json]) -> Batch:
    monitor, calls, context = client.dialer.observer, [], Context(variables)
    passed: list[Exchange | None] = [None] * len(tests)
    assert isinstance(monitor, Monitor)
    with monitor.diverted() as drawn:
        with contextlib.suppress(NotSent), client.connection.wire.bursting():
            for step in (test.steps[0] for test in tests):
                params = {"name": step.subject, "arguments": {} if step.args is None else step.args}
                calls.append(await client.begin("tools/call", params, _INTENT, progress=True))
        for index, call in enumerate(calls):
            if drawn and any(finding.verdict.is_finding for finding in drawn):
                # After a hang, the calls behind it would each cost another timeout.
                client.give_up(call)
            elif _passes(tests[index], await client.finish(call), context):
                passed[index] = call
    findings = [finding for finding in drawn if finding.verdict.is_finding]
    return Batch([None] * len(tests) if findings else passed, findings)


def _passes(test: Test, call: Exchange, context: Context) -> bool:
    if call.reply is None or call.needs_input:
        return False
    expect = test.steps[0].expect
    return not check_all(expect, facts_of_exchange(call), context) if expect else call.succeeded
