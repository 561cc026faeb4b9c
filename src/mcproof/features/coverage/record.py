"""The committed coverage record: its figures, its floors, and an outline of the calls of each test.

The outline is read from the suite alone, and the record holds for as long as the outline is unchanged. An outline names
only coverage entries, so that one machine's paths and tokens never get into it.
"""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from mcproof.engine.options import RunOptions
from mcproof.engine.plan import Action, Step, Suite, Test, flattened
from mcproof.engine.suite_run import SuiteRun
from mcproof.features.coverage.collector import shows, uri_pattern
from mcproof.model.coverage import Coverage, Standing, Subject, Use
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json, write_atomically
from mcproof.model.values import as_object

#: The three percentages that can have a floor, with their labels.
FIGURES = {"covered": "covered", "failures": "failure paths checked", "arguments": "argument variants tried"}
#: A listed resource, or a prompt with no arguments, cannot be requested wrongly.
_CAN_FAIL = ("tool", "action")

_CALLS = (Action.TOOL, Action.ACTION, Action.RESOURCE, Action.PROMPT, Action.METHOD)

FORMAT = 1
NAME = "coverage-record.json"


def testable_uses(coverage: Coverage) -> Iterator[tuple[Subject, str, Use]]:
    for subject, entry in sorted(coverage.entries.items()):
        if entry.standing is not Standing.UNTESTABLE:
            yield from ((subject, surface, use) for surface, use in entry.surfaces.items())


def lacks_a_failure(subject: Subject, use: Use) -> bool:
    return subject.kind in _CAN_FAIL and not use.refused


def counts_of(coverage: Coverage) -> dict[str, tuple[int, int]]:
    """Return each figure's part and whole, leaving out excused entries."""
    standings = [entry.standing for entry in coverage.entries.values() if entry.standing is not Standing.UNTESTABLE]
    uses = list(testable_uses(coverage))
    met = {
        "covered": [standing is Standing.COVERED for standing in standings],
        "failures": [bool(use.refused) for subject, _, use in uses if subject.kind in _CAN_FAIL],
        "arguments": [tried for _, _, use in uses for tried in use.variants.values()],
    }
    return {figure: (sum(each), len(each)) for figure, each in met.items()}


def percent(part: int, whole: int) -> float:
    """Return the percentage rounded down, so that a figure always meets a floor that was made from it."""
    return math.floor(1000 * part / whole) / 10 if whole else 100.0


def ids_of(suites: Sequence[Suite]) -> Iterator[tuple[str, Test]]:
    """Yield each test with its id as reports show it, with secrets masked."""
    for suite in suites:
        mask = SuiteRun(suite, RunOptions()).mask_name
        yield from ((mask(test.id), test) for test in suite.tests)


def outline_of(suites: Sequence[Suite], coverage: Coverage) -> dict[str, list[str]]:
    """Describe each test's calls. Skipped tests and clean-up steps are left out, as they are from coverage."""
    lines: dict[str, dict[str, set[str]]] = {}
    for id, test in ids_of(suites):
        surface = test.cell.surface.name if test.cell and test.cell.surface else ""
        for step in () if test.skip else flattened(test.steps):
            if step.action in _CALLS or step.blocks:
                lines.setdefault(id, {}).setdefault(_outline_line(step, coverage), set()).add(surface)
    return {
        id: sorted(line + "".join(f" @{name}" for name in sorted(on - {""})) for line, on in calls.items())
        for id, calls in lines.items()
    }


def _outline_line(step: Step, coverage: Coverage) -> str:
    name = _entry_name(step, coverage)
    entry = coverage.entries.get(Subject(step.server, step.action.value, name))
    variants = {variant for use in entry.surfaces.values() for variant in use.variants} if entry else set()
    details = [variant for variant in sorted(variants) if shows(step.args or {}, variant)]
    details += [block.technique.key for block in step.blocks]
    if any(a.target.root in ("error", "outcome") or "isError" in a.target.path for a in step.expect):
        details.append("outcome asserted")
    call = f"{step.action.value} {name}".strip() if step.action in _CALLS else "calls"
    return f"{call} ({', '.join(details)})" if details else call


def _entry_name(step: Step, coverage: Coverage) -> str:
    if not isinstance(step.subject, str):
        return ""
    if step.action is not Action.RESOURCE or Subject(step.server, "resource", step.subject) in coverage.entries:
        return step.subject
    templates = (subject.name for subject in coverage.entries if subject[:2] == (step.server, "resource"))
    return min((name for name in templates if uri_pattern(name).fullmatch(step.subject)), default="")


class CoverageRecord(NamedTuple):
    coverage: Coverage
    floors: dict[str, float]
    #: The outline of each test, by its id.
    tests: dict[str, list[str]]


def read_record(path: Path) -> CoverageRecord:
    """Read and validate a record. Raises UsageError."""
    document = as_object(read_json(path))
    if document.get("format") != FORMAT or not {"entries", "tests"} <= document.keys():
        raise UsageError(f"{path}: not a coverage record of format {FORMAT}")
    try:
        floors = msgspec.convert(document.get("floors", {}), dict[str, float])
        if not floors.keys() <= FIGURES.keys() or not all(0 <= floor <= 100 for floor in floors.values()):
            raise ValueError(f"its floors are not percentages for {', '.join(FIGURES)}")
        tests = msgspec.convert(document["tests"], dict[str, list[str]])
        return CoverageRecord(Coverage.from_json(document["entries"]), floors, tests)
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path}: the record is damaged: {error}") from None


def write_record(path: Path, record: CoverageRecord) -> None:
    """Write the record atomically. Raises UsageError."""
    document = {
        "format": FORMAT,
        "floors": dict(sorted(record.floors.items())),
        "entries": record.coverage.as_json(),
        "tests": dict(sorted(record.tests.items())),
    }
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n", read_record)
