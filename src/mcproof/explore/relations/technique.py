"""The technique behind a suite's `metamorphic` block, and the probe of `check` that runs it."""

from dataclasses import replace

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput, outcome_of
from mcproof.explore.relations.checker import Checker
from mcproof.explore.relations.variants import Unexercised
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.rule import Finding
from mcproof.model.text import compact, series
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings, probe
from mcproof.probes.tools import each_tool
from mcproof.rules import arguments
from mcproof.schema.build import Unbuildable

_IN_CHECK = {
    # Inside an argument, order may be meant: the columns of a table, or the keys to sort by.
    "relations": [{"arg_order_insensitive": {"top_level_only": True}}],
    # A tool that answers at random is then taken for order-sensitive once in several million runs.
    "confirmations": 11,
}
_SLOWEST = 0.1


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    """Check relations of the context's call. Besides a suite's keys, the settings may have `confirmations`."""
    checked = violations = 0
    relations = [item for relation in settings["relations"] for item in relation.items()]
    if context.tool is None or context.call is None:
        yield Finding.undecided("metamorphic: the test calls no listed tool")
    else:
        checker = Checker(context, context.tool, context.call, settings)
        for name, own_settings in relations:
            try:
                violation = await checker.check(name, own_settings)
            except Unexercised as reason:
                yield Finding.undecided(f"{name} was not put to the test: {reason}")
                continue
            checked += 1
            if violation is not None:
                violations += 1
                yield context.labelled(violation, name)
        if checker.left_out:
            yield BlockOutcome(remarks=[f"left out, as varying by itself: {series(checker.left_out, 20)}"])
    gate_passed = not violations and checked == len(relations)
    yield BlockOutcome(
        {"metamorphic": {"relations_checked": checked, "violations": violations, "gate_passed": gate_passed}}
    )


@probe(arguments.ORDER_IGNORED, needs=(each_tool,))
async def argument_order(context: TechniqueContext) -> Findings:
    """Check the one relation that holds of any read-only tool, and so needs no suite."""
    client, rule = context.client, arguments.ORDER_IGNORED
    yield rule.skipped("no read-only tool that may be swept took two arguments")
    for tool, call in context.valid_calls.items():
        access = client.call_policy.access(tool)
        if access.writes or not access.sweep or not call.succeeded or call.duration > _SLOWEST:
            continue
        try:
            given = context.arguments(tool).valid()
        except Unbuildable:
            continue
        if len(given) < 2:
            continue
        control = await client.call_tool(tool.name, given, Intent("a call with valid arguments"))
        outcome = await outcome_of(run_block(replace(context, call=control), _IN_CHECK))
        for violation in outcome.problems:
            first, second = violation.exchanges
            is_an_echo = _only_echoes(first, second)
            yield rule.held if is_an_echo else rule.broken(violation.message, replace(second, after=(first,)))
        if not (outcome.problems or outcome.undecided):
            yield rule.held


def _only_echoes(first: Exchange, second: Exchange) -> bool:
    """Whether both replies name the arguments, and differ just as a listing of them in order would."""
    texts = [compact(exchange.result) for exchange in (first, second)]
    return sorted(texts[0]) == sorted(texts[1]) and all(name in texts[0] for name in first.params["arguments"])
