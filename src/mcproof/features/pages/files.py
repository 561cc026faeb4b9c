"""Escapes text for Markdown, and keeps a generated page, or the marked regions of a hand-written one, up to date.

Pages are committed, so escaped text stays readable in the file, but cannot act as markup.
"""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mcproof.display.terminal import escape, escape_lines
from mcproof.model.errors import UsageError
from mcproof.model.files import is_stream, locked, write_atomically

# Code that a writer marked stays code. An underscore inside a word marks nothing, so it needs no backslash.
_SPECIAL = re.compile(r"(?<!`)(`[^`|]+`)(?!`)|[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "|": "&#124;", "~": "&#126;", "$": "&#36;"}
_BLOCK_START = re.compile(r"^(\d*)([#+=-]|(?<=\d)[.)])")

FORMAT = 1
FENCE = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}(?!.*`)|~{3,})(.*)")
#: The first line of a wholly generated page.
STAMP = re.compile(r"\ufeff?<!-- Written by `mcproof ([\w ]+)`, format (\d+)\.")
MARKER = re.compile(r"\ufeff?\s*<!--\s*(/?)mcproof:(\w+)((?:\s.*?)?)-->\s*")

#: Returns a region's text, given the words of its opening marker and the level for its headings.
Fill = Callable[[Sequence[str], int], str]


def words(text: str) -> str:
    """Escape text as one line, fit for a heading, a list item or a table cell."""
    line = _SPECIAL.sub(lambda m: m[1] or _ENTITIES.get(m[0], f"\\{m[0]}"), escape(" ".join(text.split())))
    line = _BLOCK_START.sub(
        lambda match: match[0] if match[1] and match[2] not in ".)" else f"{match[1]}\\{match[2]}", line
    )
    return re.sub(r" (#+)$", r" \\\1", line)


def paragraphs(text: str) -> str:
    """Escape text and keep its line breaks, since descriptions hold their own lists and tables."""
    blocks = (filter(str.strip, block.splitlines()) for block in re.split(r"\n\s*\n", text))
    return "\n\n".join(filter(None, ("<br>\n".join(map(words, lines)) for lines in blocks)))


def code(text: str) -> str:
    text = escape(text)
    if re.search(r"[`|]", text) or text != text.strip() or not text:
        return f"<code>{re.sub(r'[^ 0-9A-Za-z]', lambda match: f'&#{ord(match[0])};', text)}</code>"
    return f"`{text}`"


def block(text: str) -> str:
    """Fence a document whose own headings and lists would break the page's."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([f"{fence}text", *escape_lines(text.strip()), fence]) if text.strip() else ""


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {text}"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The cells must be escaped already. With no rows there is no table."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def refuse_choices(choices: Sequence[str]) -> None:
    """For a page that has no parts for a marker to choose from."""
    if choices:
        raise UsageError(f"this marker takes no words, and has `{choices[0]}`")


def unfenced(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines of Markdown that are outside fenced blocks, each with its index."""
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
        for start, end, words, level in reversed(self._regions):
            try:
                text = f"\n{fill(words, level)}\n"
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
