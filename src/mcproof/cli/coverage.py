"""`mcproof coverage` and `mutate`."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import FILE, OUTPUT, UPDATED, percent, redact_option, report_options, suite_options
from mcproof.cli.output import Destinations, show, view_for
from mcproof.cli.pages import PageDestination
from mcproof.cli.suites import FILTERS, filter_options, run_options_of, running_options, suites_for, suites_of
from mcproof.model.files import claim_output
from mcproof.model.results import ExitStatus, Report
from mcproof.report import render

_FLOORS = {"covered": "min", "failures": "min_failures", "arguments": "min_arguments"}


@click.command("coverage")
@suite_options
@click.option("--record", is_flag=True, help="Write the record, to commit. It needs a complete run.")
@click.option(
    "--check", is_flag=True, help="Compare the suite, the record, the excuses and any --page, with no server."
)
@click.option(
    "--staged", is_flag=True, help="As --check, and fail if git has the record or page untracked or unstaged."
)
@click.option(
    "--page", type=OUTPUT, help="Write a Markdown page, or this file's marked region. It needs a complete run."
)
@click.option("--ratchet", is_flag=True, help="Write the record, with its floors raised to today's figures.")
@click.option("--min", type=percent, metavar="PERCENT", help="A floor for what is covered, in place of all.")
@click.option("--min-failures", type=percent, metavar="PERCENT", help="A floor for failure paths.")
@click.option("--min-arguments", type=percent, metavar="PERCENT", help="A floor for argument variants.")
@click.option("--record-file", type=UPDATED, help="The record.  [default: coverage-record.json beside the suite]")
@click.option("--untested", type=FILE, help="The excuses.  [default: untested.yml beside the suite]")
@click.option("--from", "reports", type=FILE, multiple=True, help="Judge this JSON report of `run --coverage`.")
@filter_options
@running_options
@report_options
def coverage_command(**options: Any) -> None:
    """Run suites, and say which tools, actions, resources and prompts they leave out. Any gap exits 1.

    In a --page with the lines <!-- mcproof:coverage --> and <!-- /mcproof:coverage -->, only what is between
    them is replaced.

    \b
      mcproof coverage mcproof.yml --record
      mcproof coverage mcproof.yml --check
      mcproof coverage mcproof.yml --record --page docs/coverage.md
    """
    from mcproof.features.coverage.gate import RECORD_NAME, UNTESTED_NAMES, CoverageGate, read_excuses
    from mcproof.features.pages.files import judge_staging

    page = PageDestination("coverage", options["page"], options)
    records = options["record"] or options["ratchet"]
    filtered = options["protocol"] or any(options[key] for key in FILTERS)
    if page.checks and (records or options["reports"]):
        raise click.UsageError("--check only reads the record. It cannot go with --record, --ratchet or --from.")
    if filtered and (records or page.checks or options["page"] or options["reports"]):
        raise click.UsageError("A record is of a complete run: leave out -k, --tag, --file, --cell and --protocol.")
    if options["record"] and any(path.suffix in (".json", ".jsonl") and not path.exists() for path in options["paths"]):
        raise click.UsageError("Here --record takes no file. --record-file names the record; `run` makes recordings.")
    destinations, suites = Destinations(options), suites_of(options)
    folder = _shared_folder([suite.path for suite in suites])
    untested = options["untested"] or next((folder / n for n in UNTESTED_NAMES if (folder / n).exists()), None)
    if not options["record_file"]:
        claim_output(folder / RECORD_NAME, "the coverage record", updates=True)
    gate = CoverageGate(
        suites,
        options["record_file"] or folder / RECORD_NAME,
        read_excuses(untested) if untested else [],
        {figure: options[key] for figure, key in _FLOORS.items() if options[key] is not None},
    )
    if page.checks:
        report = replace(gate.check_record(), min_succeeded=options["min_succeeded"])
        _add_page(page, report)
        judge_staging(report, [*filter(None, (gate.record_path, options["page"]))] if options["staged"] else [])
        sys.exit(destinations.deliver(report))
    # Fail on a damaged record before the suites run.
    gate.stored_floors()
    if options["reports"]:
        from mcproof.report.merging import read_merged

        report = read_merged(options["reports"])
        if report.coverage is None:
            raise click.UsageError("The report has no coverage. Make it with `mcproof run --coverage`.")
    else:
        from mcproof import api

        with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
            report = run(api.run(suites, run_options_of(options, coverage=True)))
    report.min_succeeded = options["min_succeeded"] or report.min_succeeded
    if gate.judge_run(report, record=records, ratchet=options["ratchet"], complete=bool(options["page"])):
        _add_page(page, report)
    elif options["page"]:
        report.remarks.append("The page is not written, since the run did not pass.")
    sys.exit(destinations.deliver(report))


def _add_page(page: PageDestination, report: Report) -> None:
    from mcproof.features.coverage.page import render as render_page

    assert report.coverage is not None
    fix = "Run `mcproof coverage --record --page FILE`, and commit the page."
    page.add_to(report, "Test coverage", partial(render_page, report.coverage), fix)


def _shared_folder(files: list[Path]) -> Path:
    """Return the nearest folder that holds all the files, spelt as the user did."""
    first = files[0]
    folders = (*first.parents, *first.resolve().parents)
    return next((f for f in folders if all(p.resolve().is_relative_to(f.resolve()) for p in files)), first.parent)


@click.command("mutate")
@suite_options
@click.option("--min-score", type=percent, metavar="PERCENT", help="Exit 1 if the score is lower.")
@click.option("--equivalent", type=FILE, help="Mutants to excuse.  [default: equivalent.yml beside the suite]")
@click.option(
    "--max-mutants", type=click.IntRange(1), default=50, metavar="N", help="The most for one reply.  [default: 50]"
)
@click.option("--record", type=UPDATED, help="Keep the first pass in this recording.")
@click.option("--replay", type=FILE, help="Use this recording, and start no server.")
@filter_options
@running_options
@redact_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, alone.")
@click.option("-v", "--verbose", count=True, help="Show every survivor, and those that are excused.")
def mutate_command(**options: Any) -> None:
    """Record a suite once, then replay each test with one reply altered, to see whether its assertions notice.

    \b
      mcproof mutate mcproof.yml
      mcproof mutate mcproof.yml --replay suite.jsonl --min-score 80
    """
    from mcproof.features.mutation.run import NAMES, MutateOptions, mutate, read_excuses
    from mcproof.features.mutation.text import render as render_score

    suites, floor = suites_for(options), options["min_score"]
    beside = dict.fromkeys(suite.path.parent / name for suite in suites for name in NAMES)
    files: list[Path] = [options["equivalent"]] if options["equivalent"] else list(filter(Path.exists, beside))
    settings = MutateOptions(
        run=run_options_of(options, record=options["record"], replay=options["replay"]),
        excuses=[excuse for file in files for excuse in read_excuses(file)],
        most_per_reply=options["max_mutants"],
    )
    score = run(mutate(suites, settings))
    status, incomplete = ExitStatus.OK, score.why_incomplete(options["min_succeeded"])
    if incomplete:
        status = ExitStatus.INCOMPLETE
    elif score.failing or (floor is not None and not score.reaches(floor)):
        status = ExitStatus.FAILED
    first = score.first_pass
    # The score lists the tests that fail. A run that could not be made, or kept, needs its own report.
    if first is not None and (first.interrupted or first.summary["error"]):
        show(render("text", first, view_for(sys.stderr)), sys.stderr)
        status, incomplete = first.exit_status(), ""
    elif first is not None and first.incomplete() and not score.failing:
        status, incomplete = ExitStatus.INCOMPLETE, first.incomplete()
    if options["as_json"]:
        show(json.dumps({**score.as_json(), "incomplete": incomplete or None}, indent=2) + "\n")
    elif status is not ExitStatus.INTERRUPTED:
        show(render_score(score, view_for(sys.stdout, options["verbose"]), floor, incomplete))
    sys.exit(status)
