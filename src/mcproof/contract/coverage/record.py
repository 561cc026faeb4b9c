"""The coverage record: a complete run's ledger, its floors, and an outline of the tests that made it."""

import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from mcproof.contract.coverage.figures import FIGURES
from mcproof.model.coverage import Coverage
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, write_atomically
from mcproof.model.values import as_object

FORMAT = 1
NAME = "coverage-record.json"


class Record(NamedTuple):
    coverage: Coverage
    floors: dict[str, float]
    #: What each test calls, by its id.
    tests: dict[str, list[str]]


def read_record(path: Path) -> Record:
    """Raises UsageError."""
    document = as_object(read_json(path))
    if document.get("format") != FORMAT or not {"entries", "tests"} <= document.keys():
        raise UsageError(f"{path}: not a coverage record of format {FORMAT}")
    try:
        floors = msgspec.convert(document.get("floors", {}), dict[str, float])
        if not floors.keys() <= FIGURES.keys() or not all(0 <= floor <= 100 for floor in floors.values()):
            raise ValueError(f"its floors are not percentages for {', '.join(FIGURES)}")
        tests = msgspec.convert(document["tests"], dict[str, list[str]])
        return Record(Coverage.from_json(document["entries"]), floors, tests)
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path}: the record is damaged: {error}") from None


def write_record(path: Path, record: Record) -> None:
    """Raises UsageError."""
    document = {
        "format": FORMAT,
        "floors": dict(sorted(record.floors.items())),
        "entries": record.coverage.as_json(),
        "tests": dict(sorted(record.tests.items())),
    }
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n", read_record)
