"""The interface between the client and every transport."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from mcproof.model.exchange import Exchange, Frame, Intent, Outcome, Session
from mcproof.model.paths import Missing
from mcproof.model.rule import Finding
from mcproof.model.server import Server, Transport
from mcproof.model.values import JsonObject

#: Seconds between the two parts of a split message.
SPLIT_PAUSE = 0.05
#: Marks the stand-in exchange for an answer of ours that HTTP refused.
ANSWERING = Intent("our answer to the server's request")
#: The headers of `presenting`. A task inherits this from whoever started it,
#: so it holds for just the messages sent inside the block.
PRESENTED: ContextVar[Mapping[str, str | None] | None] = ContextVar("presented", default=None)


def credentials_advice(server: Server) -> str:
    """Return the fix for a 401 or a 403."""
    given = any(name.lower() == "authorization" for name in server.headers)
    return "Check the credentials." if given else "Pass credentials, as in -H 'Authorization: Bearer TOKEN'."


class Receiver(Protocol):
    def received(self, frame: Frame) -> None:
        """A frame arrived. If it came in an HTTP response, its `exchange` is that of the request."""

    def ended(self, exchange: Exchange, outcome: Outcome) -> None:
        """Nothing more will come for this exchange."""

    def closed(self, how: str, *, orderly: bool = False) -> None:
        """Nothing more will come at all, and not because we closed the connection."""


class Wire(ABC):
    """One connection over one transport. It sends bytes, and passes what arrives to a Receiver."""

    transport: Transport
    #: The GET that asked for the stream of messages that answer no POST.
    listening: Exchange | None = None
    #: The POST of our latest answer to a request of the server's.
    latest_answer: Exchange | None = None

    @abstractmethod
    async def open(self, receiver: Receiver) -> None:
        """Raises StartError."""

    @abstractmethod
    def send(self, data: bytes, exchange: Exchange | None, headers: Mapping[str, str]) -> None:
        """Start sending one message. This never waits, so a server that stops reading cannot block us."""

    @abstractmethod
    async def close(self, *, at_once: bool = False) -> None:
        """Release everything. It may be called twice, and after a failed `open`.

        `at_once` does not wait for the server to exit by itself.
        """

    async def delivered(self, exchange: Exchange, timeout: float) -> None:
        """Wait until whatever we send next is sure to arrive after this exchange's message."""
        return

    @contextmanager
    def bursting(self) -> Iterator[None]:
        """Many messages are sent in this block, with no wait for an answer. They may go out in groups."""
        yield

    def adopt(self, headers: Mapping[str, str]) -> None:
        """Send these with every later message, if the transport has headers for a session."""
        return

    async def listen(self) -> None:
        """Open the stream for messages that answer no request, if the transport needs one."""
        return

    def abandon(self, exchange: Exchange) -> None:
        """Close this exchange's own response stream, if it has one."""
        return

    @property
    def session_id(self) -> str | None:
        return None

    @property
    def has_session(self) -> bool:
        return self.session_id is not None

    @property
    def unread(self) -> bytes:
        """The start of a message whose end has not come."""
        return b""

    @property
    def stderr_mark(self) -> int:
        return 0

    def stderr_since(self, mark: int) -> str:
        return ""


class NotRecorded(Missing):
    """A recording that stands in for a server has no answer to a message."""


class Tap(Protocol):
    """Receives both sides of a connection, in the order that things happen."""

    def sent(self, exchange: Exchange) -> None: ...

    def opened(self, opening: Exchange, session: Session) -> None:
        """Receive the exchange that settled the revision."""

    def received(self, frame: Frame) -> None:
        """A request or a notification of the server's, once it has been routed."""

    def answered(self, answer: JsonObject) -> None:
        """The client's response to a request of the server's."""

    def ended(self, exchange: Exchange) -> None: ...

    def closed(self, how: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Interception:
    """How a server's connections are recorded or replayed. By default they are neither."""

    #: For recording: these receive all traffic, and each finding of the passive rules.
    tap: Tap | None = None
    on_finding: Callable[[Finding], None] = lambda _: None
    #: For replaying: makes a wire that answers in the server's place.
    replay_wire: Callable[[], Wire] | None = None
    #: For replaying: returns what the passive rules found in an exchange when it was recorded.
    recorded_findings: Callable[[Exchange], Iterable[Finding]] = lambda _: ()


LIVE = Interception()


@contextmanager
def presenting(headers: Mapping[str, str | None] | None) -> Iterator[None]:
    """Let a probe send other credentials than the user's, through any connection and with all else unchanged.

    These headers replace the server's own, and None removes one. No token is added or renewed.
    """
    before = PRESENTED.set(headers)
    try:
        yield
    finally:
        PRESENTED.reset(before)
