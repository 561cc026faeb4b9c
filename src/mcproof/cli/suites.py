"""Loads the suites that a command names, and has the options of a run and the cache behind `--last-failed`."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mcproof.cli.claims import claim_suite
from mcproof.cli.options import (
    assignment,
    globs,
    group,
    max_calls_option,
    min_succeeded_option,
    privacy_of,
    rate_option,
    seconds,
    seed_option,
)
from mcproof.cli.output import show_progress
from mcproof.display.kinds import is_test
from mcproof.display.terminal import is_in_ci
from mcproof.engine.options import RunOptions, TestFilter
from mcproof.engine.plan import Suite
from mcproof.model.errors import UsageError
from mcproof.model.files import locked, read_json, write_atomically
from mcproof.model.protocol import REVISIONS
from mcproof.model.results import XFAIL, Report, Verdict
from mcproof.model.values import as_list

CACHE_FOLDER = ".mcproof_cache"
_OVERRIDES = ("protocol", "timeout", "start_timeout", "max_calls", "rate")
FILTERS = ("names", "tag", "skip_tag", "file", "cell")

filter_options = group(
    click.option("-k", "--name", "names", metavar="TEXT", multiple=True, help="Only tests with this in their name."),
    globs("--tag", "Only tests with this tag."),
    globs("--skip-tag", "No tests with this tag."),
    globs("--file", "Only tests written in these files."),
    globs("--cell", "Only these cells of the matrix, as in transport=http."),
)

running_options = group(
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Run this many files and servers at once."),
    click.option("--ci/--no-ci", default=None, help="Fail on a missing snapshot.  [default: if CI is set]"),
    click.option(
        "--protocol", type=click.Choice(REVISIONS), metavar="REVISION", help="The protocol revision, for every server."
    ),
    click.option("--timeout", type=seconds, metavar="SECONDS", help="The timeout of a request, on every server."),
    click.option("--start-timeout", type=seconds, metavar="SECONDS", help="The timeout of start-up, on every server."),
    max_calls_option,
    rate_option,
    min_succeeded_option("tests pass"),
    seed_option,
)


def suites_of(options: dict[str, Any]) -> list[Suite]:
    first = str(options["paths"][0]) if options["paths"] else "."
    hint = "This command takes suites, not a server. `mcproof init` writes a suite for a server."
    if re.match(r"https?:[/\\]", first):
        raise click.UsageError(hint)
    if not os.path.exists(first) and shutil.which(first):  # noqa: PTH110
        raise click.UsageError(f"{first}: no such file. {hint}")
    try:
        variables = dict(map(assignment, options["var"]))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--var") from None
    return load_and_claim([*options["paths"], *options["config"]], variables)


def load_and_claim(paths: list[Path], variables: dict[str, str] | None = None) -> list[Suite]:
    from mcproof.loader.loading import load_suites

    suites = load_suites(paths, variables)
    for suite in suites:
        claim_suite(suite)
    return suites


def suites_for(options: dict[str, Any]) -> list[Suite]:
    """Like `suites_of`, for a command that has --record and --replay."""
    if options["replay"] is None:
        return suites_of(options)
    if options["record"] is not None:
        raise click.UsageError("A run can --record or --replay, but not both.")
    from mcproof.features.recording.run import placeholder_secrets

    with placeholder_secrets(options["replay"]):
        return suites_of(options)


class LastFailed:
    """The cached ids of the tests that failed last time."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / CACHE_FOLDER / "last-failed.json"
        self._ids = self._read()

    def _read(self) -> set[str]:
        try:
            return {id for id in as_list(read_json(self._path)) if isinstance(id, str)}
        except UsageError:
            return set()

    def among(self, suites: Sequence[Suite], options: RunOptions) -> frozenset[str]:
        """Return the ids of the selected tests that failed."""
        from mcproof.engine.suite_run import SuiteRun

        runs = (SuiteRun(suite, options) for suite in suites)
        return frozenset(test.id for run in runs for test in run.tests if run.mask_name(test.id) in self._ids)

    def note(self, report: Report) -> None:
        """Update the cache from a report. A test that was not run keeps its state."""
        tests = [result for result in report.results if is_test(result)]
        passed = (
            {result.id for result in tests if result.verdict is Verdict.PASS or XFAIL in result.measures}
            if self._ids
            else set()
        )
        failed = {result.id for result in tests if result.verdict in (Verdict.FAIL, Verdict.ERROR)}
        if (self._ids - passed) | failed != self._ids:
            with contextlib.suppress(UsageError), locked(self._path):
                # Another shard may have noted its failures meanwhile.
                ids = (self._read() - passed) | failed
                write_atomically(self._path.with_name(".gitignore"), "*\n")
                write_atomically(self._path, json.dumps(sorted(ids), indent=2) + "\n")


def run_options_of(options: dict[str, Any], **more: Any) -> RunOptions:
    """Build RunOptions from the command line's options. `more` are further fields."""
    return RunOptions(
        filter=TestFilter(
            names=options["names"],
            tags=options["tag"],
            skip_tags=options["skip_tag"],
            cells=options["cell"],
            files=tuple(Path(glob).as_posix() for glob in options["file"]),
        ),
        privacy=privacy_of(options),
        overrides={key: options[key] for key in _OVERRIDES if options[key]},
        jobs=options["jobs"],
        in_ci=is_in_ci() if options["ci"] is None else options["ci"],
        min_succeeded=options["min_succeeded"],
        seed=options["seed"],
        on_progress=show_progress,
        **more,
    )
