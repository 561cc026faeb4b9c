"""The messages between mcproof and a server: the evidence that every rule judges."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from msgspec import Struct

from mcproof.model import clock
from mcproof.model.catalog import Tool
from mcproof.model.protocol import is_modern
from mcproof.model.server import Transport
from mcproof.model.upstream import Effects
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text

_SUBJECT_KEYS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


class Phase(Enum):
    START = auto()
    #: The `server/discover` that detects the protocol generation. Silence or an error is a fair answer to it.
    ERA = auto()
    PROBE = auto()
    #: A request known to work, sent to see whether the server still serves.
    LIVENESS = auto()
    TEST = auto()
    CLEAN_UP = auto()


@dataclass(frozen=True, slots=True)
class Intent:
    """Why a message is sent."""

    #: What is unusual about the message, as a noun phrase. It becomes the `cause` of any finding.
    label: str = ""
    #: We break the protocol here, so a broken MUST in return is only a warning.
    violates_protocol: bool = False
    #: Real hosts break it in this way too, so a server that dies of it fails.
    sent_by_hosts: bool = False
    #: The server may be unable to read the id, and so may answer without one.
    unreadable: bool = False
    #: The user named this call, so the call policy does not apply.
    consent: bool = False
    #: What to do about a crash, a hang or a wrong id that the message causes.
    fix: str | None = None
    phase: Phase = Phase.PROBE
    test: str | None = None
    #: The tool, resource or prompt that it names is made up, and so no finding's subject.
    made_up: bool = False
    #: We send fast on purpose, so a run of "busy" replies is no reason to give up. Each pause is still kept.
    pressing: bool = False
    #: The outcome depends on when the request arrives, so mcproof does no slow work while it is in flight.
    timed: bool = False
    #: The message is a tool's first call, with the plainest valid arguments.
    plain_call: bool = False
    #: No value in it came from the server, so on another process it cannot name something that is not ours.
    self_contained: bool = False


class Outcome(Enum):
    PENDING = auto()
    ANSWERED = auto()
    #: We stopped waiting by choice: it was a notification, was cancelled, or is owed no answer.
    UNAWAITED = auto()
    TIMED_OUT = auto()
    #: The request outlasted every timeout, but kept reporting progress.
    STILL_WORKING = auto()
    #: The HTTP response ended, with any status, and held no answer.
    NO_ANSWER = auto()
    #: The HTTP connection broke, or could not be made.
    DROPPED = auto()
    #: The process, or the stream that carries every answer, ended.
    CLOSED = auto()


@dataclass(slots=True)
class Stream:
    """How the event stream that answers a POST went. It may go on after its exchange has ended."""

    #: The id of its first event, if that had no data.
    priming_id: str | None = None
    #: Its connection ended ahead of the response, and we asked for the rest.
    resumed: bool = False
    #: The server said how long to wait before that.
    retry: bool = False
    #: A connection broke, which the server need not have meant.
    cut: bool = False
    #: The server ended it.
    ended: bool = False
    #: We closed the stream before its time to end had passed.
    abandoned: bool = False


@dataclass(slots=True)
class HttpReply:
    status: int
    #: Names are in lower case.
    headers: Mapping[str, str]
    #: Kept only where it is not a stream of messages.
    body: bytes = b""
    stream: Stream | None = None

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


@dataclass(frozen=True, slots=True)
class HttpChange:
    """How an HTTP request departs from the POST that the client would make.

    Its reply may be in another revision or another session, so only the probe that sent it judges it.
    """

    method: str
    #: Sent in place of ours and the user's. None leaves a header out.
    headers: Mapping[str, str | None]
    #: The names go out in the letter case given here, and not in the usual one.
    as_spelt: bool = False


@dataclass(slots=True, eq=False)
class Exchange:
    """One message that we sent, and all that came back for it."""

    #: The message. For raw bytes, the message that they resemble, which may be empty.
    request: JsonObject
    intent: Intent
    #: The bytes sent, where they are not simply `request` as JSON.
    raw: bytes | None = None
    #: Pause after this many bytes, so that the server reads the message in two parts.
    split_at: int = 0
    #: Earlier exchanges that it takes to reproduce this one.
    after: tuple["Exchange", ...] = ()
    outcome: Outcome = Outcome.PENDING
    reply: JsonObject | None = None
    #: A response that was probably meant for this, but has another id.
    misaddressed: JsonObject | None = None
    http: HttpReply | None = None
    #: The server's notifications and requests while this was in flight.
    messages: list[JsonObject] = field(default_factory=list)
    #: The latest progress reported.
    progress: float | None = None
    cancelled: bool = False
    stderr: str = ""
    #: Why the connection was lost, for DROPPED and CLOSED.
    trouble: str = ""
    #: It is certain that the server never read the request.
    unread: bool = False
    started: float = 0.0
    elapsed: float = 0.0
    #: The part of `elapsed` in which mcproof was stalled. The answer may have been waiting for any of it.
    stalled: float = 0.0
    #: `clock.stalled()` when it was sent.
    stalled_before: float = 0.0
    change: HttpChange | None = None
    #: None unless it is a call to a server that has a stand-in.
    effects: Effects | None = None
    #: The revision and the client's capabilities on its connection. Set when it is sent.
    revision: str = ""
    capabilities: JsonObject | None = None
    #: The headers that were sent in place of those that mirror its body. None stands for one that was left out.
    headers: Mapping[str, str | None] | None = None
    #: The messages that its process was sent, and its own position among them. None unless a client keeps them.
    history: tuple[list["Sent"], int] | None = None
    method: str = field(init=False)
    params: JsonObject = field(init=False)
    #: The tool, resource or prompt that the request names.
    target: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.method = as_text(self.request.get("method"))
        self.params = as_object(self.request.get("params"))
        name = self.params.get(_SUBJECT_KEYS.get(self.method, ""))
        self.target = name if isinstance(name, str) else None

    @property
    def age(self) -> float:
        """The time since it was sent, without mcproof's stalls."""
        return clock.now() - self.started + self.stalled_before

    @property
    def duration(self) -> float:
        """The time that is certainly the server's: `elapsed`, less mcproof's own stalls."""
        return self.elapsed - self.stalled

    @property
    def is_notification(self) -> bool:
        return "id" not in self.request and self.raw is None

    @property
    def subject(self) -> str | None:
        """The target, unless we made it up."""
        return None if self.intent.made_up else self.target

    @property
    def arguments(self) -> JsonObject:
        """The arguments of a tool or a prompt. Empty if they are not an object."""
        return as_object(self.params.get("arguments"))

    @property
    def description(self) -> str:
        return self.intent.label or self.method

    @property
    def result(self) -> JsonObject | None:
        result = self.reply.get("result") if self.reply else None
        return result if type(result) is dict else None

    @property
    def error(self) -> JsonObject | None:
        error = self.reply.get("error") if self.reply else None
        return None if error is None else error if isinstance(error, dict) else {"message": error}

    @property
    def code(self) -> int | None:
        code = (self.error or {}).get("code")
        return code if type(code) is int else None

    @property
    def http_refused(self) -> bool:
        return self.http is not None and self.http.status >= 300

    @property
    def is_error(self) -> bool:
        """Whether a tool reported its own failure."""
        result = self.result
        return result is not None and result.get("isError") is True

    @property
    def refused(self) -> bool:
        # Here and in `succeeded`, which most checks ask, the other properties are spelt out for speed.
        reply = self.reply or {}
        if reply.get("error") is not None or (self.http is not None and self.http.status >= 300):
            return True
        return type(result := reply.get("result")) is dict and result.get("isError") is True

    @property
    def needs_input(self) -> bool:
        return (self.result or {}).get("resultType") == "input_required"

    @property
    def succeeded(self) -> bool:
        result = self.reply.get("result") if self.reply else None
        return type(result) is dict and result.get("resultType") != "input_required" and not self.refused

    @property
    def texts(self) -> list[str]:
        """The text blocks of a tool's result."""
        blocks = as_list((self.result or {}).get("content"))
        return [block["text"] for block in blocks if type(block) is dict and type(block.get("text")) is str]

    @property
    def complaint(self) -> str:
        """The text of a refusal: from the JSON-RPC error, the HTTP body or the tool's result."""
        if (error := self.error) is not None:
            return as_text(error.get("message"))
        if self.http is not None and self.http_refused:
            return self.http.body.decode(errors="replace")
        return "\n".join(self.texts) if self.is_error else ""


