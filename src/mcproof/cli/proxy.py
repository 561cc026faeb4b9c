"""`mcproof proxy`"""

import contextlib
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.options import UPDATED, ServerCommand, one_server_of, privacy_of, rule_options, server_options
from mcproof.cli.output import Destinations, complain, report_options, show
from mcproof.model.results import ExitStatus, Result


@click.command("proxy", cls=ServerCommand)
@server_options
@click.option("--record", type=UPDATED, help="Write what passes to this recording.")
@click.option("--append", is_flag=True, help="Add to the recording, for a host that starts its server often.")
@click.option("--name", metavar="NAME", help="The server's name in the recording, as a suite would have it.")
@click.option("--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="For a URL.  [default: any free]")
@rule_options
@report_options
def command(record: Path | None, append: bool, name: str | None, port: int | None, **options: Any) -> None:
    """Pass a host's traffic to its server untouched, apply the passive rules, and record it.

    Give the host this in place of the server's command, or the URL that this prints. The report goes to stderr.

    \b
      mcproof proxy --record session.jsonl -- python server.py
      mcproof proxy --record session.jsonl --http 9000 http://localhost:8000/mcp
    """
    from mcproof.cli.interrupts import run
    from mcproof.engine.selection import Selection
    from mcproof.mock.proxy.journal import Journal
    from mcproof.mock.proxy.relay import relay
    from mcproof.mock.proxy.watch import Watch

    destinations, server, privacy = Destinations(options), one_server_of(options), privacy_of(options)
    if server.url is None and port is not None:
        raise click.UsageError("--http is for a server with a URL. A command is served over stdio.")
    if append and record is None:
        raise click.UsageError("--append needs --record FILE.")
    if unused := [key for key in ("protocol", "timeout", "start_timeout", "scratch") if options[key]]:
        raise click.UsageError(f"--{unused[0].replace('_', '-')} is the host's to choose: the proxy sends nothing.")
    journal = Journal(record, append=append, privacy=privacy, on_trouble=complain) if record else None
    watch = Watch(privacy, Selection(options["only"], options["ignore"]), journal, _announce)
    # A signal is how a host ends its server, so it is no interruption.
    with contextlib.suppress(KeyboardInterrupt):
        run(relay(server, name, watch, port or 0, lambda url: show(f"{url}\n")))
    report = watch.report()
    if journal and journal.keeps_earlier:
        report.remarks.append(f"{record} was left as it is, since this session did not get as far as the one in it.")
    with contextlib.redirect_stdout(sys.stderr):
        status = destinations.deliver(report)
    sys.exit(ExitStatus.USAGE if journal and journal.trouble else status)


def _announce(result: Result) -> None:
    from mcproof.report.terminal import escape

    about = f" {result.subject}" if result.subject else ""
    show(escape(f"mcproof: FAIL {result.id}{about}: {result.message}") + "\n", sys.stderr)
