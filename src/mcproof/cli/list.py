"""`mcproof list`"""

import sys
from typing import Any

import click

from mcproof.cli.options import OUTPUT, ServerCommand, one_server_of, privacy_of, redact_option, server_options
from mcproof.cli.output import conclude, show, view_for
from mcproof.cli.pages import say
from mcproof.model.files import write_atomically


@click.command("list", cls=ServerCommand)
@server_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole catalog as JSON, sorted.")
@click.option("-o", "--output", type=OUTPUT, help="Save that JSON here, unless it is incomplete.")
@redact_option
def command(**options: Any) -> None:
    """Show a server's tools, resources and prompts.

    \b
      mcproof list -- python server.py
      mcproof list --output catalog.json -- python server.py
    """
    from mcproof import api
    from mcproof.cli.interrupts import run
    from mcproof.contract.catalogs import SavedCatalog, saved_text
    from mcproof.report.listing import render_catalog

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
