"""Keeps a generated page, or the marked regions of a hand-written one, up to date, and checks that git has it."""

import difflib
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcproof.display.markdown import unfenced, words
from mcproof.features.findings import FileCheck, add_results
from mcproof.model.errors import UsageError
from mcproof.model.files import is_stream, locked, write_atomically
from mcproof.model.results import Report

FORMAT = 1
#: The first line of a wholly generated page.
STAMP = re.compile(r"\ufeff?<!-- Written by `mcproof ([\w ]+)`, format (\d+)\.")
MARKER = re.compile(r"\ufeff?\s*<!--\s*(/?)mcproof:(\w+)((?:\s.*?)?)-->\s*")

STAGED = FileCheck("generated.staged", "generated files are staged", "Stage generated files with `git add`.")
#: Windows limits the length of a command.
_PATHS_AT_ONCE = 100

#: Returns a region's text, given the words of its opening marker and the level for its headings.
Fill = Callable[[Sequence[str], int], str]


def refuse_choices(choices: Sequence[str]) -> None:
    """For a page that has no parts for a marker to choose from."""
    if choices:
        raise UsageError(f"this marker takes no words, and has `{choices[0]}`")


def whole_page(command: str, title: str, fill: Fill) -> str:
    stamp = f"<!-- Written by `mcproof {command}`, format {FORMAT}. Edits will be lost. -->"
    return f"{stamp}\n\n# {words(title)}\n\n{fill((), 2)}"


class Page:
    """A page's file. Create it before the work that fills it, so that an unusable file raises UsageError early."""

    def __init__(self, path: Path, command: str) -> None:
        self.path, self._command = path, command
        self._marker = command.split()[-1]
        try:
            # Line ends and a byte-order mark are the user's, and stay as they are.
            self.text = path.read_bytes().decode() if path.is_file() and not is_stream(path) else ""
        except UnicodeDecodeError:
            raise UsageError(f"{path}: the file is not UTF-8; save it as UTF-8") from None
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", self.text)
        self._regions = list(self._find_regions())
        stamp = STAMP.match(self.text)
        if stamp and stamp[1] == command and stamp[2] != str(FORMAT):
            raise UsageError(f"{path}: this mcproof writes format {FORMAT}, not {stamp[2]}")
        if self.text.strip() and not self._regions and not (stamp and stamp[1] == command):
            raise UsageError(
                f"{path} was not written by `mcproof {command}`, so it is left as it is. To fill part of it, put the "
                f"lines <!-- mcproof:{self._marker} --> and <!-- /mcproof:{self._marker} --> there."
            )

    def _find_regions(self) -> Iterator[tuple[int, int, list[str], int]]:
        """Yield the indexes of each pair of markers, the first one's words, and the level for headings inside."""
        opened: tuple[int, list[str]] | None = None
        level = 2
        for index, line in unfenced(self._lines):
            marker = MARKER.fullmatch(line)
            if opened is None and (heading := re.match(r"\ufeff?(#{1,6})\s", line)):
                level = min(len(heading[1]) + 1, 6)
            if marker is None or marker[2] != self._marker:
                continue
            if bool(marker[1]) != bool(opened):
                problem = "closes no region" if marker[1] else "opens a region inside another"
                raise UsageError(f"{self.path}:{index + 1}: this marker {problem}")
            if opened:
                yield opened[0], index, opened[1], level
            opened = None if opened else (index, marker[3].split())
        if opened:
            raise UsageError(f"{self.path}:{opened[0] + 1}: this region has no <!-- /mcproof:{self._marker} --> line")

    def fresh(self, title: str, fill: Fill) -> str:
        """Return the text that the file should hold."""
        if not self._regions:
            return whole_page(self._command, title, fill)
        lines = list(self._lines)
        for start, end, choices, level in reversed(self._regions):
            try:
                text = f"\n{fill(choices, level)}\n"
            except UsageError as error:
                raise UsageError(f"{self.path}:{start + 1}: {error}") from None
            lines[start + 1 : end] = [text.replace("\n", "\r\n") if lines[start].endswith("\r\n") else text]
        return "".join(lines)

    def drift(self, fresh: str) -> list[str]:
        """Describe how the file differs from `fresh`. The list is empty only if they are identical."""
        if fresh == self.text:
            return []
        if not self.path.exists():
            return [f"DRIFT: {self.path} does not exist"]
        before, after = (text.replace("\r\n", "\n").split("\n") for text in (self.text, fresh))
        if before == after:
            return [f"DRIFT: {self.path} differs only in its line ends; give it `eol=lf` in .gitattributes"]
        changes = difflib.unified_diff(before, after, "in the file", "as it should be", lineterm="", n=1)
        return [f"DRIFT: {self.path} is out of date", *changes]

    def write(self, title: str, fill: Fill) -> bool:
        """Update the file, and return whether it changed."""
        with locked(self.path):
            # The user, or a command that fills another region, may have changed the file during the work.
            page = Page(self.path, self._command)
            if (fresh := page.fresh(title, fill)) != page.text:
                write_atomically(self.path, fresh)
        return fresh != page.text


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
