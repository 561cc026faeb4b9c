"""Requests that are odd as JSON-RPC or as bytes, that are cancelled, or that are in flight together."""

import asyncio
from collections.abc import Iterator

from mcproof.client.client import ProtocolClient
from mcproof.model import codes
from mcproof.model.catalog import LISTINGS, Tool
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object, strings_in
from mcproof.probes.base import Findings, Probing, expect_error, outcome_of, probe, provoke, unjudgeable
from mcproof.probes.tools import each_tool
from mcproof.rules import jsonrpc, notifications, server, tools
from mcproof.schema.build import TOKEN, Unbuildable
from mcproof.wire.framing import encode

# Requests that are odd as JSON-RPC, whatever the server offers.


_IDS = (0, -1, 2**53 - 1, "42", "", "5f0c2a1e-mcproof")


@probe(jsonrpc.ID_ANY_FORM, jsonrpc.RESPONSE_ID)
async def id_forms(probing: Probing) -> Findings:
    client, rule = probing.client, jsonrpc.ID_ANY_FORM
    method = client.known_request
    control = await client.request(method)
    if control.reply is None or unjudgeable(rule, control):
        yield rule.skipped("no request is known to work")
        return
    hung = False
    for id in _IDS:
        intent = Intent(f"a request with the id {compact(id)}")
        if hung:
            (exchange,) = await provoke(client, [Exchange(client.message(method, id=id), intent)])
        else:
            exchange = await client.request(method, intent=intent, id=id)
            hung = exchange.outcome is Outcome.TIMED_OUT
        if exchange.reply is not None and exchange.refused == control.refused:
            yield rule.held
        else:
            undecided = None if exchange.outcome is Outcome.TIMED_OUT else unjudgeable(rule, exchange)
            yield undecided or rule.broken(f"{intent.label} got {outcome_of(exchange)}", exchange, cause=compact(id))


@probe(jsonrpc.UNKNOWN_METHOD, disruptive=True)
async def unknown_method(probing: Probing) -> Findings:
    client = probing.client
    fix = "Answer a method that you do not know with -32601. If the server is built on an SDK, upgrade it."
    exchange = Exchange(client.message("mcproof/unknown"), Intent("an unknown method", fix=fix))
    # A server that has left `server/discover` unanswered all this time has had its chance.
    await provoke(client, [exchange], 0.5 if client.connector.ignored_discovery else client.server.timeout)
    yield expect_error(jsonrpc.UNKNOWN_METHOD, exchange, codes.METHOD_NOT_FOUND, sdk=(codes.INVALID_PARAMS,))


@probe(jsonrpc.NOTIFICATION_UNANSWERED, disruptive=True)
async def unknown_notification(probing: Probing) -> Findings:
    message = {"jsonrpc": "2.0", "method": "notifications/mcproof/unknown"}
    (exchange,) = await provoke(probing.client, [Exchange(message, Intent("an unknown notification"))])
    # An answer is reported by the passive check, which overrules this.
    yield unjudgeable(jsonrpc.NOTIFICATION_UNANSWERED, exchange) or jsonrpc.NOTIFICATION_UNANSWERED.held


@probe(jsonrpc.INVALID_PARAMS, tools.MALFORMED_CALL, disruptive=True, needs=(each_tool,))
async def invalid_params(probing: Probing) -> Findings:
    client, session = probing.client, probing.client.session
    cases: list[tuple[str, str, Json]] = [("`params` that is a string", client.known_request, "x")]
    for capability, method, key in (
        ("tools", "tools/call", "name"),
        ("resources", "resources/read", "uri"),
        ("prompts", "prompts/get", "name"),
    ):
        if session.offers(capability):
            cases.append((f"`{method}` with no `{key}`", method, {}))
    call_policy = client.call_policy
    if tool := next(
        (t for t in probing.valid_calls if call_policy.can_spare(t, 1) and not call_policy.access(t).writes), None
    ):
        cases.append(("`arguments` that is a string", "tools/call", {"name": tool.name, "arguments": "x"}))
    sent = await provoke(
        client,
        (
            Exchange(client.message(method, params), Intent(label, violates_protocol=True, unreadable=True))
            for label, method, params in cases
        ),
    )
    wanted = (codes.INVALID_PARAMS, codes.INVALID_REQUEST)
    for exchange in sent:
        if not exchange.is_error:
            yield expect_error(jsonrpc.INVALID_PARAMS, exchange, *wanted, sdk=(None, codes.INTERNAL_ERROR))
        if exchange.method == "tools/call" and exchange.result is not None:
            message = f"{exchange.description} got {outcome_of(exchange)}"
            yield tools.MALFORMED_CALL.broken(message, exchange, subject="")
        elif exchange.method == "tools/call" and exchange.refused:
            yield unjudgeable(tools.MALFORMED_CALL, exchange) or tools.MALFORMED_CALL.held


