"""`mcproof mock`"""

import contextlib
import json
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from mcproof.cli.options import FILE
from mcproof.cli.output import complain, show
from mcproof.mock.faults import SPELLINGS, Fault
from mcproof.model.files import claim_output
from mcproof.model.revisions import REVISIONS
from mcproof.model.values import JsonObject

_Note = Callable[[JsonObject], None]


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
@click.option("--fault", type=Fault, metavar="FAULT", help=f"One of {SPELLINGS}.")
@click.option("--log", type=click.File("a", encoding="utf-8", lazy=False), help="Append each call here, as JSON Lines.")
def command(
    tools_from: Path | None,
    replay: Path | None,
    name: str | None,
    port: int | None,
    protocol: tuple[str, ...],
    fault: Fault | None,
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
        _describe(tools_from, tuple(sorted(set(protocol))) or REVISIONS, fault or Fault(), port, note)
    else:
        raise click.UsageError("Give one of --tools-from FILE and --replay FILE.")


def _describe(file: Path, revisions: tuple[str, ...], fault: Fault, port: int | None, note: _Note) -> None:
    from mcproof.mock.catalog import load_mock
    from mcproof.mock.server import MockServer

    server = MockServer(load_mock(file), fault, revisions, note)
    if port is None:
        from mcproof.mock.stdio import serve_stdio

        serve_stdio(server)
    else:
        from mcproof.mock.http import serve_http

        _until_stopped(serve_http(server, port, _announce))


def _replay(file: Path, name: str | None, port: int | None, note: _Note) -> None:
    from mcproof.mock.replay.library import Library
    from mcproof.mock.replay.player import Player

    new_player = partial(Player, Library(file, name), note, complain)
    if port is None:
        from mcproof.mock.replay.stdio import replay_stdio

        replay_stdio(new_player())
    else:
        from mcproof.mock.replay.http import replay_http

        _until_stopped(replay_http(new_player, port, _announce))


def _announce(url: str) -> None:
    show(f"{url}\n")


def _until_stopped(serving: Coroutine[Any, Any, None]) -> None:
    from mcproof.cli.interrupts import run

    with contextlib.suppress(KeyboardInterrupt):
        run(serving)
