"""What all connections to one server share: the wire to use, credentials, the budget, and whether to go on."""

import itertools
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from mcproof.client.answers import CAPABILITIES, Answers
from mcproof.client.connection import Connection
from mcproof.client.failures import (
    LONGEST_PAUSE,
    MOST_BUSY_REPLIES,
    requested_pause,
    with_advice,
)
from mcproof.client.policy import Gate
from mcproof.heuristics.secrets import secrets_of
from mcproof.model.completeness import turned_away
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Death, Exchange, Frame, Observer, Phase, Session
from mcproof.model.server import Server, Transport
from mcproof.model.values import JsonObject
from mcproof.wire.base import ReplayedServer, TappedServer, Wire
from mcproof.wire.presenting import PRESENTED
from mcproof.wire.stdio import StdioWire

if TYPE_CHECKING:
    from mcproof.client.auth.keeper import Keeper

#: Smaller ids are left for probes to choose.
FIRST_ID = 101


class Held:
    """Keeps a connection's first traffic back until we know which revision to judge it by."""

    def __init__(self) -> None:
        self.events: list[Frame | Exchange | Death] = []

    def _keep(self, event: Frame | Exchange | Death, session: Session) -> None:
        if len(self.events) < 1000 or not isinstance(event, Frame):
            self.events.append(event)

    frame: Callable[..., None] = _keep
    exchange: Callable[..., None] = _keep
    death: Callable[..., None] = _keep

    def release(self, observer: Observer, session: Session) -> None:
        for event in self.events:
            if isinstance(event, Frame):
                observer.frame(event, session)
            elif isinstance(event, Exchange):
                observer.exchange(event, session)
            else:
                observer.death(event, session)


class Link:
    def __init__(self, server: Server, observer: Observer) -> None:
        #: None for a command.
        self.keeper = _keeper_for(server) if server.url else None
        self.server = replace(server, tokens=self.keeper)
        self.observer = observer
        self.gate = Gate(server)
        self.answers = Answers(server.policy.scratch)
        self.secrets = secrets_of(server, os.environ)
        if self.keeper is not None:
            self.keeper.tell(self.secrets.__setitem__)
        #: The server has stopped accepting our credentials, which is no fault of its own.
        self.signed_out = False
        #: The first call of each tool that drew a 401.
        self.turned_away: dict[str, Exchange] = {}
        #: The status with which HTTP last turned away a call. 0 once any call has succeeded.
        self.refusal_status: int | None = None
        self.replays = isinstance(server, ReplayedServer)
        by_stdio = server.url is None and not self.replays
        self.transport = Transport.STDIO if by_stdio else server.transport or Transport.HTTP
        self.ids = itertools.count(FIRST_ID)
        self.lasting: dict[str, object] = {}
        #: Why the server could not be started or reached again, once that has happened.
        self.lost: StartError | None = None
        #: Why we stopped sending to a server that is still there, once that has happened.
        self.cut_short = ""
        self._busy_replies = 0

    @property
    def restart_patience(self) -> float:
        """How long a later opening may take. Only a process has to start again."""
        return self.server.start_timeout if self.transport is Transport.STDIO else self.server.timeout

    def give_up(self, error: StartError) -> NotSent:
        """Record that the server cannot be had any more, and return what to raise."""
        self.lost = error
        self.gate.stop("the server is gone")
        return NotSent("the server is gone")

    async def spend(self) -> None:
        """Wait for the turn of one message. Raises NotSent."""
        try:
            await self.gate.spend()
        except NotSent as reason:
            self.cut_short = self.cut_short or str(reason)
            raise

    def _heed(self, exchange: Exchange) -> None:
        """Hold back whatever comes next if the server says that it is busy, whichever message drew that."""
        if exchange.http is not None and exchange.http.status == 401 and PRESENTED.get() is None:
            self._unauthorized(exchange)
        if exchange.http is not None and exchange.subject and self.refusal_status != 0 and PRESENTED.get() is None:
            self.refusal_status = 0 if exchange.succeeded else turned_away(exchange) or self.refusal_status
        pause = requested_pause(exchange)
        self._busy_replies = 0 if pause is None or exchange.intent.pressing else self._busy_replies + 1
        if pause is None:
            return
        if pause > LONGEST_PAUSE:
            self.cut_short = f"the server asked us to wait {pause:.0f} s"
        elif self._busy_replies >= MOST_BUSY_REPLIES:
            self.cut_short = f"the server said {self._busy_replies} times in a row that it is busy; lower --rate"
        else:
            self.gate.hold_off(0 if self.replays else pause)
            return
        self.gate.stop(self.cut_short)

    def _unauthorized(self, exchange: Exchange) -> None:
        if exchange.method == "tools/call" and exchange.subject:
            self.turned_away.setdefault(exchange.subject, exchange)
        elif exchange.intent.phase is Phase.LIVENESS and self.keeper is not None and self.keeper.has_credentials:
            self.signed_out = True
            self.lost = with_advice(StartError("the server stopped accepting the credentials (HTTP 401)"), self.keeper)
            self.gate.stop("the credentials are no longer accepted")

    @asynccontextmanager
    async def fresh(self, revision: str, capabilities: JsonObject = CAPABILITIES) -> AsyncIterator[Connection]:
        """A connection on which nothing has been said. It is closed only if the block raises."""
        wire = self._wire()
        session = Session(revision, self.transport, capabilities, secrets=self.secrets, lasting=self.lasting)
        tap = self.server.tap if isinstance(self.server, TappedServer) else None
        connection = Connection(wire, session, Held(), self.answers, self._heed, tap)
        try:
            await wire.open(connection)
            yield connection
        except BaseException:
            await connection.close(at_once=True)
            raise

    def _wire(self) -> Wire:
        if isinstance(self.server, ReplayedServer):
            return self.server.wire()
        if self.transport is Transport.STDIO:
            return StdioWire(self.server)
        # Imported late: aiohttp takes longer to load than a whole check over stdio.
        from mcproof.wire.sse import SseWire
        from mcproof.wire.streamable import StreamableWire

        return SseWire(self.server) if self.transport is Transport.SSE else StreamableWire(self.server)


def _keeper_for(server: Server) -> "Keeper":
    from mcproof.client.auth.keeper import Keeper

    return server.tokens if isinstance(server.tokens, Keeper) else Keeper(server)
