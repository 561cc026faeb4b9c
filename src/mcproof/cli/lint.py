"""`mcproof lint` and `verify`, the quick checks of a catalog and of a server's guards."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    ServerCommand,
    catalog_option,
    min_succeeded_option,
    parse_arguments,
    privacy_of,
    redact_option,
    report_options,
    rule_options,
    sandbox_option,
    server_options,
)
from mcproof.cli.output import Destinations, complain, say, show, view_for
from mcproof.cli.servers import names_a_hosts_file, one_server_of, servers_of
from mcproof.display.terminal import escape
from mcproof.model.catalog import HOSTS
from mcproof.model.files import claim_output, write_atomically
from mcproof.model.values import Json, JsonObject


@click.command("lint", cls=ServerCommand)
@server_options
@sandbox_option
@catalog_option
@click.option(
    "--host",
    type=click.Choice(HOSTS),
    metavar="HOST",
    multiple=True,
    help=f"Also apply what it demands: {', '.join(HOSTS)}.",
)
@click.option("--fix", is_flag=True, help="Print the catalog tightened, or write it to --output.")
@rule_options
@min_succeeded_option("tools are judged")
@report_options
def lint_command(**options: Any) -> None:
    """Judge the tools of a server, or of a catalog saved by `list --json`, and call none of them.

    \b
      mcproof lint --host openai -- python server.py
      mcproof lint tools.json --fix --output tools.json
    """
    from mcproof.features.catalog import saved
    from mcproof.features.lint import run as lint
    from mcproof.rules.table import Selection

    output, privacy, target = options["output"], privacy_of(options), options["target"]
    if options["fix"] and (options["as_json"] or options["reporter"]):
        raise click.UsageError("--fix gives a catalog and no report, so it takes no --json or --reporter.")
    if options["fix"] and output:
        claim_output(output, saved.CATALOG_ROLE)
    destinations = Destinations({**options, "output": None} if options["fix"] else options)
    file = options["catalog"]
    if len(target) == 1 and target[0].lower().endswith(".json") and "://" not in target[0]:
        file = Path(target[0])
    elif file and target:
        raise click.UsageError("Name a server or a catalog, not both.")
    selection = Selection(options["only"], options["ignore"])
    if not (file or options["fix"] or options["server"]) and names_a_hosts_file(options):
        with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
            report = run(lint.lint_together(servers_of(options), options["host"], selection, privacy))
        report.min_succeeded = options["min_succeeded"]
        sys.exit(destinations.deliver(report))
    remarks: list[str] = []
    if file:
        document = saved.read_catalog(file)
    else:
        document, failure = run(lint.fetch_catalog(one_server_of(options), privacy))
        if document is None:
            sys.exit(destinations.deliver(failure))
        remarks = failure.remarks
    if options["fix"]:
        if file and output and output.exists() and output.samefile(file) and not saved.is_plain_json(file):
            raise click.UsageError(
                f"{file} has comments or trailing commas, which would be lost. Name another --output."
            )
        say(*remarks)
        _fix(document, output)
        return
    with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
        report = lint.lint(document, file.name if file else "", options["host"], selection, privacy)
    report.min_succeeded = options["min_succeeded"]
    report.remarks += remarks
    sys.exit(destinations.deliver(report))


def _fix(document: Json, output: Path | None) -> None:
    """Write the tightened catalog. With no file it goes to stdout, and the list of changes to stderr."""
    from mcproof.features.catalog.saved import read_catalog
    from mcproof.features.lint.run import tightened
    from mcproof.features.lint.text import as_json, unified_diff

    result = tightened(document)
    lines = list(unified_diff(document, result.document))
    if breaking := [f"  {change}, which refuses {refuses}" for change, refuses in result.changes if refuses]:
        lines += ["", "These changes would refuse input that passed before:", *breaking]
    if harmless := [f"  {change}" for change, refuses in result.changes if not refuses]:
        lines += ["", "These refuse nothing new:", *harmless]
    if output is None:
        show(as_json(result.document, ascii_only=True))
    else:
        write_atomically(output, as_json(result.document), read_catalog)
    summary = "".join(f"{escape(line)}\n" for line in lines or ["There is nothing to tighten."])
    show(summary, sys.stderr if output is None else sys.stdout)


@click.command("verify", cls=ServerCommand)
@click.option("--probe", "probes", metavar="NAME", multiple=True, help="Run only this probe. Repeats.")
@click.option("--tool", metavar="NAME", help="For seterror-content: a tool that fails.")
@click.option(
    "--args", "arguments", default="{}", metavar="JSON", callback=parse_arguments, help="That tool's arguments."
)
@click.option("--require-origin", is_flag=True, help="For origin-header: a POST with no Origin must be refused.")
@server_options
@click.option("--json", "as_json", is_flag=True, help="Print a list of {name, pass, error, fix}.")
@redact_option
def verify_command(
    probes: tuple[str, ...], tool: str | None, arguments: JsonObject, require_origin: bool, **options: Any
) -> None:
    """Run six quick probes of a server's guards. It exits 1 if one fails, or if none ran.

    \b
      cross-origin        a foreign Origin is refused
      dns-rebind          a server on loopback refuses a foreign Host
      content-type        a text/plain POST is refused
      origin-header       a GET with no Origin is admitted, a POST with a foreign one is not
      mcp-method-headers  Mcp-Method and Mcp-Name are accepted, and on 2026-07-28 checked
      seterror-content    a tool's failure keeps its text

    \b
      mcproof verify http://localhost:8000/mcp
      mcproof verify --tool divide --args '{"by": 0}' -- python server.py
    """
    from mcproof import api
    from mcproof.features.verify import render_verification

    if arguments and not tool:
        raise click.UsageError("--args needs --tool.")
    server, privacy = one_server_of(options), privacy_of(options)
    verification = run(
        api.verify(server, probes, tool=tool, arguments=arguments, require_origin=require_origin, privacy=privacy)
    )
    if not options["as_json"]:
        show(render_verification(verification, view_for(sys.stdout)))
    else:
        show(json.dumps([result.as_json() for result in verification.results], indent=2) + "\n")
        if not verification.results:
            complain("No probe ran: a command has only seterror-content, which needs --tool.")
    sys.exit(verification.exit_status())
