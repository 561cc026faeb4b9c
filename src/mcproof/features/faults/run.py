"""Runs the upstream checks on each call of a passing test that reached a stub, with that call as their control."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.handle import confirm_survival
from mcproof.engine.results import ResultBuilder, as_binding
from mcproof.engine.test_run import StepCall, TestRun
from mcproof.explore.upstream import failures, requests
from mcproof.explore.upstream.caller import Caller, requests_of
from mcproof.explore.upstream.technique import Reported
from mcproof.features.faults.repeats import Repeat, RepeatCaller, RepeatPool
from mcproof.features.faults.text import CELLS, FAILURES, RULES, UNREPORTED
from mcproof.model.errors import CouldNotRun, NotSent, Skipped, StartError, UsageError
from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.paths import Missing
from mcproof.model.results import FAULTS, Result, Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import quote
from mcproof.model.upstream import Origin
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings
from mcproof.redaction.results import Redactor
from mcproof.rules import RULES as ALL_RULES
from mcproof.rules import upstream
from mcproof.rules.server import NO_LEAK, SURVIVES
from mcproof.rules.table import Selection
from mcproof.sandbox import is_the_default
from mcproof.sandbox.canary import why_no_sandbox

_Check = Callable[[Caller, Exchange], Findings]
_COLUMNS = {id: column for column, id in RULES.items()}
_NOT_TESTED = "not tested: "
_OUTSIDE = ". If it needs a service or a container, set MCPROOF_NO_SANDBOX=1"


@dataclass
class _ServerHistory:
    """What has been found and tried on one server, in one cell and revision."""

    builder: ResultBuilder = field(default_factory=ResultBuilder)
    reported: Reported = field(default_factory=Reported)
    #: What a server gets only once: a fault that has held it up, or a hang.
    once: set[str] = field(default_factory=set)
    tested_tools: set[str] = field(default_factory=set)


class _CallChecks:
    """The checks of one call of a test."""

    def __init__(
        self, passed: TestRun, own: StepCall, pool: RepeatPool, rules: Selection, record: _ServerHistory
    ) -> None:
        self._passed, self._own, self._pool, self._rules, self._record = passed, own, pool, rules, record
        self._name = own.exchange.subject or ""
        self._is_isolated = pool.is_isolated(own.client.server)
        is_unasked = self._is_isolated and not own.client.server.sandbox
        self._where, self._advice = ("in a sandbox", _OUTSIDE) if is_unasked else ("on a new process", "")
        self.cells: dict[str, str] = {}

    async def run(self) -> str:
        """Return why the checks were not done, or not all of them."""
        try:
            await self._repeat()
        except StartError as error:
            reason = f"its server did not start again {self._where}: {error}{self._advice}"
        except (NotSent, Missing, Skipped, CouldNotRun, UsageError) as error:
            reason = str(error)
        else:
            return ""
        for column in FAILURES if self.cells else ():
            self.cells.setdefault(column, Verdict.SKIP.value)
        skip = f"{'not finished: ' if self.cells else _NOT_TESTED}{reason}"
        self._record.builder.add(upstream.ERROR_REPORTED.skipped(skip, self._name), self._own.client.session)
        return reason

    async def _repeat(self) -> None:
        own, pool = self._own, self._pool
        if not own.requests:
            raise NotSent("its calls reached no stub")
        if all(each.origin is Origin.FAULT or each.answer.get("fault") for each in own.requests):
            raise NotSent("its test already makes its requests fail")
        repeat = Repeat(self._passed, own, pool)
        repeat.refuse_if_unsafe()
        await pool.stop(pool.in_the_way_of(repeat.test, {step.server for step in repeat.test.all_steps()}))
        try:
            context = await repeat.context()
            if (tool := context.client.session.tool_of(own.exchange)) is None:
                raise NotSent(f"{self._where}, its server does not list it")
            caller = RepeatCaller(context, tool, repeat)
            control = await caller.call_past_a_cache(repeat.arguments)
            if not requests_of(control) or control.succeeded != own.exchange.succeeded:
                outcome = f"failed: {quote(control.complaint)}" if control.refused else "did not do the same"
                raise NotSent(f"repeated {self._where}, its call {outcome}{self._advice}")
            repeat.arguments = control.arguments
            await self._check(caller, control)
        finally:
            await pool.stop(pool.fresh_for(repeat.test))

    async def _check(self, caller: RepeatCaller, control: Exchange) -> None:
        self._record.tested_tools.add(self._name)
        self._pool.found.clear()
        caller.calls.clear()
        #: The column for which the calls with each label were first made.
        columns: dict[str, str] = {}
        try:
            for column, check in self._checks(caller):
                before = len(caller.calls)
                async for finding in check(caller, control):
                    self._judge(finding, _COLUMNS.get(finding.rule.id, column))
                columns = {call.intent.label: column for call in caller.calls} | columns
                if column in FAILURES and caller.calls[before:]:
                    self._remark_on(caller.calls[-1], column)
            await confirm_survival(caller.client)
        finally:
            for finding in self._pool.found:
                if finding.exchange and (finding.exchange in caller.calls or finding.rule is SURVIVES):
                    self._judge(finding, columns.get(finding.exchange.intent.label, ""))

    def _checks(self, caller: Caller) -> Iterator[tuple[str, _Check]]:
        once = self._record.once
        # These come first, since a server may refuse calls for a while after a fault.
        yield "", requests.all_of
        for column in FAILURES if any(map(self._applies, (upstream.ERROR_REPORTED, SURVIVES, NO_LEAK))) else ():
            failure = next(each for each in (*failures.REFUSALS, *failures.OUTAGES) if column in each.name)
            yield column, partial(failures.errors, failures=(failure,), slow=once)
        if self._applies(upstream.WRITE_NOT_REPEATED):
            yield "retry", partial(failures.repeats, slow=once)
        # This takes over a minute, so it has to be asked for, and only one tool that reads and one that writes get it.
        kind = f"a hang, of a tool that {'reads' if caller.only_reads else 'writes'}"
        if self._rules.only and self._applies(upstream.TIMES_OUT) and kind not in once:
            once.add(kind)
            yield "hang", failures.hang

    def _remark_on(self, call: Exchange, column: str) -> None:
        if call.outcome is Outcome.UNAWAITED:
            self._judge(
                upstream.ERROR_REPORTED.skipped(f"it had not given up: {call.intent.label}", self._name), column
            )
        elif call.succeeded and self.cells.get(column) == Verdict.PASS:
            self.cells[column] = UNREPORTED

    def _applies(self, rule: Rule) -> bool:
        # What a process that we did not start sends to another host cannot be seen.
        if rule is upstream.CREDENTIALS_KEPT and not self._own.client.server.command:
            return False
        return self._rules.has(rule.id) and not self._own.suite_server.waives(rule, self._passed.test)

    def _judge(self, finding: Finding, column: str) -> None:
        session, record = self._own.client.session, self._record
        finding = as_binding(upstream.unless_excused(finding), session)
        if finding.verdict is Verdict.NOTE or not self._applies(finding.rule):
            return
        if column:
            self.cells[column] = max(self.cells.get(column, ""), finding.verdict.value, key=list(CELLS).index)
        if record.reported.is_new(finding, self._name):
            record.builder.add(replace(finding, in_sandbox=self._is_isolated) if finding.exchange else finding, session)


class FaultRun:
    """For one suite, once its tests have run and its servers have stopped."""

    def __init__(self, pool: RepeatPool, rules: Selection) -> None:
        self._pool, self._rules = pool, rules
        self._records = defaultdict[tuple[str, str | None, str], _ServerHistory](_ServerHistory)

    async def repeat(self, passed: TestRun, result: Result) -> None:
        """Add the test's rows of the grid to its result: a cell for each check, and why any are missing."""
        rows: list[JsonObject] = []
        result.measures = {**result.measures, FAULTS: rows}
        answered = {exchange for _, exchange in passed.answers}
        for own in passed.step_calls:
            if own.exchange in answered and (tool := own.client.session.tool_of(own.exchange)):
                record = self._records[server := own.suite_server.name, result.cell, own.client.session.revision]
                row = _CallChecks(passed, own, self._pool, self._rules, record)
                rows.append({"server": server, "tool": tool.name, "requests": len(own.requests), "cells": row.cells})
                rows[-1]["skipped"] = await row.run()

    def results(self) -> Iterator[Result]:
        for (server, cell, revision), record in self._records.items():
            record.builder.forget_skips(record.tested_tools, _NOT_TESTED)
            for rule in (rule for rule in ALL_RULES.values() if self._rules.has(rule.id)):
                why = "it is waived, or no repeated call gave it anything to judge"
                if rule is upstream.TIMES_OUT and not self._rules.only:
                    why = "it takes over a minute; ask for it with --only 'upstream.*'"
                results = record.builder.results(server, revision, [rule], why if rule in upstream.ALL else None)
                yield from (replace(result, cell=cell) for result in results)


@contextlib.asynccontextmanager
async def fault_run(
    suite_env: SuiteEnvironment, redactor: Redactor, rules: Selection, results: list[Result]
) -> AsyncIterator[FaultRun]:
    """Add the verdicts of the rules to `results`, however the block is left."""
    use_sandbox = bool(suite_env.stubs) and is_the_default() and not await why_no_sandbox()
    pool = RepeatPool(suite_env, redactor, use_sandbox=use_sandbox)
    run = FaultRun(pool, rules)
    try:
        yield run
    finally:
        results += run.results()
        await pool.stop()
