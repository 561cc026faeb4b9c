"""`mcproof verify`"""

import json
import sys
from typing import Any

import click

from mcproof.cli.look import parse_arguments
from mcproof.cli.options import ServerCommand, one_server_of, privacy_of, redact_option, server_options
from mcproof.cli.output import complain, show, view_for
from mcproof.model.values import JsonObject


@click.command("verify", cls=ServerCommand)
@click.option("--probe", "probes", metavar="NAME", multiple=True, help="Run only this probe. Repeats.")
@click.option("--tool", metavar="NAME", help="For seterror-content: a tool that fails.")
@click.option("--args", "arguments", default="{}", metavar="JSON", callback=parse_arguments, help="Its arguments.")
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
    from mcproof.cli.interrupts import run
    from mcproof.features.verify.text import render_verification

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
