"""Escapes text for Markdown pages. They are committed, so the text stays readable, but cannot act as markup."""

import re
from collections.abc import Iterator, Sequence

from mcproof.display.terminal import escape, escape_lines

# Code that a writer marked stays code. An underscore inside a word marks nothing, so it needs no backslash.
_SPECIAL = re.compile(r"(?<!`)(`[^`|]+`)(?!`)|[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "|": "&#124;", "~": "&#126;", "$": "&#36;"}
_BLOCK_START = re.compile(r"^(\d*)([#+=-]|(?<=\d)[.)])")
_FENCE = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}(?!.*`)|~{3,})(.*)")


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
    return fenced(escape_lines(text.strip())) if text.strip() else ""


def fenced(lines: Sequence[str]) -> str:
    """Put escaped lines in a block that none of them can close. With no lines there is no block."""
    text = "\n".join(lines)
    return f"{backticks(text, 3)}text\n{text}\n{backticks(text, 3)}" if lines else ""


def backticks(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def heading(level: int, text: str) -> str:
    return f"{'#' * min(level, 6)} {text}"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The cells must be escaped already. With no rows there is no table."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def unfenced(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yield the lines of Markdown that are outside fenced blocks, each with its index."""
    opening = ""
    for index, line in enumerate(lines):
        fence = _FENCE.match(line)
        if not opening and fence:
            opening = fence[1]
        elif not opening:
            yield index, line
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""
