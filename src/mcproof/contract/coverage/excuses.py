"""The `untested` file: what cannot be tested, each with its reason."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcproof.config.forms import Field, MapOf, Record, Then, read_literal_file
from mcproof.config.scalars import Scalar
from mcproof.model.coverage import Coverage, Standing
from mcproof.model.source import Place
from mcproof.model.words import did_you_mean

NAMES = ("untested.yml", "untested.yaml")

_REASON = Scalar(
    "a reason, in words",
    {"type": "string"},
    lambda value: value.strip() if isinstance(value, str) and value.strip() else None,
    literal=True,
)
_FILE = Record(
    "an `untested` file",
    {
        f"{kind}s": Field(MapOf(Then(_REASON, lambda reason, place: (reason, place))), "Reasons, by name.")
        for kind in ("tool", "action", "resource", "prompt")
    },
    sections=True,
)


class Excuse(NamedTuple):
    kind: str
    name: str
    reason: str
    place: Place


def read_excuses(path: Path) -> list[Excuse]:
    """Raises UsageError."""
    found = read_literal_file(path, _FILE)
    return [Excuse(key.removesuffix("s"), name, *said) for key, names in found.items() for name, said in names.items()]


def apply_excuses(excuses: list[Excuse], coverage: Coverage) -> Iterator[tuple[Excuse, str]]:
    """Mark the entries, and yield each excuse that is stale, with why."""
    for entry in coverage.entries.values():
        entry.excuse = None
    for excuse in excuses:
        kin = [(subject.name, entry) for subject, entry in coverage.entries.items() if subject.kind == excuse.kind]
        named = [entry for name, entry in kin if name == excuse.name]
        uncovered = [entry for entry in named if entry.standing is not Standing.COVERED]
        for entry in uncovered:
            entry.excuse = excuse.reason
        if not named:
            yield excuse, f"no server lists it.{did_you_mean(excuse.name, [name for name, _ in kin])}"
        elif not uncovered:
            yield excuse, "it is covered now"
