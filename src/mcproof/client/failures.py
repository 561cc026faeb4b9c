"""Interprets a failed exchange: whether to retry it, and which error to report."""

import time
from typing import TYPE_CHECKING

from mcproof.client.routing import UNREAD
from mcproof.model.errors import StartError
from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.server import Server
from mcproof.model.text import fence, quote
from mcproof.wire.base import Wire, credentials_advice

if TYPE_CHECKING:
    from mcproof.client.auth.tokens import TokenProvider

#: The longest that we wait when a server asks us to. Past it the run stops, rather than send early.
LONGEST_PAUSE = 60.0
#: After this many "busy" replies in a row the run stops, since each further request would wait in vain.
MOST_BUSY_REPLIES = 15


def requested_pause(exchange: Exchange) -> float | None:
    """Return how many seconds the server asked us to wait, if it said that it is busy."""
    http = exchange.http
    if http is None or not (http.status == 429 or (http.status == 503 and "retry-after" in http.headers)):
        return None
    delay = delay_in(http.headers.get("retry-after", ""))
    return 1.0 if delay is None else delay


def delay_in(retry_after: str) -> float | None:
    """Return a Retry-After header as seconds from now, or None if it is neither a number nor a date."""
    header = retry_after.strip()
    if header.replace(".", "", 1).isdecimal():
        return float(header)
    from email.utils import parsedate_to_datetime

    try:
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None


def retry_delay(exchange: Exchange) -> float | None:
    pause = requested_pause(exchange)
    return pause if pause is not None and pause <= LONGEST_PAUSE else None


def start_error(
    server: Server, wire: Wire, exchange: Exchange, stray: list[bytes], discovery: Exchange | None
) -> StartError:
    """Return the error for an opening request that failed. `stray` is output that was not a message."""
    if exchange.trouble == UNREAD:
        return StartError(f"in answer to `{exchange.method}`, the server {UNREAD}", stderr=wire.stderr_since(0))
    if server.url is not None and (exchange.http_refused or exchange.outcome is not Outcome.ANSWERED):
        return _unreachable(server, exchange, discovery)
    output = b"\n".join([*stray[-10:], wire.unread]).decode(errors="replace").strip()
    printed = f"; on stdout it printed {quote(output)}" if output else ""
    stderr = wire.stderr_since(0)
    if exchange.outcome is Outcome.CLOSED:
        fix = (
            "The whole traceback is in the log." if server.app else "Run the command by itself to see the whole error."
        )
        return StartError(f"the server {exchange.trouble} before it answered{printed}", stderr=stderr, fix=fix)
    if exchange.reply is None:
        message = f"the server did not answer `{exchange.method}` in {server.start_timeout:g} s{printed}"
        fix = (
            "Check that the command speaks MCP on stdio, and ends and flushes each message with a newline. "
            "If it is only slow, raise --start-timeout."
        )
        return StartError(message, stderr=stderr, fix=fix)
    said = quote(exchange.error or exchange.reply.get("result"))
    message = f"the server did not accept `{exchange.method}`: {said}"
    return StartError(message, stderr=stderr, fix=_revision_advice(server))


def with_advice(error: StartError, token_provider: "TokenProvider") -> StartError:
    """Add to a refusal of our credentials why there are no better ones, and what to do."""
    return StartError(
        f"{error}; {token_provider.problem}" if token_provider.problem else str(error), fix=token_provider.advice
    )


def _revision_advice(server: Server) -> str | None:
    return server.protocol and f"It may not speak {server.protocol}. Leave --protocol out to find what it does."


def _unreachable(server: Server, exchange: Exchange, discovery: Exchange | None) -> StartError:
    address, http = server.address, exchange.http
    if exchange.outcome in (Outcome.DROPPED, Outcome.CLOSED):
        fix = "Check that the server is running, and the URL's scheme, host and port."
        if "certificate" in exchange.trouble:
            fix = "Name the authority that signed it with --ca-cert FILE."
        elif discovery is not None and discovery.trouble != exchange.trouble:
            fix = "It was there until it was sent `server/discover`. To leave that out, use --protocol."
        return StartError(f"cannot reach {address}: {exchange.trouble}", fix=fix)
    if http is None or exchange.outcome is Outcome.TIMED_OUT:
        message = f"{address} did not answer in {server.start_timeout:g} s"
        return StartError(message, fix="If it is only slow, raise --start-timeout.")
    from http.client import responses

    message = f"{address} answered HTTP {http.status} {responses.get(http.status, '')}".rstrip()
    said = exchange.complaint.strip()
    if said and not said.startswith("<") and said != responses.get(http.status):
        message += f": {fence(said)}"
    if http.status in (401, 403):
        return StartError(message, fix=credentials_advice(server))
    if 300 <= http.status < 400:
        fix = "Only a 307 or 308 inside one origin is followed, 5 times at most. Name the final URL."
        return StartError(f"{message}, to {fence(http.headers.get('location', 'nowhere'))}", fix=fix)
    if http.status == 429:
        return StartError(message, fix="Lower --rate, or try again later.", is_rate_limit=True)
    if http.status >= 500:
        return StartError(message)
    if http.status < 300:
        message += ", but not with an MCP message"
    fix = "Check the URL's path: most servers listen on /mcp."
    if exchange.error is not None or http.status == 400:
        fix = _revision_advice(server) or fix
    return StartError(message, fix=fix, wrong_transport=True)
