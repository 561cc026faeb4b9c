"""Probes of event streams, and of the responses to POSTs that hold no request."""

import asyncio

from mcproof.engine.context import TechniqueContext
from mcproof.model import clock
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.results import Verdict
from mcproof.model.text import quote
from mcproof.probes.base import Findings, probe, provoke, status_of, unjudgeable
from mcproof.probes.http_guards import bodiless, control, describe_response, is_stream
from mcproof.probes.tools import each_tool
from mcproof.rules import http_replies as rules
from mcproof.rules import transports

#: Seconds that a stream gets to end after its response. Our transport closes it after two.
_TIME_TO_END = 1.0


@probe(rules.GET_STREAM_OR_405)
async def get_stream(context: TechniqueContext) -> Findings:
    client, rule = context.client, rules.GET_STREAM_OR_405
    await client.ready()
    # A session may have only one such stream, so the client's own is the one to judge.
    got = client.connection.wire.listening
    if got is not None and got.http is not None and not _is_proper(got):
        await control(client)
        got = await bodiless(client, "GET", {}, "a GET for the event stream")
        connection = client.connection
        await control(client)
        if client.connection is not connection or status_of(got) == 409:
            yield rule.undecided(
                f"{describe_response(got)}, but the session had ended or already had its stream", got, ""
            )
            return
    if got is None or got.http is None:
        yield rule.undecided("a GET got no status; the server may hold it back until it has an event", got, "")
    elif _is_proper(got):
        yield rule.held
    else:
        kind = f" as {quote(got.http.media_type)}" if got.http.status == 200 else ""
        yield unjudgeable(rule, got) or rule.broken(describe_response(got) + kind, got)


def _is_proper(got: Exchange) -> bool:
    return is_stream(got) or status_of(got) == 405


@probe(rules.ENDS_AFTER_RESPONSE, needs=(each_tool,))
async def stream_ends(context: TechniqueContext) -> Findings:
    client, rule = context.client, rules.ENDS_AFTER_RESPONSE
    answered = [(await control(client)).exchange, *context.valid_calls.values()]
    streams = [(exchange, exchange.http.stream) for exchange in answered if exchange.http and exchange.http.stream]
    if not streams:
        yield rule.skipped("the server answered in JSON, with no stream")
    deadline = clock.now() + _TIME_TO_END
    for exchange, stream in streams:
        while not (stream.ended or stream.abandoned) and clock.now() < deadline:
            await asyncio.sleep(0.005)
        if stream.ended:
            yield rule.held
        elif not stream.abandoned:
            message = f"the stream was still open {_TIME_TO_END:g} s after the response"
            yield rule.broken(message, exchange, subject="")


@probe(rules.NOTIFICATION_202)
async def posted_answers(context: TechniqueContext) -> Findings:
    answer = context.client.connection.wire.latest_answer
    if answer is not None and (finding := rules.acknowledgement(answer, "our answer to the server's request")):
        yield finding


@probe(rules.NOTIFICATION_REFUSED, disruptive=True)
async def malformed_notification(context: TechniqueContext) -> Findings:
    message = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": "x"}
    intent = Intent("a notification whose `params` is a string", violates_protocol=True, unreadable=True)
    (sent,) = await provoke(context.client, [Exchange(message, intent)])
    # The passive check judges a refusal, and overrules this.
    yield rules.NOTIFICATION_REFUSED.skipped(f"no notification was refused: {describe_response(sent)}")


@probe(transports.TWO_ENDPOINTS, transports.ENDPOINT_EVENT, transports.MESSAGE_EVENTS, transports.MIGRATE)
async def old_transport(context: TechniqueContext) -> Findings:
    # Imported late: a check over stdio must not load aiohttp.
    from mcproof.wire.sse import SseWire

    await context.client.ready()
    wire = context.client.connection.wire
    assert isinstance(wire, SseWire)
    yield transports.TWO_ENDPOINTS.held
    if wire.first_event == "endpoint":
        yield transports.ENDPOINT_EVENT.held
    else:
        message = f"an event named {quote(wire.first_event)} came before `endpoint`"
        yield transports.ENDPOINT_EVENT.broken(message, wire.listening, at_most=Verdict.WARN)
    if wire.misnamed is None:
        yield transports.MESSAGE_EVENTS.held
    else:
        name, value = wire.misnamed
        yield transports.MESSAGE_EVENTS.broken(
            f"a message came in an event named {quote(name)}", wire.listening, seen=value
        )
    yield transports.MIGRATE.broken("this URL speaks HTTP+SSE, which is deprecated")
