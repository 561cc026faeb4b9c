"""Reading resources that are listed, and ones that are not."""

from mcproof.client.client import Client
from mcproof.heuristics import error_text
from mcproof.model import codes
from mcproof.model.catalog import RESOURCES, TEMPLATES
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import as_object
from mcproof.model.words import fence
from mcproof.rules import resources, signs
from mcproof.techniques.probes.base import Findings, Probing, expect_error, outcome_of, probe, provoke, unjudgeable

_MISSING = "mcproof://no-such-resource"
_NOT_FOUND = (resources.NOT_FOUND_32002, resources.NOT_FOUND_32602, resources.NOT_FOUND_NOT_EMPTY)


@probe(resources.LISTED_SERVED)
async def listed_resources(probing: Probing) -> Findings:
    client, rule = probing.client, resources.LISTED_SERVED
    listed = list(client.catalog.named(RESOURCES))
    # A web address is for the client to fetch, and asking the server could make it do so.
    uris = [uri for uri in listed if not uri.lower().startswith(("http:", "https:"))]
    uris = uris[: 50 if client.server.is_local else 10]
    if not listed:
        yield rule.skipped("the server lists no resources")
    elif len(uris) < len(listed):
        yield rule.skipped(f"{len(listed) - len(uris)} of {len(listed)} resources were not read", "(the rest)")
    for uri in uris:
        exchange = await client.request("resources/read", {"uri": uri})
        yield rule.held if exchange.succeeded else await _unreadable(client, uri, exchange)


async def _unreadable(client: Client, uri: str, exchange: Exchange) -> Finding:
    rule = resources.LISTED_SERVED
    if undecided := unjudgeable(rule, exchange, uri):
        return undecided
    if thrown := signs.unhandled_exception(exchange):
        return rule.broken(f"reading it threw: {fence(thrown)}", exchange, cause="exception")
    message = f"reading it drew {outcome_of(exchange)}"
    denied = exchange.code in (codes.METHOD_NOT_FOUND, codes.RESOURCE_NOT_FOUND)
    if denied or signs.says_no_such("resource", exchange):
        await client.load(RESOURCES)
        if uri in client.catalog.named(RESOURCES):
            return rule.broken(f"it is listed, but {message}", exchange, cause="not found")
    if exchange.code == codes.INTERNAL_ERROR and not error_text.reads_as_a_refusal(exchange.complaint):
        return rule.broken(message, exchange, cause="internal error", at_most=Verdict.WARN)
    return rule.undecided(message, exchange)


def _require_missing_resources(client: Client) -> None:
    if not client.session.offers("resources"):
        raise NotSent("the server declares no resources")
    if any(template.startswith("{") for template in client.catalog.named(TEMPLATES)):
        raise NotSent("one of its templates could match any URI")


@probe(*_NOT_FOUND)
async def missing_resource(probing: Probing) -> Findings:
    client = probing.client
    _require_missing_resources(client)
    intent = Intent("a read of a missing resource", made_up=True)
    missing = await client.request("resources/read", {"uri": _MISSING}, intent)
    await client.confirm_alive()
    if not client.session.modern:
        sdk = (codes.INVALID_PARAMS, 0)
        yield expect_error(resources.NOT_FOUND_32002, missing, codes.RESOURCE_NOT_FOUND, sdk=sdk)
    elif as_object(missing.result).get("contents") == []:
        yield resources.NOT_FOUND_NOT_EMPTY.broken("a missing resource has empty contents", missing, subject="")
    else:
        yield expect_error(resources.NOT_FOUND_32602, missing, codes.INVALID_PARAMS, other_code=Verdict.FAIL)
        yield unjudgeable(resources.NOT_FOUND_NOT_EMPTY, missing) or resources.NOT_FOUND_NOT_EMPTY.held


@probe(resources.URI_VALIDATED, disruptive=True)
async def malformed_uri(probing: Probing) -> Findings:
    client = probing.client
    _require_missing_resources(client)
    intent = Intent("a `uri` that is no URI", rude=True, made_up=True)
    malformed = Exchange(client.message("resources/read", {"uri": "mcproof no uri"}), intent)
    await provoke(client, [malformed], min(1.0, client.server.timeout))
    if undecided := unjudgeable(resources.URI_VALIDATED, malformed):
        yield undecided
    elif not malformed.succeeded and not malformed.refused:
        yield resources.URI_VALIDATED.undecided(f"{intent.label} drew no answer", malformed, "")
    elif malformed.succeeded:
        yield resources.URI_VALIDATED.broken(f"{intent.label} drew a success", malformed, subject="")
    else:
        yield resources.URI_VALIDATED.held
