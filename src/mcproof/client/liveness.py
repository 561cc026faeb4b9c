"""Checks that a server still serves, and reports its death if it does not."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from mcproof.client.connection import Connection
from mcproof.client.failures import requested_pause
from mcproof.client.paging import Walk
from mcproof.client.sender import LIVENESS, Sender
from mcproof.model.catalog import LISTINGS, Listing
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Death, Exchange, Outcome
from mcproof.model.server import Transport
from mcproof.model.text import fence
from mcproof.wire import debug

#: A longer listing is not used as a liveness check: fetching it after each tool would take quadratic time.
_LONGEST_CHECKED = 100


class Liveness:
    def __init__(self, sender: Sender, walks: Mapping[Listing, Walk]) -> None:
        """`walks` are the client's listings so far, which show what the server is known to answer."""
        self._sender = sender
        self._walks = walks

    async def confirm(self, *, again: bool = False, suspect: Exchange | None = None) -> bool:
        """Whether the server still serves after the latest message. If not, that is reported.

        It asks the server only once for each message, unless told to ask `again`. A `suspect` from another
        connection takes the blame in the latest message's place.
        """
        connection = self._sender.connection
        if not connection.ended_by:
            how = await self.check(self._sender.server.timeout) if self._sender.unconfirmed or again else None
            self._sender.unconfirmed = False
            if how is None:
                return True
            if not connection.ended_by:
                return await self._recover(connection, how, suspect)
        if (death := self._sender.lost_stream) is not None:
            self._sender.lost_stream = replace(death, suspect=suspect or death.suspect)
            with contextlib.suppress(NotSent):
                await self._sender.ready(may_restart=False)
        return False

    async def _recover(self, connection: Connection, how: str, suspect: Exchange | None) -> bool:
        """Report a failed check, unless the session had merely expired. Returns whether it had."""
        death = Death(how, suspect or connection.latest, connection.recent_stderr())
        await connection.close(at_once=True)
        if self._sender.session.transport is not Transport.STDIO:
            with contextlib.suppress(NotSent):
                await self._sender.ready(may_restart=False)
                if await self.check(self._sender.server.timeout) is None:
                    death = replace(death, session_only=True)
        # A 404 is not a death even if we may send no more, and so could not try a new session.
        availability = self._sender.connector.availability
        expired = "HTTP 404" in how and (death.session_only or bool(availability.cut_short and not availability.lost))
        if not expired:
            self._sender.connector.observer.death(death, connection.session)
        return expired

    @property
    def known_request(self) -> str:
        """The method of the cheapest request known to work. `ping` is the last resort: SDKs answer it from
        a layer that may outlive the rest of the server."""
        answered = [found for found in self._walks.values() if found.pages[0].reply is not None]
        best = min(answered, key=lambda found: (not found.pages[0].succeeded, len(found.items)), default=None)
        if best is not None and (best.pages[0].succeeded or not self._sender.session.modern):
            return best.pages[0].method
        return "server/discover" if self._sender.session.modern else "ping"

    async def check(self, timeout: float, retry: bool = True) -> str | None:
        """Send a request that is known to work. Returns how it failed, or None if it did not."""
        method, connection = self.known_request, self._sender.connection
        if method in LISTINGS and len(self._walks[LISTINGS[method]].items) > _LONGEST_CHECKED:
            method = "server/discover" if self._sender.session.modern else "ping"
        checks = [await self._sender.begin(method, intent=LIVENESS)]
        try:
            await connection.wait(checks, min(timeout, 1.0))
            if checks[0].outcome is Outcome.PENDING and timeout > 1.0:
                # A process that has crashed may still sit in a read of stdin, until one more line comes.
                checks.append(await self._sender.begin(method, intent=LIVENESS))
                await connection.wait(checks, timeout - 1.0)
            while debug.lifts_timeouts and all(each.outcome is Outcome.PENDING for each in checks):
                with debug.lifted(timeout):
                    await connection.wait(checks, timeout)
        finally:
            for exchange in checks:
                is_empty = exchange.outcome is Outcome.NO_ANSWER and not exchange.http_refused
                if is_empty or exchange.outcome is Outcome.DROPPED:
                    # It is tried again, or becomes a death. Either way it is not a finding of its own.
                    self._sender.forget(exchange)
                else:
                    self._sender.give_up(exchange)
        check = next((exchange for exchange in checks if exchange.outcome is not Outcome.UNAWAITED), None)
        if check is None:
            return "stopped answering"
        if check.outcome is Outcome.DROPPED and retry and not connection.ended_by:
            return await self.check(timeout, retry=False)
        if requested_pause(check) is not None:
            return None
        if check.reply is None and not check.http_refused:
            return f"stopped answering ({check.trouble})" if check.trouble else "stopped answering"
        worked = method not in LISTINGS or self._walks[LISTINGS[method]].pages[0].succeeded
        if check.refused and worked and method != "ping":
            status = f"HTTP {check.http.status} " if check.http and check.http_refused else ""
            return f"began to refuse `{method}` ({status}{fence(check.complaint)})"
        return None
