"""What a transcript test is asked to do, and what it needs of its subject."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from mcproof.expect.assertions import Capture
from mcproof.expect.targets import Target
from mcproof.model.exchange import Exchange
from mcproof.model.paths import JsonPath as ValuePath
from mcproof.model.values import Json, JsonObject, as_text

# What a replay is asked to do. These are no dicts, so that a run leaves their Templates for each message to fill.


CODE = "expected_error_code"
FINAL_STATE = "expected_final_state"
#: Where a message says what kind it is, unless the suite names another place.
KIND_KEYS = ("message_type", "type", "kind")


class Message(NamedTuple):
    #: It counts from 1.
    number: int
    #: All but what is expected of it, which no subject may see.
    body: JsonObject
    accepted: bool
    code: str | None

    @property
    def kind(self) -> str:
        return next((kind for key in KIND_KEYS if (kind := as_text(self.body.get(key)))), "")

    def __str__(self) -> str:
        sender = as_text(self.body.get("sender"))
        about = " ".join(filter(None, (self.kind, sender and f"from {sender}")))
        return f"message {self.number} ({about})" if about else f"message {self.number}"


class Fixture(NamedTuple):
    file: Path
    name: str
    #: All but its messages and its expectations.
    header: JsonObject
    messages: tuple[Message, ...]
    #: Its `expected_...` members.
    expected: JsonObject


class MappedCall(NamedTuple):
    written: JsonObject
    capture: Mapping[str, Capture]


class Mapped(NamedTuple):
    """How an MCP server is the subject."""

    start: tuple[MappedCall, ...]
    #: By the kind of message, or `*` for any other.
    messages: Mapping[str, MappedCall]
    by: ValuePath | None
    #: The identity of each sender. If it is empty, all are the test's own.
    senders: Mapping[str, str]
    error_code: Target | None
    state: MappedCall
    state_at: Target | None


class Adapter(NamedTuple):
    file: Path
    python: str
    timeout: float
    #: Each fixture gets a process of its own.
    fresh: bool


@dataclass(frozen=True, kw_only=True)
class TranscriptPlan:
    fixture: Fixture
    subject: Mapped | Adapter
    accepted_only: bool
    redeliver: bool
    require_codes: bool
    #: Where in the state each expectation is, if not under its own name. None leaves it unchecked.
    compare: Mapping[str, ValuePath | None]
    ignore: tuple[ValuePath, ...]

    @property
    def messages(self) -> list[Message]:
        return [message for message in self.fixture.messages if message.accepted or not self.accepted_only]


# What a replay needs of its subject.


class Derailed(Exception):
    """The subject broke, or has no way to take the fixture. The test fails."""


class Answer(NamedTuple):
    accepted: bool
    #: The refusal's error code, where its place is known.
    code: str | None = None
    #: How it refused, for a message.
    how: str = ""
    #: Or else all that it said, in which the code may be any word.
    said: str = ""

    def carries(self, code: str) -> bool:
        return code == self.code or re.search(rf"(?<!\w){re.escape(code)}(?!\w)", self.said) is not None


class TranscriptSubject(Protocol):
    """Each method may raise Derailed."""

    #: The calls so far that it takes to see the latest answer again.
    exchanges: list[Exchange]

    async def begin(self, header: JsonObject) -> None: ...

    async def deliver(self, message: Message) -> Answer: ...

    async def state(self, *, final: bool) -> Json:
        """Before the `final` one, there may be no state yet, which reads as null."""
