"""One valid and one invalid call of each tool that may be called."""

from mcproof.client.client import Client
from mcproof.model import codes
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.values import JsonObject
from mcproof.rules import signs, tools
from mcproof.rules.arguments import INPUTS_VALIDATED
from mcproof.schema.build import Unbuildable
from mcproof.techniques.probes.base import Findings, Probing, outcome_of, probe, unjudgeable

UNKNOWN_TOOL = "mcproof-no-such-tool"


@probe(tools.UNKNOWN_TOOL)
async def unknown_tool(probing: Probing) -> Findings:
    rule = tools.UNKNOWN_TOOL
    if not probing.client.session.offers("tools"):
        yield rule.skipped("the server declares no tools")
        return
    exchange = await probing.client.call_tool(UNKNOWN_TOOL, {}, Intent("a call of an unknown tool", made_up=True))
    if exchange.result is None:
        yield unjudgeable(rule, exchange) or rule.held
    else:
        message = f"an unknown tool drew {outcome_of(exchange)}"
        yield rule.broken(message, exchange, subject="", cause=outcome_of(exchange), sdk=exchange.is_error)


@probe(tools.NO_INTERNAL_ERROR, INPUTS_VALIDATED, tools.LISTED_SERVED)
async def each_tool(probing: Probing) -> Findings:
    client, effort = probing.client, probing.effort
    own = [tool for tool in client.session.tools.values() if effort.takes(tool) or not effort.fuzz_only]
    # Reads go first, so that what one draws here takes no write to draw again.
    for tool in sorted(own, key=lambda tool: client.gate.access(tool).writes):
        try:
            if withheld := client.gate.access(tool).withheld:
                raise NotSent(f"not called: {withheld}")
            if tool.name in client.gate.stuck:
                raise NotSent("not called again, since it hung")
            async for finding in _exercise(probing, tool):
                yield finding
        except NotSent as reason:
            yield tools.NO_INTERNAL_ERROR.skipped(str(reason), tool.name)
        except Unbuildable as reason:
            yield tools.NO_INTERNAL_ERROR.skipped(f"not called: {reason}", tool.name)


async def _exercise(probing: Probing, tool: Tool) -> Findings:
    client, arguments = probing.client, probing.arguments(tool)
    valid = arguments.valid()
    call = await _call(client, tool, valid, Intent("a call with valid arguments", plain_call=True), progress=True)
    if call.http_refused and (undecided := unjudgeable(tools.LISTED_SERVED, call, tool.name)):
        yield undecided
        return
    if call.reply is None:
        return
    if call.code == codes.METHOD_NOT_FOUND or signs.says_no_such("tool", call):
        await client.load(TOOLS)
        if tool.name in client.catalog.named(TOOLS):
            yield tools.LISTED_SERVED.broken(f"it is listed, but calling it drew {outcome_of(call)}", call)
        return
    yield tools.LISTED_SERVED.held
    probing.valid_calls[tool] = call
    if (mistake := arguments.invalid(valid)) is None:
        yield INPUTS_VALIDATED.skipped("its schema forbids nothing that is safe to send", tool.name)
        return
    what, invalid = mistake
    await _call(client, tool, invalid, Intent(f"a call with {what}"))


async def _call(client: Client, tool: Tool, arguments: JsonObject, intent: Intent, progress: bool = False) -> Exchange:
    exchange = await client.call_tool(tool.name, arguments, intent, progress=progress)
    # A crash just after the answer would be laid to the next call. A remote budget cannot afford this.
    if client.server.is_local:
        await client.confirm_alive()
    return exchange
