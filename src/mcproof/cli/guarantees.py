"""`mcproof guarantees`"""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcproof.cli.options import globs, suite_options, suites_of
from mcproof.cli.output import show, show_progress, view_for
from mcproof.cli.pages import PageDestination, page_options, say
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import claim_input, read_json
from mcproof.model.results import ExitStatus, Report, Verdict
from mcproof.model.words import count, series

if TYPE_CHECKING:
    from mcproof.contract.guarantees import Run


@click.command("guarantees")
@suite_options
@globs("--include", "Only tests in these files or folders.")
@globs("--exclude", "No tests in these files or folders.")
@click.option("--sentences", is_flag=True, help="Fail on a title that is not a plain sentence.")
@page_options
def command(**options: Any) -> None:
    """Write a Markdown page in which each line is the title of a test that passed, grouped by file.

    Each path is JUnit XML (.xml), a JSON report of `run` (.json), or suites, which are then run. In a file with the
    lines <!-- mcproof:guarantees --> and <!-- /mcproof:guarantees -->, only what is between them is replaced.

    \b
      mcproof guarantees tests/ --output GUARANTEES.md
      mcproof guarantees junit.xml --include tests/e2e --output GUARANTEES.md --check
    """
    from mcproof.contract.guarantees import Outcome, is_among, outcomes, why_no_sentence
    from mcproof.report.guarantees_page import render

    destination, found = PageDestination("guarantees", options), outcomes(_runs(options))
    files = list(dict.fromkeys(title.file for title in found))
    for glob in options["include"]:
        if not any(is_among(file, [glob]) for file in files):
            raise NothingSelected(f"--include {glob} matches no file of the run. It has {series(files, 4) or 'none'}.")
    chosen = {
        title: outcome
        for title, outcome in found.items()
        if is_among(title.file, options["include"] or ["*"]) and not is_among(title.file, options["exclude"])
    }
    passed = [title for title, outcome in chosen.items() if outcome is Outcome.PASSED]
    problems = [f"FAILED: {t.file}: {t.text}" for t, outcome in chosen.items() if outcome is Outcome.FAILED]
    left_out = len(chosen) - len(passed)
    if options["sentences"]:
        problems += [f"NOT A SENTENCE: {t.file}: {t.text} ({why})" for t in chosen if (why := why_no_sentence(t.text))]
    say(*problems, *([f"Left out: {count(left_out, 'test')} that did not pass."] if left_out else []))
    if not passed and not problems:
        raise NothingSelected("No test passed, so there is nothing to guarantee.")
    status = destination.deliver("Guarantees", partial(render, passed)) if passed else ExitStatus.FAILED
    sys.exit(ExitStatus.FAILED if problems else status)


def _runs(options: dict[str, Any]) -> list["Run"]:
    from mcproof.contract.guarantees import runs_of_junit, runs_of_report

    junit = [path for path in options["paths"] if path.suffix.lower() == ".xml"]
    saved = [path for path in options["paths"] if path.suffix.lower() == ".json" and _is_report(path)]
    suites = [path for path in options["paths"] if path not in (*junit, *saved)]
    for path in junit:
        claim_input(path, "a report to read")
    runs = [run for path in junit for run in runs_of_junit(path)]
    if saved:
        runs += runs_of_report(_read(saved))
    if suites or options["config"] or not options["paths"]:
        runs += runs_of_report(_run({**options, "paths": suites}))
    return runs


def _is_report(path: Path) -> bool:
    """A suite may be written as JSON too."""
    from mcproof.model.sizes import MAX_STORED_DEPTH
    from mcproof.model.values import as_object

    document = as_object(read_json(path, MAX_STORED_DEPTH))
    return "results" in document or not document.keys() & {"servers", "imports"}


def _read(paths: list[Path]) -> Report:
    """A page made from part of a run would lose lines that are still true."""
    from mcproof.report.merging import merge
    from mcproof.report.reading import read_report

    report = merge([(str(path), read_report(path)) for path in paths])
    gaps = [result.message for result in report.results if result.id == "report.shards-complete"]
    if gaps or report.interrupted:
        raise UsageError(f"The run is not whole: {series(gaps) or 'it was interrupted'}.")
    if not report.suites:
        raise UsageError(f"{paths[0]} is not a report of `mcproof run`, so it has no tests.")
    return report


def _run(options: dict[str, Any]) -> Report:
    from mcproof import api
    from mcproof.cli.interrupts import run
    from mcproof.report import render

    # As in CI: a test that only stores its first snapshot has shown nothing.
    report = run(api.run(suites_of(options), api.RunOptions(in_ci=True, on_progress=show_progress)))
    status = report.exit_status()
    if status:
        show(render("text", report, view_for(sys.stderr)), sys.stderr)
    never_ran = any(result.verdict is Verdict.ERROR and result.location is None for result in report.results)
    if never_ran or status in (ExitStatus.NO_SERVER, ExitStatus.INTERRUPTED):
        sys.exit(status)
    return report
