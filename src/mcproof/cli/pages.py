"""For the commands that write a page, or check one."""

import sys
from typing import TYPE_CHECKING, Any

import click

from mcproof.cli.options import OUTPUT, group
from mcproof.cli.output import show
from mcproof.model.results import ExitStatus
from mcproof.report.terminal import defuse, escape

if TYPE_CHECKING:
    from mcproof.contract.pages import Fill

_MOST_SHOWN = 60

page_options = group(
    click.option("-o", "--output", type=OUTPUT, help="The page, or a file with marked regions.  [default: stdout]"),
    click.option("--check", is_flag=True, help="Write nothing, and fail if --output is out of date."),
    click.option("--title", metavar="TEXT", help="The heading of a whole page."),
)


def say(*lines: str) -> None:
    """On stderr, since stdout may be the page."""
    show(defuse("".join(f"{escape(line)}\n" for line in lines)), sys.stderr)


class PageDestination:
    """It is made before the work, so that a bad choice costs nothing."""

    def __init__(self, command: str, options: dict[str, Any]) -> None:
        from mcproof.contract.pages import Page

        if options["check"] and not options["output"]:
            raise click.UsageError("--check needs --output, to name the file to check.")
        self._command, self._check, self._title = command, options["check"], options["title"]
        self._page = Page(options["output"], command) if options["output"] else None

    def deliver(self, title: str, fill: "Fill") -> ExitStatus:
        from mcproof.contract.pages import whole_page
        from mcproof.report.pages import words

        title = words(self._title or title)
        if self._page is None:
            # As bytes, so that `> page.md` gives the same file in any locale.
            click.echo(whole_page(self._command, title, fill).encode(), nl=False)
            return ExitStatus.OK
        if self._check and (drift := self._page.drift(self._page.fresh(title, fill))):
            more = [f"… and {len(drift) - _MOST_SHOWN:,} more lines"] if len(drift) > _MOST_SHOWN else []
            lines = [*drift[:_MOST_SHOWN], *more, "Run the same command without --check to write it."]
            show(defuse("".join(f"{escape(line)}\n" for line in lines)))
            return ExitStatus.FAILED
        written = not self._check and self._page.write(title, fill)
        say(f"Wrote {self._page.path}." if written else f"{self._page.path} is up to date.")
        return ExitStatus.OK
