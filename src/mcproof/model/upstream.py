"""What a server sends to the APIs behind it, as a stub or the stand-in receives it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from urllib.parse import parse_qsl, unquote

from mcproof.model.paths import JsonPath, parsed
from mcproof.model.values import Json, JsonObject, as_object

#: Starts the line that the sandbox writes to stderr when it ends a server for using too much.
OVER_LIMIT = "mcproof: the sandbox ended the server for using more than"
#: Each text that the stand-in makes up holds this, so that it can be recognised in a tool's reply.
MARK = "standin"
_BODY_SHOWN = 2000
_FIXED_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
#: Where OpenAPI 3.2 puts a path's operations with any other method.
ADDITIONAL_OPERATIONS = "additionalOperations"


class Origin(Enum):
    """Where the answer to a request came from, which decides what a server can be blamed for."""

    #: The real API might never give this answer.
    MADE_UP = auto()
    #: A failure that any API may have.
    FAULT = auto()
    #: A variation that the API's description allows, of an answer that the tool could handle.
    DESCRIBED = auto()


class Variation(Enum):
    """Which of the replies that an API's description allows to give. The value completes "a reply with"."""

    FULL = "every field"
    NULLS = "null wherever its description allows it"
    REQUIRED = "only the fields that its description requires"


@dataclass(frozen=True, eq=False)
class Description:
    """An OpenAPI description, with the files that it refers to inside it."""

    document: JsonObject
    #: Returns `file:line` for a path into the document.
    locate: Callable[[JsonPath], str]


def operations_of(item: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """Yield the key of each operation of an OpenAPI path item, which is its method, with the mapping that holds it."""
    yield from ((key, item) for key in item if key.lower() in _FIXED_METHODS)
    others = as_object(item.get(ADDITIONAL_OPERATIONS))
    yield from ((key, others) for key in others)


@dataclass(eq=False)
class UpstreamRequest:
    method: str
    scheme: str
    #: With any port.
    host: str
    #: The path and the query, as they were sent.
    target: str
    #: Names are in lower case.
    headers: Mapping[str, str]
    body: str
    #: The route that answered: its `status` and `json`, or its `fault`.
    answer: JsonObject = field(default_factory=dict)
    origin: Origin = Origin.MADE_UP

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.target}"

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def segments(self) -> list[str]:
        """The parts of the path, in which an escaped `/` does not separate."""
        return [unquote(segment) for segment in self.target.partition("?")[0].split("/")[1:]]

    @cached_property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(self.target.partition("?")[2], keep_blank_values=True)

    @cached_property
    def json(self) -> Json:
        return None if (value := parsed(self.body)) is self.body else value

    def __str__(self) -> str:
        return f"{self.method} {self.url}"

    def as_evidence(self) -> JsonObject:
        """Describe the request for a report. Headers are left out, since any of them may be a credential."""
        body = self.json if self.json is not None and len(self.body) <= _BODY_SHOWN else self.body[:_BODY_SHOWN]
        answer = str(self.answer.get("fault") or self.answer.get("status", 200))
        return {"method": self.method, "url": self.url, "body": body or None, "answer": answer}


#: Chooses the route with which a request fails, or None to let it succeed.
Fault = Callable[[UpstreamRequest], JsonObject | None]


@dataclass(eq=False)
class Effects:
    """What a server with a stand-in did during one call, besides replying."""

    in_sandbox: bool
    #: The process had been given a made-up answer before, which it may have kept.
    follows_made_up: bool
    #: How the stand-in was set to answer.
    fault: Fault | None = None
    variation: Variation = Variation.FULL
    requests: list[UpstreamRequest] = field(default_factory=list)
    #: It tried a connection that the stand-in could not serve.
    was_denied: bool = False
    #: Known only for the first call of a tool in a sandbox.
    wrote_files: bool = False
