"""The plan of a transcript test, and the interface of its subject.

The plan's parts are not dicts, so that a run leaves their templates for each message to fill.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from mcproof.expect.assertions import Capture
from mcproof.expect.targets import Target
from mcproof.model.exchange import Exchange
from mcproof.model.paths import JsonPath
from mcproof.model.values import Json, JsonObject, as_text

CODE = "expected_error_code"
FINAL_STATE = "expected_final_state"
#: The members that may hold a message's kind, unless the suite names another.
KIND_KEYS = ("message_type", "type", "kind")


class Message(NamedTuple):
    #: Counts from 1.
    number: int
    #: The message without its expectations, which no subject may see.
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
    #: The fixture without its messages and expectations.
    header: JsonObject
    messages: tuple[Message, ...]
    #: The `expected_...` members.
    expected: JsonObject


class MappedCall(NamedTuple):
    written: JsonObject
    capture: Mapping[str, Capture]


class ServerMapping(NamedTuple):
    """The calls that make an MCP server the subject."""

    start: tuple[MappedCall, ...]
    #: By the kind of message, or `*` for any other.
    messages: Mapping[str, MappedCall]
    by: JsonPath | None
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
    subject: ServerMapping | Adapter
    accepted_only: bool
    redeliver: bool
    require_codes: bool
    #: Where in the state each expectation is, if not under its own name. None leaves it unchecked.
    compare: Mapping[str, JsonPath | None]
    ignore: tuple[JsonPath, ...]

    @property
    def messages(self) -> list[Message]:
        return [message for message in self.fixture.messages if message.accepted or not self.accepted_only]


class SubjectError(Exception):
    """The subject broke, or has no mapping for the fixture. The test fails."""


class Answer(NamedTuple):
    accepted: bool
    #: The refusal's error code, where its place is known.
    code: str | None = None
    #: How the subject refused, in words for a report.
    how: str = ""
    #: Where the code's place is unknown: the whole refusal, in which the code may be any word.
    text: str = ""

    def has_code(self, code: str) -> bool:
        return code == self.code or re.search(rf"(?<!\w){re.escape(code)}(?!\w)", self.text) is not None


class TranscriptSubject(Protocol):
    """The receiver of a fixture's messages. Each method may raise SubjectError."""

    #: The calls that reproduce the latest answer.
    exchanges: list[Exchange]

    async def begin(self, header: JsonObject) -> None: ...

    async def deliver(self, message: Message) -> Answer: ...

    async def state(self, *, final: bool) -> Json:
        """Return the subject's state. Unless the read is `final`, a missing state reads as null."""
