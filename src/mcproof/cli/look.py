"""`mcproof call` and `list`."""

import json
import sys
from typing import Any, NoReturn

import click

from mcproof.cli.options import OUTPUT, ServerCommand, one_server_of, privacy_of, redact_option, server_options
from mcproof.cli.output import conclude, show, view_for
from mcproof.cli.pages import say
from mcproof.model.files import write_atomically
from mcproof.model.values import JsonObject, as_object


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def parse_arguments(ctx: click.Context, param: click.Parameter, text: str) -> JsonObject:
    try:
        arguments = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"""{error}. Write it like '{{"city": "Oslo"}}'.""") from None
    if not isinstance(arguments, dict):
        raise click.BadParameter("it must be a JSON object.")
    return arguments


@click.command("call", cls=ServerCommand)
@click.argument("tool")
@click.option("--args", "arguments", default="{}", metavar="JSON", callback=parse_arguments, help="An object.")
@server_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole reply as JSON.")
@redact_option
def call_command(tool: str, arguments: JsonObject, **options: Any) -> None:
    """Call one tool, and show its reply. It exits 1 if the call fails or the reply breaks a rule.

    \b
      mcproof call search --args '{"query": "owls"}' -- python server.py
    """
    from mcproof import api
    from mcproof.cli.interrupts import run
    from mcproof.features.catalog.text import render_reply

    look = run(api.call(one_server_of(options), tool, arguments, privacy_of(options)))
    reply = as_object(look.value)
    if reply:
        show(json.dumps(reply, indent=2) + "\n" if options["as_json"] else render_reply(reply))
    sys.exit(conclude(look, failed="error" in reply or as_object(reply.get("result")).get("isError") is True))


@click.command("list", cls=ServerCommand)
@server_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole catalog as JSON, sorted.")
@click.option("-o", "--output", type=OUTPUT, help="Save that JSON here, unless it is incomplete.")
@redact_option
def list_command(**options: Any) -> None:
    """Show a server's tools, resources and prompts.

    \b
      mcproof list -- python server.py
      mcproof list --output catalog.json -- python server.py
    """
    from mcproof import api
    from mcproof.cli.interrupts import run
    from mcproof.features.catalog.saved import SavedCatalog, saved_text
    from mcproof.features.catalog.text import render_catalog

    look = run(api.catalog(one_server_of(options), privacy_of(options)))
    if options["output"]:
        if look.value is not None and not look.problem:
            write_atomically(options["output"], saved_text(look), SavedCatalog.read)
            say(f"Wrote {options['output']}.")
    elif look.value is not None and options["as_json"]:
        show(saved_text(look))
    elif look.value is not None:
        show(render_catalog(look.value, view_for(sys.stdout)))
    sys.exit(conclude(look))
