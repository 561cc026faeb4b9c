"""`mcproof mutate`"""

import json
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.options import FILE, UPDATED, percent, redact_option, suite_options
from mcproof.cli.output import show, view_for
from mcproof.cli.recordings import suites_for
from mcproof.cli.running import filter_options, run_options_of, running_options
from mcproof.model.results import ExitStatus


@click.command("mutate")
@suite_options
@click.option("--min-score", type=percent, metavar="PERCENT", help="Exit 1 below this.")
@click.option("--equivalent", type=FILE, help="Mutants to excuse.  [default: equivalent.yml beside the suite]")
@click.option("--max-mutants", type=click.IntRange(1), default=50, metavar="N", help="For a reply.  [default: 50]")
@click.option("--record", type=UPDATED, help="Keep the first pass in this recording.")
@click.option("--replay", type=FILE, help="Use this recording, and start no server.")
@filter_options
@running_options
@redact_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON, alone.")
@click.option("-v", "--verbose", count=True, help="Show every survivor, and those that are excused.")
def command(**options: Any) -> None:
    """Record a suite once, then replay each test with one reply altered, to see whether its assertions notice.

    \b
      mcproof mutate mcproof.yml
      mcproof mutate mcproof.yml --replay suite.jsonl --min-score 80
    """
    from mcproof.cli.interrupts import run
    from mcproof.contract.mutation.excuses import NAMES, read_excuses
    from mcproof.contract.mutation.measure import MutateOptions, mutate
    from mcproof.report import render
    from mcproof.report.mutation_text import render as render_score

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
