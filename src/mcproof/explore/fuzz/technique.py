"""The technique behind a suite's `fuzz` block, and the probe of `check` and `fuzz` that runs it on each tool."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from mcproof.client.policy import HANDFUL, parameters_of
from mcproof.engine.context import CaseLog, Effort, TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.expect.assertions import Assertion, AssertionContext
from mcproof.expect.facts import REPLY_ROOTS, facts_of_exchange
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.technique import explore, exploring
from mcproof.explore.fuzz.cases import Case, Cases
from mcproof.explore.fuzz.renewal import RecipeRenewal, Renewal
from mcproof.explore.fuzz.sweep import Sweep, Sweeper
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent, Skipped
from mcproof.model.exchange import Exchange
from mcproof.model.results import Verdict
from mcproof.model.rule import EXPECTATION, Finding
from mcproof.model.text import count, quote, series
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings, probe, under_rules
from mcproof.probes.tools import each_tool
from mcproof.rules import arguments, refusals, server, tools
from mcproof.rules.reply_errors import worked
from mcproof.schema.build import Unbuildable
from mcproof.schema.nodes import wrapper_of

#: The cases for each tool in `check`. They are limited by count and not by time, so that runs are repeatable.
MOST_SYSTEMATIC = 1000
RANDOM = 50
#: The same for a tool whose requests go to the stand-in, where only its code before the request is really tested.
_WITH_AN_API = 25
#: For each parameter of a tool that only refuses: about as many cases as it has edge values.
_PATIENCE = 25
#: The messages that the probes after this one need.
_RESERVE = 60
#: In `check`, the rest of the budget is for those probes, and for the other revision.
_SHARE_OF_TIME = 0.7
#: For a `fuzz` block.
DEFAULT_CASES = 200
_MEASURES = {
    server.SURVIVES: "crashes",
    server.RESPONDS: "hangs",
    server.NO_LEAK: "leaks",
    tools.NO_INTERNAL_ERROR: "exceptions",
    refusals.ACCEPTS_VALID: "valid_refused",
    arguments.ERROR_FLAGGED: "unflagged_errors",
    EXPECTATION: "expect_failures",
}
_OTHER_MEASURE = "protocol_violations"


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    """Fuzz one tool, by default with variations of the context's call. Raises Unbuildable.

    Besides a suite's keys, the settings may have the `tool`, its `renewal`, its `patience`, and limits on
    `systematic` and `random` cases and on `messages`.
    """
    client, tool, seed = context.client, settings.get("tool", context.tool), settings.get("seed", context.seed)
    measures = dict.fromkeys(("cases_run", "succeeded", *_MEASURES.values(), _OTHER_MEASURE), 0)
    if not (expect := settings.get("expect")):
        del measures[_MEASURES[EXPECTATION]]
    if tool is None:
        yield BlockOutcome({"fuzz": measures})
        yield Finding.undecided("fuzz: the test calls no listed tool")
        return
    call_policy, given = client.call_policy, context.given_arguments if context.call else None
    writes = call_policy.access(tool).needs_fresh_values
    renewal: Renewal | None = settings.get("renewal")
    users = call_policy.given_to(tool)
    if users and wrapper_of(tool):
        users = context.arguments(tool).valid()
    given = renewal.base if renewal else given or users or None
    is_ours = renewal is not None and not users
    source = Cases(tool, seed, writes=writes, scratch=call_policy.policy.scratch, given=given, is_ours=is_ours)
    if renewal is None and "tool" in settings and call_policy.access(tool).writes:
        renewal = Renewal(source.base, context.arguments(tool).valid)
    if fixed := series([f"`{name}`" for name in source.fixed]):
        context.effort.remarks.append(f"{tool.name} was fuzzed without {fixed}: no value is known to be harmless.")
    most = settings.get("cases", None if "budget" in settings else DEFAULT_CASES)
    call_policy.stuck.discard(tool.name)
    # The assertions do not change the cases, so a recording stays good when they are edited.
    log = context.case_log("fuzz", {key: value for key, value in settings.items() if key != "expect"})
    judge = partial(_failed_assertions, expect, context.test.assertion_context) if expect else None
    sweeper = Sweeper(client, tool, source, context.intent, log, renewal, judge)
    systematic = islice(source.systematic(), settings.get("systematic"))
    generated = islice(chain(systematic, islice(source.random(), settings.get("random"))), most)
    recorded = log.recorded("cases", lambda params: params.get("name") == tool.name)
    if recorded is None:
        sweep = await sweeper.run(
            generated, *(settings.get(key, math.inf) for key in ("budget", "messages", "patience"))
        )
    else:
        # Unless a budget or a small schema ended the recorded cases early, there must be `most` of them.
        is_count_known = log.is_inferred and "budget" not in settings and sum(1 for _ in generated) == most
        cases = [source.validated(case[0]) for case in recorded]
        sweep = await _replay(sweeper, cases, log, most, is_count_known=is_count_known)
    origin = f"seed {seed}" if recorded is None else "recorded cases"
    context.effort.swept[tool.name] = {"cases": sweep.cases, "succeeded": sweep.succeeded, "cut_short": sweep.cut_short}

    measures |= {"cases_run": sweep.cases, "succeeded": sweep.succeeded}
    findings = [finding for finding in sweep.findings.values() if not context.waives(finding.rule)]
    findings = list(map(_in_a_test, findings)) if context.running_test else findings
    failed = {finding.rule for finding in findings if finding.verdict is Verdict.FAIL}
    for rule in failed:
        measures[_MEASURES.get(rule, _OTHER_MEASURE)] += max(sweep.hits[rule], 1)
    yield BlockOutcome({"fuzz": measures})
    if log.is_inferred and settings.keys() & {"seed", "budget"}:
        yield BlockOutcome(remarks=["the recording does not say which `seed` or `budget` its cases were made with"])
    for finding in findings:
        rule, verdict = finding.rule, finding.verdict
        if verdict is Verdict.FAIL or (verdict is Verdict.INCONCLUSIVE and rule in (server.SURVIVES, server.RESPONDS)):
            counted = replace(finding, measure=_MEASURES.get(rule, _OTHER_MEASURE))
            yield context.labelled(counted, f"fuzz ({origin}): {rule.id or 'expect'}")
        else:
            client.pass_on(finding)
    if fixed:
        message = f"fuzz did not vary {fixed}: no other value is known to be harmless"
        varied_nothing = context.given_arguments.keys() <= set(source.fixed)
        yield Finding.undecided(message) if varied_nothing else BlockOutcome(remarks=[message])
    if sweep.cut_short and "cases" in settings and not failed:
        yield Finding.undecided(f"fuzz stopped after {sweep.cases} of {most} cases: {sweep.cut_short}")
    elif not sweep.succeeded and not failed:
        yield Finding.undecided(f"fuzz: none of {count(sweep.cases, 'case')} succeeded, so the tool was barely tested")


def _in_a_test(finding: Finding) -> Finding:
    """A test fails for a crash that did not recur, but not for such a hang: that may be the machine's doing."""
    if finding.replay is None:
        return finding
    verdict = Verdict.WARN if finding.rule is server.RESPONDS else finding.verdict
    return replace(
        finding, verdict=verdict, message=f"{finding.message}, but not when the call was made again", replay=None
    )


