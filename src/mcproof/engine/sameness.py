"""Compares a test's replies in each cell of a matrix with those in the first."""

from mcproof.engine.test_run import TestRun
from mcproof.expect.compare import difference
from mcproof.expect.facts import without_envelope
from mcproof.expect.snapshots import plain_path, steady
from mcproof.expect.targets import paths_in_reply
from mcproof.model.exchange import Exchange
from mcproof.model.paths import show_path
from mcproof.model.rule import Finding
from mcproof.model.values import Json, JsonObject, as_object

#: Older revisions have no `structuredContent`.
_STRUCTURED_SINCE = "2025-06-18"


class Sameness:
    def __init__(self) -> None:
        #: For each test: the first cell in which it passed, that cell's revision, and its replies there.
        self._first: dict[str, tuple[str, str, list[JsonObject]]] = {}

    def compare(self, test_run: TestRun) -> list[Finding]:
        test = test_run.test
        assert test.cell is not None and test.same_but_for is not None
        mask = tuple(paths_in_reply(test.same_but_for))
        ours = [steady(_view(call), mask, test_run.assertion_context.scrub) for _, call in test_run.answers]
        revision = (test_run.suite_server and test_run.suite_server.revision) or ""
        cell, their_revision, theirs = self._first.setdefault(test.id, (test.cell.label, revision, ours))
        failures = []
        for (step, _), *sides in zip(test_run.answers, theirs, ours, strict=False):
            if min(revision, their_revision) < _STRUCTURED_SINCE:
                sides = [_unstructured(side) for side in sides]
            if found := difference(*sides):
                where = f"{step.name}: " * bool(step.name) + show_path(plain_path(found[0]))
                message = f"{where} differs from the cell `{cell}`: {found[1]}"
                failures.append(Finding.failed(message, place=step.place, sides=(sides[0], sides[1])))
        return failures


def _view(call: Exchange) -> JsonObject:
    """Revisions and surfaces word a refusal differently, and even choose between an error and `isError`."""
    return {"outcome": "refused"} if call.refused else {"outcome": "success", "result": without_envelope(call.result)}


def _unstructured(view: JsonObject) -> Json:
    result = {key: value for key, value in as_object(view.get("result")).items() if key != "structuredContent"}
    return {**view, "result": result} if "result" in view else view
