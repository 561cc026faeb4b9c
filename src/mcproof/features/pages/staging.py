"""Asks git whether generated files are in the next commit as they are on disk."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcproof.features.findings import FileCheck, add_results
from mcproof.model.errors import UsageError
from mcproof.model.results import Report

STAGED = FileCheck("generated.staged", "generated files are staged", "Stage generated files with `git add`.")

#: Windows limits the length of a command.
_PATHS_AT_ONCE = 100


def judge_staging(report: Report, paths: Sequence[Path]) -> None:
    """Add the verdict to the report. A missing file is for the command's own checks to find. Raises UsageError."""
    if any(path.is_file() for path in paths):
        add_results(report, STAGED, [STAGED.broken(name, f"it {why}") for name, why in unstaged(paths)])


def unstaged(paths: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Yield each file that is untracked, ignored or changed since it was staged, and which. Raises UsageError."""
    env = dict(os.environ)
    # Git gives hooks a GIT_DIR, which alone makes the current folder the repository's root. GIT_INDEX_FILE must stay:
    # under `commit -a` it names the index that is being committed.
    if "GIT_WORK_TREE" not in env:
        env.pop("GIT_DIR", None)
    files = [os.path.realpath(path) for path in paths if path.is_file()]
    for start in range(0, len(files), _PATHS_AT_ONCE):
        command = ["git", "--literal-pathspecs", "ls-files", "-z", "-t", "--others", "--modified", "--"]
        try:
            done = subprocess.run([*command, *files[start : start + _PATHS_AT_ONCE]], env=env, capture_output=True)
        except OSError as error:
            raise UsageError(f"--staged needs git: {error.strerror}") from None
        if done.returncode:
            raise UsageError(f"--staged could not ask git: {done.stderr.decode(errors='replace').strip()}")
        for entry in filter(None, os.fsdecode(done.stdout).split("\0")):
            yield entry[2:], "is not tracked by git" if entry[0] == "?" else "has changes that are not staged"
