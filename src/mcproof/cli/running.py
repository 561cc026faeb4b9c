"""The options of every command that runs suites."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcproof.cli.options import (
    globs,
    group,
    max_calls_option,
    min_succeeded_option,
    positive,
    privacy_of,
    seconds,
    seed_option,
)
from mcproof.cli.output import show_progress
from mcproof.model.revisions import REVISIONS

if TYPE_CHECKING:
    from mcproof.engine.suites.options import RunOptions

_OVERRIDES = ("protocol", "timeout", "start_timeout", "max_calls", "rate")
FILTERS = ("names", "tag", "skip_tag", "file", "cell")

filter_options = group(
    click.option("-k", "--name", "names", metavar="TEXT", multiple=True, help="Only tests with this in their name."),
    globs("--tag", "Only tests with this tag."),
    globs("--skip-tag", "No tests with this tag."),
    globs("--file", "Only tests written in these files."),
    globs("--cell", "Only these cells of the matrix, as in transport=http."),
)

running_options = group(
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Files and servers side by side."),
    click.option("--ci/--no-ci", default=None, help="Fail on a missing snapshot.  [default: if CI is set]"),
    click.option("--protocol", type=click.Choice(REVISIONS), metavar="REVISION", help="For every server."),
    click.option("--timeout", type=seconds, metavar="SECONDS", help="For a request, on every server."),
    click.option("--start-timeout", type=seconds, metavar="SECONDS", help="For start-up, on every server."),
    max_calls_option,
    click.option("--rate", type=positive, metavar="N", help="Calls a second.  [default: 5 if remote]"),
    min_succeeded_option("tests pass"),
    seed_option,
)


def run_options_of(options: dict[str, Any], **more: Any) -> "RunOptions":
    """`more` are further fields of RunOptions."""
    from mcproof.engine.suites.options import RunOptions, TestFilter

    ci_is_set = os.environ.get("CI", "").lower() not in ("", "0", "false", "no")
    return RunOptions(
        filter=TestFilter(
            names=options["names"],
            tags=options["tag"],
            skip_tags=options["skip_tag"],
            cells=options["cell"],
            files=tuple(Path(glob).as_posix() for glob in options["file"]),
        ),
        privacy=privacy_of(options),
        overrides={key: options[key] for key in _OVERRIDES if options[key]},
        jobs=options["jobs"],
        in_ci=ci_is_set if options["ci"] is None else options["ci"],
        min_succeeded=options["min_succeeded"],
        seed=options["seed"],
        on_progress=show_progress,
        **more,
    )
