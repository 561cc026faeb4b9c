"""`mcproof mock` and `proxy`."""

import contextlib
import json
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import FILE, UPDATED, ServerCommand, privacy_of, report_options, rule_options, server_options
from mcproof.cli.output import Destinations, complain, say, show
from mcproof.cli.servers import one_server_of
from mcproof.features.mock.server import SPELLINGS, MockFault
from mcproof.model.files import claim_output
from mcproof.model.protocol import REVISIONS
from mcproof.model.results import ExitStatus, Result
from mcproof.model.values import JsonObject

_CallLog = Callable[[JsonObject], None]


@click.command("mock")
@click.option("--tools-from", type=FILE, help="A `mock_server` file, or a saved tools/list result.")
@click.option("--replay", type=FILE, help="A recording, from `run --record` or `proxy --record`.")
@click.option("--server", "name", metavar="NAME", help="Which of the recording's servers.")
@click.option("--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve HTTP; 0 is any free port.")
@click.option(
    "--protocol",
    type=click.Choice(REVISIONS),
    metavar="REVISION",
    multiple=True,
    help="Speak only these.  [default: all]",
)
@click.option("--fault", type=MockFault, metavar="FAULT", help=f"One of {SPELLINGS}.")
@click.option("--log", type=click.File("a", encoding="utf-8", lazy=False), help="Append each call here, as JSON Lines.")
def mock_command(
    tools_from: Path | None,
    replay: Path | None,
    name: str | None,
    port: int | None,
    protocol: tuple[str, ...],
    fault: MockFault | None,
    log: TextIO | None,
) -> None:
    """Serve a mock server on stdio, or with --http on loopback.

    \b
      mcproof mock --tools-from server.yml
      mcproof mock --tools-from tools.json --http 8000 --fault slow:500
      mcproof mock --replay session.jsonl
    """

    def note(call: JsonObject) -> None:
        if log is not None:
            # stdout belongs to the protocol.
            print(json.dumps(call), file=sys.stderr if log.name == "<stdout>" else log, flush=True)

    if log is not None and log.name != "<stdout>":
        claim_output(Path(log.name), "the --log file")
    if replay is not None and tools_from is None:
        if protocol or fault:
            raise click.UsageError("--protocol and --fault are for --tools-from. A recording is served as it is.")
        _replay(replay, name, port, note)
    elif tools_from is not None and replay is None:
        if name is not None:
            raise click.UsageError("--server is for --replay.")
        _serve_file(tools_from, tuple(sorted(set(protocol))) or REVISIONS, fault or MockFault(), port, note)
    else:
        raise click.UsageError("Give one of --tools-from FILE and --replay FILE.")


def _serve_file(file: Path, revisions: tuple[str, ...], fault: MockFault, port: int | None, note: _CallLog) -> None:
    from mcproof.features.mock.catalog import load_mock
    from mcproof.features.mock.server import MockServer

    server = MockServer(load_mock(file), fault, revisions, note)
    if port is None:
        from mcproof.features.mock.stdio import serve_stdio

        serve_stdio(server)
    else:
        from mcproof.features.mock.http import serve_http

        _until_stopped(serve_http(server, port, _announce_url))


def _replay(file: Path, name: str | None, port: int | None, note: _CallLog) -> None:
    from mcproof.features.mock.replay import RecordedServer, ReplaySession

    new_player = partial(ReplaySession, RecordedServer(file, name), note, complain)
    if port is None:
        from mcproof.features.mock.stdio import replay_stdio

        replay_stdio(new_player())
    else:
        from mcproof.features.mock.http import replay_http

        _until_stopped(replay_http(new_player, port, _announce_url))


def _announce_url(url: str) -> None:
    show(f"{url}\n")


def _until_stopped(serving: Coroutine[Any, Any, None]) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        run(serving)


@click.command("proxy", cls=ServerCommand)
@server_options
@click.option("--record", type=UPDATED, help="Write what passes to this recording.")
@click.option("--append", is_flag=True, help="Add to the recording, for a host that starts its server often.")
@click.option("--name", metavar="NAME", help="The server's name in the recording, as a suite would have it.")
@click.option(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The port to listen on, for a URL.  [default: any free]",
)
@rule_options
@report_options
def proxy_command(record: Path | None, append: bool, name: str | None, port: int | None, **options: Any) -> None:
    """Pass a host's traffic to its server untouched, apply the passive rules, and record it.

    Give the host this in place of the server's command, or the URL that this prints. The report goes to stderr.

    \b
      mcproof proxy --record session.jsonl -- python server.py
      mcproof proxy --record session.jsonl --http 9000 http://localhost:8000/mcp
    """
    from mcproof.features.proxy.relay import relay
    from mcproof.features.proxy.traffic import ProxyTraffic
    from mcproof.features.proxy.writer import RecordingWriter
    from mcproof.rules.table import Selection

    destinations, server, privacy = Destinations(options), one_server_of(options), privacy_of(options)
    if server.url is None and port is not None:
        raise click.UsageError("--http is for a server with a URL. A command is served over stdio.")
    if append and record is None:
        raise click.UsageError("--append needs --record FILE.")
    if unused := [key for key in ("protocol", "timeout", "start_timeout", "scratch") if options[key]]:
        raise click.UsageError(f"--{unused[0].replace('_', '-')} is the host's to choose: the proxy sends nothing.")
    recording = RecordingWriter(record, append=append, privacy=privacy, on_trouble=complain) if record else None
    traffic = ProxyTraffic(privacy, Selection(options["only"], options["ignore"]), recording, _announce)
    # A signal is how a host ends its server, so it is no interruption.
    _until_stopped(relay(server, name, traffic, port or 0, _announce_url))
    report = traffic.report()
    if recording and recording.keeps_earlier:
        report.remarks.append(f"{record} was left as it is, since this session did not get as far as the one in it.")
    with contextlib.redirect_stdout(sys.stderr):
        status = destinations.deliver(report)
    sys.exit(ExitStatus.USAGE if recording and recording.trouble else status)


def _announce(result: Result) -> None:
    about = f" {result.subject}" if result.subject else ""
    say(f"mcproof: FAIL {result.id}{about}: {result.message}")
