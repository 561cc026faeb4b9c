"""`--watch`: does the work again whenever a file changes."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import watchfiles

from mcproof.cli.last_failed import FOLDER
from mcproof.cli.output import complain, show
from mcproof.model.errors import McproofError
from mcproof.model.files import claims
from mcproof.model.results import ExitStatus
from mcproof.model.words import series
from mcproof.report.terminal import escape

#: A server may write files while it is tested. Of changes made during a run, only those to these call for another.
_SOURCES = frozenset(".py .js .mjs .cjs .ts .mts .go .rs .java .kt .cs .rb .php .swift .yml .yaml .toml".split())  # noqa: SIM905
_OURS = (FOLDER, "__snapshots__")


def watch(paths: Iterable[Path], work: Callable[[], ExitStatus]) -> ExitStatus:
    """It ends only when it is interrupted. A bad file is reported, and waited for like any failure."""
    folders = {(path if path.is_dir() else path.parent).resolve() for path in paths}
    keep = watchfiles.DefaultFilter(
        ignore_dirs=(*watchfiles.DefaultFilter.ignore_dirs, *_OURS),
        ignore_entity_patterns=(*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.tmp$", r"\.log$"),
        ignore_paths=[claim.path.resolve() for claim in claims() if claim.writes],
    )
    batches = watchfiles.watch(
        *filter(Path.is_dir, folders),
        watch_filter=keep,
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    changes = ({Path(name) for _, name in batch} for batch in batches)
    # Watching starts with the first batch, and an edit during the first run must not be missed.
    next(changes)
    while _attempt(work) is not ExitStatus.INTERRUPTED:
        changed = {path for path in next(changes) if path.suffix in _SOURCES} or _wait(changes)
        show(f"\nChanged: {escape(series(sorted(path.name for path in changed), 4))}\n", sys.stderr)
    return ExitStatus.INTERRUPTED


def _attempt(work: Callable[[], ExitStatus]) -> ExitStatus:
    try:
        return work()
    except McproofError as error:
        complain(str(error))
        return ExitStatus.USAGE


def _wait(changes: Iterator[set[Path]]) -> set[Path]:
    show("Waiting for a change. Ctrl-C ends it.\n", sys.stderr)
    return next(filter(None, changes))
