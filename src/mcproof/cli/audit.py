"""`mcproof audit` and `diff`, which look for drift."""

import shutil
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    FILE,
    OUTPUT,
    FilesThenServer,
    ServerCommand,
    catalog_option,
    format_options,
    globs,
    privacy_of,
    report_options,
    rule_options,
    seconds,
    server_options,
)
from mcproof.cli.output import Destinations
from mcproof.cli.pages import PageDestination
from mcproof.cli.servers import NAMING, catalog_of, fetched, is_catalog, source_of
from mcproof.config.hosts import checked_headers, checked_url
from mcproof.model.server import Server

#: The options that only one kind of server takes.
_FOR_COMMANDS: dict[str, Any] = {"env": (), "cwd": None}
_FOR_URLS: dict[str, Any] = {
    "header": (),
    **dict.fromkeys(("bearer_token", "client_id", "client_secret", "scope", "issuer")),
}
_ignore_option = globs("--ignore", "Do not report these checks.")
_action_option = click.option(
    "--action-argument",
    metavar="NAME",
    default="action",
    show_default=True,
    help="The enum that names a tool's actions.",
)


@click.group("audit")
def audit_command() -> None:
    """Audit what surrounds a server: its documents, copied fixtures, the API behind it, and its site."""


@audit_command.command("headers", short_help="Judge the six security headers of web pages.")
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
@click.option("-H", "--header", metavar="'NAME: VALUE'", multiple=True, help="Send an HTTP header to every URL.")
@click.option("--ca-cert", type=FILE, help="Trust the TLS certificates in this file.")
@click.option("--proxy", metavar="URL", help="Use this proxy, not the environment's.")
@click.option("--timeout", type=seconds, metavar="SECONDS", help="For a request.  [default: 10]")
@click.option("--wait", type=seconds, metavar="SECONDS", help="Keep trying pages that cannot be fetched.")
@rule_options
@report_options
def headers(**options: Any) -> None:
    """Judge the six security headers of web pages, and say what to set each one to.

    \b
      mcproof audit headers https://docs.example.com/ https://docs.example.com/reference/
    """
    from mcproof.features.audit.headers import audit_headers
    from mcproof.rules.table import Selection

    destinations = Destinations(options)
    try:
        sent = checked_headers(options["header"])
        proxy = options["proxy"] and checked_url(options["proxy"])
        pages = [
            Server(url=url, headers=sent, ca_cert=options["ca_cert"], proxy=proxy, timeout=options["timeout"] or 10)
            for url in dict.fromkeys(map(checked_url, options["urls"]))
        ]
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    selection = Selection(options["only"], options["ignore"])
    sys.exit(destinations.deliver(run(audit_headers(pages, selection, privacy_of(options), options["wait"] or 0))))


@audit_command.command("fixtures", short_help="Compare copied files with their canonical source.")
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="OURS CANONICAL [OURS CANONICAL]..."
)
@click.option("--sync", is_flag=True, help="Copy what differs or is missing. Nothing is deleted.")
@click.option("--staged", is_flag=True, help="Also fail if git has a copy untracked or unstaged.")
@globs("--include", "In folders, compare only these files.")
@globs("--exclude", "In folders, pass over these files.")
@_ignore_option
@format_options
def fixtures(**options: Any) -> None:
    """Compare our copies with the canonical ones, byte for byte. Each pair is two folders or two files.

    \b
      mcproof audit fixtures tests/conformance ../spec/conformance --include '*.json'
    """
    from mcproof.features.audit.fixtures import CHECKS, audit_fixtures
    from mcproof.features.findings import apply_ignores

    destinations, paths = Destinations(options), options["paths"]
    if len(paths) % 2:
        raise click.UsageError("Paths go in pairs: ours, and then the canonical one.")
    pairs = list(zip(paths[::2], paths[1::2], strict=True))
    report = audit_fixtures(
        pairs, options["include"], options["exclude"], sync=options["sync"], staged=options["staged"]
    )
    sys.exit(destinations.deliver(apply_ignores(report, options["ignore"], CHECKS)))


