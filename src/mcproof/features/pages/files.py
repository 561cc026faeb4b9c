"""Keeps a generated Markdown page, or the marked regions of a hand-written one, up to date."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcproof.display.terminal import escape, escape_lines
from mcproof.model.errors import UsageError
from mcproof.model.files import is_stream, locked, write_atomically

# Markdown for pages that are committed: text stays readable in the file, and can still do nothing but be read.


# Code that a writer marked stays code. An underscore inside a word marks nothing, so it needs no backslash.
_SPECIAL = re.compile(r"(?<!`)(`[^`|]+`)(?!`)|[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "|": "&#124;", "~": "&#126;", "$": "&#36;"}
_BLOCK_START = re.compile(r"^(\d*)([#+=-]|(?<=\d)[.)])")


def words(text: str) -> str:
    """One line, fit for a heading, an item or a cell."""
    line = _SPECIAL.sub(lambda m: m[1] or _ENTITIES.get(m[0], f"\\{m[0]}"), escape(" ".join(text.split())))
    line = _BLOCK_START.sub(
        lambda match: match[0] if match[1] and match[2] not in ".)" else f"{match[1]}\\{match[2]}", line
    )
    return re.sub(r" (#+)$", r" \\\1", line)


def paragraphs(text: str) -> str:
    """Line breaks are kept, since descriptions hold lists and tables of their own making."""
    blocks = (filter(str.strip, block.splitlines()) for block in re.split(r"\n\s*\n", text))
    return "\n\n".join(filter(None, ("<br>\n".join(map(words, lines)) for lines in blocks)))


def code(text: str) -> str:
    text = escape(text)
    if re.search(r"[`|]", text) or text != text.strip() or not text:
        return f"<code>{re.sub(r'[^ 0-9A-Za-z]', lambda match: f'&#{ord(match[0])};', text)}</code>"
    return f"`{text}`"


def block(text: str) -> str:
    """For a document within the page, whose own headings and lists would break ours."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([f"{fence}text", *escape_lines(text.strip()), fence]) if text.strip() else ""


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {text}"


# Keeps a generated page, or the marked regions of a hand-written one, equal to what it is made from.


FORMAT = 1
FENCE = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}(?!.*`)|~{3,})(.*)")
#: The first line of a page that is ours throughout.
STAMP = re.compile(r"\ufeff?<!-- Written by `mcproof (\w+)`, format (\d+)\.")
MARKER = re.compile(r"\ufeff?\s*<!--\s*(/?)mcproof:(\w+)((?:\s.*?)?)-->\s*")

#: Given the words of a region's opening marker, and the level of its headings, it gives the region's text.
Fill = Callable[[Sequence[str], int], str]


def unfenced(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The lines of Markdown that are not in a fenced block, each with its index."""
    opening = ""
    for index, line in enumerate(lines):
        fence = FENCE.match(line)
        if not opening and fence:
            opening = fence[1]
        elif not opening:
            yield index, line
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""


def whole_page(command: str, title: str, fill: Fill) -> str:
    stamp = f"<!-- Written by `mcproof {command}`, format {FORMAT}. Edits will be lost. -->"
    return f"{stamp}\n\n# {title}\n\n{fill((), 2)}"


class Page:
    """Made before the work that fills it, so that a file that we cannot use costs nothing. Raises UsageError."""

    def __init__(self, path: Path, command: str) -> None:
        self.path, self._command = path, command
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
                f"lines <!-- mcproof:{command} --> and <!-- /mcproof:{command} --> there."
            )

    def _find_regions(self) -> Iterator[tuple[int, int, list[str], int]]:
        """The indexes of each pair of markers, the first one's words, and the level for headings inside."""
        opened: tuple[int, list[str]] | None = None
        level = 2
        for index, line in unfenced(self._lines):
            marker = MARKER.fullmatch(line)
            if opened is None and (heading := re.match(r"\ufeff?(#{1,6})\s", line)):
                level = min(len(heading[1]) + 1, 6)
            if marker is None or marker[2] != self._command:
                continue
            if bool(marker[1]) != bool(opened):
                problem = "closes no region" if marker[1] else "opens a region inside another"
                raise UsageError(f"{self.path}:{index + 1}: this marker {problem}")
            if opened:
                yield opened[0], index, opened[1], level
            opened = None if opened else (index, marker[3].split())
        if opened:
            raise UsageError(f"{self.path}:{opened[0] + 1}: this region has no <!-- /mcproof:{self._command} --> line")

    def fresh(self, title: str, fill: Fill) -> str:
        """What the file should hold."""
        if not self._regions:
            return whole_page(self._command, title, fill)
        lines = list(self._lines)
        for start, end, words, level in reversed(self._regions):
            try:
                text = f"\n{fill(words, level)}\n"
            except UsageError as error:
                raise UsageError(f"{self.path}:{start + 1}: {error}") from None
            lines[start + 1 : end] = [text.replace("\n", "\r\n") if lines[start].endswith("\r\n") else text]
        return "".join(lines)

    def drift(self, fresh: str) -> list[str]:
        """How the file differs from that text, as lines for people. Empty if not one byte does."""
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
        """Whether there was anything to change."""
        with locked(self.path):
            # The user, or a command that fills another region, may have changed the file during the work.
            page = Page(self.path, self._command)
            if (fresh := page.fresh(title, fill)) != page.text:
                write_atomically(self.path, fresh)
        return fresh != page.text
