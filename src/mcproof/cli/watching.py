"""`--watch`: does the work again whenever a file that matters changes.

The system does not say who wrote a file, so what a server writes is recognised by when it changes.
"""

import glob
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles
from pathspec import GitIgnoreSpec
from watchfiles import DefaultFilter

from mcproof.cli.claims import UNREAD_ROLES
from mcproof.cli.output import complain, say
from mcproof.cli.suites import CACHE_FOLDER
from mcproof.model.errors import McproofError, UsageError
from mcproof.model.files import claims, read_text
from mcproof.model.results import ExitStatus
from mcproof.model.text import series

_SOURCES = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|cs|rb|php|swift|sh|ya?ml|toml|json)")
_IGNORED_FOLDERS = {*DefaultFilter.ignore_dirs, "__snapshots__"}
_IGNORED_NAMES = re.compile("|".join((*DefaultFilter.ignore_entity_patterns, r"\.tmp$", r"\.log$", r"^\.mcproof-")))
#: A file that changes during this many runs in a row is written by them. It takes more if the user edits it too.
_IN_A_ROW, _IN_A_ROW_IF_EDITED = 4, 12
#: Seconds after a run in which what it wrote may change again, as under `| tee FILE`.
_LATE_WRITES = 1.0


class Changes:
    """Distinguishes the user's edits from the files that a run writes."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._runs = 0
        #: For each file that changed during the last run, in how many runs in a row it did.
        self._streaks: dict[Path, int] = {}
        #: The files that first appeared during a run.
        self._generated: set[Path] = set()
        #: The files that have changed between runs.
        self._edited: set[Path] = set()
        #: When each input outside the folders was last modified.
        self._modified: dict[Path, float] = {}
        self.start_run()

    def start_run(self) -> None:
        self._runs += 1
        self._started = time.time()
        self._specs: dict[Path, GitIgnoreSpec] = {}
        self._sources = {file for folder in self._folders for file in self._sources_in(folder)}

    def during_run(self, events: set[Path]) -> set[Path]:
        """Return the user's edits, among the changes since `start_run`."""
        self._ended = time.monotonic()
        self._claims = [(claim, Path(os.path.realpath(claim.path))) for claim in claims()]
        changed = self._relevant(events)
        read = self._inputs(events, only_read=True)
        self._generated |= changed - self._sources
        self._streaks = {path: self._streaks.get(path, 0) + 1 for path in changed}
        return {path for path in changed if not self._is_written_by_runs(path, is_read=path in read)}

    def _is_written_by_runs(self, path: Path, *, is_read: bool) -> bool:
        streak = self._streaks[path]
        if not is_read and (path in self._generated or 1 < streak == self._runs):
            return True
        return streak >= (_IN_A_ROW_IF_EDITED if path in self._edited else _IN_A_ROW)

    def while_idle(self, events: set[Path]) -> set[Path]:
        changed = self._relevant(events)
        if time.monotonic() - self._ended < _LATE_WRITES:
            changed -= self._streaks.keys() - self._inputs(events, only_read=True)
        self._edited |= changed
        self._generated -= changed
        return changed

    def _relevant(self, events: set[Path]) -> set[Path]:
        inputs, outputs = self._inputs(events), {path for claim, path in self._claims if claim.writes}
        return {
            path
            for path in (events | self._changed_outside(inputs)) - outputs
            if (path in inputs or not self._is_ignored(path))
            and CACHE_FOLDER not in path.parts
            and not path.is_dir()
            and not _is_our_redirect(path)
        }

    def _inputs(self, events: set[Path], *, only_read: bool = False) -> set[Path]:
        """The files that the run claimed. A claim may be a glob, which a new file can match."""
        paths = {path for claim, path in self._claims if not (only_read and claim.role in UNREAD_ROLES)}
        globs = [str(path) for path in paths if glob.has_magic(str(path))] if events else []
        return paths | {Path(name) for pattern in globs for name in glob.glob(pattern, recursive=True)}  # noqa: PTH207

    def _changed_outside(self, inputs: set[Path]) -> set[Path]:
        changed = set()
        for path in (path for path in inputs if not any(map(path.is_relative_to, self._folders))):
            with suppress(OSError):
                now, before = path.stat().st_mtime, self._modified.get(path)
                self._modified[path] = now
                if path.is_file() and (now > self._started if before is None else now != before):
                    changed.add(path)
        return changed

    def _sources_in(self, folder: Path) -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if not self._is_ignored(Path(parent, name), is_folder=True)]
            files = (Path(parent, name) for name in names)
            yield from (file for file in files if _SOURCES.fullmatch(file.suffix) and not self._is_ignored(file))

    def _is_ignored(self, path: Path, *, is_folder: bool = False) -> bool:
        """Whether a path is ignored, by name or by the nearest `.gitignore` that has it. A watched folder never is."""
        if path in self._folders or path == path.parent:
            return False
        if path.name in _IGNORED_FOLDERS or _IGNORED_NAMES.search(path.name):
            return True
        if self._is_ignored(path.parent, is_folder=True):
            return True
        for folder in path.parents:
            verdict = self._spec_of(folder).check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
            is_top = (folder / ".git").exists() or (folder in self._folders and self._ignores_all_of(folder))
            if verdict is not None or is_top:
                return bool(verdict)
        return False

    def _ignores_all_of(self, folder: Path) -> bool:
        """Whether git ignores the whole of a folder, which is watched all the same."""
        return any(self._spec_of(above).match_file(f"{folder.relative_to(above)}/") for above in folder.parents)

    def _spec_of(self, folder: Path) -> GitIgnoreSpec:
        if folder not in self._specs:
            lines: list[str] = []
            for file in (folder / ".git/info/exclude", folder / ".gitignore"):
                with suppress(UsageError):
                    lines += read_text(file, role=None).split("\n")
            self._specs[folder] = GitIgnoreSpec.from_lines(filter(_is_pattern, lines))
        return self._specs[folder]


def _is_pattern(line: str) -> bool:
    """Whether a line of `.gitignore` is well formed. git skips the others too."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _is_our_redirect(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def watch(paths: Iterable[Path], work: Callable[[], ExitStatus]) -> ExitStatus:
    """Repeat the work after each change, until interrupted. An invalid file is reported like any other failure."""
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
            say("Waiting for a change. Ctrl-C ends it.")
            edited = next(filter(None, map(changes.while_idle, events)))
        say("", f"Changed: {series(sorted(path.name for path in edited), 4)}")
        changes.start_run()
    return ExitStatus.INTERRUPTED


def _attempt(work: Callable[[], ExitStatus]) -> ExitStatus:
    try:
        return work()
    except McproofError as error:
        complain(str(error))
        return ExitStatus.USAGE
