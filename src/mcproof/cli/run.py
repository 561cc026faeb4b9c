"""`mcproof run`, `validate`, `schema` and `scores`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from mcproof.cli.claims import claim_suite
from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    FILE,
    UPDATED,
    debug_option,
    line_coverage_options,
    line_meter,
    privacy_of,
    report_options,
    rule_options,
    shard_option,
    suite_options,
)
from mcproof.cli.output import Destinations, show
from mcproof.cli.suites import LastFailed, filter_options, run_options_of, running_options, suites_for, suites_of
from mcproof.engine.plan import Suite
from mcproof.model.results import REDIRECTING_OPTIONS, ExitStatus
from mcproof.model.text import count
from mcproof.rules.table import Selection


@click.command("run")
@suite_options
@filter_options
@click.option("--last-failed", "--lf", is_flag=True, help="Only the tests that failed last time, if any did.")
@shard_option
@click.option("-x", "--fail-fast", is_flag=True, help="Stop at the first test that fails.")
@click.option("-u", "--update-snapshots", is_flag=True, help="Store the snapshots again, and drop unused ones.")
@click.option("-w", "--watch", is_flag=True, help="Run again whenever a file changes.")
@click.option("--coverage", is_flag=True, help="Also report what the tests exercised.")
@line_coverage_options
@click.option("--faults", is_flag=True, help="Repeat each passing test while its stubs fail, and show a grid.")
@rule_options
@click.option("--record", type=UPDATED, help="Keep all that the tests receive in this recording.")
@click.option("--replay", type=FILE, help="Answer from this recording, and start no server.")
@click.option("--record-upstream", type=UPDATED, help="Keep the real APIs' answers in this cassette.")
@click.option("--replay-upstream", type=FILE, help="Run the servers against this cassette, with no network.")
@click.option("--url", metavar="URL", help="Test the instance here, in place of the suite's server.")
@click.option("--server-command", metavar="LINE", help="Start this command, in place of the suite's.")
@click.option("--server", metavar="NAME", help="The server that those two replace, if there are several.")
@click.option("-H", "--header", metavar="'NAME: VALUE'", multiple=True, help="Send that instance an HTTP header.")
@click.option(
    "--keep",
    type=click.Choice(["credentials", "setup"]),
    multiple=True,
    help="Use the suite's credentials or set-up with --url.",
)
@click.option("--allow-writes", is_flag=True, help="That instance is disposable.")
@running_options
@debug_option
@report_options
def run_command(**options: Any) -> None:
    """Run the suites in these files or folders, or else mcproof.yml or mcptest.yml here.

    \b
      mcproof run
      mcproof run tests/ --tag smoke --var city=Oslo
      mcproof run --replay suite.jsonl
      mcproof run --url http://localhost:8000/mcp
    """
    if (options["only"] or options["ignore"]) and not options["faults"]:
        raise click.UsageError("--only and --ignore choose the rules of --faults. -k and --tag choose tests.")
    destinations = Destinations(options)
    if not options["watch"]:
        with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
            sys.exit(_run_once(options, destinations))
    from mcproof.cli.watching import watch

    paths = [Path(), *options["paths"], *options["config"]]
    sys.exit(watch(paths, lambda: _run_once(options, destinations)))


def _run_once(options: dict[str, Any], destinations: Destinations) -> ExitStatus:
    from mcproof import api

    suites, last_failed = suites_for(options), LastFailed(Path())
    own = (
        "shard",
        "fail_fast",
        "update_snapshots",
        "coverage",
        "record",
        "replay",
        "record_upstream",
        "replay_upstream",
    )
    remarks = _point_at_other_instance(suites, options)
    settings = run_options_of(options, **{key: options[key] for key in own})
    settings = replace(settings, faults=options["faults"], fault_rules=Selection(options["only"], options["ignore"]))
    again = last_failed.among(suites, settings) if options["last_failed"] else None
    settings = replace(settings, filter=replace(settings.filter, ids=again or None))
    if meter := line_meter(options):
        settings = replace(settings, launch_wrappers=(meter.launch,))
    report = run(api.run(suites, settings))
    report.remarks += remarks
    report.redirected_by = [option for option in REDIRECTING_OPTIONS if options[option[2:].replace("-", "_")]]
    if again is not None and not again:
        report.remarks.append("None of these tests failed last time, so all were run.")
    report.remarks += settings.fault_rules.misspellings()
    last_failed.note(report)
    if meter:
        plans = [plan for suite in suites for plan in suite.server_plans]
        remote = {plan.name for plan in plans if not plan.settings.get("command")}
        meter.finish(
            report, [each.name for each in report.servers if each.name in remote and each.transport != "stdio"]
        )
    return destinations.deliver(report)


def _point_at_other_instance(suites: list[Suite], options: dict[str, Any]) -> list[str]:
    url, command = options["url"], options["server_command"]
    if url is None and command is None:
        if given := [key for key in ("server", "header", "keep", "allow_writes") if options[key]]:
            raise click.UsageError(f"--{given[0].replace('_', '-')} goes with --url or --server-command.")
        return []
    if options["replay"]:
        raise click.UsageError("--replay reaches no server, so it cannot go with --url or --server-command.")
    if command is None and (options["record_upstream"] or options["replay_upstream"]):
        raise click.UsageError("A cassette needs a server that mcproof starts, and the one at --url is up already.")
    from mcproof.config.hosts import checked_headers
    from mcproof.features.other_instance import OtherInstance

    try:
        headers = checked_headers(options["header"])
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--header") from None
    rest = {key: options[key] for key in ("server", "keep", "allow_writes")}
    remarks = OtherInstance(url=url, command=command, headers=headers, **rest).point(suites)
    for suite in suites:
        claim_suite(suite)
    return remarks


@click.command("validate")
@suite_options
def validate_command(**options: Any) -> None:
    """Check suite files for every problem that shows without a server.

    \b
      mcproof validate tests/
    """
    for suite in suites_of(options):
        show(f"{suite.path} is valid: {count(len(suite.tests), 'test')}, {count(len(suite.servers), 'server')}\n")


@click.command("schema")
@click.option("--mock", is_flag=True, help="Print the schema of mock files instead.")
def schema_command(mock: bool) -> None:
    """Print the JSON Schema of suite files, for editors.

    \b
      mcproof schema > mcproof.schema.json
    """
    from mcproof.config.forms import json_schema
    from mcproof.features.mock.catalog import MOCK_FILE
    from mcproof.loader.sections import DOCUMENT

    schema = json_schema(MOCK_FILE, "An mcproof mock") if mock else json_schema(DOCUMENT, "An mcproof suite")
    show(json.dumps(schema, indent=2) + "\n")


@click.command("scores")
@suite_options
@click.option("-u", "--update", is_flag=True, help="Write each record's scores again, from the outputs that it holds.")
@report_options
def scores_command(**options: Any) -> None:
    """Score the outputs in each evaluation's `record` again, and hold them to its `expect`.

    A record fails if it is older than its corpus, or states other scores. No server is started, and no model asked.

    \b
      mcproof scores evals/
    """
    from mcproof.features.evals.scores import check_records

    destinations = Destinations(options)
    sys.exit(destinations.deliver(check_records(suites_of(options), privacy_of(options), update=options["update"])))
