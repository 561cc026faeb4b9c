"""The JSON report. Fields may be added, but none is removed or changed while `format` stays the same."""

import json
from dataclasses import fields

from mcproof.model.results import Failure, Report, Result, ServerSummary
from mcproof.model.values import JsonObject
from mcproof.report.terminal import View

FORMAT = 1


def _as_object(item: Failure | Result | ServerSummary) -> JsonObject:
    return {field.name: getattr(item, field.name) for field in fields(item)}


def render(report: Report, view: View) -> str:
    document = {
        "format": FORMAT,
        "seed": report.seed,
        "incomplete": report.incomplete(strict=view.strict) or None,
        "servers": [_as_object(server) for server in report.servers],
        "results": [
            {**_as_object(result), "failures": [_as_object(failure) for failure in result.failures]}
            for result in report.results
        ],
        "summary": report.summary,
        "suites": report.suites,
        "remarks": report.remarks,
        "interrupted": report.interrupted,
        "seconds": round(report.seconds, 3),
        "command": report.command,
        "min_succeeded": report.min_succeeded,
        "untested": report.untested,
        "is_audit": report.is_audit,
        "shard": None if report.shard is None else report.shard._asdict(),
        "coverage": None if report.coverage is None else report.coverage.as_json(),
    }
    return json.dumps(document, indent=2) + "\n"
