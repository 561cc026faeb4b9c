"""`mcproof monitor`."""

import asyncio
import gc
import json
import os
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from mcproof.cli.interrupts import run
from mcproof.cli.options import UPDATED, report_options, seconds, suite_options
from mcproof.cli.output import Destinations, complain, say, show_progress
from mcproof.cli.suites import filter_options, run_options_of, running_options, suites_of
from mcproof.features.monitor import status, store
from mcproof.model.errors import UsageError
from mcproof.model.files import claim_output, locked, read_bytes, write_atomically
from mcproof.model.results import ExitStatus, Report
from mcproof.model.server import Server

_PAGE_FILES = ("index.html", "status.json")
_OUTCOMES = {True: "up", False: "failed", None: "not measured"}


def _webhook(ctx: click.Context, param: click.Parameter, url: str | None) -> str | None:
    if url is None:
        return None
    from yarl import URL

    with suppress(ValueError):
        if (parsed := URL(url := url.strip())).scheme in ("http", "https") and parsed.host:
            return url
    # It is not shown, since whoever has a webhook's URL can post to it.
    raise click.BadParameter("it takes an http:// or https:// URL.")


@click.command("monitor")
@suite_options
@click.option("--every", type=seconds, metavar="SECONDS", help="From one round's start to the next.  [default: 60s]")
@click.option("--once", is_flag=True, help="Run one round, for cron or CI, and exit as `run` would.")
@click.option("--store", type=UPDATED, default="monitor.db", show_default=True, help="The SQLite file of the history.")
@click.option(
    "--page",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write index.html and status.json here after each round.",
)
@click.option(
    "--notify",
    metavar="URL",
    envvar="MCPROOF_NOTIFY",
    show_envvar=True,
    callback=_webhook,
    help="POST JSON here when an incident opens or closes. Its `text` suits a Slack webhook.",
)
@click.option("--note", metavar="TEXT", help="Set the open incident's note, and run no test. '' removes it.")
@click.option("--incident", type=int, metavar="N", help="The one that takes the note, if several are open.")
@filter_options
@running_options
@report_options
def monitor_command(**options: Any) -> None:
    """Run suites again and again, and keep each test's uptime, its incidents and a status page.

    A test that fails, or cannot reach its server, is a failure. One that is skipped or cannot be judged gives no
    sample. Three failures in a row open an incident, and a success closes it. Each round connects afresh, with its own
    limits on calls. The report is written after the first round, and whenever an outcome changes.

    \b
      mcproof monitor health.yml --every 60s --page public
      mcproof monitor health.yml --once --page public
      mcproof monitor health.yml --note 'The database is being restored.' --page public
    """
    if options["once"] and options["every"]:
        raise click.UsageError("--once runs one round, so it cannot go with --every.")
    if options["incident"] is not None and options["note"] is None:
        raise click.UsageError("--incident goes with --note.")
    for file in [options["page"] / name for name in _PAGE_FILES if options["page"]]:
        claim_output(file, f"the --page's {file.name}")
        if os.path.isfile(file) and status.GENERATOR.encode() not in read_bytes(file, role=None):  # noqa: PTH113
            raise UsageError(f"{file} is not from `mcproof monitor`, and would be written over. Name another folder.")
    if options["note"] is not None:
        return _put_note(options)
    destinations = Destinations(options)
    with destinations.even_if_nothing_is_selected(options["min_succeeded"]):
        try:
            sys.exit(run(_Rounds(options, destinations).run()))
        except KeyboardInterrupt:
            # A signal is the ordinary end of a service.
            sys.exit(ExitStatus.INTERRUPTED if options["once"] else ExitStatus.OK)


def _put_note(options: dict[str, Any]) -> None:
    if not os.path.exists(path := options["store"]):  # noqa: PTH110 - this never raises
        raise UsageError(f"{path}: no such file. Give --store as the running monitor has it.")
    note = _masked(options["note"], options)
    with store.transaction(path) as db:
        incident = store.put_note(db, note.encode(errors="backslashreplace").decode(), options["incident"])
    _write_page(path, options["page"])
    say(f"Incident {incident} has {'the' if note else 'no'} note.")


def _masked(note: str, options: dict[str, Any]) -> str:
    """Mask the secrets of the environment, of `.env`, and of the suites that are named or are in this folder."""
    from mcproof.config.variables import read_dotenv
    from mcproof.features.monitor.sampler import secrets_in
    from mcproof.heuristics.secrets import secrets_of
    from mcproof.redaction.secrets import Secrets

    dotenv = read_dotenv(Path(".env")) if Path(".env").is_file() else {}
    names = secrets_of(Server(env=dotenv), {}) | secrets_of(Server(env=dict(os.environ)), {})
    try:
        for suite in suites_of(options):
            names |= secrets_in(suite).names
    except UsageError:
        # A note needs no suite.
        if options["paths"] or options["config"]:
            raise
    return Secrets(names).mask_stably(note)


def _write_page(path: Path, folder: Path | None) -> None:
    if folder is None:
        return
    from mcproof.report.html import render_status

    # Inside the transaction, so that no other sampler can put an older page over this one.
    with store.transaction(path) as db:
        current = status.status_of(db)
        for name, text in zip(_PAGE_FILES, (render_status(current), json.dumps(current) + "\n"), strict=True):
            write_atomically(folder / name, text)


class _Rounds:
    def __init__(self, options: dict[str, Any], destinations: Destinations) -> None:
        from mcproof.features.monitor.sampler import Sampler

        self._options, self._destinations, self._path = options, destinations, options["store"]
        self._sampler = Sampler(suites_of(options), run_options_of(options))
        # A file that is no store is refused before any server is reached.
        with store.transaction(self._path):
            pass

    async def run(self) -> ExitStatus:
        every, known = self._options["every"] or 60, None
        while True:
            started = time.monotonic()
            report, samples = await self._sampler.sample()
            show_progress("")
            # A signal that reached the server too has its turn here, before the server's end is taken for a failure.
            await asyncio.sleep(0)
            if report.interrupted:
                raise asyncio.CancelledError
            is_kept = await self._keep(samples)
            if (outcomes := _outcomes(report)) != known:
                known, exit_status = outcomes, self._destinations.deliver(report)
                if self._options["once"]:
                    return exit_status if is_kept else ExitStatus.USAGE
            # The program collects garbage rarely, which suits only a short run.
            gc.collect()
            await asyncio.sleep(started + every - time.monotonic())

    async def _keep(self, samples: list[store.Sample]) -> bool:
        """Store the round and publish it. Whatever fails here is reported, and the monitor goes on."""
        counts, url, is_kept = Counter(sample.is_up for sample in samples), self._options["notify"], True
        summary = ", ".join(f"{counts[outcome]} {word}" for outcome, word in _OUTCOMES.items() if counts[outcome])
        say(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {summary}")
        try:
            with store.transaction(self._path) as db:
                events = store.add_round(db, samples, self._sampler.components.values(), notifies=bool(url))
                lines = [status.announcement(db, event)["text"] for event in events]
            say(*lines)
            _write_page(self._path, self._options["page"])
        except UsageError as error:
            complain(str(error))
            is_kept = False
        try:
            if url:
                # Otherwise two samplers could each send the same one.
                with locked(self._path):
                    await status.send_notifications(self._path, url)
        except UsageError as error:
            complain(str(error))
        return is_kept


def _outcomes(report: Report) -> list[object]:
    return [(result.key, result.verdict) for result in report.results]
