"""`mcproof check`, `fuzz` and `demo`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    FILE,
    UPDATED,
    ServerCommand,
    debug_option,
    dry_run_option,
    group,
    line_coverage_options,
    line_meter,
    min_succeeded_option,
    policy_options,
    privacy_of,
    report_options,
    rule_options,
    sandbox_option,
    seconds,
    seed_option,
    server_options,
    shard_option,
)
from mcproof.cli.output import Destinations, LiveFindings, complain, conclude, show, view_for
from mcproof.cli.servers import names_a_hosts_file, servers_of
from mcproof.model.results import ExitStatus
from mcproof.report import render

if TYPE_CHECKING:
    from mcproof.api import Server


_FUZZ_CASES = 1000


def _check_options(*, cases: str, budget: str) -> Callable[[Any], Any]:
    """The options that `check` and `fuzz` share. The arguments are the help of the options so named."""
    return group(
        dry_run_option,
        click.option("--openapi", type=FILE, help="Describes the API behind the server, for the stand-in."),
        rule_options,
        click.option("--baseline", type=UPDATED, help="Accept the findings in this file."),
        click.option("--update-baseline", is_flag=True, help="Write this run's findings to that file."),
        click.option("--cases", type=click.IntRange(1), metavar="N", help=cases),
        click.option("--budget", type=seconds, metavar="SECONDS", help=budget),
        min_succeeded_option("tools have a successful call"),
        seed_option,
        click.option("--save", type=UPDATED, help="Add what calls found to this suite, as failing tests."),
        click.option("-j", "--jobs", type=click.IntRange(1), default=1, metavar="N", help="Servers side by side."),
        shard_option,
        line_coverage_options,
        debug_option,
    )


@click.command("check", cls=ServerCommand)
@server_options
@policy_options
@click.option(
    "--sandbox/--no-sandbox",
    default=None,
    help="Start the command only in a sandbox; or never.  [default: outside, then inside]",
)
@click.option("--stand-in", is_flag=True, help="With no sandbox, answer its HTTP requests through proxy settings.")
@_check_options(
    cases="Generated cases for each tool.",
    budget="The most that all calls may take together.  [default: 60]",
)
@report_options
def check_command(**options: Any) -> None:
    """Find a server's faults, with no set-up. Outside a sandbox, it calls only tools marked read-only.

    \b
      mcproof check -- python server.py
      mcproof check --allow-writes --scratch /tmp/box -- npx -y some-server /tmp/box
      mcproof check https://example.com/mcp -H "Authorization: Bearer $TOKEN"
    """
    if options["stand_in"] and options["sandbox"]:
        raise click.UsageError("A sandbox has its own stand-in. Give --sandbox or --stand-in, not both.")
    if options["openapi"] and options["sandbox"] is False and not options["stand_in"]:
        raise click.UsageError("--openapi is for the stand-in. With --no-sandbox, give --stand-in too.")
    # The time spent in a debugger counts against the budget.
    budget = options["budget"] or (3600.0 if options["debug"] else 60.0)
    limits = {"cases": options["cases"], "budget": budget, "stand_in": options["stand_in"]}
    _run_check(options, **limits, **({} if options["sandbox"] is None else {"use_sandbox": options["sandbox"]}))


def _run_check(options: dict[str, Any], **limits: Any) -> NoReturn:
    from mcproof import api

    servers, destinations = servers_of(options), Destinations(options)
    if (options["openapi"] or options.get("stand_in")) and not any(server.command for server in servers):
        raise click.UsageError("--openapi and --stand-in are for a server that mcproof starts, not for a URL.")
    if options["openapi"] and limits.get("fuzz_only") and not any(server.sandbox for server in servers):
        raise click.UsageError("--openapi is for the stand-in, which `fuzz` has only with --sandbox.")
    if options["save"]:
        _check_can_save(options["save"], servers)
    if options["update_baseline"] and not options["baseline"]:
        raise click.UsageError("--update-baseline needs --baseline FILE.")
    if options["dry_run"]:
        from mcproof.features.check.run import tools_of_all

        known_tools = run(tools_of_all(servers))
        status = max(_dry_run(server, options, known_tools) for server in servers)
        plan = api.CheckOptions(**limits)
        has_second_stage = plan.use_sandbox and not (plan.fuzz_only or plan.stand_in or options["debug"])
        if has_second_stage and not options["as_json"] and any(each.command and not each.sandbox for each in servers):
            show("In a sandbox, if there is one, it would also call every tool that you have not left out.\n")
        sys.exit(status)
    baseline = options["baseline"] and api.Baseline(options["baseline"], may_be_new=options["update_baseline"])
    meter, live = line_meter(options), LiveFindings()
    settings = api.CheckOptions(
        selection=api.Selection(options["only"], options["ignore"]),
        privacy=privacy_of(options),
        seed=options["seed"],
        shard=options["shard"],
        min_succeeded=options["min_succeeded"],
        jobs=options["jobs"],
        share_a_host=names_a_hosts_file(options),
        openapi=options["openapi"],
        launch_wrappers=(meter.launch,) if meter else (),
        on_progress=live.on_progress,
        on_finding=live.on_finding,
        **limits,
    )
    with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
        report = run(api.check(servers, settings))
    if baseline:
        (baseline.update if options["update_baseline"] else baseline.apply)(report)
    if options["save"]:
        from mcproof.features.authoring.saving import save_findings

        report.remarks.append(save_findings(report, servers[0], options["save"]))
    if meter:
        meter.finish(report, [server.fallback_name for server in servers if not server.command])
    sys.exit(destinations.deliver(report))


def _check_can_save(path: Path, servers: list["Server"]) -> None:
    from mcproof.features.authoring.saving import check_can_add

    if len(servers) > 1 or servers[0].provider:
        raise click.UsageError("--save takes one server, named by its command or URL, or in a host's file.")
    check_can_add(path, servers[0])


def _dry_run(server: "Server", options: dict[str, Any], known_tools: set[str]) -> ExitStatus:
    from mcproof import api
    from mcproof.features.catalog.text import render_rehearsal

    look = run(api.rehearsal(server, options["seed"], privacy_of(options), known_tools))
    if look.value is not None:
        show(json.dumps(look.value) + "\n" if options["as_json"] else render_rehearsal(look.value))
    return conclude(look)


@click.command("fuzz", cls=ServerCommand)
@server_options
@policy_options
@sandbox_option
@_check_options(
    cases=f"Generated cases for each tool.  [default: {_FUZZ_CASES}, or as many as --budget allows]",
    budget="The most that all calls may take together.",
)
@report_options
def fuzz_command(**options: Any) -> None:
    """Call each permitted tool with generated arguments, and shrink whatever goes wrong.

    \b
      mcproof fuzz --allow-writes --budget 60 -- python server.py
      mcproof fuzz --tools search --cases 5000 --save found.mcproof.yml -- python server.py
    """
    cases = options["cases"] or (None if options["budget"] else _FUZZ_CASES)
    _run_check(options, cases=cases, budget=options["budget"] or float("inf"), fuzz_only=True)


@click.command("demo")
def demo_command() -> None:
    """Check a small bundled server that has bugs on purpose."""
    from mcproof import api, demo

    live = LiveFindings()
    report = run(api.check([demo.SERVER], api.CheckOptions(on_progress=live.on_progress, on_finding=live.on_finding)))
    show(render("text", report, view_for(sys.stdout)))
    if report.interrupted:
        sys.exit(ExitStatus.INTERRUPTED)
    bugs = demo.BUGS | demo.SANDBOX_BUGS if report.servers[0].tools_sandboxed else demo.BUGS
    missed = bugs - {result.id for result in report.results if result.verdict.is_fail_or_warn}
    if missed:
        complain(f"The demo server's bugs were not all found: {', '.join(sorted(missed))}")
        sys.exit(ExitStatus.FAILED)
    more = "" if bugs != demo.BUGS else " One more shows only in a sandbox."
    show(f"\nAll {len(bugs)} planted bugs were found.{more} Now try yours: mcproof check -- COMMAND\n")
