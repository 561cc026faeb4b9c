"""`mcproof report`"""

import glob
import os
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.options import min_succeeded_option
from mcproof.cli.output import Destinations, format_options


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@min_succeeded_option("tools or tests succeeded")
@format_options
def command(files: tuple[Path, ...], **options: Any) -> None:
    """Merge JSON reports, such as those of a run's shards, and write them in any format.

    It exits as the whole run would have. A shard that is missing, or there twice, is an error.

    \b
      mcproof report shard-*.json --reporter junit=junit.xml
      mcproof report run.json --reporter html=report.html
    """
    from mcproof.report.merging import merge
    from mcproof.report.reading import read_report

    destinations = Destinations(options)
    paths = [path for file in files for path in _matches(file)]
    report = merge([(str(path), read_report(path)) for path in paths])
    report.min_succeeded = options["min_succeeded"] or report.min_succeeded
    sys.exit(destinations.deliver(report))


def _matches(file: Path) -> list[Path]:
    """There is not always a shell to expand a pattern, as in the GitHub Action."""
    found = [] if os.path.lexists(file) else glob.glob(str(file), recursive=True)  # noqa: PTH207
    return [Path(name) for name in sorted(found)] or [file]
