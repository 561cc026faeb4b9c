"""Runs the checks of refusals and reads, each with a share of the time and of the calls, as a probe of `check`."""

import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial

from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.calls import Abandoned, Spent
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.operations import Operation, operation_for
from mcproof.explore.explorer.reproduction import confirmed
from mcproof.explore.explorer.technique import SECONDS_TO_SHRINK, explore, exploring
from mcproof.explore.reads import listings, spellings
from mcproof.explore.reads.can_succeed import RefusalCheck
from mcproof.explore.reads.paging import paging
from mcproof.explore.reads.sql import sql_results
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import series
from mcproof.probes.base import Findings, probe
from mcproof.probes.tools import each_tool
from mcproof.rules.reads import COUNT_MATCHES, LISTS_WHAT_EXISTS, PAGING_WORKS, SQL_RESULTS
from mcproof.rules.refusals import CAN_SUCCEED, JSON_TEXT, WHOLE_FLOATS

#: Of what is left of the time and of the calls, for each check. The rest is for fuzzing.
_SHARE = 0.1
#: Why each rule is skipped if nothing tests it, in the order of the checks.
UNTESTED = {
    SQL_RESULTS: "no tool that may be called freely answers a SQL query",
    LISTS_WHAT_EXISTS: "no unfiltered listing could be compared with another tool",
    COUNT_MATCHES: "no reply both counts and lists items",
    PAGING_WORKS: "no reader that succeeds takes a limit, an offset, a page or a cursor",
    WHOLE_FLOATS: "no tool that reads or adds succeeds with an integer",
    JSON_TEXT: "no tool that reads or adds succeeds with an object or a list",
    CAN_SUCCEED: "no tool succeeded, and no refusal contradicts its schema",
}
_Check = Callable[[ToolGraph, Operation], AsyncIterator[Finding]]
_OF_ONE_TOOL: dict[Rule, _Check] = {
    LISTS_WHAT_EXISTS: listings.empty_listing,
    COUNT_MATCHES: listings.counts,
    PAGING_WORKS: paging,
    WHOLE_FLOATS: spellings.whole_floats,
    JSON_TEXT: spellings.json_text,
}
_NEED_A_RECIPE = (LISTS_WHAT_EXISTS, COUNT_MATCHES, PAGING_WORKS)


@probe(*UNTESTED, late=True, needs=(each_tool,))
async def reads_and_refusals(context: TechniqueContext) -> Findings:
    effort, call_policy = context.effort, context.client.call_policy
    # Tools behave alike in each revision, so a second round would only double the time.
    if effort.reads_checked_in:
        for rule in UNTESTED:
            yield rule.skipped(f"judged once, in revision {effort.reads_checked_in}")
        return
    effort.reads_checked_in = context.client.session.revision
    if any(call_policy.can_spare(tool, 1) for tool in context.client.session.tools.values()):
        async for finding in explore(context):
            yield finding
    stopped: dict[str, list[str]] = {}
    with exploring(context) as graph:
        for rule, why in UNTESTED.items():
            graph.explorer.allow(call_policy.budget.left * _SHARE, call_policy.messages_left * _SHARE)
            try:
                async for finding in _judge(rule, context, graph):
                    yield finding
            except Spent as reason:
                stopped.setdefault(why := str(reason), []).append(rule.id)
            yield rule.skipped(why)
        graph.explorer.allow(SECONDS_TO_SHRINK, call_policy.messages_left * _SHARE)
        async for finding in confirmed(graph):
            yield finding
    effort.remarks += [f"The checks of {series(ids)} stopped early: {why}." for why, ids in stopped.items()]


async def _judge(rule: Rule, context: TechniqueContext, graph: ToolGraph) -> Findings:
    judged = context.effort.reads_judged
    if rule is SQL_RESULTS:
        async for finding in sql_results(graph, {name for each, name in judged if each is rule}):
            judged.add((rule, finding.subject or ""))
            yield finding
        return
    operations = {operation.name: operation for operation in graph.operations if operation.is_tool}
    # A tool that has had its handful of calls is not explored, but its refusal can still be read.
    operations = {tool.name: operation_for(context.client, tool) for tool in context.valid_calls} | operations
    # The tools that never succeeded come first, in case the time runs out.
    for name, operation in sorted(operations.items(), key=lambda item: item[1] in graph.recipes):
        check = _OF_ONE_TOOL.get(rule, partial(_refusals, context))
        if (rule, name) in judged or (rule in _NEED_A_RECIPE and operation not in graph.recipes):
            continue
        with contextlib.suppress(Abandoned):
            async for finding in check(graph, operation):
                # With a handful of calls, a tool that succeeded has had few of its arguments tried.
                if finding.verdict is not Verdict.SKIP and operation.is_free:
                    judged.add((rule, name))
                yield finding
                if finding.verdict is Verdict.NOTE:
                    judged.update((rule, other) for other in context.client.session.tools)


async def _refusals(context: TechniqueContext, graph: ToolGraph, operation: Operation) -> Findings:
    async for finding in RefusalCheck(graph, operation).run(context.valid_calls.get(operation.tool)):
        yield finding
    if operation in graph.recipes and operation.is_free:
        await spellings.text_like_json(graph, operation)
