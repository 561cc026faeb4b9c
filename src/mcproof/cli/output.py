"""Where a command's output goes: reports, errors, and the lines of progress."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from mcproof.display.groups import block_lines, fold
from mcproof.display.terminal import View, defuse, escape, escape_message
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import claim_output, write_atomically
from mcproof.model.results import ExitStatus, Report, Result
from mcproof.model.server import Server
from mcproof.model.text import QUOTED, clip, did_you_mean
from mcproof.report import REPORTERS, render
from mcproof.wire.debug import is_streaming

if TYPE_CHECKING:
    from mcproof.api import Look

_MOST_LIVE_FINDINGS = 8
_CURSOR_UP = "\x1b[A"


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


def say(*lines: str) -> None:
    """Print status lines on stderr, since stdout may hold the command's result."""
    show(defuse("".join(f"{escape(line)}\n" for line in lines)), sys.stderr)


def complain(message: str, headline: str = "Error:") -> None:
    """Print an error on stderr. It is masked here, since it may quote a setting before any run knows the secrets."""
    from mcproof.heuristics.secrets import secrets_of
    from mcproof.redaction.secrets import Secrets

    secrets = Secrets(secrets_of(Server(command=tuple(sys.argv)), os.environ))
    text = secrets.mask_stably(QUOTED.sub(r"\1", message))
    show(escape_message(f"{headline} {text}") + "\n", sys.stderr)


class Destinations:
    """The chosen reporters and their files. Make this before the run, so that a bad choice wastes no work."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._verbosity: int = options["verbose"]
        self._strict: bool = options["strict"]
        #: Each reporter, and its file or None for stdout.
        self.chosen = [self._parse(choice) for choice in options["reporter"]]
        if options["as_json"] and ("json", None) not in self.chosen:
            self.chosen.append(("json", None))
        unplaced = [kind for kind, file in self.chosen if file is None]
        if len(unplaced) > 1:
            raise click.UsageError("Only one reporter can go without a file. Write the others as KIND=FILE.")
        if options["output"]:
            if self.chosen and not unplaced:
                raise click.UsageError("--output has no reporter to serve: each already has a file.")
            self.chosen = [(kind, file or options["output"]) for kind, file in self.chosen or [("text", None)]]
        if all(file for _, file in self.chosen):
            self.chosen.append(("text", None))
        self.chosen = list(dict.fromkeys(self.chosen))
        for kind, file in self.chosen:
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
        """Write the reports even if no test or rule is selected, so that an earlier green one is not left in place."""
        try:
            yield
        except NothingSelected as reason:
            self.chosen = [choice for choice in self.chosen if choice != ("text", None)]
            if self.deliver(Report(untested=str(reason), min_succeeded=minimum)):
                raise
            say(str(reason))
            sys.exit(ExitStatus.OK)

    def deliver(self, report: Report) -> ExitStatus:
        """Write the report with each chosen reporter, and return the exit status."""
        status = report.exit_status(strict=self._strict)
        return self.write(lambda kind, view: render(kind, report, view)) or status

    def write(self, text_of: Callable[[str, View], str]) -> ExitStatus:
        """Write the text for each chosen reporter. The status is USAGE if a file could not be written."""
        status = ExitStatus.OK
        # Files come first, since whatever reads stdout may block it or end us.
        for kind, file in sorted(self.chosen, key=lambda choice: choice[1] is None):
            if file is None:
                show(text_of(kind, replace(view_for(sys.stdout, self._verbosity), strict=self._strict)))
                continue
            try:
                write_atomically(file, text_of(kind, View(verbosity=self._verbosity, strict=self._strict)))
            except UsageError as error:
                complain(str(error))
                status = ExitStatus.USAGE
        return status


def conclude(look: "Look", *, failed: bool = False) -> ExitStatus:
    """Print on stderr what went wrong in a call or a listing, and return the exit status."""
    for block in fold(look.report.results):
        show(defuse("\n".join(block_lines(block, 1, view_for(sys.stderr)))) + "\n", sys.stderr)
    if look.problem:
        complain(look.problem)
    return look.report.exit_status() or (ExitStatus.FAILED if failed or look.problem else ExitStatus.OK)


def show_progress(*lines: str) -> None:
    """Overwrite the lines of progress, if stderr is a terminal. Empty text clears them."""
    if _is_terminal(sys.stderr) and not is_streaming():
        columns, rows = shutil.get_terminal_size()
        shown = [clip(escape(line), columns - 1) for line in lines[: max(rows - 1, 1)]]
        # Wide characters must not wrap, since the cursor goes back up by the number of lines.
        below = "".join(f"\n\x1b[?7l{line}\x1b[?7h" for line in shown[1:])
        show(f"\r\x1b[J{shown[0]}{below and f'{below}{_CURSOR_UP * (len(shown) - 1)}'}", sys.stderr)


class LiveFindings:
    """Shows what a check has found so far under its line of progress, until the report replaces both."""

    def __init__(self) -> None:
        self._activity = ""
        self._found: list[Result] = []

    def on_progress(self, activity: str) -> None:
        self._activity = activity
        worst = sorted(self._found, key=lambda result: -result.verdict.severity)[:_MOST_LIVE_FINDINGS]
        lines = [
            "  ".join(filter(None, (f"  {each.verdict.upper()}", each.id, each.subject, each.message)))
            for each in worst
        ]
        show_progress(activity, *(["Found so far, and still to be confirmed:", *lines] if lines else []))

    def on_finding(self, result: Result) -> None:
        self._found.append(result)
        self.on_progress(self._activity)
