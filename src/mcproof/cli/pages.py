"""`mcproof docs` and `guarantees`, and how any command writes a page or checks one."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import (
    OUTPUT,
    ServerCommand,
    catalog_option,
    globs,
    group,
    redact_option,
    server_options,
    suite_options,
)
from mcproof.cli.output import say, show, show_progress, view_for
from mcproof.cli.servers import catalog_of
from mcproof.cli.suites import suites_of
from mcproof.display.terminal import defuse, escape
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import claim_input, read_json
from mcproof.model.results import ExitStatus, Report, Verdict
from mcproof.model.text import count, series
from mcproof.model.values import MAX_STORED_DEPTH, as_object
from mcproof.report import render

if TYPE_CHECKING:
    from mcproof.features.pages.files import Fill, Page
    from mcproof.features.pages.guarantees import TitleRun


_MOST_SHOWN = 60

page_options = group(
    click.option("-o", "--output", type=OUTPUT, help="The page, or a file with marked regions.  [default: stdout]"),
    click.option("--check", is_flag=True, help="Write nothing, and fail if --output is out of date."),
    click.option("--staged", is_flag=True, help="As --check, and fail if git has it untracked or unstaged."),
    click.option("--title", metavar="TEXT", help="The heading of a whole page."),
)


class PageDestination:
    """Where a page goes, or what it is checked against. Make this first, so that a bad choice wastes no work."""

    def __init__(self, command: str, path: Path | None, options: dict[str, Any]) -> None:
        from mcproof.features.pages.files import Page

        self._command, self._title = command, options.get("title")
        self._staged, self.checks = options["staged"], options["check"] or options["staged"]
        self._page = Page(path, command) if path else None

    @classmethod
    def of_output(cls, command: str, options: dict[str, Any]) -> "PageDestination":
        """For a command whose only output is the page."""
        if not options["output"] and (flag := next((key for key in ("check", "staged") if options[key]), None)):
            raise click.UsageError(f"--{flag} needs --output, to name the file to check.")
        return cls(command, options["output"], options)

    def deliver(self, title: str, fill: "Fill") -> ExitStatus:
        from mcproof.features.pages.files import unstaged, whole_page

        if self._page is None:
            # As bytes, so that `> page.md` gives the same file in any locale.
            click.echo(whole_page(self._command, self._title or title, fill).encode(), nl=False)
            return ExitStatus.OK
        status, drift = self._write_or_check(self._page, title, fill)
        flags = "--check and --staged" if self._staged else "--check"
        problems = [*drift, f"Run the same command without {flags} to write it."] if drift else []
        if self._staged and not drift:
            problems = [f"UNSTAGED: {name} {why}; `git add` it" for name, why in unstaged([self._page.path])]
        if problems:
            show(defuse("".join(f"{escape(line)}\n" for line in problems)))
            return ExitStatus.FAILED
        say(status)
        return ExitStatus.OK

    def add_to(self, report: Report, title: str, fill: "Fill", fix: str) -> None:
        """For a page beside a report. A stale one is a result, so that every reporter shows it."""
        from mcproof.features.findings import PAGE_CURRENT, add_results

        if self._page is None:
            return
        status, drift = self._write_or_check(self._page, title, fill)
        if drift:
            say(*drift)
            stale = PAGE_CURRENT.broken(self._page.path.as_posix(), "it is missing or out of date")
            add_results(report, PAGE_CURRENT, [replace(stale, fix=fix)])
        elif self.checks:
            add_results(report, PAGE_CURRENT, [])
        else:
            report.remarks.append(status)

    def _write_or_check(self, page: "Page", title: str, fill: "Fill") -> tuple[str, list[str]]:
        """Return what to tell the user if all is well, and how a page that is checked differs."""
        title = self._title or title
        drift = page.drift(page.fresh(title, fill)) if self.checks else []
        if len(drift) > _MOST_SHOWN:
            drift[_MOST_SHOWN:] = [f"… and {len(drift) - _MOST_SHOWN:,} more lines"]
        written = not self.checks and page.write(title, fill)
        return f"Wrote {page.path}." if written else f"{page.path} is up to date.", drift


@click.command("docs", cls=ServerCommand)
@server_options
@catalog_option
@page_options
@redact_option
def docs_command(**options: Any) -> None:
    """Write a Markdown reference of a server's tools, resources and prompts. No tool is called.

    In a file with the lines <!-- mcproof:docs --> and <!-- /mcproof:docs -->, only what is between them is replaced.

    \b
      mcproof docs --output docs/reference.md -- python server.py
      mcproof docs catalog.json --output README.md --check
    """
    from mcproof.features.pages.reference import render

    destination = PageDestination.of_output("docs", options)
    catalog = catalog_of(options, options["target"])
    sys.exit(destination.deliver(catalog.about("name") or "Reference", partial(render, catalog)))


@click.command("guarantees")
@suite_options
@globs("--include", "Only tests in these files or folders.")
@globs("--exclude", "No tests in these files or folders.")
@click.option("--sentences", is_flag=True, help="Fail on a title that is not a plain sentence.")
@page_options
def guarantees_command(**options: Any) -> None:
    """Write a Markdown page in which each line is the title of a test that passed, grouped by file.

    Each path is JUnit XML (.xml), a JSON report of `run` (.json), or suites, which are then run. In a file with the
    lines <!-- mcproof:guarantees --> and <!-- /mcproof:guarantees -->, only what is between them is replaced.

    \b
      mcproof guarantees tests/ --output GUARANTEES.md
      mcproof guarantees junit.xml --include tests/e2e --output GUARANTEES.md --check
    """
    from mcproof.features.pages.guarantees import TitleOutcome, is_among, outcomes, render, title_problem

    destination, found = PageDestination.of_output("guarantees", options), outcomes(_runs(options))
    files = list(dict.fromkeys(title.file for title in found))
    for glob in options["include"]:
        if not any(is_among(file, [glob]) for file in files):
            raise NothingSelected(f"--include {glob} matches no file of the run. It has {series(files, 4) or 'none'}.")
    chosen = {
        title: outcome
        for title, outcome in found.items()
        if is_among(title.file, options["include"] or ["*"]) and not is_among(title.file, options["exclude"])
    }
    passed = [title for title, outcome in chosen.items() if outcome is TitleOutcome.PASSED]
    problems = [f"FAILED: {t.file}: {t.text}" for t, outcome in chosen.items() if outcome is TitleOutcome.FAILED]
    left_out = len(chosen) - len(passed)
    if options["sentences"]:
        problems += [f"NOT A SENTENCE: {t.file}: {t.text} ({why})" for t in chosen if (why := title_problem(t.text))]
    say(*problems, *([f"Left out: {count(left_out, 'test')} that did not pass."] if left_out else []))
    if not passed and not problems:
        raise NothingSelected("No test passed, so there is nothing to guarantee.")
    status = destination.deliver("Guarantees", partial(render, passed)) if passed else ExitStatus.FAILED
    sys.exit(ExitStatus.FAILED if problems else status)


def _runs(options: dict[str, Any]) -> list["TitleRun"]:
    from mcproof.features.pages.guarantees import runs_of_junit, runs_of_report

    junit = [path for path in options["paths"] if path.suffix.lower() == ".xml"]
    saved = [path for path in options["paths"] if path.suffix.lower() == ".json" and _is_report(path)]
    suites = [path for path in options["paths"] if path not in (*junit, *saved)]
    for path in junit:
        claim_input(path, "a report to read")
    runs = [run for path in junit for run in runs_of_junit(path)]
    if saved:
        runs += runs_of_report(_read(saved))
    if suites or options["config"] or not options["paths"]:
        runs += runs_of_report(_run({**options, "paths": suites}))
    return runs


def _is_report(path: Path) -> bool:
    """Whether a JSON file is a report, and not a suite."""

    document = as_object(read_json(path, MAX_STORED_DEPTH))
    return "results" in document or not document.keys() & {"servers", "imports"}


def _read(paths: list[Path]) -> Report:
    """Read the reports of a whole run. A page made from part of one would lose lines that are still true."""
    from mcproof.report.merging import read_merged

    report = read_merged(paths)
    gaps = [result.message for result in report.results if result.id == "report.shards-complete"]
    if gaps or report.interrupted:
        raise UsageError(f"The run is not whole: {series(gaps) or 'it was interrupted'}.")
    if not report.suites:
        raise UsageError(f"{paths[0]} is not a report of `mcproof run`, so it has no tests.")
    return report


def _run(options: dict[str, Any]) -> Report:
    from mcproof import api

    # As in CI: a test that only stores its first snapshot has shown nothing.
    report = run(api.run(suites_of(options), api.RunOptions(in_ci=True, on_progress=show_progress)))
    status = report.exit_status()
    if status:
        show(render("text", report, view_for(sys.stderr)), sys.stderr)
    never_ran = any(result.verdict is Verdict.ERROR and result.location is None for result in report.results)
    if never_ran or status in (ExitStatus.NO_SERVER, ExitStatus.INTERRUPTED):
        sys.exit(status)
    return report
