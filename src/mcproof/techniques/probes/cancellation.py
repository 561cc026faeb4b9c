"""Cancelling requests that are unknown, finished, and still running."""

import asyncio

from mcproof.client.client import Client
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import JsonObject
from mcproof.rules import progress
from mcproof.techniques.probes.base import Findings, Probing, probe, provoke, unjudgeable
from mcproof.techniques.probes.tools import each_tool

#: A call that took less than this cannot be caught while it runs.
_CATCHABLE = 0.02
_LONGEST_WAIT = 3.0


@probe(progress.CANCEL_INVALID_IGNORED, disruptive=True)
async def pointless_cancellations(probing: Probing) -> Findings:
    client, rule = probing.client, progress.CANCEL_INVALID_IGNORED
    if client.session.modern and client.session.transport is Transport.HTTP:
        yield rule.skipped("over HTTP, this revision cancels by closing the stream")
        return
    finished = await client.request(client.known_request)
    cases: list[tuple[Intent, JsonObject]] = [
        (Intent("the cancelling of an unknown request"), {"requestId": "mcproof-unknown"}),
        (Intent("the cancelling of a finished request"), {"requestId": finished.request["id"]}),
        (Intent("a cancellation with no `requestId`", rude=True), {}),
    ]
    exchanges = [
        Exchange({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}, intent)
        for intent, params in cases
    ]
    for exchange in await provoke(client, exchanges):
        if exchange.reply is not None and not exchange.http_refused:
            yield rule.broken(f"{exchange.description} got a reply", exchange)
        else:
            yield unjudgeable(rule, exchange) or rule.held


@probe(progress.CANCEL_RACE_SURVIVED, disruptive=True, needs=(each_tool,))
async def cancellation_in_flight(probing: Probing) -> Findings:
    client = probing.client
    yield await _cancel(client, client.known_request, None, takes=0)
    # A server that cannot cancel will finish the call first, which must not look like a hang.
    catchable = [
        call
        for tool, call in probing.valid_calls.items()
        if call.succeeded and _CATCHABLE < call.duration < client.server.timeout / 2 and client.gate.can_spare(tool, 1)
    ]
    for call in sorted(catchable, key=lambda call: -call.duration)[:2]:
        params = {"name": call.subject, "arguments": call.params["arguments"]}
        yield await _cancel(client, call.method, params, takes=call.duration)


async def _cancel(client: Client, method: str, params: JsonObject | None, takes: float) -> Finding:
    label = "the cancelling of a running call" if takes else "a cancellation that crossed with the response"
    fix = "Let a cancellation end only its own request. If the server is built on an SDK, upgrade it."
    exchange = await client.begin(method, params)
    try:
        await asyncio.sleep(min(takes / 4, 0.05))
        await client.cancel(exchange, Intent(label, fix=fix))
        cancellation = client.connection.latest
        alive = await client.confirm_alive()
        if alive and takes:
            # The harm may come only when the cancelled work reaches its end.
            await asyncio.sleep(max(min(takes, _LONGEST_WAIT) - exchange.age, 0) + 0.05)
            alive = await client.confirm_alive(again=True)
    finally:
        client.give_up(exchange)
    if alive:
        return progress.CANCEL_RACE_SURVIVED.held
    # Whether it is a fault is for `server.survives` to say, which knows an orderly exit from a crash.
    return progress.CANCEL_RACE_SURVIVED.undecided(f"the server went away after {label}", cancellation)