class Sent(Struct, eq=False):
    """A message that can be sent again. It holds no reply, so that thousands can be kept."""

    message: Exchange
    #: The client that sent it.
    sender: object = None
    #: It was sent while an earlier request was unanswered.
    overlaps: bool = False
    refused: bool = False
    #: The step of a repro that it stands for, with that step's captures and assertions.
    step: JsonObject | None = None


class Flaw(Enum):
    """A defect in a frame's bytes."""

    NOT_JSON = auto()
    NOT_UTF8 = auto()
    #: `NaN` or `Infinity`.
    NOT_A_NUMBER = auto()
    SEVERAL_LINES = auto()
    #: Beyond our limits of size or depth, and so unread.
    TOO_LARGE = auto()


class Kind(Enum):
    RESPONSE = auto()
    REQUEST = auto()
    NOTIFICATION = auto()
    BATCH = auto()
    OTHER = auto()


class Match(Enum):
    """How a response's id, or a progress token, relates to the frame's exchange."""

    OWN = auto()
    #: The right value as another JSON type.
    RETYPED = auto()
    #: Its request already had an answer.
    AFTER_ANSWER = auto()
    #: It names nothing that we sent. The frame's exchange is then a guess.
    UNKNOWN = auto()
    #: It has no id, and follows a notification or something unreadable.
    ANONYMOUS = auto()


