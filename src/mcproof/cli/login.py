"""`mcproof login`"""

import sys
from typing import Any

import click

from mcproof.cli.options import ServerCommand, one_server_of, seconds, server_options
from mcproof.cli.output import complain, show
from mcproof.display.terminal import escape
from mcproof.model.errors import AuthError
from mcproof.model.results import ExitStatus


@click.command("login", cls=ServerCommand)
@server_options
@click.option("--no-browser", is_flag=True, help="Only print the address to sign in at.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="For the redirect to 127.0.0.1.")
@click.option("--client-metadata-url", metavar="URL", help="A client ID metadata document to sign in as.")
@click.option("--wait", type=seconds, metavar="SECONDS", help="For you to sign in.  [default: 300]")
@click.option("--forget", is_flag=True, help="Delete the server's tokens instead.")
def login_command(**options: Any) -> None:
    """Sign in to a protected server in a browser. Later commands use the tokens, and refresh them.

    \b
      mcproof login https://example.com/mcp
      mcproof check https://example.com/mcp
    """
    import threading
    import webbrowser

    from mcproof.cli.interrupts import run
    from mcproof.client.auth.login import Browser
    from mcproof.client.auth.store import token_file
    from mcproof.features.login import login, logout

    async def visit(url: str) -> None:
        show(f"Sign in at {escape(url)}\n", sys.stderr)
        if not options["no_browser"]:
            # A browser in a terminal does not return until it is closed, and we have to answer it meanwhile.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    server = one_server_of(options, signs_in=True)
    if options["forget"]:
        show(f"{'Forgot the' if logout(server) else 'There are no'} tokens for {server.address}.\n")
        return
    document = options["client_metadata_url"]
    browser = Browser(visit=visit, port=options["port"], patience=options["wait"] or 300, client_metadata_url=document)
    try:
        grant = run(login(server, browser))
    except AuthError as error:
        complain(f"Not signed in: {error}")
        sys.exit(ExitStatus.NO_SERVER)
    scope = f", with the scope {escape(grant.scope)}" if grant.scope else ""
    show(f"Signed in to {server.address}{scope}. The tokens are in {token_file()}.\n")
