"""The headers in which a request of 2026-07-28 repeats its method and the name in its body."""

import base64
from collections.abc import Iterator

from mcproof.client.client import Client
from mcproof.client.envelope import headers_for
from mcproof.model import codes
from mcproof.model.catalog import PROMPTS, RESOURCES
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.values import JsonObject, as_list, as_object
from mcproof.rules import http_headers as rules
from mcproof.techniques.probes.base import Findings, Probing, probe, unjudgeable
from mcproof.techniques.probes.changes import Control, control, drew, status_of
from mcproof.techniques.probes.tools import each_tool

_OTHER = "mcproof-another-name"


def expect_mismatch(rule: Rule, exchange: Exchange, client: Client, cause: str = "") -> Finding:
    # A gateway may refuse in the server's place, and owes no JSON-RPC error.
    by_a_gateway = exchange.reply is None and not client.server.is_local
    if status_of(exchange) == 400 and (exchange.code == codes.HEADER_MISMATCH or by_a_gateway):
        return rule.held
    return unjudgeable(rule, exchange) or rule.broken(drew(exchange), exchange, cause=cause, subject="")


@probe(rules.METHOD_REQUIRED, rules.BODY_MISMATCH)
async def method_header(probing: Probing) -> Findings:
    client = probing.client
    working = await control(client)
    method = working.exchange.method
    posted = await working.but("a request with no `Mcp-Method`", {"Mcp-Method": None})
    yield expect_mismatch(rules.METHOD_REQUIRED, posted, client)
    # Another harmless method, in case the server goes by the header.
    other = "tools/list" if method == "server/discover" else "server/discover"
    for how, value in (("that names another method", other), ("in capitals", method.upper())):
        posted = await working.but(f"an `Mcp-Method` {how}", {"Mcp-Method": value})
        yield expect_mismatch(rules.BODY_MISMATCH, posted, client, "Mcp-Method")


@probe(rules.NAME_CASE)
async def header_name_case(probing: Probing) -> Findings:
    working = await control(probing.client)
    headers = headers_for(probing.client.session, working.exchange)
    for how, spell in (("small letters", str.lower), ("capitals", str.upper)):
        spelt = {spell(name): value for name, value in headers.items()}
        posted = await working.but(f"a request with header names in {how}", spelt, rude=False, as_spelt=True)
        yield _expect_the_same(rules.NAME_CASE, posted, working)


@probe(rules.NAME_REQUIRED, rules.BODY_MISMATCH, rules.BASE64, needs=(each_tool,))
async def name_header(probing: Probing) -> Findings:
    client = probing.client
    working = await _named_request(probing) or await _made_up_request(client, "mcproof-no-such-name")
    name = working.exchange.target or ""
    cases: list[tuple[Rule, str, str | None]] = [
        (rules.NAME_REQUIRED, "a request with no `Mcp-Name`", None),
        (rules.BODY_MISMATCH, "an `Mcp-Name` that is not the body's", _OTHER),
    ]
    if name.isascii() and name.isprintable() and name.swapcase() != name:
        cases.append((rules.BODY_MISMATCH, "an `Mcp-Name` in another letter case", name.swapcase()))
    for rule, label, value in cases:
        posted = await working.but(label, {"Mcp-Name": value})
        if working.exchange.intent.made_up and _is_the_same(posted, working):
            yield rule.skipped("no name is known to work, and an unknown one may be refused before its header is read")
        else:
            yield expect_mismatch(rule, posted, client, "Mcp-Name")
    encoded = f"=?base64?{base64.b64encode(name.encode(errors='surrogatepass')).decode()}?="
    posted = await working.but("an `Mcp-Name` in base64", {"Mcp-Name": encoded}, rude=False)
    yield _expect_the_same(rules.BASE64, posted, working)


@probe(rules.INVALID_CHARS, disruptive=True)
async def raw_name_header(probing: Probing) -> Findings:
    rule, name = rules.INVALID_CHARS, "mcproof-no-such-namé"
    working = await _made_up_request(probing.client, name)
    posted = await working.but("an `Mcp-Name` that is not ASCII", {"Mcp-Name": name})
    if status_of(posted) == 400 and (posted.reply is None or posted.code == codes.HEADER_MISMATCH):
        yield rule.held
    elif _is_the_same(await working.but("an `Mcp-Name` that is not the body's", {"Mcp-Name": _OTHER}), working):
        yield rule.skipped("the server does not read `Mcp-Name` for a name that it does not know")
    else:
        yield expect_mismatch(rule, posted, probing.client)


def _is_the_same(posted: Exchange, working: Control) -> bool:
    before = working.exchange
    return (status_of(posted), posted.code, posted.refused) == (status_of(before), before.code, before.refused)


def _expect_the_same(rule: Rule, posted: Exchange, working: Control) -> Finding:
    if _is_the_same(posted, working):
        return rule.held
    if posted.result is not None:
        # The header got through, and the tool itself answered otherwise this time.
        return rule.held
    at_most = Verdict.FAIL if posted.http_refused or posted.code == codes.HEADER_MISMATCH else Verdict.INCONCLUSIVE
    return unjudgeable(rule, posted) or rule.broken(drew(posted), posted, subject="", at_most=at_most)


async def _named_request(probing: Probing) -> Control | None:
    for method, params in _named_requests(probing):
        exchange = await probing.client.request(method, params)
        if exchange.succeeded and not exchange.after:
            return Control(probing.client, exchange)
    return None


def _named_requests(probing: Probing) -> Iterator[tuple[str, JsonObject]]:
    """At most one of each kind, and only those that may be repeated freely."""
    client, gate = probing.client, probing.client.gate
    calls = [
        call
        for tool, call in probing.valid_calls.items()
        if call.succeeded and not call.after and gate.access(tool).sweep and not gate.access(tool).writes
    ]
    if quickest := min(calls, key=lambda call: (round(call.duration, 1), call.target or ""), default=None):
        yield "tools/call", {key: value for key, value in quickest.params.items() if key != "_meta"}
    for name, prompt in client.catalog.named(PROMPTS).items():
        if not any(as_object(argument).get("required") for argument in as_list(prompt.get("arguments"))):
            yield "prompts/get", {"name": name}
            break
    if uri := next(iter(client.catalog.named(RESOURCES)), None):
        yield "resources/read", {"uri": uri}


async def _made_up_request(client: Client, name: str) -> Control:
    """A request that the server refuses for its name alone. Raises NotSent."""
    requests: dict[str, tuple[str, JsonObject]] = {
        "tools": ("tools/call", {"name": name, "arguments": {}}),
        "prompts": ("prompts/get", {"name": name}),
        "resources": ("resources/read", {"uri": f"mcproof://{name}"}),
    }
    for capability, (method, params) in requests.items():
        if client.session.offers(capability):
            exchange = await client.request(method, params, Intent("a request for an unknown name", made_up=True))
            if exchange.reply is None or exchange.code == codes.HEADER_MISMATCH:
                raise NotSent(f"nothing to compare with: {drew(exchange)}")
            return Control(client, exchange)
    raise NotSent("the server has nothing that a request can name")
