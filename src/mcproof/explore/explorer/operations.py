"""What the explorer works with: a server's operations, and planned calls of them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias
from urllib.parse import quote

from mcproof.client.client import ProtocolClient
from mcproof.heuristics.tools import Verb, kind_of, verb_of
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import RESOURCES, TEMPLATES, Tool
from mcproof.model.paths import JsonPath
from mcproof.model.values import Json, JsonObject

_MOST_RESOURCES = 5
#: The operation asks for the values of a variable in a template. Its description is the variable's name.
COMPLETE = "completion/complete"
_VARIABLE = re.compile(r"\{(\w+)\}")
#: Asking a server for one of these could make it fetch the address.
ON_THE_WEB = re.compile(r"(?:https?|s?ftps?|wss?|ssh|git|smb|s3|gs):", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Operation:
    """A tool, or the reading of a resource, whose arguments are the variables of its URI."""

    tool: Tool
    method: str = "tools/call"
    #: By the call policy, which does not go by names.
    may_write: bool = False
    #: It may get any number of calls.
    is_free: bool = True
    #: The server is in a sandbox.
    takes_any_value: bool = False
    #: The user's values for its parameters.
    given: Mapping[str, Json] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def is_tool(self) -> bool:
        return self.method == "tools/call"

    @cached_property
    def description(self) -> str:
        return self.tool.description

    @cached_property
    def verb(self) -> Verb:
        if not self.may_write:
            return Verb.READ
        verb = verb_of(self.name, self.description)
        says_it_writes = self.tool.hint("readOnlyHint") is False or self.tool.hint("destructiveHint") is True
        return Verb.UNKNOWN if verb is Verb.READ and says_it_writes else verb

    @cached_property
    def kind(self) -> tuple[str, ...]:
        if self.is_tool:
            return kind_of(self.name, is_a_tool=True)
        return () if self.name.startswith("{") else words_of(self.name.partition("{")[0])[-1:]

    def params(self, arguments: JsonObject, safe: str = "") -> JsonObject | None:
        if self.is_tool:
            return {"name": self.name, "arguments": arguments}
        if self.method == "resources/list":
            return None
        if self.method == COMPLETE:
            argument = {"name": self.description, "value": ""}
            return {"ref": {"type": "ref/resource", "uri": self.name}, "argument": argument}
        if self is RETURNED_URI:
            return arguments
        return {"uri": _VARIABLE.sub(lambda found: quote(str(arguments[found[1]]), safe=safe), self.name)}


def _resource(uri: str) -> Operation:
    variables = _VARIABLE.findall(uri)
    schema = {"properties": {name: {"type": "string"} for name in variables}, "required": variables}
    return Operation(Tool(uri, {"inputSchema": schema}), "resources/read")


RETURNED_URI = _resource("{uri}")
#: Not a request: we write a file in the scratch folder ourselves.
SAMPLE_FILE = Operation(Tool("a sample file", {}), "", may_write=True)


def operation_for(client: ProtocolClient, tool: Tool) -> Operation:
    access, given = client.call_policy.access(tool), client.call_policy.given_to(tool)
    return Operation(tool, "tools/call", access.writes, access.sweep, access.takes_any_value, given)


def operations_of(client: ProtocolClient) -> list[Operation]:
    call_policy = client.call_policy
    operations = [
        operation_for(client, tool)
        for tool in client.session.tools.values()
        if call_policy.can_spare(tool, 1, own_values=True) and not call_policy.uses_the_stand_in(tool)
    ]
    if RESOURCES in client.walks and client.walks[RESOURCES].pages[0].succeeded:
        listed = [uri for uri in client.catalog.named(RESOURCES) if "{" not in uri]
        simple = [
            uri for uri in client.catalog.named(TEMPLATES) if "{" not in _VARIABLE.sub("", uri) and uri[:1] != "{"
        ]
        for uris in (listed, simple):
            operations += [_resource(uri) for uri in uris if not ON_THE_WEB.match(uri)][:_MOST_RESOURCES]
        operations += [RETURNED_URI, Operation(Tool("resources/list", {}), "resources/list")]
        for uri in simple[:_MOST_RESOURCES] if client.session.offers("completions") else ():
            operations += [Operation(Tool(uri, {"description": name}), COMPLETE) for name in _VARIABLE.findall(uri)]
    return operations


class Style(Flag):
    """Ways to fill in arguments."""

    PLAIN = 0
    #: Optional text is given too, and a reader is asked for all that it has.
    FULL = auto()
    #: Every optional parameter that takes any text is given some.
    EVERY = auto()
    #: A path is relative to the scratch folder.
    RELATIVE = auto()
    #: A tool that creates is not given the optional ids, such as that of a parent.
    LEAN = auto()


class Text(NamedTuple):
    """A text to write to one parameter, in place of a plain mark."""

    parameter: str
    #: Written between two marks.
    middle: str
    #: Write it with no marks around it.
    is_bare: bool = False


@dataclass(frozen=True)
class Made:
    """The value that would be made for a place if it were required."""

    #: Make an unused path with this ending, even if a known one fits.
    suffix: str = ""


@dataclass(frozen=True)
class Fresh:
    """A value that no call has had: a new mark, or an id that names nothing."""


@dataclass(frozen=True)
class Fed:
    """A value of an earlier call, whatever its name."""

    #: 0 is the one that fits best.
    rank: int


#: `Made`, `Fresh`, `Fed`, ABSENT, or a value, in whose text the placeholders of `heuristics.languages` are filled in.
Choice: TypeAlias = Json


@dataclass(frozen=True, eq=False)
class PlannedCall:
    """A call that can be made again: its arguments come from the calls of its parents, or else are fresh."""

    operation: Operation
    parents: tuple["PlannedCall", ...] = ()
    style: Style = Style.FULL
    #: How a new path ends, as in `.xlsx`. For a sample file, its kind.
    suffix: str = ""
    #: What the search has learnt: values to put in these places, in order, where that is harmless.
    choices: tuple[tuple[JsonPath, Choice], ...] = ()
    #: Take known values from this item of a listing, and not from the first that fits.
    item: int = 0
    #: With a seed, optional and plain arguments are drawn at random.
    seed: int | None = None
    text: Text | None = None
    #: Arguments to add as they are.
    extra: JsonObject = field(default_factory=dict)
    #: A value that the schema forbids, or ABSENT, with its place.
    mistake: tuple[JsonPath, Json] | None = None
    #: The steps that depend on it are made even if it is refused.
    may_fail: bool = False
    #: The step whose exact arguments this one sends again.
    repeats: "PlannedCall | None" = None

    def sibling(self) -> "PlannedCall":
        """Return a copy with the same parents, which will get fresh values."""
        return replace(self)

    def afresh(self, change: Callable[["PlannedCall"], "PlannedCall"] = lambda step: step) -> "PlannedCall":
        """Return a copy whose ancestors are copies too, each with the change made to it."""
        copies: dict[PlannedCall, PlannedCall] = {}
        for step in self.lineage():
            copy = replace(step, parents=tuple(copies[parent] for parent in step.parents))
            copies[step] = copy if step is self else change(copy)
        return copies[self]

    def choosing(self, *choices: tuple[JsonPath, Choice]) -> "PlannedCall":
        return replace(self, choices=(*self.choices, *choices))

    def repeated(self) -> "PlannedCall":
        return replace(self, repeats=self)

    def lineage(self) -> list["PlannedCall"]:
        """Return the steps that this one needs, in order, and then itself."""
        earlier = (*self.parents, *([self.repeats] if self.repeats else []))
        return list(dict.fromkeys([*(step for parent in earlier for step in parent.lineage()), self]))
