"""`mcproof diff`"""

import shutil
import sys
from typing import Any

import click

from mcproof.cli.catalogs import NAMING, FilesThenServer, fetched, is_catalog, source_of
from mcproof.cli.options import globs, server_options
from mcproof.cli.output import Destinations, report_options

#: The options that only one kind of server takes.
_FOR_COMMANDS: dict[str, Any] = {"env": (), "cwd": None}
_FOR_URLS: dict[str, Any] = {
    "header": (),
    **dict.fromkeys(("bearer_token", "client_id", "client_secret", "scope", "issuer")),
}


@click.command("diff", cls=FilesThenServer)
@click.argument("old")
@server_options
@globs("--ignore", "Do not report these kinds of change, such as diff.wording.")
@report_options
def diff_command(**options: Any) -> None:
    """Sort what changed from OLD to a new release into breaking, compatible and changed wording.

    Each release is a catalog saved by `list --json`, a URL, or a command in quotes. With --servers-from, it
    may be a server's name. No tool is called.

    \b
      mcproof diff catalog.json -- python server.py
      mcproof diff 'npx -y my-server@1' 'npx -y my-server@2'
    """
    from mcproof.features.diff.catalogs import diff
    from mcproof.features.diff.schemas import CHECKS
    from mcproof.features.findings import without

    destinations, words = Destinations(options), options["target"]
    by_option = options["server_command"] is not None or options["server"] is not None
    ways = len(words) + bool(options["command"]) + by_option
    if ways > 1 or not (ways or options["servers_from"]):
        raise click.UsageError("Name two releases. Put a command in quotes, or put the new one after `--`.")
    sides = [
        _side(options["old"], options),
        _side(words[0], options) if words else {**options, "target": options["command"]},
    ]
    urls = [bool(side["target"]) and "://" in side["target"][0] for side in sides]
    if sum(urls) == 1 and not any(len(side["target"]) == 1 and is_catalog(side["target"][0]) for side in sides):
        for side, is_url in zip(sides, urls, strict=True):
            side.update(_FOR_COMMANDS if is_url else _FOR_URLS)
    sources = [source_of(side, side["target"]) for side in sides]
    old, new = (fetched(source, options, destinations) for source in sources)
    report = without(diff(old, new), options["ignore"], CHECKS)
    for result in report.results if options["no_bodies"] else ():
        result.reply, result.measures = None, {}
    sys.exit(destinations.deliver(report))


def _side(word: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options as they would be if this word alone named the server."""
    side = {**options, **dict.fromkeys(NAMING), "target": ()}
    if is_catalog(word) or ("://" in word and " " not in word):
        return side | {"target": (word,)}
    if options["servers_from"] and " " not in word:
        return side | {"server": word, "servers_from": options["servers_from"]}
    return side | ({"target": (word,)} if shutil.which(word) else {"server_command": word})
