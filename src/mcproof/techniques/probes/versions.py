"""Discovery, and requests whose `_meta` differs in one key from that of a request that works."""

from mcproof.client.client import Client
from mcproof.client.envelope import VERSION_HEADER, headers_for
from mcproof.model import codes
from mcproof.model.catalog import LISTINGS, TOOLS
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.results import Verdict
from mcproof.model.revisions import META_PREFIX, is_modern
from mcproof.model.rule import Finding, Rule
from mcproof.model.values import JsonObject, as_list, as_object, objects_in
from mcproof.model.words import compact, quote
from mcproof.rules import meta, versions
from mcproof.techniques.probes.base import (
    Findings,
    Probing,
    expect_error,
    expect_served,
    outcome_of,
    probe,
    provoke,
    unjudgeable,
    working_request,
)

_VERSION, _CAPABILITIES, _CLIENT = (
    META_PREFIX + key for key in ("protocolVersion", "clientCapabilities", "clientInfo")
)
_UNKNOWN_VERSION = "2099-01-01"
_MOST_VERSIONS = 3


def _without(client: Client, method: str, *keys: str) -> JsonObject:
    message = client.message(method)
    kept = {key: value for key, value in message["params"]["_meta"].items() if key not in keys}
    return {**message, "params": {"_meta": kept}}


async def _in_version(client: Client, method: str, version: str, label: str) -> Exchange:
    exchange = Exchange(client.message(method, {"_meta": {_VERSION: version}}), Intent(label))
    # The header goes with the body, or the refusal would be of their mismatch.
    headers = headers_for(client.session, exchange)
    return await client.finish(await client.send(exchange, headers and {**headers, VERSION_HEADER: version}))


def _still_served(rule: Rule, exchange: Exchange) -> Finding:
    if exchange.succeeded:
        return rule.held
    return unjudgeable(rule, exchange) or rule.broken(f"{exchange.description} drew {outcome_of(exchange)}", exchange)


@probe(versions.DISCOVER_IMPLEMENTED, versions.UNSUPPORTED_ERROR, versions.VERSIONS_HONEST)
async def discovery(probing: Probing) -> Findings:
    client, honest = probing.client, versions.VERSIONS_HONEST
    found = await client.request("server/discover")
    yield expect_served(versions.DISCOVER_IMPLEMENTED, found)
    method = (await working_request(client)).method
    unknown = await _in_version(client, method, _UNKNOWN_VERSION, "a request in an unknown version")
    yield _refusal_of_a_version(unknown)
    data = as_object(as_object(unknown.error).get("data"))
    listed = [*as_list(as_object(found.result).get("supportedVersions")), *as_list(data.get("supported"))]
    dates = {item for item in listed if isinstance(item, str) and versions.DATE.fullmatch(item) and is_modern(item)}
    if client.session.revision in dates:
        yield honest.held
    for version in sorted(dates - {client.session.revision})[:_MOST_VERSIONS]:
        exchange = await _in_version(client, method, version, f"a request in {version}")
        if exchange.code == codes.UNSUPPORTED_VERSION:
            yield honest.broken(f"it lists {version}, and refuses it as unsupported", exchange, cause=version)


def _refusal_of_a_version(exchange: Exchange) -> Finding:
    rule = versions.UNSUPPORTED_ERROR
    if exchange.code != codes.UNSUPPORTED_VERSION:
        message = f"{exchange.description} drew {outcome_of(exchange)}"
        return unjudgeable(rule, exchange) or rule.broken(message, exchange)
    data = as_object(as_object(exchange.error).get("data"))
    supported = as_list(data.get("supported"))
    if not supported or not all(isinstance(version, str) for version in supported):
        return rule.broken(f"`data.supported` is {quote(data.get('supported'))}", exchange, cause="supported")
    if not isinstance(data.get("requested"), str):
        return rule.broken(f"`data.requested` is {quote(data.get('requested'))}", exchange, cause="requested")
    return rule.held


@probe(versions.CLIENT_INFO_OPTIONAL, versions.CLIENT_INFO_INERT)
async def client_identity(probing: Probing) -> Findings:
    client, inert = probing.client, versions.CLIENT_INFO_INERT
    control = await working_request(client, TOOLS.method if client.catalog.of(TOOLS) else "")
    nameless = Exchange(_without(client, control.method, _CLIENT), Intent("a request with no `clientInfo`"))
    yield _still_served(versions.CLIENT_INFO_OPTIONAL, await client.finish(await client.send(nameless)))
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
    """What a listing or a discovery offers, without its order, its cursor and its caching hints."""
    result, listing = as_object(exchange.result), LISTINGS.get(exchange.method)
    if listing is None:
        return sorted(as_object(result.get("capabilities")))
    return sorted(compact(item.get(listing.identity)) for item in objects_in(result.get(listing.key)))


@probe(meta.UNKNOWN_KEYS_TOLERATED)
async def unknown_meta_key(probing: Probing) -> Findings:
    client = probing.client
    method = (await working_request(client)).method
    intent = Intent("a request with an unknown `_meta` key")
    exchange = await client.request(method, {"_meta": {"invalid.mcproof/extra": "x"}}, intent)
    yield _still_served(meta.UNKNOWN_KEYS_TOLERATED, exchange)


@probe(versions.META_REQUIRED, versions.STATELESS, disruptive=True)
async def missing_meta(probing: Probing) -> Findings:
    client, required, stateless = probing.client, versions.META_REQUIRED, versions.STATELESS
    method = (await working_request(client)).method
    cases = {
        "a request with no `clientCapabilities`": (_CAPABILITIES,),
        "a request with no `protocolVersion`": (_VERSION,),
        "a request with an empty `_meta`": (_VERSION, _CAPABILITIES, _CLIENT),
    }
    incapable, unversioned, bare = await provoke(
        client, (Exchange(_without(client, method, *keys), Intent(label, rude=True)) for label, keys in cases.items())
    )
    yield expect_error(required, incapable, codes.INVALID_PARAMS)
    if _served_as_modern(unversioned):
        yield required.broken(f"{unversioned.description} was served", unversioned, cause="version")
    if _served_as_modern(bare):
        message = f"after a full request, {bare.description} was served as 2026-07-28"
        yield stateless.broken(message, bare, at_most=Verdict.WARN)
    elif bare.reply is not None or bare.http_refused:
        yield unjudgeable(stateless, bare) or stateless.held


def _served_as_modern(exchange: Exchange) -> bool:
    """A server of both eras may take a request with no version for an old one, and then writes no `resultType`."""
    return exchange.succeeded and "resultType" in as_object(exchange.result)
