"""Relations, as the `metamorphic` block of a suite and as a probe of `check`."""

from dataclasses import replace

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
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

#: A tool that answers at random is then taken for order-sensitive once in several million runs.
_CONFIRMATIONS = 11
_SLOWEST = 0.1


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    checked = violations = 0
    relations = [item for relation in settings["relations"] for item in relation.items()]
    if context.tool is None or context.call is None:
        yield Finding.undecided("metamorphic: the test calls no listed tool")
    else:
        log, ignored = context.test.case_log("metamorphic", settings), settings.get("ignore", ())
        checker = Checker(context.client, context.tool, context.call, context.intent, ignored=ignored, log=log)
        for name, own_settings in relations:
            try:
                violation = await checker.check(name, own_settings)
            except Unexercised as reason:
                yield Finding.undecided(f"{name} was not put to the test: {reason}")
                continue
            checked += 1
            if violation is not None:
                violations += 1
                yield violation.prefixed(f"{name}: ")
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
        try:
            checker = Checker(client, tool, control, context.intent, confirmations=_CONFIRMATIONS)
            # Inside an argument, order may be meant: the columns of a table, or the keys to sort by.
            violation = await checker.check("arg_order_insensitive", {"top_level_only": True})
        except Unexercised:
            continue
        if violation is None or _only_echoes(*violation.exchanges):
            yield rule.held
        else:
            first, second = violation.exchanges
            yield rule.broken(violation.message, replace(second, after=(first,)))


def _only_echoes(first: Exchange, second: Exchange) -> bool:
    """Whether both replies name the arguments, and differ just as a listing of them in order would."""
    texts = [compact(exchange.result) for exchange in (first, second)]
    return sorted(texts[0]) == sorted(texts[1]) and all(name in texts[0] for name in first.params["arguments"])
