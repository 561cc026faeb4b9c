"""`mcproof call`, `list` and `login`."""

import json
import sys
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    OUTPUT,
    ServerCommand,
    debug_option,
    parse_arguments,
    privacy_of,
    redact_option,
    sandbox_option,
    seconds,
    server_options,
    traffic_option,
)
from mcproof.cli.output import complain, conclude, say, show, view_for
from mcproof.cli.servers import one_server_of
from mcproof.display.terminal import escape
from mcproof.model.errors import AuthError
from mcproof.model.files import write_atomically
from mcproof.model.results import ExitStatus
from mcproof.model.values import JsonObject, as_object


@click.command("call", cls=ServerCommand)
@click.argument("tool")
@click.option(
    "--args",
    "arguments",
    default="{}",
    metavar="JSON",
    callback=parse_arguments,
    help="The tool's arguments, as a JSON object.",
)
@server_options
@sandbox_option
@click.option("--json", "as_json", is_flag=True, help="Print the whole reply as JSON.")
@traffic_option
@debug_option
@redact_option
def call_command(tool: str, arguments: JsonObject, **options: Any) -> None:
    """Call one tool, and show its reply. It exits 1 if the call fails or the reply breaks a rule.

    \b
      mcproof call search --args '{"query": "owls"}' -- python server.py
    """
    from mcproof import api
    from mcproof.features.catalog.text import render_reply

    look = run(api.call(one_server_of(options), tool, arguments, privacy_of(options), notes=options["verbose"]))
    reply = as_object(look.value)
    if reply:
        show(json.dumps(reply, indent=2) + "\n" if options["as_json"] else render_reply(reply))
    sys.exit(conclude(look, failed="error" in reply or as_object(reply.get("result")).get("isError") is True))


@click.command("list", cls=ServerCommand)
@server_options
@sandbox_option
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


@click.command("login", cls=ServerCommand)
@server_options
@click.option("--no-browser", is_flag=True, help="Only print the address to sign in at.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port of the redirect to 127.0.0.1."
)
@click.option("--client-metadata-url", metavar="URL", help="A client ID metadata document to sign in as.")
@click.option("--wait", type=seconds, metavar="SECONDS", help="How long to wait for you.  [default: 300]")
@click.option("--forget", is_flag=True, help="Delete the server's tokens instead.")
def login_command(**options: Any) -> None:
    """Sign in to a protected server in a browser. Later commands use the tokens, and refresh them.

    \b
      mcproof login https://example.com/mcp
      mcproof check https://example.com/mcp
    """
    import threading
    import webbrowser

    from mcproof.client.auth.store import logout, token_file
    from mcproof.features.login import Browser, login

    async def open_browser(url: str) -> None:
        say(f"Sign in at {url}")
        if not options["no_browser"]:
            # A browser in a terminal does not return until it is closed, and we have to answer it meanwhile.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    server = one_server_of(options, signs_in=True)
    if options["forget"]:
        show(f"{'Forgot the' if logout(server) else 'There are no'} tokens for {server.address}.\n")
        return
    document = options["client_metadata_url"]
    browser = Browser(
        open_url=open_browser, port=options["port"], patience=options["wait"] or 300, client_metadata_url=document
    )
    try:
        grant = run(login(server, browser))
    except AuthError as error:
        complain(f"Not signed in: {error}")
        sys.exit(ExitStatus.NO_SERVER)
    scope = f", with the scope {escape(grant.scope)}" if grant.scope else ""
    show(f"Signed in to {server.address}{scope}. The tokens are in {token_file()}.\n")
