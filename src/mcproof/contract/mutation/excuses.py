"""The file of equivalent mutants: changes that a correct server might make too, each with its reason."""

import re
from pathlib import Path
from typing import NamedTuple

from mcproof.config.forms import Field, ListOf, Record, Then, read_literal_file
from mcproof.config.scalars import TEXT, Choice
from mcproof.contract.mutation.mutants import Change
from mcproof.model.source import Place
from mcproof.model.values import JsonObject

NAMES = ("equivalent.yml", "equivalent.yaml")


class Excuse(NamedTuple):
    place: Place
    path: str
    reason: str
    test: str = "*"
    change: str | None = None

    def is_for(self, test: str) -> bool:
        return _fits(self.test, test)

    def covers(self, test: str, path: str, change: Change) -> bool:
        return self.change in (None, change) and self.is_for(test) and _fits(self.path, path)


def _fits(glob: str, text: str) -> bool:
    """Only `*` is special, since paths have brackets."""
    first, *rest = map(re.escape, glob.split("*"))
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.fullmatch(f"{first}{middle}.*{rest[-1]}" if rest else first, text, re.DOTALL) is not None


def _excuse(found: JsonObject, place: Place) -> Excuse:
    if not found["reason"].strip():
        raise ValueError("`reason` must say why")
    return Excuse(place, **found)


_EXCUSE = Record(
    "an equivalent mutant",
    {
        "test": Field(TEXT, "The test's name, with `*` for any text. By default, every test."),
        "path": Field(TEXT, "The path that `mutate` shows, with `*` for any text.", required=True),
        "change": Field(Choice(*Change), "By default, every kind."),
        "reason": Field(TEXT, "Why no assertion should notice.", required=True),
    },
)
_FILE = Record(
    "a file of equivalent mutants",
    {"equivalent": Field(ListOf(Then(_EXCUSE, _excuse)), "The mutants to excuse.")},
    sections=True,
)


def read_excuses(path: Path) -> list[Excuse]:
    """Raises UsageError."""
    found = read_literal_file(path, _FILE)
    return list(found.get("equivalent", ()))
