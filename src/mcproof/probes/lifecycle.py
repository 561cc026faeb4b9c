"""Probes of the lifecycle: the handshake, discovery, version negotiation and pings."""

import asyncio

from mcproof.client.client import ProtocolClient
from mcproof.client.connection import VERSION_HEADER, headers_for
from mcproof.engine.context import TechniqueContext
from mcproof.model import codes
from mcproof.model.catalog import LISTINGS, TOOLS
from mcproof.model.errors import StartError
from mcproof.model.exchange import Death, Exchange, Intent, Outcome
from mcproof.model.protocol import META_PREFIX, NEWEST_HANDSHAKE, is_modern
from mcproof.model.replies import classify
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Transport
from mcproof.model.text import compact, quote
from mcproof.model.values import JsonObject, as_list, as_object, objects_in
from mcproof.probes.base import (
    UNKNOWN_VERSION,
    Findings,
    expect_error,
    expect_served,
    negotiated_version,
    probe,
    provoke,
    unexpected_outcome,
    unjudgeable,
    violation,
    working_request,
)
from mcproof.rules import lifecycle, meta

#: Seconds in which a server may reveal that it sends requests too early.
_PAUSE = 0.05

_VERSION, _CAPABILITIES, _CLIENT = (
    META_PREFIX + key for key in ("protocolVersion", "clientCapabilities", "clientInfo")
)
_MOST_VERSIONS = 3


@probe(lifecycle.PING)
async def ping(context: TechniqueContext) -> Findings:
    exchange = await context.client.request("ping")
    if as_object(exchange.result).keys() - {"_meta"}:
        # The TypeScript client refuses such a result, and others do not mind.
        message = f"the result is not empty: {quote(exchange.result)}"
        yield lifecycle.PING.broken(message, exchange, cause="not empty")
    else:
        yield expect_served(lifecycle.PING, exchange)


@probe(
    lifecycle.VERSION_COUNTER_OFFER,
    lifecycle.VERSION_ECHOED,
    lifecycle.VERSION_LATEST,
    lifecycle.QUIET_UNTIL_INITIALIZED,
    disruptive=True,
)
async def negotiation(context: TechniqueContext) -> Findings:
    client = context.client
    agreed = client.session.revision
    asked_at_first = client.server.protocol or NEWEST_HANDSHAKE
    handshake = await _initialize(client, UNKNOWN_VERSION, "`initialize` with an unknown version")
    yield _counter_offer(handshake)
    offered = negotiated_version(handshake)
    if handshake.succeeded:
        yield lifecycle.QUIET_UNTIL_INITIALIZED.held
    if offered == UNKNOWN_VERSION or not handshake.succeeded:
        offered = ""
    elif offered < agreed:
        message = f"it offers {quote(offered)}, though it also speaks {agreed}"
        yield lifecycle.VERSION_LATEST.broken(message, handshake)
    else:
        yield lifecycle.VERSION_LATEST.held
    if agreed == asked_at_first:
        yield lifecycle.VERSION_ECHOED.held
    elif lifecycle.is_real_version(offered):
        again = await _initialize(client, offered, "`initialize` with the version that it offered")
        if negotiated_version(again) == offered:
            yield lifecycle.VERSION_ECHOED.held
        else:
            got = quote(negotiated_version(again)) if again.succeeded else classify(again).summary
            message = f"it offered {offered}, but asking for that got {got}"
            yield unjudgeable(lifecycle.VERSION_ECHOED, again) or lifecycle.VERSION_ECHOED.broken(message, again)


def _counter_offer(handshake: Exchange) -> Finding:
    rule = lifecycle.VERSION_COUNTER_OFFER
    if negotiated_version(handshake) == UNKNOWN_VERSION:
        return rule.broken(f"it agreed to {UNKNOWN_VERSION}, which does not exist", handshake, cause="echoed")
    if handshake.succeeded:
        return rule.held
    message = f"an unknown version got {classify(handshake).summary}"
    return unjudgeable(rule, handshake) or rule.broken(message, handshake, cause="refused", at_most=Verdict.WARN)