@probe(jsonrpc.INVALID_REQUEST, disruptive=True)
async def invalid_requests(probing: Probing) -> Findings:
    client = probing.client
    cases: dict[str, Json] = {
        "a message whose `method` is a number": {**client.message(""), "method": 42},
        "a message that is a number": 42,
        "a message that is an empty array": [],
    }
    exchanges = [
        Exchange(
            value if isinstance(value, dict) else {},
            Intent(label, violates_protocol=True, unreadable=True),
            encode(value),
        )
        for label, value in cases.items()
    ]
    for exchange in await provoke(client, exchanges):
        # Parsers that decode straight into a request type cannot tell the two faults apart.
        yield expect_error(jsonrpc.INVALID_REQUEST, exchange, codes.INVALID_REQUEST, codes.PARSE_ERROR, sdk=(None,))


@probe(jsonrpc.BATCH_RECEIVED, disruptive=True)
async def batch(probing: Probing) -> Findings:
    client, rule = probing.client, jsonrpc.BATCH_RECEIVED
    message = client.message(client.known_request)
    exchange = Exchange(message, Intent("a batch", unreadable=True), encode([message]))
    await provoke(client, [exchange], min(1.0, client.server.timeout))
    if exchange.reply is not None and exchange.reply.get("id") == message["id"]:
        yield rule.held
    else:
        # No official SDK ever accepted batches on every transport, and the next revision dropped them.
        broken = rule.broken(f"a batch got {outcome_of(exchange)}", exchange, sdk=True, at_most=Verdict.WARN)
        yield unjudgeable(rule, exchange) or broken


# Bytes that are hard to read.


_MEGABYTE = 1024 * 1024


@probe(jsonrpc.PARSE_ERROR, server.SURVIVES, disruptive=True)
async def garbage(probing: Probing) -> Findings:
    client = probing.client
    fix = "Catch the parser's error, answer -32700, and read on."
    not_json = Exchange(
        {}, Intent("text that is not JSON", violates_protocol=True, unreadable=True, fix=fix), b"{not json"
    )
    await provoke(client, [not_json])
    yield expect_error(jsonrpc.PARSE_ERROR, not_json, codes.PARSE_ERROR, sdk=(None,))

    fix = "Decode each message by itself, and refuse or repair the one that is not UTF-8. Or upgrade the SDK."
    message = client.message(client.known_request, {"_meta": {"mcproof/text": "?"}})
    intent = Intent("a byte that is not UTF-8", violates_protocol=True, unreadable=True, fix=fix)
    await provoke(client, [Exchange(message, intent, encode(message).replace(b'"?"', b'"\xff"'))])


@probe(jsonrpc.RESPONSE_ID, server.SURVIVES, disruptive=True)
async def split_character(probing: Probing) -> Findings:
    """The character goes in the id, which is the one thing that every server has to send back."""
    client = probing.client
    fix = "Read input as UTF-8, whatever the system's locale."
    control = await client.request(client.known_request, intent=Intent("a non-ASCII id", fix=fix), id="é-😀-1")
    if control.reply is None or control.reply.get("id") != control.request["id"]:
        return
    fix = "Collect the bytes of a whole message before decoding them. In Node, call setEncoding('utf8')."
    message = client.message(client.known_request, id="é-😀-2")
    middle = encode(message).index("😀".encode()) + 2
    intent = Intent("a character split across two writes", fix=fix)
    exchange = await client.finish(await client.send(Exchange(message, intent, split_at=middle)))
    if exchange.reply is not None:
        yield server.RESPONDS.held


