"""Relations, as the `metamorphic` block of a suite and as a probe of `check`."""

from dataclasses import replace

from mcproof.engine.technique import Bench, BlockOutcome
from mcproof.explore.relations.checker import Checker
from mcproof.explore.relations.variants import Unexercised
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.text import compact, series
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings, Probing, probe
from mcproof.probes.tools import each_tool
from mcproof.rules import arguments
from mcproof.schema.build import Unbuildable

#: A tool that answers at random is then taken for order-sensitive once in several million runs.
_CONFIRMATIONS = 11
_SLOWEST = 0.1


async def run_block(bench: Bench, settings: JsonObject) -> BlockOutcome:
    outcome, checked = BlockOutcome(), 0
    if bench.tool is None or bench.call is None:
        outcome.undecided.append("metamorphic: the test calls no listed tool")
    else:
        log, ignored = bench.test.case_log("metamorphic", settings), settings.get("ignore", ())
        checker = Checker(bench.client, bench.tool, bench.call, bench.intent, ignored=ignored, log=log)
        for name, own_settings in (item for relation in settings["relations"] for item in relation.items()):
            try:
                trouble = await checker.check(name, own_settings)
            except Unexercised as reason:
                outcome.undecided.append(f"{name} was not put to the test: {reason}")
                continue
            checked += 1
            if trouble is not None:
                outcome.problems.append(trouble._replace(message=f"{name}: {trouble.message}"))
        if checker.left_out:
            outcome.remarks.append(f"left out, as varying by itself: {series(checker.left_out, 20)}")
    outcome.measures["metamorphic"] = {
        "relations_checked": checked,
        "violations": len(outcome.problems),
        "gate_passed": not outcome.problems and not outcome.undecided,
    }
    return outcome


@probe(arguments.ORDER_IGNORED, needs=(each_tool,))
async def argument_order(probing: Probing) -> Findings:
    """Check the one relation that holds of any read-only tool, and so needs no suite."""
    client, rule = probing.client, arguments.ORDER_IGNORED
    yield rule.skipped("no read-only tool that may be swept took two arguments")
    for tool, call in probing.valid_calls.items():
        access = client.call_policy.access(tool)
        if access.writes or not access.sweep or not call.succeeded or call.duration > _SLOWEST:
            continue
        try:
            given = probing.arguments(tool).valid()
        except Unbuildable:
            continue
        if len(given) < 2:
            continue
        control = await client.call_tool(tool.name, given, Intent("a call with valid arguments"))
        try:
            checker = Checker(client, tool, control, Intent(), confirmations=_CONFIRMATIONS)
            # Inside an argument, order may be meant: the columns of a table, or the keys to sort by.
            trouble = await checker.check("arg_order_insensitive", {"top_level_only": True})
        except Unexercised:
            continue
        if trouble is None or _only_echoes(*trouble.exchanges):
            yield rule.held
        else:
            first, second = trouble.exchanges
            yield rule.broken(trouble.message, replace(second, after=(first,)))


def _only_echoes(first: Exchange, second: Exchange) -> bool:
    """Whether both replies name the arguments, and differ just as a listing of them in order would."""
    texts = [compact(exchange.result) for exchange in (first, second)]
    return sorted(texts[0]) == sorted(texts[1]) and all(name in texts[0] for name in first.params["arguments"])