async def _initialize(client: ProtocolClient, version: str, label: str) -> Exchange:
    """Send `initialize` on a new connection, as a client with no capabilities."""
    connector = client.connector
    client.call_policy.refuse_if_stopped()
    # Two copies of one server may fight over a port or a lock file.
    if client.session.transport is Transport.STDIO:
        await client.close()
    try:
        async with connector.fresh(client.session.revision, capabilities={}) as connection:
            handshake = await connector.send_initialize(connection, version, Intent(label), connector.restart_patience)
            if handshake.succeeded:
                await asyncio.sleep(_PAUSE)
                await connector.complete(connection, handshake, judged_as=client.session.revision)
                await asyncio.sleep(_PAUSE)
            if handshake.succeeded and client.session.transport is Transport.STDIO:
                # Only a signal follows, and any process will do for that.
                client.adopt(connection)
            else:
                await connection.close(at_once=True)
    except StartError as error:
        raise connector.availability.give_up(error) from None
    if client.session.transport is not Transport.STDIO and handshake.outcome in (Outcome.DROPPED, Outcome.CLOSED):
        await client.confirm_alive(again=True, suspect=handshake)
    elif handshake.outcome is Outcome.CLOSED and await _starts_again(client):
        connector.observer.death(Death(handshake.trouble, handshake, handshake.stderr), client.session)
    elif handshake.outcome is Outcome.TIMED_OUT and await _starts_again(client):
        connector.observer.exchange(handshake, client.session)
    return handshake


async def _starts_again(client: ProtocolClient) -> bool:
    """Whether the normal handshake still works, in which case the unusual one caused the failure."""
    await client.ready()
    return not client.connection.ended_by


def _without(client: ProtocolClient, method: str, *keys: str) -> JsonObject:
    """Build a request whose `_meta` lacks these keys."""
    message = client.message(method)
    kept = {key: value for key, value in message["params"]["_meta"].items() if key not in keys}
    return {**message, "params": {"_meta": kept}}


async def _in_version(client: ProtocolClient, method: str, version: str, label: str) -> Exchange:
    exchange = Exchange(client.message(method, {"_meta": {_VERSION: version}}), Intent(label))
    # The header must match the body, or the server would refuse the mismatch instead.
    headers = headers_for(client.session, exchange)
    return await client.finish(await client.send(exchange, headers and {**headers, VERSION_HEADER: version}))


def _still_served(rule: Rule, exchange: Exchange) -> Finding:
    return rule.held if exchange.succeeded else unexpected_outcome(rule, exchange)


@probe(lifecycle.DISCOVER_IMPLEMENTED, lifecycle.UNSUPPORTED_ERROR, lifecycle.VERSIONS_HONEST)
async def discovery(context: TechniqueContext) -> Findings:
    client, honest = context.client, lifecycle.VERSIONS_HONEST
    found = await client.request("server/discover")
    yield expect_served(lifecycle.DISCOVER_IMPLEMENTED, found)
    method = (await working_request(client)).method
    unknown = await _in_version(client, method, UNKNOWN_VERSION, "a request in an unknown version")
    finding = _refusal_of_a_version(unknown)
    if unknown.succeeded and client.session.transport is Transport.STDIO and await _refuses_at_first(client, method):
        message = f"{finding.message}, though a new process refuses it"
        finding = lifecycle.UNSUPPORTED_ERROR.broken(message, unknown, sdk=True)
    yield finding
    data = as_object(as_object(unknown.error).get("data"))
    listed = [*as_list(as_object(found.result).get("supportedVersions")), *as_list(data.get("supported"))]
    dates = {item for item in listed if isinstance(item, str) and lifecycle.DATE.fullmatch(item) and is_modern(item)}
    if client.session.revision in dates:
        yield honest.held
    for version in sorted(dates - {client.session.revision})[:_MOST_VERSIONS]:
        exchange = await _in_version(client, method, version, f"a request in {version}")
        if exchange.code == codes.UNSUPPORTED_VERSION:
            yield honest.broken(f"it lists {version}, and refuses it as unsupported", exchange, cause=version)


async def _refuses_at_first(client: ProtocolClient, method: str) -> bool:
    """Whether a new process refuses an unknown version. The TypeScript SDK 2 checks only the first request's."""
    connector, params = client.connector, client.message(method, {"_meta": {_VERSION: UNKNOWN_VERSION}})["params"]
    await client.close()
    try:
        async with connector.fresh(client.session.revision) as connection:
            opening = await connector.ask(connection, method, params, Intent(), connector.restart_patience)
            await connection.close(at_once=True)
    except StartError as error:
        raise connector.availability.give_up(error) from None
    return opening.code == codes.UNSUPPORTED_VERSION


