"""Writes and reads the JSON report.

Within a `format`, members may be added but not removed or changed. Reading ignores those that it does not know.
"""

import json
import math
from dataclasses import asdict, fields
from pathlib import Path

import msgspec

from mcproof.display.terminal import View
from mcproof.heuristics.exceptions import exception_behind
from mcproof.heuristics.own_code import OwnCode
from mcproof.model.coverage import Coverage
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json
from mcproof.model.results import (
    Failure,
    LineCoverage,
    Report,
    Result,
    ServerException,
    ServerSummary,
    checked_minimum,
    parse_shard,
)
from mcproof.model.text import clip, compact
from mcproof.model.values import MAX_STORED_DEPTH, Json, JsonObject, as_object, is_number

FORMAT = 1


def _as_object(item: Failure | Result | ServerException | ServerSummary) -> JsonObject:
    return {field.name: getattr(item, field.name) for field in fields(item)}


def render(report: Report, view: View) -> str:
    lines = report.line_coverage
    document = {
        "format": FORMAT,
        "seed": report.seed,
        "incomplete": report.incomplete(strict=view.strict) or None,
        "servers": [_as_object(server) for server in report.servers],
        "results": [
            _as_object(result)
            | {"failures": list(map(_as_object, result.failures))}
            | {"exception": result.exception and _as_object(result.exception)}
            for result in report.results
        ],
        "summary": report.summary,
        "suites": report.suites,
        "redirected_by": report.redirected_by,
        "remarks": report.remarks,
        "interrupted": report.interrupted,
        "seconds": round(report.seconds, 3),
        "command": report.command,
        "min_succeeded": report.min_succeeded,
        "untested": report.untested,
        "is_audit": report.is_audit,
        "shard": None if report.shard is None else report.shard._asdict(),
        "coverage": None if report.coverage is None else report.coverage.as_json(),
        "line_coverage": lines and {"reached": lines.reached, "total": lines.total, **asdict(lines)},
    }
    return "{\n" + ",\n".join(f'  "{name}": {_laid_out(value)}' for name, value in document.items()) + "\n}\n"


def _laid_out(value: Json) -> str:
    """Give each result or server one line, which is smaller than indented JSON and can be searched with grep."""
    if not value or not isinstance(value, list):
        return json.dumps(value)
    return "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"


class _Document(msgspec.Struct, kw_only=True):
    seed: int
    servers: list[ServerSummary]
    results: list[Result]
    summary: dict[str, int]
    suites: list[str] = []
    redirected_by: list[str] = []
    is_audit: bool = False
    command: str = ""
    min_succeeded: str | None = None
    untested: str = ""
    remarks: list[str] = []
    seconds: float = 0.0
    interrupted: bool = False
    shard: dict[str, int] | None = None
    coverage: list[JsonObject] | None = None
    line_coverage: LineCoverage | None = None


class _Sweep(msgspec.Struct):
    cases: int
    succeeded: int
    cut_short: str | None


def read_report(path: Path) -> Report:
    """Raises UsageError."""
    document = as_object(read_json(path, MAX_STORED_DEPTH, "a report to read"))
    if not {"format", "results"} <= document.keys():
        raise UsageError(f"{path}: not a JSON report of mcproof. Write one with --reporter json=FILE.")
    if document["format"] != FORMAT:
        raise UsageError(f"{path}: this mcproof reads format {FORMAT}, not {clip(compact(document['format']), 40)}")
    try:
        report = _report(msgspec.convert(document, _Document))
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{path}: the report is damaged: {error}") from None
    for result, stored in zip(report.results, document["results"], strict=True):
        if "exception" not in stored and (result.stderr or result.reply):
            result.exception = exception_behind(result, OwnCode())
    return report


def _report(document: _Document) -> Report:
    plain = {field.name for field in fields(Report)} & set(document.__struct_fields__) - {"shard", "coverage"}
    report = Report(**{name: getattr(document, name) for name in plain})
    report.min_succeeded = checked_minimum(report.min_succeeded)
    if document.shard is not None:
        report.shard = parse_shard(f"{document.shard.get('number')}/{document.shard.get('total')}")
    if document.coverage is not None:
        report.coverage = Coverage.from_json(document.coverage)
    # A result that was lost or altered could turn a red run green.
    if wrong := [verdict for verdict, number in report.summary.items() if document.summary.get(verdict) != number]:
        raise ValueError(f"its summary and its results differ in the count of `{wrong[0]}`")
    for server in report.servers:
        msgspec.convert(server.fuzzed, dict[str, _Sweep])
    for result in report.results:
        if not all(map(_is_step, result.repro)):
            raise ValueError(f"a step in the `repro` of {result.id} is no message")
        if not is_number(as_object(result.replay).get("tries", 0)):
            raise ValueError(f"the `replay` of {result.id} has `tries` that are no number")
        if any("" in failure.diff for failure in result.failures):
            raise ValueError(f"a `diff` of {result.id} has an empty line")
    if not all(0 <= (seconds or 0) < math.inf for seconds in (report.seconds, *(r.seconds for r in report.results))):
        raise ValueError("it has `seconds` that are no length of time")
    return report


def _is_step(step: JsonObject) -> bool:
    if "raw" in step:
        return isinstance(step["raw"], str)
    return {"method", "params"} <= step.keys() or step.keys() == {"http"}
