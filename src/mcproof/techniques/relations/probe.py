"""The one relation that holds of any read-only tool, and so needs no suite."""

from dataclasses import replace

from mcproof.model.exchange import Exchange, Intent
from mcproof.model.words import compact
from mcproof.rules import arguments
from mcproof.schema.build import Unbuildable
from mcproof.techniques.probes.base import Findings, Probing, probe
from mcproof.techniques.probes.tools import each_tool
from mcproof.techniques.relations.checker import Checker
from mcproof.techniques.relations.variants import Unexercised

#: A tool that tosses a coin passes for one that minds the order once in several million runs.
_CONFIRMATIONS = 11
_SLOWEST = 0.1


@probe(arguments.ORDER_IGNORED, needs=(each_tool,))
async def argument_order(probing: Probing) -> Findings:
    client, rule = probing.client, arguments.ORDER_IGNORED
    yield rule.skipped("no read-only tool that may be swept took two arguments")
    for tool, call in probing.valid_calls.items():
        access = client.gate.access(tool)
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
