"""Where a command's output goes: reports, complaints, and a line of progress."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from mcproof.cli.options import group, redact_option
from mcproof.display.terminal import View, defuse, escape, escape_lines
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import claim_output, write_atomically
from mcproof.model.results import ExitStatus, Report
from mcproof.model.text import QUOTED, clip, did_you_mean
from mcproof.report import REPORTERS, render

if TYPE_CHECKING:
    from mcproof.api import Look

format_options = group(
    click.option("--json", "as_json", is_flag=True, help="Print the JSON report, alone."),
    click.option(
        "--reporter",
        metavar="KIND[=FILE]",
        multiple=True,
        shell_complete=lambda _ctx, _param, start: [kind for kind in REPORTERS if kind.startswith(start)],
        help=f"{', '.join(REPORTERS)}. Repeats.",
    ),
    click.option(
        "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="The file for a single reporter."
    ),
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
    click.option("-v", "--verbose", count=True, help="Show notes and all evidence; -vv, every result."),
)

report_options = group(
    format_options,
    redact_option,
    click.option("--no-bodies", is_flag=True, help="Keep replies and stderr out of reports."),
)


@lru_cache(maxsize=4)
def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def view_for(stream: TextIO, verbosity: int = 0) -> View:
    on_terminal = _is_terminal(stream)
    colour = not os.environ.get("NO_COLOR") and (on_terminal or bool(os.environ.get("FORCE_COLOR")))
    return View(colour, verbosity, min(shutil.get_terminal_size().columns, 120) if on_terminal else 100)


def show(text: str, stream: TextIO | None = None) -> None:
    """Print text that the stream's encoding may not be able to hold."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), stream, nl=False, color=True)


def complain(message: str, headline: str = "Error:") -> None:
    """An error may quote a setting before any run has learnt its secrets."""
    from mcproof.heuristics.secrets import secrets_of
    from mcproof.model.server import Server
    from mcproof.redaction.secrets import Secrets

    secrets = Secrets(secrets_of(Server(command=tuple(sys.argv)), os.environ))
    text = secrets.mask_stably(QUOTED.sub(r"\1", message))
    show(defuse("\n".join(escape_lines(f"{headline} {text}"))) + "\n", sys.stderr)


class Destinations:
    """The reporters asked for. It is made before the run, so that a bad choice costs nothing."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._verbosity: int = options["verbose"]
        self._strict: bool = options["strict"]
        self._chosen = [self._parse(choice) for choice in options["reporter"]]
        if options["as_json"] and ("json", None) not in self._chosen:
            self._chosen.append(("json", None))
        unplaced = [kind for kind, file in self._chosen if file is None]
        if len(unplaced) > 1:
            raise click.UsageError("Only one reporter can go without a file. Write the others as KIND=FILE.")
        if options["output"]:
            if self._chosen and not unplaced:
                raise click.UsageError("--output has no reporter to serve: each already has a file.")
            self._chosen = [(kind, file or options["output"]) for kind, file in self._chosen or [("text", None)]]
        if all(file for _, file in self._chosen):
            self._chosen.append(("text", None))
        self._chosen = list(dict.fromkeys(self._chosen))
        for kind, file in self._chosen:
            if file is not None:
                claim_output(file, f"the {kind} report")

    @staticmethod
    def _parse(choice: str) -> tuple[str, Path | None]:
        kind, _, file = choice.partition("=")
        if kind not in REPORTERS:
            hint = did_you_mean(kind, REPORTERS) or f" There are: {', '.join(REPORTERS)}."
            raise click.UsageError(f"There is no reporter `{kind}`.{hint}")
        if file and Path(file).is_dir():
            raise click.UsageError(f"{file} is a folder, and --reporter needs a file.")
        return kind, Path(file) if file else None

    @contextmanager
    def even_if_nothing_is_selected(self, minimum: str | None) -> Iterator[None]:
        """Write the reports for programs in that case too, or an earlier green one would be left in their place."""
        try:
            yield
        except NothingSelected as reason:
            self._chosen = [choice for choice in self._chosen if choice != ("text", None)]
            if self.deliver(Report(untested=str(reason), min_succeeded=minimum)):
                raise
            show(f"{escape(str(reason))}\n", sys.stderr)
            sys.exit(ExitStatus.OK)

    def deliver(self, report: Report) -> ExitStatus:
        status = report.exit_status(strict=self._strict)
        # Files come first, since whatever reads stdout may block it or end us.
        for kind, file in sorted(self._chosen, key=lambda choice: choice[1] is None):
            if file is None:
                show(render(kind, report, replace(view_for(sys.stdout, self._verbosity), strict=self._strict)))
                continue
            try:
                write_atomically(file, render(kind, report, View(verbosity=self._verbosity, strict=self._strict)))
            except UsageError as error:
                complain(str(error))
                status = ExitStatus.USAGE
        return status


def conclude(look: "Look", *, failed: bool = False) -> ExitStatus:
    """Say on stderr what went wrong during a look at a server."""
    from mcproof.display.blocks import block_lines, fold

    for block in fold(look.report.results):
        show(defuse("\n".join(block_lines(block, 1, view_for(sys.stderr)))) + "\n", sys.stderr)
    if look.problem:
        complain(look.problem)
    return look.report.exit_status() or (ExitStatus.FAILED if failed or look.problem else ExitStatus.OK)


def show_progress(text: str) -> None:
    """One line on a terminal's stderr, written over each time. Empty text clears it."""
    if _is_terminal(sys.stderr):
        show(f"\r\x1b[K{clip(escape(text), shutil.get_terminal_size().columns - 1)}", sys.stderr)