@dataclass(slots=True, eq=False)
class Frame:
    """One line, HTTP body or event from the server, unrepaired in `raw`."""

    raw: bytes
    #: As much as could be read in spite of the flaw, so that a flawed answer is not also a hang.
    value: Json = None
    flaw: Flaw | None = None
    kind: Kind = Kind.OTHER
    match: Match = Match.OWN
    exchange: Exchange | None = None
    #: False on a stream of its own, where its order against other frames means nothing.
    ordered: bool = True
    #: The POST or GET in whose response it came, which `exchange` need not be.
    carrier: Exchange | None = None
    event_id: str | None = None
    #: Several requests were in flight, so `exchange` is a guess.
    crowded: bool = False


@dataclass(frozen=True, slots=True)
class Death:
    """A server stopped serving."""

    #: How, as a verb phrase: "exited with status 1".
    how: str
    suspect: Exchange | None
    stderr: str = ""
    #: The server may have shut down on purpose, which it is allowed to do.
    orderly: bool = False
    #: Only our session was lost: the next client is still served.
    session_only: bool = False


@dataclass(slots=True, eq=False)
class Session:
    """The revision and capabilities that both sides agreed on one connection."""

    revision: str
    transport: Transport
    client_capabilities: JsonObject
    capabilities: JsonObject = field(default_factory=dict)
    server_info: JsonObject = field(default_factory=dict)
    instructions: str = ""
    #: The result of `initialize`, or of `server/discover`.
    opening: JsonObject = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    #: The name of each secret that the server was given, by its value.
    secrets: Mapping[str, str] = field(default_factory=dict)
    #: We have sent `notifications/initialized`.
    initialized: bool = False
    #: False where the server keeps nothing from one HTTP request to the next.
    has_state: bool = True
    #: What stateful rules remember of this connection, by rule id.
    memory: dict[str, Any] = field(default_factory=dict)
    #: The same, for what they remember from one connection to the next.
    lasting: dict[str, Any] = field(default_factory=dict)

    @property
    def modern(self) -> bool:
        return is_modern(self.revision)

    def offers(self, capability: str, feature: str | None = None) -> bool:
        declared = self.capabilities.get(capability)
        if feature is None:
            return declared is not None and declared is not False
        return as_object(declared).get(feature) is True

    def tool_of(self, exchange: Exchange) -> Tool | None:
        return self.tools.get(exchange.target or "") if exchange.method == "tools/call" else None


class Observer(Protocol):
    """Receives all traffic. The passive rules run behind this interface."""

    def frame(self, frame: Frame, session: Session) -> None: ...

    def exchange(self, exchange: Exchange, session: Session) -> None: ...

    def death(self, death: Death, session: Session) -> None: ...
