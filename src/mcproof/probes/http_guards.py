"""Sends HTTP requests with one header changed, and probes the guards against requests from web pages."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from mcproof.client.client import ProtocolClient
from mcproof.client.connection import CLIENT_INFO, VERSION_HEADER
from mcproof.client.failures import retry_delay
from mcproof.engine.context import TechniqueContext
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, HttpChange, Intent, Outcome
from mcproof.model.replies import classify
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Server, Transport
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject
from mcproof.probes.base import Findings, negotiated_version, probe, status_of, unjudgeable
from mcproof.rules import transports
from mcproof.rules.http_headers import session_id_of

SESSION_HEADER = "Mcp-Session-Id"
#: A value of None leaves the header out.
Headers = Mapping[str, str | None]

_RETRIES = 2
#: Some servers hold a stream's headers back until they have an event to send.
_GET_PATIENCE = 1.0

#: Used only as a header's value. The name cannot resolve, and no server has reason to trust it.
FOREIGN_HOST = "mcproof.invalid"
_FOREIGN_ORIGIN = {"Origin": f"https://{FOREIGN_HOST}"}
#: The labels of the two requests.
_POST, _GET = "a POST with a foreign `Origin`", "a GET with a foreign `Origin`"


async def send(client: ProtocolClient, exchange: Exchange, patience: float | None = None) -> Exchange:
    """Send an exchange that has an `HttpChange`. Unlike `ProtocolClient.request`, a 404 opens no new session."""
    for _ in range(_RETRIES + 1):
        sent = await client.send(Exchange(exchange.request, exchange.intent, exchange.raw, change=exchange.change))
        sent.after = exchange.after
        try:
            await client.connection.settle(sent, patience or client.timeout_for(sent))
        finally:
            client.give_up(sent)
        if retry_delay(sent) is None:
            break
    return sent


async def bodiless(client: ProtocolClient, verb: str, headers: Headers, label: str, *after: Exchange) -> Exchange:
    """Send a GET or a DELETE, and wait only for its status and headers."""
    exchange = Exchange({}, Intent(label), b"", after=after, change=HttpChange(verb, headers))
    quick = verb == "GET" and client.server.is_local
    return await send(client, exchange, min(_GET_PATIENCE, client.server.timeout) if quick else None)


@dataclass(frozen=True)
class Control:
    """A request that has just been answered, so that a different answer to a variant is due to the change."""

    client: ProtocolClient
    exchange: Exchange

    async def but(
        self, label: str, headers: Headers, *, violates_protocol: bool = True, as_spelt: bool = False
    ) -> Exchange:
        """Repeat the request with these headers changed."""
        client, intent = self.client, replace(self.exchange.intent, label=label, violates_protocol=violates_protocol)
        for _ in range(2):
            connection = client.connection
            changed = await send(client, Exchange(self.message(), intent, change=HttpChange("POST", headers, as_spelt)))
            if status_of(changed) != 404 or not connection.wire.has_session:
                return changed
            # The 404 may be due to an expired session and not to the change.
            await client.request(client.known_request)
            if client.connection is connection:
                return changed
        raise NotSent("the server keeps ending our sessions")

    def message(self) -> JsonObject:
        return {**self.exchange.request, "id": next(self.client.connector.ids)}


async def control(client: ProtocolClient, method: str = "", params: Json = None) -> Control:
    """Send a request to compare variants with. Raises NotSent if it fails."""
    exchange = await client.request(method or client.known_request, params)
    if not exchange.succeeded:
        raise NotSent(f"no request is known to work: `{exchange.method}` got {classify(exchange).summary}")
    return Control(client, exchange)


@dataclass
class Spare:
    """A second session, which a probe can end without affecting the client's own."""

    client: ProtocolClient
    greeting: Exchange
    #: The headers that put a request into this session.
    headers: dict[str, str | None] = field(default_factory=dict)
    ending: Exchange | None = None

    @property
    def id(self) -> str | None:
        return session_id_of(self.greeting)

    @property
    def revision(self) -> str:
        return negotiated_version(self.greeting)

    async def post(self, message: JsonObject, intent: Intent, headers: Headers | None = None) -> Exchange:
        change = HttpChange("POST", {**self.headers, **(headers or {})})
        after = (self.greeting, *([self.ending] if self.ending else []))
        return await send(self.client, Exchange({"jsonrpc": "2.0", **message}, intent, after=after, change=change))

    async def end(self) -> Exchange:
        self.ending = await bodiless(self.client, "DELETE", self.headers, "a DELETE of the session")
        return self.ending


@asynccontextmanager
async def spare_session(client: ProtocolClient, revision: str) -> AsyncIterator[Spare]:
    """Open a second session, and end it afterwards. `greeting` shows whether the server refused it."""
    params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": CLIENT_INFO}
    message = {"jsonrpc": "2.0", "id": next(client.connector.ids), "method": "initialize", "params": params}
    bare: dict[str, str | None] = {
        "Mcp-Method" if client.session.modern else SESSION_HEADER: None,
        VERSION_HEADER: None,
    }
    greeting = await send(client, Exchange(message, Intent("a second `initialize`"), change=HttpChange("POST", bare)))
    spare = Spare(client, greeting)
    spare.headers = {**bare, VERSION_HEADER: spare.revision, SESSION_HEADER: spare.id}
    if greeting.succeeded:
        await spare.post({"method": "notifications/initialized"}, Intent())
    try:
        yield spare
    finally:
        if spare.id and spare.ending is None and spare.id != client.connection.wire.session_id:
            with suppress(NotSent):
                await spare.end()


