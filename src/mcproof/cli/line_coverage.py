"""The options of line coverage, which `check`, `fuzz` and `run` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcproof.cli.options import group

if TYPE_CHECKING:
    from mcproof.features.line_coverage.measure import LineMeter

line_coverage_options = group(
    click.option("--line-coverage", is_flag=True, help="Report the lines reached in a Python or Node server."),
    click.option(
        "--min-lines",
        type=click.FloatRange(0, 100),
        metavar="PERCENT",
        help="Fail if a smaller share of the lines is reached.",
    ),
    click.option(
        "--lines-dir",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Write .coverage or lcov.info here.  [default: .]",
    ),
)


def line_meter(options: dict[str, Any]) -> "LineMeter | None":
    """Each of the options turns line coverage on."""
    if not options["line_coverage"] and options["min_lines"] is None and options["lines_dir"] is None:
        return None
    if not (options["min_lines"] or 0) >= 0:
        raise click.BadParameter("nan is not a number.", param_hint="--min-lines")
    from mcproof.features.line_coverage.measure import LineMeter

    return LineMeter(options["lines_dir"] or Path(), options["min_lines"], options["shard"])
