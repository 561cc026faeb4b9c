"""`mcproof run`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcproof.cli.options import FILE, UPDATED, shard_option, suite_options
from mcproof.cli.output import Destinations, report_options
from mcproof.cli.recordings import suites_for
from mcproof.cli.running import filter_options, run_options_of, running_options
from mcproof.model.results import ExitStatus


@click.command("run")
@suite_options
@filter_options
@click.option("--last-failed", "--lf", is_flag=True, help="Only the tests that failed last time, if any did.")
@shard_option
@click.option("-x", "--fail-fast", is_flag=True, help="Stop at the first test that fails.")
@click.option("-u", "--update-snapshots", is_flag=True, help="Store what snapshots see now, and drop unused ones.")
@click.option("-w", "--watch", is_flag=True, help="Run again whenever a file changes.")
@click.option("--coverage", is_flag=True, help="Also report what the tests exercised.")
@click.option("--record", type=UPDATED, help="Keep all that the tests are told in this recording.")
@click.option("--replay", type=FILE, help="Answer from this recording, and start no server.")
@running_options
@report_options
def command(**options: Any) -> None:
    """Run the suites in these files or folders, or else mcproof.yml or mcptest.yml here.

    \b
      mcproof run
      mcproof run tests/ --tag smoke --var city=Oslo
      mcproof run --replay suite.jsonl
    """
    destinations = Destinations(options)
    if not options["watch"]:
        with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
            sys.exit(_run_once(options, destinations))
    from mcproof.cli.watching import watch

    paths = [Path(), *options["paths"], *options["config"]]
    sys.exit(watch(paths, lambda: _run_once(options, destinations)))


def _run_once(options: dict[str, Any], destinations: Destinations) -> ExitStatus:
    from mcproof.cli.interrupts import run
    from mcproof.cli.last_failed import LastFailed
    from mcproof.engine.suites import runner

    suites, memory = suites_for(options), LastFailed(Path())
    own = ("shard", "fail_fast", "update_snapshots", "coverage", "record", "replay")
    settings = run_options_of(options, **{key: options[key] for key in own})
    again = memory.among(suites, settings) if options["last_failed"] else None
    settings = replace(settings, filter=replace(settings.filter, ids=again or None))
    report = run(runner.run(suites, settings))
    if again is not None and not again:
        report.remarks.append("None of these tests failed last time, so all were run.")
    memory.note(report)
    return destinations.deliver(report)