def is_stream(exchange: Exchange) -> bool:
    return status_of(exchange) == 200 and exchange.http is not None and exchange.http.media_type == "text/event-stream"


def describe_response(exchange: Exchange) -> str:
    """Describe the request and its response, with the HTTP status."""
    if exchange.http is None:
        return f"{exchange.description} got no answer"
    sentence = f"{exchange.description} got HTTP {exchange.http.status}"
    if exchange.error is not None:
        return f"{sentence} and error {exchange.code}: {quote(exchange.complaint)}"
    return f"{sentence}, and was served" if exchange.succeeded else sentence


def unexpected_response(rule: Rule, exchange: Exchange, cause: str = "", subject: str | None = None) -> Finding:
    """Report the response as breaking the rule, unless an obstacle makes it inconclusive."""
    return unjudgeable(rule, exchange) or rule.broken(
        describe_response(exchange), exchange, cause=cause, subject=subject
    )


def obstructed(rule: Rule, exchange: Exchange) -> Finding | None:
    """Return an inconclusive finding if the status is not the server's response to the change.

    The control succeeded with the same credentials, so here a 403 is such a response.
    """
    return None if status_of(exchange) == 403 else unjudgeable(rule, exchange)


def expect_status(rule: Rule, exchange: Exchange, status: int, cause: str = "") -> Finding:
    return rule.held if status_of(exchange) == status else unexpected_response(rule, exchange, cause, "")


def expect_refusal(rule: Rule, exchange: Exchange, cause: str = "") -> Finding:
    """Judge a request that the server should refuse, with any status or error."""
    if exchange.result is not None or (exchange.raw == b"" and is_stream(exchange)):
        return rule.broken(f"{exchange.description} was served", exchange, cause=cause, subject="")
    if undecided := obstructed(rule, exchange):
        return undecided
    if status_of(exchange) >= 400 or (exchange.error is not None and exchange.outcome is Outcome.ANSWERED):
        return rule.held
    return rule.undecided(f"{describe_response(exchange)}, which is neither an answer nor a refusal", exchange, "")


@probe(transports.ORIGIN_REJECTED, transports.ORIGIN_403, transports.SSE_ORIGIN_REJECTED)
async def foreign_origin(context: TechniqueContext) -> Findings:
    client = context.client
    posted = await (await control(client)).but(_POST, _FOREIGN_ORIGIN)
    if client.session.transport is Transport.SSE:
        yield expect_refusal(transports.SSE_ORIGIN_REJECTED, posted, "POST")
        yield expect_refusal(
            transports.SSE_ORIGIN_REJECTED, await bodiless(client, "GET", _FOREIGN_ORIGIN, _GET), "GET"
        )
        return
    yield (finding := expect_refusal(transports.ORIGIN_REJECTED, posted))
    if finding.verdict is not Verdict.PASS:
        yield transports.ORIGIN_403.skipped("a foreign `Origin` got no refusal to judge")
        return
    if transports.ORIGIN_403.applies(client.session):
        yield expect_status(transports.ORIGIN_403, posted, 403)
    listening = client.connection.wire.listening
    if listening is None or not is_stream(listening):
        return
    got = await bodiless(client, "GET", _FOREIGN_ORIGIN, _GET)
    if status_of(got) == 409:
        # A session may have only one such stream, and ours has it.
        async with spare_session(client, client.session.revision) as spare:
            got = await bodiless(client, "GET", {**spare.headers, **_FOREIGN_ORIGIN}, _GET, spare.greeting)
    if is_stream(got):
        yield expect_refusal(transports.ORIGIN_REJECTED, got, "GET")


def why_host_is_not_tried(server: Server) -> str:
    if not server.is_local:
        return "only a server on loopback is asked to check `Host`"
    return "a proxy might act on a foreign `Host` itself" if server.proxy else ""


@probe(transports.HOST_REJECTED)
async def foreign_host(context: TechniqueContext) -> Findings:
    client = context.client
    if why := why_host_is_not_tried(client.server):
        yield transports.HOST_REJECTED.skipped(why)
        return
    port = urlsplit(client.server.url or "").port
    host = FOREIGN_HOST if port is None else f"{FOREIGN_HOST}:{port}"
    posted = await (await control(client)).but("a POST with a foreign `Host`", {"Host": host})
    yield expect_refusal(transports.HOST_REJECTED, posted)


@probe(transports.CONTENT_TYPE_REJECTED)
async def plain_text(context: TechniqueContext) -> Findings:
    posted = await (await control(context.client)).but("a POST of `text/plain`", {"Content-Type": "text/plain"})
    yield expect_refusal(transports.CONTENT_TYPE_REJECTED, posted)


@probe(transports.AUTHENTICATED, transports.SSE_AUTHENTICATED)
async def sign_in(context: TechniqueContext) -> Findings:
    client, token_provider = context.client, context.client.connector.token_provider
    rule = transports.SSE_AUTHENTICATED if client.session.transport is Transport.SSE else transports.AUTHENTICATED
    yield judge_sign_in(rule, client.server, has_token=token_provider is not None and token_provider.has_credentials)


def judge_sign_in(rule: Rule, server: Server, *, has_token: bool = False) -> Finding:
    """Judge whether a server that answered us should have required credentials."""
    if server.is_local:
        return rule.skipped("a server on loopback need not ask for credentials")
    url = urlsplit(server.url or "")
    if has_token or server.headers or url.username or url.query:
        return rule.skipped("we may have sent credentials; what happens without them is for the `auth.*` rules")
    return rule.broken("the server answered a client that gave no credentials, unless the URL itself is one")
