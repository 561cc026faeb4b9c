"""Remembers which tests failed, in a folder that git ignores. Losing it costs nothing, so it never fails a run."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from mcproof.engine.suites.options import RunOptions
from mcproof.engine.suites.plan import Suite
from mcproof.model.errors import UsageError
from mcproof.model.files import locked, read_json, write_atomically
from mcproof.model.results import Report, Verdict
from mcproof.model.values import as_list

FOLDER = ".mcproof_cache"


class LastFailed:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FOLDER / "last-failed.json"
        self._ids = self._read()

    def _read(self) -> set[str]:
        try:
            return {id for id in as_list(read_json(self._path)) if isinstance(id, str)}
        except UsageError:
            return set()

    def among(self, suites: Sequence[Suite], options: RunOptions) -> frozenset[str]:
        """The ids of the selected tests that failed."""
        from mcproof.engine.suites.suite_run import SuiteRun

        runs = (SuiteRun(suite, options) for suite in suites)
        return frozenset(test.id for run in runs for test in run.tests if run.mask_name(test.id) in self._ids)

    def note(self, report: Report) -> None:
        """A test that was not run this time stays as it was."""
        tests = [result for result in report.results if result.location is not None]
        passed = {result.id for result in tests if result.verdict is Verdict.PASS} if self._ids else set()
        failed = {result.id for result in tests if result.verdict in (Verdict.FAIL, Verdict.ERROR)}
        if (self._ids - passed) | failed != self._ids:
            with contextlib.suppress(UsageError), locked(self._path):
                # Another shard may have noted its failures meanwhile.
                ids = (self._read() - passed) | failed
                write_atomically(self._path.with_name(".gitignore"), "*\n")
                write_atomically(self._path, json.dumps(sorted(ids), indent=2) + "\n")
