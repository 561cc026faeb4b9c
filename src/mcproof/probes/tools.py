"""Probes that call each tool: with valid arguments, with invalid ones, and with a changed `_meta`."""

from dataclasses import replace

from mcproof.client.client import ProtocolClient
from mcproof.client.mistakes import first_mistake
from mcproof.engine.context import TechniqueContext
from mcproof.model import codes
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.protocol import LEVEL_KEY
from mcproof.model.replies import classify
from mcproof.model.results import Verdict
from mcproof.model.values import JsonObject
from mcproof.probes.base import (
    Findings,
    expect_error,
    identify_sdk,
    probe,
    provoke,
    require_served,
    unjudgeable,
    violation,
    working_request,
)
from mcproof.rules import notifications, reply_errors, sdk_habits, tools
from mcproof.rules.arguments import INPUTS_VALIDATED
from mcproof.schema.build import Unbuildable

UNKNOWN_TOOL = "mcproof-no-such-tool"

_MOST_CALLS = 3
#: A slower call is not worth making again.
_QUICK = 0.5


@probe(tools.UNKNOWN_TOOL)
async def unknown_tool(context: TechniqueContext) -> Findings:
    rule = tools.UNKNOWN_TOOL
    require_served(context.client, TOOLS)
    exchange = await context.client.call_tool(UNKNOWN_TOOL, {}, Intent("a call of an unknown tool", made_up=True))
    if exchange.result is None:
        yield unjudgeable(rule, exchange) or rule.held
    else:
        message = f"an unknown tool got {classify(exchange).summary}"
        # Baselines store the cause, so it does not follow the message's wording.
        cause = "an `isError` result" if exchange.is_error else "a success"
        sdk = sdk_habits.refuses_a_tool(exchange)
        at_most = Verdict.NOTE if exchange.is_error and not sdk else Verdict.WARN
        yield rule.broken(message, exchange, subject="", cause=cause, at_most=at_most, sdk=sdk)


@probe(tools.NO_INTERNAL_ERROR, INPUTS_VALIDATED, tools.LISTED_SERVED)
async def each_tool(context: TechniqueContext) -> Findings:
    client, effort = context.client, context.effort
    own = [tool for tool in client.session.tools.values() if effort.covers(tool) or not effort.fuzz_only]
    # Read-only tools go first, so that their findings can be reproduced without a write.
    for tool in sorted(own, key=lambda tool: client.call_policy.access(tool).writes):
        try:
            if withheld := client.call_policy.access(tool).withheld:
                raise NotSent(f"not called: {withheld}")
            if tool.name in client.call_policy.stuck:
                raise NotSent("not called again, since it hung")
            async for finding in _exercise(context, tool):
                yield finding
        except NotSent as reason:
            yield tools.NO_INTERNAL_ERROR.skipped(str(reason), tool.name)
        except Unbuildable as reason:
            yield tools.NO_INTERNAL_ERROR.skipped(f"not called: {reason}", tool.name)


async def _exercise(context: TechniqueContext, tool: Tool) -> Findings:
    """Make one valid and one invalid call. The passive rules judge the replies."""
    client, arguments = context.client, context.arguments(tool)
    valid = arguments.valid()
    call = await _call(
        client, tool, valid, Intent("a call with valid arguments", plain_call=True, self_contained=True), progress=True
    )
    if call.http_refused and (undecided := unjudgeable(tools.LISTED_SERVED, call, tool.name)):
        yield undecided
        return
    if call.reply is None:
        return
    if call.code == codes.METHOD_NOT_FOUND or reply_errors.says_no_such("tool", call):
        await client.load(TOOLS)
        if tool.name in client.catalog.named(TOOLS):
            yield tools.LISTED_SERVED.broken(f"it is listed, but calling it got {classify(call).summary}", call)
        return
    yield tools.LISTED_SERVED.held
    context.valid_calls[tool] = call
    if (mistake := first_mistake(arguments, valid)) is None:
        yield INPUTS_VALIDATED.skipped("its schema forbids nothing that is safe to send", tool.name)
        return
    what, invalid = mistake
    await _call(client, tool, invalid, Intent(f"a call with {what}", self_contained=True))


async def _call(
    client: ProtocolClient, tool: Tool, arguments: JsonObject, intent: Intent, progress: bool = False
) -> Exchange:
    exchange = await client.call_tool(tool.name, arguments, intent, progress=progress)
    # A crash just after the reply would be blamed on the next call. A remote server's budget is too small to check.
    if client.server.is_local:
        await client.confirm_alive()
    return exchange


def freely_repeatable(context: TechniqueContext) -> dict[Tool, Exchange]:
    """Return the valid calls of the read-only tools that may be called many times."""
    access = context.client.call_policy.access
    return {tool: call for tool, call in context.valid_calls.items() if access(tool).sweep and not access(tool).writes}


def repeatable(context: TechniqueContext) -> list[Exchange]:
    """Return the valid calls that are harmless and cheap to repeat, quickest first."""
    call_policy = context.client.call_policy
    calls = [call for tool, call in freely_repeatable(context).items() if call_policy.can_spare(tool, 1)]
    return sorted((call for call in calls if call.duration < _QUICK), key=lambda call: call.duration)


def params_of(call: Exchange, **more: JsonObject) -> JsonObject:
    return {"name": call.target, "arguments": call.params["arguments"], **more}


@probe(notifications.OWN_STREAM_ONLY, needs=(each_tool,))
async def calls_with_logs(context: TechniqueContext) -> Findings:
    client = context.client
    if not client.session.offers("logging"):
        yield notifications.OWN_STREAM_ONLY.skipped("the server declares no logging")
        return
    for call in repeatable(context)[:_MOST_CALLS]:
        params = params_of(call, _meta={LEVEL_KEY: "info"})
        await client.request("tools/call", params, Intent("a call that asks for logs"))


@probe(notifications.INVALID_LEVEL, disruptive=True)
async def invalid_log_level(context: TechniqueContext) -> Findings:
    client = context.client
    if not client.session.offers("logging"):
        raise NotSent("the server declares no logging")
    method = (await working_request(client)).method if client.session.modern else "logging/setLevel"

    def at(level: str) -> JsonObject:
        return {"_meta": {LEVEL_KEY: level}} if client.session.modern else {"level": level}

    if not (await client.request(method, at("info"))).succeeded:
        raise NotSent("a known level is refused too")
    (exchange,) = await provoke(client, [violation(client.message(method, at("mcproof")), "an unknown log level")])
    finding = expect_error(notifications.INVALID_LEVEL, exchange, codes.INVALID_PARAMS, sdk=(codes.INTERNAL_ERROR,))
    yield (
        replace(finding, sdk=True)
        if exchange.succeeded and await identify_sdk(client) is sdk_habits.Sdk.GO
        else finding
    )
    if exchange.succeeded and not client.session.modern:
        # A server that kept the unknown level may fail on it in its next call.
        await client.request(method, at("info"))
