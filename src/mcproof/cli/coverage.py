"""`mcproof coverage`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcproof.cli.options import FILE, UPDATED, percent, suite_options, suites_of
from mcproof.cli.output import Destinations, report_options
from mcproof.cli.running import FILTERS, filter_options, run_options_of, running_options
from mcproof.model.files import claim_output

_FLOORS = {"covered": "min", "failures": "min_failures", "arguments": "min_arguments"}


@click.command("coverage")
@suite_options
@click.option("--record", is_flag=True, help="Write the record, to commit. It needs a complete run.")
@click.option("--check", is_flag=True, help="Compare the suite, the record and the excuses, with no server.")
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
def command(**options: Any) -> None:
    """Run suites, and say which tools, actions, resources and prompts they leave out. Any gap exits 1.

    \b
      mcproof coverage mcproof.yml --record
      mcproof coverage mcproof.yml --check
    """
    from mcproof.contract.coverage import excuses, record
    from mcproof.contract.coverage.gate import Gate

    records = options["record"] or options["ratchet"]
    filtered = options["protocol"] or any(options[key] for key in FILTERS)
    if options["check"] and (records or options["reports"]):
        raise click.UsageError("--check only reads the record. It cannot go with --record, --ratchet or --from.")
    if filtered and (records or options["check"] or options["reports"]):
        raise click.UsageError("A record is of a complete run: leave out -k, --tag, --file, --cell and --protocol.")
    if options["record"] and any(path.suffix in (".json", ".jsonl") and not path.exists() for path in options["paths"]):
        raise click.UsageError("Here --record takes no file. --record-file names the record; `run` makes recordings.")
    destinations, suites = Destinations(options), suites_of(options)
    folder = _shared_folder([suite.path for suite in suites])
    untested = options["untested"] or next((folder / n for n in excuses.NAMES if (folder / n).exists()), None)
    if not options["record_file"]:
        claim_output(folder / record.NAME, "the coverage record", updates=True)
    gate = Gate(
        suites,
        options["record_file"] or folder / record.NAME,
        excuses.read_excuses(untested) if untested else [],
        {figure: options[key] for figure, key in _FLOORS.items() if options[key] is not None},
    )
    if options["check"]:
        sys.exit(destinations.deliver(replace(gate.check_record(), min_succeeded=options["min_succeeded"])))
    # A damaged record should cost no run.
    gate.stored_floors()
    if options["reports"]:
        from mcproof.report.merging import merge
        from mcproof.report.reading import read_report

        report = merge([(path, read_report(path)) for path in options["reports"]])
        if report.coverage is None:
            raise click.UsageError("The report has no coverage. Make it with `mcproof run --coverage`.")
    else:
        from mcproof.cli.interrupts import run
        from mcproof.engine.suites import runner

        with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
            report = run(runner.run(suites, run_options_of(options, coverage=True)))
    report.min_succeeded = options["min_succeeded"] or report.min_succeeded
    gate.judge_run(report, record=records, ratchet=options["ratchet"])
    sys.exit(destinations.deliver(report))


def _shared_folder(files: list[Path]) -> Path:
    """The nearest that holds them all, spelt as the user did."""
    first = files[0]
    folders = (*first.parents, *first.resolve().parents)
    return next((f for f in folders if all(p.resolve().is_relative_to(f.resolve()) for p in files)), first.parent)
