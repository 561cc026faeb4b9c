"""Sends a protected request again with each kind of bad credential, and judges the replies."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from mcproof.client.client import ProtocolClient
from mcproof.client.connection import CLIENT_INFO, Connection, params_for
from mcproof.client.connector import Connector
from mcproof.heuristics.secrets import credential_headers
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.protocol import is_modern
from mcproof.model.replies import classify
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import INSECURE, Transport, bearer_challenge, is_confidential
from mcproof.model.text import series
from mcproof.probes.base import Findings, status_of
from mcproof.rules import auth
from mcproof.wire.base import presenting

#: Headers to replace, or with None to leave out. None as a whole stands for the user's own credentials.
Credentials: TypeAlias = Mapping[str, str | None] | None

_MADE_UP = "mcproof0made0up0token0123456789abcdef0123"
_UNDECIDED = (0, 408, 429, 502, 503, 504)


@dataclass(frozen=True)
class ProtectedRequest:
    name: str
    #: Takes a label for the exchange, and the credentials. Raises NotSent.
    send: Callable[[str, Credentials], Awaitable[Exchange]]
    #: The request carries the id of a session that the user's credentials opened.
    in_session: bool = False

    async def send_with(self, what: str, credentials: Credentials) -> Exchange:
        return await self.send(f"{self.name} with {what}", credentials)


def was_served(exchange: Exchange) -> bool:
    """A tool's `isError` does not count: that is how some servers ask for a sign-in."""
    return exchange.succeeded or (not exchange.request and status_of(exchange) == 200)


def opening(connector: Connector, revision: str) -> ProtectedRequest:
    """The first request of a new client."""
    if connector.transport is Transport.SSE:
        return ProtectedRequest("the GET of the event stream", partial(_get_stream, connector))
    method = "server/discover" if is_modern(revision) else "initialize"

    async def send(label: str, credentials: Credentials) -> Exchange:
        await connector.availability.spend()
        async with connector.fresh(revision) as connection:
            session = connection.session
            greeting = {"protocolVersion": revision, "capabilities": {}, "clientInfo": CLIENT_INFO}
            params = params_for(session, {}) if session.modern else greeting
            request = {"jsonrpc": "2.0", "id": next(connector.ids), "method": method, "params": params}
            exchange = await _exchange(
                connection, Exchange(request, Intent(label)), credentials, connector.server.timeout
            )
        await connection.close()
        return exchange

    return ProtectedRequest(f"`{method}`", send)


def repeating(client: ProtocolClient, model: Exchange) -> ProtectedRequest:
    """Repeats a request that the client has already sent. If it calls a tool, that must be one that only reads."""
    params = {key: value for key, value in model.params.items() if key != "_meta"} or None

    async def send(label: str, credentials: Credentials) -> Exchange:
        tool = client.session.tool_of(model)
        if tool and not client.call_policy.can_spare(tool, 1):
            raise NotSent(f"`{tool.name}` may not be called again")
        await client.connector.availability.spend()
        await client.ready()
        exchange = Exchange(client.message(model.method, params), Intent(label))
        await _exchange(client.connection, exchange, credentials, client.timeout_for(exchange))
        if tool and not exchange.http_refused:
            client.call_policy.calls[tool.name] += 1
        return exchange

    return ProtectedRequest(f"`{model.method}`", send, in_session=client.session.has_state)


async def _exchange(connection: Connection, exchange: Exchange, credentials: Credentials, timeout: float) -> Exchange:
    with presenting(credentials):
        connection.send(exchange)
    await connection.settle(exchange, timeout)
    # The other rules expect a client that is signed in.
    connection.forget(exchange)
    return exchange


async def _get_stream(connector: Connector, label: str, credentials: Credentials) -> Exchange:
    from mcproof.wire.http_session import Unreachable, fetch

    await connector.availability.spend()
    server, accept = connector.server, {"Accept": "text/event-stream"}
    exchange = Exchange({}, Intent(label), raw=b"GET", outcome=Outcome.NO_ANSWER)
    try:
        with presenting(credentials):
            exchange.http = await fetch(server, "GET", server.url or "", server.timeout, headers=accept, body_limit=0)
    except Unreachable:
        exchange.outcome = Outcome.DROPPED
    return exchange


def real_credentials(connector: Connector) -> dict[str, str]:
    grant = connector.token_provider.grant if connector.token_provider else None
    return {"Authorization": f"Bearer {grant.access_token}"} if grant else credential_headers(connector.server)


def anonymous(connector: Connector) -> Credentials:
    return dict.fromkeys(real_credentials(connector))


def describe_reply(exchange: Exchange) -> str:
    status = f"HTTP {status_of(exchange)}" if exchange.http_refused else classify(exchange).summary
    return f"{exchange.description} " + ("was served" if was_served(exchange) else f"got {status}")


