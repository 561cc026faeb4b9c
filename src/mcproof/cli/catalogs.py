"""For the commands that take a server or its saved catalog."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcproof.cli.options import FILE, ServerCommand, one_server_of, privacy_of
from mcproof.cli.output import Destinations, conclude

if TYPE_CHECKING:
    from mcproof.features.catalog.saved import SavedCatalog
    from mcproof.model.server import Server

catalog_option = click.option(
    "--catalog", type=FILE, help="A saved catalog, in place of a server. A .json file needs no flag."
)
#: The options that name a server without a positional argument.
NAMING = ("server_command", "server", "servers_from")


class FilesThenServer(ServerCommand):
    """A command whose positional arguments are its own, up to a `--`. Those after it are `options["command"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[: cut + 1])
        ctx.params["command"] = tuple(args[cut + 1 :])
        return rest


def is_catalog(word: str) -> bool:
    """A pipe counts, so that `<(git show v1:catalog.json)` does."""
    if "://" in word:
        return False
    is_json = word.lower().endswith(".json")
    return (is_json and " " not in word) or (os.path.exists(word) and (is_json or not shutil.which(word)))  # noqa: PTH110


def catalog_of(
    options: dict[str, Any], target: Sequence[str], destinations: Destinations | None = None
) -> "SavedCatalog":
    return fetched(source_of(options, target), options, destinations)


def source_of(options: dict[str, Any], target: Sequence[str]) -> "SavedCatalog | Server":
    from mcproof.features.catalog.saved import SavedCatalog

    files = [options["catalog"]] if options.get("catalog") else []
    if len(target) == 1 and is_catalog(target[0]):
        files, target = [*files, Path(target[0])], ()
    named = bool(target) or any(options[key] for key in NAMING)
    if len(files) + named > 1:
        raise click.UsageError("Name a server or one catalog, not both.")
    if files:
        return SavedCatalog.read(files[0])
    if not named:
        raise click.UsageError("Name a server or a saved catalog: `-- COMMAND ARG...`, a URL, or a .json file.")
    return one_server_of({**options, "target": tuple(target)})


def fetched(
    source: "SavedCatalog | Server", options: dict[str, Any], destinations: Destinations | None
) -> "SavedCatalog":
    """If the server does not start, it reports that and exits."""
    from mcproof.cli.interrupts import run
    from mcproof.features.catalog.look import catalog
    from mcproof.features.catalog.saved import SavedCatalog

    if isinstance(source, SavedCatalog):
        return source
    look = run(catalog(source, privacy_of(options)))
    if look.value is None:
        sys.exit(destinations.deliver(look.report) if destinations and look.report.results else conclude(look))
    return SavedCatalog.of(look)
