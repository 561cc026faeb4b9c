"""`--watch`: does the work again whenever a file changes."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import watchfiles

from mcproof.cli.changes import Changes
from mcproof.cli.output import complain, show
from mcproof.model.errors import McproofError
from mcproof.model.results import ExitStatus
from mcproof.model.words import series
from mcproof.report.terminal import escape


def watch(paths: Iterable[Path], work: Callable[[], ExitStatus]) -> ExitStatus:
    """It ends only when it is interrupted. A bad file is reported, and waited for like any failure."""
    folders = list(filter(Path.is_dir, {(path if path.is_dir() else path.parent).resolve() for path in paths}))
    batches = watchfiles.watch(
        *folders, watch_filter=None, rust_timeout=100, yield_on_timeout=True, ignore_permission_denied=True
    )
    events = ({Path(name) for _, name in batch} for batch in batches)
    # Watching starts with the first batch, and an edit during the first run must not be missed.
    next(events)
    changes = Changes(folders)
    while _attempt(work) is not ExitStatus.INTERRUPTED:
        if not (edited := changes.during_run(next(events))):
            show("Waiting for a change. Ctrl-C ends it.\n", sys.stderr)
            edited = next(filter(None, map(changes.while_idle, events)))
        show(f"\nChanged: {escape(series(sorted(path.name for path in edited), 4))}\n", sys.stderr)
        changes.start_run()
    return ExitStatus.INTERRUPTED


def _attempt(work: Callable[[], ExitStatus]) -> ExitStatus:
    try:
        return work()
    except McproofError as error:
        complain(str(error))
        return ExitStatus.USAGE
