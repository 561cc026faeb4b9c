"""The short YAML files in which users list names, each with a reason or with other names."""

from pathlib import Path
from typing import Any, NamedTuple

from mcproof.config.forms import Form, ListOf, MapOf, Then, member, read_literal_file
from mcproof.config.scalars import TEXT, Scalar
from mcproof.config.variables import Scope
from mcproof.config.yaml import Map
from mcproof.model.source import BadFiles, Place, Problem
from mcproof.model.values import Json

REASON = Scalar(
    "a reason, in words",
    {"type": "string"},
    lambda value: value.strip() if isinstance(value, str) and value.strip() else None,
    literal=True,
)


NAME_LIST = ListOf(
    Then(Scalar("a name", {}, TEXT.convert, literal=True), lambda name, _: _one_line(name)),
    or_one=True,
    may_be_empty=False,
)


class ListEntry(NamedTuple):
    value: Any
    #: The place of the entry's name.
    place: Place


class _Entries(MapOf):
    def __init__(self, item: Form, shape: str) -> None:
        super().__init__(item)
        self.wanted = f"lines of the form `{shape}`"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, Map):
            raise BadFiles([Problem(place, f"expected {self.wanted}")])
        return {_one_line(key): ListEntry(member(self.item, value, key, scope), value.key_place(key)) for key in value}


def read_list(path: Path | None, item: Form, shape: str) -> dict[str, ListEntry]:
    """Read a mapping of names to `item`, if there is a path. Errors show `shape` as an example. Raises UsageError."""
    form: Any = _Entries(item, shape)
    return {} if path is None else read_literal_file(path, form)


def read_reasons(path: Path | None) -> dict[str, ListEntry]:
    """Read a file of names, each with a reason. Raises UsageError."""
    return read_list(path, REASON, "NAME: the reason")


def read_mapping(path: Path | None) -> dict[str, ListEntry]:
    """Read a file of operations, each with a list of tool names. Raises UsageError."""
    return read_list(path, NAME_LIST, "OPERATION: TOOL")


def _one_line(text: str) -> str:
    return " ".join(text.split())