class TokenChecks:
    """Tries bad tokens on `requests`, which the server refused when they had no credentials."""

    def __init__(self, connector: Connector, requests: list[ProtectedRequest], *, oauth: bool, proven: bool) -> None:
        """`proven` says that the same requests succeed with the user's credentials."""
        self._connector = connector
        self._requests = requests
        self._oauth = oauth
        self._proven = proven
        self._real = real_credentials(connector) or {"Authorization": "Bearer "}
        #: The exchanges that got 401.
        self.challenged: list[Exchange] = []

    def judge(self, rule: Rule, exchange: Exchange, *also: int, gravest: Verdict = Verdict.FAIL) -> Finding:
        """Judges a request that should get 401. `gravest` caps the verdict on a refusal of another kind."""
        status = status_of(exchange)
        if was_served(exchange):
            return rule.broken(describe_reply(exchange), exchange, cause="served", subject="")
        if status == 401:
            self.challenged.append(exchange)
        if status in (401, *also):
            return rule.held
        if status in _UNDECIDED or not exchange.refused or not (self._proven or status == 500):
            return rule.undecided(f"{describe_reply(exchange)}, which may have another cause", exchange, "")
        if not self._oauth:
            gravest = Verdict.WARN if status >= 500 else Verdict.NOTE
        elif status == 400 or not exchange.http_refused:
            # The server may regard the token as malformed, or ask for a sign-in by some MCP host's convention.
            gravest = Verdict.WARN
        return rule.broken(describe_reply(exchange), exchange, cause="status", subject="", at_most=gravest)

    def _bearing(self, token: str) -> dict[str, str]:
        """Returns headers with this token wherever the real one goes."""
        return {name: _scheme(name, value) + token for name, value in self._real.items()}

    async def made_up(self) -> Findings:
        for request in self._requests:
            credentials = self._bearing(_MADE_UP)
            if self._real.get("Authorization", "").lower().startswith("basic "):
                credentials = {"Authorization": "Basic bWNwcm9vZjptYWRlLXVw"}
            yield self._judge_in_session(
                request, auth.INVALID_TOKEN, await request.send_with("a made-up token", credentials)
            )
        if "Authorization" not in self._real:
            yield auth.MALFORMED.skipped("the server's credentials are in another header")
            return
        for value in ("Bearer", "Bearer two words"):
            exchange = await self._requests[0].send_with(f"`Authorization: {value}`", {"Authorization": value})
            yield self.judge(auth.MALFORMED, exchange, 400, gravest=Verdict.WARN)

    def _judge_in_session(self, request: ProtectedRequest, rule: Rule, exchange: Exchange) -> Finding:
        # A server that binds a session to its owner may say that it knows no such session.
        if request.in_session and request is not self._requests[0] and status_of(exchange) in (403, 404):
            return rule.held
        return self.judge(rule, exchange)

    async def supplied(self, others: list[ProtectedRequest]) -> Findings:
        """Tries the user's bad tokens. A narrow one also goes to the `others`, which may need more scope."""
        given, request = self._connector.server.auth, self._requests[0]
        for rule, what, token, flag in (
            (auth.EXPIRED, "the expired token", given.expired_token, "--expired-token-env"),
            (auth.AUDIENCE, "another server's token", given.wrong_audience_token, "--wrong-audience-token-env"),
        ):
            if token is None:
                yield rule.skipped(f"it needs such a token: name one with {flag}")
            else:
                yield self.judge(rule, await request.send_with(what, self._bearing(token)))
        yield await self._near_miss(request)
        for finding in await self._narrow(given.narrow_token, [*self._requests, *others]):
            yield finding

    async def _near_miss(self, request: ProtectedRequest) -> Finding:
        rule, token_provider = auth.NEAR_MISS, self._connector.token_provider
        if not self._connector.server.auth.near_miss:
            return rule.skipped("most of the real token could reach the server's logs; allow it with --near-miss")
        if not self._proven or token_provider is None or not is_confidential(token_provider.url):
            return rule.skipped(INSECURE if self._proven else "it needs a token that works")
        credentials = {}
        for name, value in self._real.items():
            token = value.removeprefix(scheme := _scheme(name, value))
            # The last character of base64 has spare bits, so a change there may decode to the same token.
            at = max(len(token.rstrip("=")) - 2, 0)
            changed = token[:at] + ("0" if token[at : at + 1] != "0" else "1") + token[at + 1 :]
            token_provider.hide(changed, "a near miss of the token")
            credentials[name] = scheme + changed
        return self.judge(rule, await request.send_with("one character of the token changed", credentials))

    async def _narrow(self, token: str | None, requests: list[ProtectedRequest]) -> list[Finding]:
        rule, other = auth.INSUFFICIENT, auth.SCOPE_CHALLENGE
        if token is None:
            return [each.skipped("it needs such a token: name one with --narrow-token-env") for each in (rule, other)]
        for request in requests:
            exchange = await request.send_with("the narrow token", self._bearing(token))
            if not was_served(exchange):
                break
        status, challenge = status_of(exchange), bearer_challenge(exchange.http.headers if exchange.http else {})
        # A session that another token opened may be refused for that alone.
        foreign = request.in_session and challenge.get("error") != "insufficient_scope"
        if status == 403 and not foreign:
            return [rule.held, *(_scope_challenge(exchange, challenge) if self._oauth else ())]
        unmet = other.skipped("the narrow token got no 403 for its scope")
        if not exchange.http_refused or status in _UNDECIDED or foreign:
            return [
                rule.undecided(f"{describe_reply(exchange)}, so its scope was not shown to be lacking", exchange, ""),
                unmet,
            ]
        gravest = Verdict.WARN if self._oauth else Verdict.NOTE
        return [rule.broken(describe_reply(exchange), exchange, subject="", at_most=gravest), unmet]


def _scheme(name: str, value: str) -> str:
    scheme, space, _ = value.partition(" ")
    if name == "Cookie":
        return f"{value.partition('=')[0]}="
    return f"{scheme} " if space else ""


def _scope_challenge(exchange: Exchange, challenge: dict[str, str]) -> Iterator[Finding]:
    lacking = [f"`{name}`" for name in ("scope", "resource_metadata") if not challenge.get(name)]
    if challenge.get("error") != "insufficient_scope":
        lacking.insert(0, '`error="insufficient_scope"`')
    if lacking:
        message = f"the challenge of the 403 lacks {series(lacking)}"
        yield auth.SCOPE_CHALLENGE.broken(message, exchange, subject="", sdk=lacking == ["`scope`"])
    else:
        yield auth.SCOPE_CHALLENGE.held