@probe(server.SURVIVES, server.RESPONDS, disruptive=True)
async def large_message(probing: Probing) -> Findings:
    """Refusing it is fine. Dying or falling silent is not."""
    client = probing.client
    fix = "Read lines of any length, or skip the one that is too long and answer with an error."
    params = {"_meta": {"mcproof/padding": "x" * _MEGABYTE}}
    await client.request(client.known_request, params, Intent("a 1 MB message", unreadable=True, fix=fix))
    if await client.confirm_alive():
        yield server.SURVIVES.held


# Cancelling requests that are unknown, finished, and still running.


#: A call that took less than this cannot be caught while it runs.
_CATCHABLE = 0.02
_LONGEST_WAIT = 3.0


@probe(notifications.CANCEL_INVALID_IGNORED, disruptive=True)
async def pointless_cancellations(probing: Probing) -> Findings:
    client, rule = probing.client, notifications.CANCEL_INVALID_IGNORED
    if client.session.modern and client.session.transport is Transport.HTTP:
        yield rule.skipped("over HTTP, this revision cancels by closing the stream")
        return
    finished = await client.request(client.known_request)
    cases: list[tuple[Intent, JsonObject]] = [
        (Intent("the cancelling of an unknown request"), {"requestId": "mcproof-unknown"}),
        (Intent("the cancelling of a finished request"), {"requestId": finished.request["id"]}),
        (Intent("a cancellation with no `requestId`", violates_protocol=True), {}),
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


@probe(notifications.CANCEL_RACE_SURVIVED, disruptive=True, needs=(each_tool,))
async def cancellation_in_flight(probing: Probing) -> Findings:
    client = probing.client
    yield await _cancel(client, client.known_request, None, takes=0)
    # A server that cannot cancel will finish the call first, which must not look like a hang.
    catchable = [
        call
        for tool, call in probing.valid_calls.items()
        if call.succeeded
        and _CATCHABLE < call.duration < client.server.timeout / 2
        and client.call_policy.can_spare(tool, 1)
    ]
    for call in sorted(catchable, key=lambda call: -call.duration)[:2]:
        params = {"name": call.subject, "arguments": call.params["arguments"]}
        yield await _cancel(client, call.method, params, takes=call.duration)


async def _cancel(client: ProtocolClient, method: str, params: JsonObject | None, takes: float) -> Finding:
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
        return notifications.CANCEL_RACE_SURVIVED.held
    # Whether it is a fault is for `server.survives` to say, which knows an orderly exit from a crash.
    return notifications.CANCEL_RACE_SURVIVED.undecided(f"the server went away after {label}", cancellation)


# Different calls in flight together on one connection.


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
    call_policy, timeout = probing.client.call_policy, probing.client.server.timeout
    calls = {
        tool: call
        for tool, call in probing.valid_calls.items()
        # A server may take calls one at a time, and the last must still be answered in time.
        if call.succeeded and call.duration * 4 * _MOST_TOOLS < timeout and call_policy.can_spare(tool, 2)
    }
    return sorted(calls, key=lambda tool: (-round(calls[tool].duration, 1), not call_policy.access(tool).sweep))


def echoes(call: Exchange) -> bool:
    """Whether the answer shows which call it is for."""
    return any(text in compact(call.result) for text in strings_in(call.params["arguments"]) if len(text) > 2)


async def _together(client: ProtocolClient, requests: list[tuple[str, JsonObject | None]]) -> list[Exchange]:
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


def judge_overlap(client: ProtocolClient, exchange: Exchange, others: list[Exchange]) -> Iterator[Finding]:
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
            at_most = Verdict.WARN if tool and client.call_policy.access(tool).writes else Verdict.FAIL
            yield rule.broken("one of two overlapping requests got the other's answer", exchange, at_most=at_most)
            return
