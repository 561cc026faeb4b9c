"""Repeats calls that worked with one change to their `_meta`, so that the passive rules have something to judge."""

from mcproof.model import codes
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.revisions import META_PREFIX
from mcproof.model.values import JsonObject, as_text
from mcproof.rules import asking, logs
from mcproof.techniques.probes.base import Findings, Probing, expect_error, probe, provoke, working_request
from mcproof.techniques.probes.tools import each_tool

_MOST_CALLS = 3
#: A slower call is not worth making again.
_QUICK = 0.5


def repeatable(probing: Probing) -> list[Exchange]:
    """The valid calls that it is harmless and cheap to make again, quickest first."""
    gate = probing.client.gate
    calls = [
        call
        for tool, call in probing.valid_calls.items()
        if gate.access(tool).sweep and not gate.access(tool).writes and gate.can_spare(tool, 1)
    ]
    return sorted((call for call in calls if call.duration < _QUICK), key=lambda call: call.duration)


def params_of(call: Exchange, **more: JsonObject) -> JsonObject:
    return {"name": call.target, "arguments": call.params["arguments"], **more}


def asked_for_input(call: Exchange) -> bool:
    return bool(call.after) or any(as_text(message["method"]) in asking.CAPABILITY_OF for message in call.messages)


@probe(asking.DECLARED_ONLY, needs=(each_tool,))
async def calls_without_capabilities(probing: Probing) -> Findings:
    client = probing.client
    calls = [call for call in repeatable(probing) if asked_for_input(call)]
    if not calls:
        yield asking.DECLARED_ONLY.skipped("no tool that may be called again asked for input")
    intent = Intent("a call from a client with no capabilities")
    for call in calls[:_MOST_CALLS]:
        params = params_of(call, _meta={f"{META_PREFIX}clientCapabilities": {}})
        # One round only: we have just said that we cannot answer.
        await client.finish(await client.begin("tools/call", params, intent))


@probe(logs.OWN_STREAM_ONLY, needs=(each_tool,))
async def calls_with_logs(probing: Probing) -> Findings:
    client = probing.client
    if not client.session.offers("logging"):
        yield logs.OWN_STREAM_ONLY.skipped("the server declares no logging")
        return
    for call in repeatable(probing)[:_MOST_CALLS]:
        params = params_of(call, _meta={logs.LEVEL_KEY: "info"})
        await client.request("tools/call", params, Intent("a call that asks for logs"))


@probe(logs.INVALID_LEVEL, disruptive=True)
async def invalid_log_level(probing: Probing) -> Findings:
    client = probing.client
    if not client.session.offers("logging"):
        raise NotSent("the server declares no logging")
    method = (await working_request(client)).method if client.session.modern else "logging/setLevel"

    def at(level: str) -> JsonObject:
        return {"_meta": {logs.LEVEL_KEY: level}} if client.session.modern else {"level": level}

    if not (await client.request(method, at("info"))).succeeded:
        raise NotSent("a known level is refused too")
    intent = Intent("an unknown log level", rude=True)
    (exchange,) = await provoke(client, [Exchange(client.message(method, at("mcproof")), intent)])
    yield expect_error(logs.INVALID_LEVEL, exchange, codes.INVALID_PARAMS, sdk=(codes.INTERNAL_ERROR,))
    if exchange.succeeded and not client.session.modern:
        # A server that kept the unknown level may trip over it in its next call.
        await client.request(method, at("info"))
