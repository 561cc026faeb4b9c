"""`mcproof report`"""

import glob
import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from mcproof.cli.options import format_options, min_succeeded_option
from mcproof.cli.output import Destinations
from mcproof.model.results import ExitStatus


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option("--usage", is_flag=True, help="The files are recordings: count their tool calls, as text or json.")
@min_succeeded_option("tools or tests succeeded")
@format_options
def report_command(files: tuple[Path, ...], **options: Any) -> None:
    """Merge JSON reports, such as those of a run's shards, and write them in any format.

    It exits as the whole run would have. A shard that is missing, or there twice, is an error.

    With --usage, read the recordings of `proxy --record`. It shows calls by day, tool, client and outcome, with
    latencies and reply sizes, and names the tools that nobody called. No argument or reply is shown.

    \b
      mcproof report shard-*.json --reporter junit=junit.xml
      mcproof report run.json --reporter html=report.html
      mcproof report --usage recordings/*.jsonl
    """
    paths = [path for file in files for path in _matches(file)]
    if options["usage"]:
        sys.exit(_report_usage(paths, options))
    from mcproof.report.merging import read_merged

    destinations = Destinations(options)
    report = read_merged(paths)
    report.min_succeeded = options["min_succeeded"] or report.min_succeeded
    sys.exit(destinations.deliver(report))


def _matches(file: Path) -> list[Path]:
    """Expand a glob, since there is not always a shell to do so, as in the GitHub Action."""
    found = [] if os.path.lexists(file) else glob.glob(str(file), recursive=True)  # noqa: PTH207
    return [Path(name) for name in sorted(found)] or [file]


def _report_usage(recordings: list[Path], options: dict[str, Any]) -> ExitStatus:
    """Usage has no verdicts, so it takes only the reporters and options that need none."""
    from mcproof.features.usage.counts import usage_of
    from mcproof.features.usage.text import render

    destinations = Destinations(options)
    if other := next((kind for kind, _ in destinations.chosen if kind not in ("text", "json")), None):
        raise click.UsageError(f"--usage is written as text or json, and not as {other}.")
    if options["strict"] or options["min_succeeded"]:
        raise click.UsageError("--usage judges nothing, so it cannot go with --strict or --min-succeeded.")
    usage = usage_of(recordings)
    return destinations.write(
        lambda kind, view: json.dumps(usage, indent=2) + "\n" if kind == "json" else render(usage, view)
    )