def _failed_assertions(expect: list[Assertion], context: AssertionContext, call: Exchange) -> Iterator[Finding]:
    """Each assertion is a cause of its own, so that each gets its smallest case."""
    facts = {name: fact for name, fact in facts_of_exchange(call).items() if name in REPLY_ROOTS}
    for number, assertion in enumerate(expect) if call.succeeded else ():
        if failure := assertion.check(facts, context):
            # A test shows the call of its first failure only.
            failure = failure.prefixed(f"with {quote(call.params.get('arguments'))}, ")
            yield replace(failure, exchange=call, cause=str(number))


async def _replay(
    sweeper: Sweeper, cases: list[Case], log: CaseLog, most: int | None, *, is_count_known: bool
) -> Sweep:
    """Send the cases of a recording. Raises Skipped if `is_count_known` and there are not `most` of them."""

    def is_unsent(case: Case) -> bool:
        # Inferred cases include the calls that confirmed and shrank a finding, which have been sent by now.
        return sweeper.sweep.cases != most and log.may_send(case.arguments, exclusive=is_count_known)

    sweep = await sweeper.replay(filter(is_unsent, cases) if log.is_inferred else cases)
    if is_count_known and sweep.cases != most and not (sweep.cut_short or sweep.hits):
        raise Skipped(f"not replayed: `fuzz` asks for {most} cases, and has {sweep.cases}. Record it again")
    return sweep


