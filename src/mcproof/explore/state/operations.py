"""What the state checks work with: a server's operations, planned calls of them, called steps, and sample files."""

import base64
import re
import shutil
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from mcproof.client.client import ProtocolClient
from mcproof.heuristics.tools import Verb, kind_of, verb_of
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import RESOURCES, TEMPLATES, Tool
from mcproof.model.values import JsonObject, as_text

_MOST_RESOURCES = 5
_VARIABLE = re.compile(r"\{(\w+)\}")
#: Asking a server for one of these could make it fetch the address.
ON_THE_WEB = re.compile(r"(?:https?|s?ftps?|wss?|ssh|git|smb|s3|gs):", re.IGNORECASE)
#: Characters of two, three and four bytes, which no Unicode normal form takes apart.
WIDE = "ßж世界🙂"
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@dataclass(frozen=True, eq=False)
class Operation:
    """A tool, or the reading of a resource, whose arguments are the variables of its URI."""

    tool: Tool
    method: str = "tools/call"
    #: By the call policy, which does not go by names.
    may_write: bool = False
    #: It may get any number of calls.
    is_free: bool = True

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def is_tool(self) -> bool:
        return self.method == "tools/call"

    @cached_property
    def description(self) -> str:
        return as_text(self.tool.definition.get("description"))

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


def operations_of(client: ProtocolClient) -> list[Operation]:
    call_policy = client.call_policy
    operations = [
        Operation(tool, may_write=call_policy.access(tool).writes, is_free=call_policy.access(tool).sweep)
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
    return operations


class Style(Flag):
    """Ways to fill in arguments, tried in turn until a tool accepts one."""

    PLAIN = 0
    #: Optional text is given too, and a reader is asked for all that it has.
    FULL = auto()
    #: Every optional parameter that takes any text is given some.
    EVERY = auto()
    #: A parameter such as `fileName` gets a name, and no folder.
    BARE = auto()
    #: A tool that creates is not given the optional ids, such as that of a parent.
    LEAN = auto()


class Text(NamedTuple):
    """A text to write to one parameter, in place of a plain mark."""

    parameter: str
    #: Written between two marks.
    middle: str


@dataclass(frozen=True, eq=False)
class PlannedCall:
    """A call that can be made again: its arguments come from the calls of its parents, or else are fresh."""

    operation: Operation
    parents: tuple["PlannedCall", ...] = ()
    style: Style = Style.FULL
    #: How a new path ends, as in `.xlsx`.
    suffix: str = ""
    #: With a seed, optional and plain arguments are drawn at random.
    seed: int | None = None
    text: Text | None = None
    #: Arguments to add as they are.
    extra: JsonObject = field(default_factory=dict)
    #: The step whose exact arguments this one sends again.
    repeats: "PlannedCall | None" = None

    def sibling(self) -> "PlannedCall":
        """Return a copy with the same parents, which will get fresh values."""
        return replace(self)

    def afresh(self) -> "PlannedCall":
        """Return a copy whose parents are copies too."""
        return replace(self, parents=tuple(parent.afresh() for parent in self.parents))

    def repeated(self) -> "PlannedCall":
        return replace(self, repeats=self)

    def lineage(self) -> list["PlannedCall"]:
        """Return the steps that this one needs, in order, and then itself."""
        earlier = (*self.parents, *([self.repeats] if self.repeats else []))
        return list(dict.fromkeys([*(step for parent in earlier for step in parent.lineage()), self]))


def wide_lines(count: int) -> str:
    """Return text of multi-byte characters, one of which a reader that decodes block by block will split."""
    return "\n".join(f"{number} {WIDE * 12}" for number in range(count))


class Samples:
    """Sample files for path parameters, in a folder of our own inside the scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._is_made = False

    def lay_out(self) -> list[Path]:
        """Write a file of each kind, and return their paths and the folder's. Raises OSError."""
        files = {
            "plain.txt": b"The first line.\nThe second line.\n",
            "long.txt": wide_lines(500).encode(),
            "binary.png": base64.b64decode(_PNG),
            "empty.txt": b"",
        }
        paths = [self.write(name, data) for name, data in files.items()]
        (self.folder / "folder").mkdir()
        self.write("folder/inner.json", b'{"inner": true}\n')
        return [*paths, self.folder]

    def write(self, name: str, data: bytes) -> Path:
        if not self._is_made:
            self.folder.mkdir()
            self._is_made = True
        # A server may have left a link here, which must not be followed.
        with (self.folder / name).open("xb") as file:
            file.write(data)
        return self.folder / name

    def remove(self) -> None:
        if self._is_made:
            shutil.rmtree(self.folder, ignore_errors=True)
