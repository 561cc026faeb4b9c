"""Different calls in flight together on one connection."""

import asyncio
from collections.abc import Iterator

from mcproof.client.client import Client
from mcproof.model.catalog import LISTINGS, Tool
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import JsonObject, as_object, strings_in
from mcproof.model.words import compact
from mcproof.rules import server
from mcproof.schema.build import TOKEN, Unbuildable
from mcproof.techniques.probes.base import Findings, Probing, probe
from mcproof.techniques.probes.tools import each_tool

_INTENT = Intent("calls that overlap")
_MOST_TOOLS = 3


@probe(server.REPLIES_NOT_MIXED, needs=(each_tool,))
async def overlapping_calls(probing: Probing) -> Findings:
    client, rule = probing.client, server.REPLIES_NOT_MIXED
    requests: list[tuple[str, JsonObject | None]] = [
        (listing.method, None) for listing, walk in client.walks.items() if walk.pages[0].succeeded
    ]
    for tool in [tool for tool in overlappable_tools(probing) if echoes(probing.valid_calls[tool])][:_MOST_TOOLS]:
        try:
            calls = [probing.arguments(tool).valid(hinted=False) for _ in range(2)]
        except Unbuildable:
            continue
        requests += [("tools/call", {"name": tool.name, "arguments": arguments}) for arguments in calls]
    if len(requests) < 2:
        yield rule.skipped("there are no two requests whose answers we could tell apart")
        return
    sent = await _together(client, requests)
    for exchange in sent:
        for finding in judge_overlap(client, exchange, [other for other in sent if other is not exchange]):
            yield weighed(finding, probing)


def weighed(finding: Finding, probing: Probing) -> Finding:
    """Over HTTP a listing is mostly answered before the next request is read, so that proves too little."""
    session = probing.client.session
    uncalled = bool(session.tools) and not probing.valid_calls
    if finding.verdict is Verdict.PASS and session.transport is not Transport.STDIO and uncalled:
        return finding.rule.skipped("no tool was called, and other requests are too quick to be sure to overlap")
    return finding


def overlappable_tools(probing: Probing) -> list[Tool]:
    """Tools that may get two calls at once. The slowest overlap best, and come first."""
    gate, timeout = probing.client.gate, probing.client.server.timeout
    calls = {
        tool: call
        for tool, call in probing.valid_calls.items()
        # A server may take calls one at a time, and the last must still be answered in time.
        if call.succeeded and call.duration * 4 * _MOST_TOOLS < timeout and gate.can_spare(tool, 2)
    }
    return sorted(calls, key=lambda tool: (-round(calls[tool].duration, 1), not gate.access(tool).sweep))


def echoes(call: Exchange) -> bool:
    """Whether the answer shows which call it is for."""
    return any(text in compact(call.result) for text in strings_in(call.params["arguments"]) if len(text) > 2)


async def _together(client: Client, requests: list[tuple[str, JsonObject | None]]) -> list[Exchange]:
    sent: list[Exchange] = []
    try:
        for method, params in requests:
            rivals = tuple(e for e in sent if e.subject == as_object(params).get("name"))
            sent.append(await client.begin(method, params, _INTENT, after=rivals))
    finally:
        await asyncio.gather(*map(client.finish, sent))
    return sent


def _marks(exchange: Exchange) -> set[str]:
    return set(TOKEN.findall(compact(exchange.params.get("arguments"))))


def judge_overlap(client: Client, exchange: Exchange, others: list[Exchange]) -> Iterator[Finding]:
    rule, result = server.REPLIES_NOT_MIXED, exchange.result
    if result is None or not exchange.succeeded:
        return
    listing, tool = LISTINGS.get(exchange.method), client.session.tool_of(exchange)
    returned = set() if listing else set(TOKEN.findall(compact(result)))
    if listing.key in result if listing else returned & _marks(exchange):
        yield rule.held
        return
    for other in others:
        key = LISTINGS[other.method].key if other.method in LISTINGS else "content"
        if returned & _marks(other) or (key in result and other.method != exchange.method):
            exchange.after = (other,)
            # A tool that writes may rightly answer with whatever is stored by then.
            at_most = Verdict.WARN if tool and client.gate.access(tool).writes else Verdict.FAIL
            yield rule.broken("one of two overlapping requests got the other's answer", exchange, at_most=at_most)
            return
