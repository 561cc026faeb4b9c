"""Keeps a generated page, or the marked regions of a hand-written one, up to date."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcproof.display.markdown import unfenced, words
from mcproof.model.errors import UsageError
from mcproof.model.files import is_stream, locked, write_atomically

FORMAT = 1
#: The first line of a wholly generated page.
STAMP = re.compile(r"\ufeff?<!-- Written by `mcproof ([\w ]+)`, format (\d+)\.")
MARKER = re.compile(r"\ufeff?\s*<!--\s*(/?)mcproof:(\w+)((?:\s.*?)?)-->\s*")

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