def _refusal_of_a_version(exchange: Exchange) -> Finding:
    rule = lifecycle.UNSUPPORTED_ERROR
    if exchange.code != codes.UNSUPPORTED_VERSION:
        return unexpected_outcome(rule, exchange)
    data = as_object(as_object(exchange.error).get("data"))
    supported = as_list(data.get("supported"))
    if not supported or not all(isinstance(version, str) for version in supported):
        return rule.broken(f"`data.supported` is {quote(data.get('supported'))}", exchange, cause="supported")
    if not isinstance(data.get("requested"), str):
        return rule.broken(f"`data.requested` is {quote(data.get('requested'))}", exchange, cause="requested")
    return rule.held


@probe(lifecycle.CLIENT_INFO_OPTIONAL, lifecycle.CLIENT_INFO_INERT)
async def client_identity(context: TechniqueContext) -> Findings:
    client, inert = context.client, lifecycle.CLIENT_INFO_INERT
    control = await working_request(client, TOOLS.method if client.catalog.of(TOOLS) else "")
    nameless = Exchange(_without(client, control.method, _CLIENT), Intent("a request with no `clientInfo`"))
    yield _still_served(lifecycle.CLIENT_INFO_OPTIONAL, await client.finish(await client.send(nameless)))
    other = {"_meta": {_CLIENT: {"name": "another-client", "version": "9.9.9"}}}
    for _ in range(2):
        renamed = await client.request(control.method, other, Intent("a request from a client of another name"))
        if not renamed.succeeded or _offer(renamed) == _offer(control):
            yield _still_served(inert, renamed)
            return
        if _offer(await working_request(client, control.method)) != _offer(control):
            yield inert.skipped(f"`{control.method}` changes by itself")
            return
    yield inert.broken(f"`{control.method}` shows something else to a client of another name", renamed)


def _offer(exchange: Exchange) -> list[str]:
    """Return the names that a listing or a discovery offers, ignoring order, cursors and caching hints."""
    result, listing = as_object(exchange.result), LISTINGS.get(exchange.method)
    if listing is None:
        return sorted(as_object(result.get("capabilities")))
    return sorted(compact(item.get(listing.identity)) for item in objects_in(result.get(listing.key)))


@probe(meta.UNKNOWN_KEYS_TOLERATED)
async def unknown_meta_key(context: TechniqueContext) -> Findings:
    client = context.client
    method = (await working_request(client)).method
    intent = Intent("a request with an unknown `_meta` key")
    exchange = await client.request(method, {"_meta": {"invalid.mcproof/extra": "x"}}, intent)
    yield _still_served(meta.UNKNOWN_KEYS_TOLERATED, exchange)


@probe(lifecycle.META_REQUIRED, lifecycle.STATELESS, disruptive=True)
async def missing_meta(context: TechniqueContext) -> Findings:
    client, required, stateless = context.client, lifecycle.META_REQUIRED, lifecycle.STATELESS
    method = (await working_request(client)).method
    cases = {
        "a request with no `clientCapabilities`": (_CAPABILITIES,),
        "a request with no `protocolVersion`": (_VERSION,),
        "a request with an empty `_meta`": (_VERSION, _CAPABILITIES, _CLIENT),
    }
    requests = (violation(_without(client, method, *keys), label) for label, keys in cases.items())
    incapable, unversioned, bare = await provoke(client, requests)
    yield expect_error(required, incapable, codes.INVALID_PARAMS)
    if _served_as_modern(unversioned):
        yield required.broken(f"{unversioned.description} was served", unversioned, cause="version")
    if _served_as_modern(bare):
        message = f"after a full request, {bare.description} was served as 2026-07-28"
        yield stateless.broken(message, bare, at_most=Verdict.WARN)
    elif bare.reply is not None or bare.http_refused:
        yield unjudgeable(stateless, bare) or stateless.held


def _served_as_modern(exchange: Exchange) -> bool:
    """A server that also has the handshake may serve an unversioned request the old way, with no `resultType`."""
    return exchange.succeeded and "resultType" in as_object(exchange.result)