@audit_command.command("openapi", cls=ServerCommand, short_help="Match an API's operations with a server's tools.")
@click.argument("spec", type=FILE)
@server_options
@catalog_option
@click.option("--mapping", type=FILE, help="Lines of `OPERATION: TOOL`, for names that differ.")
@click.option("--excuses", type=FILE, help="Lines of `NAME: the reason`, for what has no partner on purpose.")
@click.option("--page", type=OUTPUT, help="Write the pairs as a Markdown page, or into this file's marked region.")
@click.option("--check", is_flag=True, help="Write no page, and fail if --page is out of date.")
@click.option("--staged", is_flag=True, help="With --page: as --check, and fail if git has it untracked or unstaged.")
@_action_option
@_ignore_option
@report_options
def openapi(**options: Any) -> None:
    """Check that each operation of an OpenAPI file has a tool or an action, and each of those an operation.

    In a --page with the lines <!-- mcproof:openapi --> and <!-- /mcproof:openapi -->, only what is between
    them is replaced.

    \b
      mcproof audit openapi openapi.yaml -- python server.py
      mcproof audit openapi openapi.json catalog.json --mapping names.yml --excuses left-out.yml
      mcproof audit openapi openapi.yaml catalog.json --page docs/api.md --check
    """
    from mcproof.features.audit.openapi import CHECKS, audit_openapi, read_operations
    from mcproof.features.findings import apply_ignores
    from mcproof.features.list_files import read_mapping, read_reasons
    from mcproof.features.pages.files import judge_staging

    if options["check"] and not options["page"]:
        raise click.UsageError("--check needs --page, to name the file to check.")
    page = PageDestination("audit openapi", options["page"], options)
    destinations, operations = Destinations(options), read_operations(options["spec"])
    mapping, excuses = read_mapping(options["mapping"]), read_reasons(options["excuses"])
    catalog = catalog_of(options, options["target"], destinations)
    report, fill = audit_openapi(options["spec"], operations, catalog, mapping, excuses, options["action_argument"])
    report = apply_ignores(report, options["ignore"], CHECKS)
    page.add_to(report, "API operations and tools", fill, "Write the page with --page, and no --check or --staged.")
    judge_staging(report, [options["page"]] if options["staged"] and options["page"] else [])
    sys.exit(destinations.deliver(report))


@audit_command.command("docs", cls=FilesThenServer, short_help="Find stale tool names and counts in documents.")
@click.argument("first", metavar="FILE...")
@server_options
@catalog_option
@globs("--allow", "A name or a count, as written, that is not the server's.")
@click.option("--allowlist", type=FILE, help="Lines of `NAME: the reason`, for the same.")
@_action_option
@_ignore_option
@report_options
def docs(**options: Any) -> None:
    """Find names of tools that the server does not have, and wrong counts, in documents and in its own descriptions.

    \b
      mcproof audit docs README.md docs/ -- python server.py
      mcproof audit docs README.md server.json --catalog catalog.json
    """
    from mcproof.features.audit.docs import CHECKS, audit_docs, read_documents
    from mcproof.features.findings import apply_ignores
    from mcproof.features.list_files import read_reasons

    destinations, files, target = Destinations(options), [options["first"], *options["target"]], options["command"]
    is_named = target or any(options[key] for key in (*NAMING, "catalog"))
    if not is_named and len(files) > 1 and ("://" in files[-1] or files[-1].lower().endswith(".json")):
        target = [files.pop()]
    documents, allowlist = read_documents(list(map(Path, files))), read_reasons(options["allowlist"])
    catalog = catalog_of(options, target, destinations)
    report = audit_docs(documents, catalog, options["allow"], allowlist, options["action_argument"])
    sys.exit(destinations.deliver(apply_ignores(report, options["ignore"], CHECKS)))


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
    from mcproof.features.diff.changes import CHECKS
    from mcproof.features.findings import apply_ignores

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
    report = apply_ignores(diff(old, new), options["ignore"], CHECKS)
    for result in report.results if options["no_bodies"] else ():
        result.reply, result.measures = None, {}
    sys.exit(destinations.deliver(report))


def _side(word: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options as they would be if this word alone named the server."""
    side = {**options, **dict.fromkeys(NAMING), "target": ()}
    if is_catalog(word) or ("://" in word and " " not in word):
        return side | {"target": (word,)}
    if options["servers_from"] and " " not in word:
        return side | {"server": word, "servers_from": options["servers_from"]}
    return side | ({"target": (word,)} if shutil.which(word) else {"server_command": word})