@probe(
    *(tools.NO_INTERNAL_ERROR, server.SURVIVES, server.RESPONDS, refusals.ACCEPTS_VALID),
    *(arguments.INPUTS_VALIDATED, arguments.ERROR_FLAGGED, arguments.ERROR_EXPLAINED),
    late=True,
    needs=(each_tool,),
)
async def fuzzing(context: TechniqueContext) -> Findings:
    """Sweep every tool that may be swept, sharing the time and the calls among them."""
    client, call_policy, effort = context.client, context.client.call_policy, context.effort
    listed = client.session.tools.values()
    unserved = {tool for tool in listed if call_policy.calls[tool.name] and tool not in context.valid_calls}
    if any(call_policy.access(tool).sweep and tool.name not in effort.swept and effort.covers(tool) for tool in listed):
        async for finding in explore(context):
            yield finding
    # Tools behave alike in each revision, so a sweep in the second would only double the time.
    waiting = [t for t in client.session.tools.values() if call_policy.can_spare(t, 1) and t.name not in effort.swept]
    waiting = list(filter(effort.covers, waiting))
    swept = [tool for tool in waiting if call_policy.access(tool).sweep]
    deadline = time.monotonic() + call_policy.budget.left * (1 if effort.fuzz_only else _SHARE_OF_TIME)
    if len(swept) < len(waiting) and effort.fuzz_only and not call_policy.upstream:
        effort.remarks.append(
            f"{count(len(waiting) - len(swept), 'tool')} may reach the outside world, and got no more than {HANDFUL} "
            "calls. To sweep them, mark them `openWorldHint: false`, or use --allow-writes on a disposable instance."
        )
    for done, tool in enumerate(swept):
        if not call_policy.access(tool).sweep:
            break
        call_policy.budget.refuse_if_spent()
        if not effort.fuzz_only and tool in unserved:
            # If that call brought the server down, more would only cost more restarts.
            _leave_out(effort, tool, "even its plainest call was not served")
            continue
        effort.on_progress(f"fuzzing {tool.name} ({done + 1}/{len(swept)})")
        left = len(swept) - done
        reserve = 0 if effort.fuzz_only else min(_RESERVE, call_policy.messages_left / 2)
        settings: JsonObject = {
            "tool": tool,
            "cases": effort.cases,
            "systematic": None if effort.fuzz_only else MOST_SYSTEMATIC,
            "random": None if effort.fuzz_only or effort.cases else RANDOM,
            "budget": (deadline - time.monotonic()) / left,
            "messages": (call_policy.messages_left - reserve) / left,
        }
        if not (effort.fuzz_only or effort.cases):
            settings["patience"] = _PATIENCE * max(len(parameters_of(tool)), 1)
        is_brief = call_policy.uses_the_stand_in(tool) and not (effort.fuzz_only or effort.cases)
        settings |= {"cases": _WITH_AN_API} if is_brief else {}
        try:
            with exploring(context) as graph:
                settings["renewal"] = await _from_its_recipe(graph, tool, context.valid_calls.get(tool))
                findings = [finding async for finding in under_rules(run_block(context, settings))]
            for finding in findings:
                yield finding
        except Unbuildable as reason:
            _leave_out(effort, tool, str(reason))
            continue
        if is_brief:
            effort.swept[tool.name]["cut_short"] = "only the stand-in would answer"


async def _from_its_recipe(graph: ToolGraph, tool: Tool, plain: Exchange | None) -> Renewal | None:
    """Start the tool's recipe, unless it has none or its plainest call does as well."""
    recipe = graph.recipe_for(tool)
    if recipe is None or (plain is not None and worked(plain) and not recipe.example.fed):
        return None
    renewal = RecipeRenewal(graph.explorer, recipe.step.afresh())
    with contextlib.suppress(NotSent):
        await renewal.start()
        return renewal
    return None


def _leave_out(effort: Effort, tool: Tool, why: str) -> None:
    if (remark := f"{tool.name} was not fuzzed: {why}.") not in effort.remarks:
        effort.remarks.append(remark)
