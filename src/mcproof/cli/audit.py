"""`mcproof audit`"""

import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.catalogs import NAMING, FilesThenServer, catalog_of, catalog_option
from mcproof.cli.options import FILE, ServerCommand, globs, privacy_of, rule_options, seconds, server_options
from mcproof.cli.output import Destinations, format_options, report_options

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
    from mcproof.cli.interrupts import run
    from mcproof.config.hosts import checked_headers, checked_url
    from mcproof.features.audit.headers import audit_headers
    from mcproof.model.server import Server
    from mcproof.rules.selection import Selection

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
    from mcproof.features.findings import without

    destinations, paths = Destinations(options), options["paths"]
    if len(paths) % 2:
        raise click.UsageError("Paths go in pairs: ours, and then the canonical one.")
    pairs = list(zip(paths[::2], paths[1::2], strict=True))
    report = audit_fixtures(pairs, options["include"], options["exclude"], sync=options["sync"])
    sys.exit(destinations.deliver(without(report, options["ignore"], CHECKS)))


@audit_command.command("openapi", cls=ServerCommand, short_help="Match an API's operations with a server's tools.")
@click.argument("spec", type=FILE)
@server_options
@catalog_option
@click.option("--mapping", type=FILE, help="Lines of `OPERATION: TOOL`, for names that differ.")
@click.option("--excuses", type=FILE, help="Lines of `NAME: the reason`, for what has no partner on purpose.")
@_action_option
@_ignore_option
@report_options
def openapi(**options: Any) -> None:
    """Check that each operation of an OpenAPI file has a tool or an action, and each of those an operation.

    \b
      mcproof audit openapi openapi.yaml -- python server.py
      mcproof audit openapi openapi.json catalog.json --mapping names.yml --excuses left-out.yml
    """
    from mcproof.features.audit.names import read_mapping, read_reasons
    from mcproof.features.audit.openapi import CHECKS, audit_openapi, read_operations
    from mcproof.features.findings import without

    destinations, operations = Destinations(options), read_operations(options["spec"])
    mapping, excuses = read_mapping(options["mapping"]), read_reasons(options["excuses"])
    catalog = catalog_of(options, options["target"], destinations)
    report = audit_openapi(options["spec"], operations, catalog, mapping, excuses, options["action_argument"])
    sys.exit(destinations.deliver(without(report, options["ignore"], CHECKS)))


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
    from mcproof.features.audit.names import read_reasons
    from mcproof.features.findings import without

    destinations, files, target = Destinations(options), [options["first"], *options["target"]], options["command"]
    is_named = target or any(options[key] for key in (*NAMING, "catalog"))
    if not is_named and len(files) > 1 and ("://" in files[-1] or files[-1].lower().endswith(".json")):
        target = [files.pop()]
    documents, allowlist = read_documents(list(map(Path, files))), read_reasons(options["allowlist"])
    catalog = catalog_of(options, target, destinations)
    report = audit_docs(documents, catalog, options["allow"], allowlist, options["action_argument"])
    sys.exit(destinations.deliver(without(report, options["ignore"], CHECKS)))
