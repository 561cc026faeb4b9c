"""Requests that can be sent again and again, with nothing changed but the credentials."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from mcproof.client.client import Client
from mcproof.client.connection import Connection
from mcproof.client.envelope import CLIENT_INFO, params_for
from mcproof.client.opening import Dialer
from mcproof.model import clock
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.revisions import is_modern
from mcproof.model.server import Transport
from mcproof.wire.presenting import presenting

#: Headers to replace, or with None to leave out. None as a whole stands for the user's own credentials.
Credentials: TypeAlias = Mapping[str, str | None] | None


@dataclass(frozen=True)
class Door:
    name: str
    #: Takes what is odd about the request, and the credentials. Raises NotSent.
    send: Callable[[str, Credentials], Awaitable[Exchange]]
    #: It goes with the id of a session that the user's credentials opened.
    in_session: bool = False

    async def knock(self, what: str, credentials: Credentials) -> Exchange:
        return await self.send(f"{self.name} with {what}", credentials)


def status_of(exchange: Exchange) -> int:
    return exchange.http.status if exchange.http else 0


def was_served(exchange: Exchange) -> bool:
    """A tool's `isError` does not count: that is how some servers ask for a sign-in."""
    return exchange.succeeded or (not exchange.request and status_of(exchange) == 200)


def opening(dialer: Dialer, revision: str) -> Door:
    """The first request of a new client."""
    if dialer.transport is Transport.SSE:
        return Door("the GET of the event stream", partial(_get_stream, dialer))
    method = "server/discover" if is_modern(revision) else "initialize"

    async def send(label: str, credentials: Credentials) -> Exchange:
        await dialer.spend()
        async with dialer.fresh(revision) as connection:
            session = connection.session
            greeting = {"protocolVersion": revision, "capabilities": {}, "clientInfo": CLIENT_INFO}
            params = params_for(session, {}) if session.modern else greeting
            request = {"jsonrpc": "2.0", "id": next(dialer.ids), "method": method, "params": params}
            exchange = await _exchange(connection, Exchange(request, Intent(label)), credentials, dialer.server.timeout)
        await connection.close()
        return exchange

    return Door(f"`{method}`", send)


def repeating(client: Client, model: Exchange) -> Door:
    """A request that the client has already sent. If it calls a tool, that must be one that only reads."""
    params = {key: value for key, value in model.params.items() if key != "_meta"} or None

    async def send(label: str, credentials: Credentials) -> Exchange:
        tool = client.session.tool_of(model)
        if tool and not client.gate.can_spare(tool, 1):
            raise NotSent(f"`{tool.name}` may not be called again")
        await client.dialer.spend()
        await client.ready()
        exchange = Exchange(client.message(model.method, params), Intent(label))
        await _exchange(client.connection, exchange, credentials, client.timeout_for(exchange))
        if tool and not exchange.http_refused:
            client.gate.calls[tool.name] += 1
        return exchange

    return Door(f"`{model.method}`", send, in_session=client.session.has_state)


async def _exchange(connection: Connection, exchange: Exchange, credentials: Credentials, timeout: float) -> Exchange:
    with presenting(credentials):
        connection.send(exchange)
    await connection.settle(exchange, timeout)
    # The other rules expect a client that is signed in.
    connection.forget(exchange)
    return exchange


async def _get_stream(dialer: Dialer, label: str, credentials: Credentials) -> Exchange:
    from mcproof.wire.http_session import NETWORK_ERRORS, HttpSession, reply_of

    await dialer.spend()
    exchange, http = Exchange({}, Intent(label), raw=b"GET", outcome=Outcome.NO_ANSWER), HttpSession(dialer.server)
    try:
        with presenting(credentials):
            async with (
                clock.timeout(dialer.server.timeout),
                await http.request("GET", http.url, {"Accept": "text/event-stream"}) as response,
            ):
                exchange.http = reply_of(response)
    except NETWORK_ERRORS:
        exchange.outcome = Outcome.DROPPED
    finally:
        await http.close()
    return exchange
