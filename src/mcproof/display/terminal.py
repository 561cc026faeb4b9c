"""Text for a terminal: colour, and keeping a server's control characters from acting on it."""

import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Control characters, lone surrogates, the characters that hide or reorder text, and the two more that XML forbids.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\ud800-\udfff\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\U000e0000-\U000e007f\ufffe\uffff]"
)
# GitHub obeys `::name::` at the start of a log's line and `##[name]` anywhere in it, and Azure `##vso[name]`.
_LOG_COMMAND = r"(?m)^([^\S\n]*+):(?=:.*::)|#(?=#(?:vso)?\[)"
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "1;33", "blue": "34"}


@dataclass(frozen=True)
class View:
    """How to present a report."""

    colour: bool = False
    #: 1 shows notes and all evidence. 2 also lists what passed and what was skipped.
    verbosity: int = 0
    width: int = 100
    #: Warnings fail the run.
    strict: bool = False

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and text else text

    def wrap(self, text: str, indent: int) -> list[str]:
        return textwrap.wrap(text, max(self.width - indent, 40), break_long_words=False, break_on_hyphens=False)


def escape(text: str) -> str:
    """Escape control and invisible characters, so that the text prints as one inert line."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_lines(text: str) -> list[str]:
    """Escape a log or a document line by line, and drop its colour codes."""
    return [escape(line.rstrip().expandtabs(4)) for line in _COLOUR_CODES.sub("", text).split("\n")]


def escape_message(text: str) -> str:
    """Escape a message of several lines, for a terminal or a CI service's log."""
    return defuse("\n".join(escape_lines(text)))


def defuse(text: str) -> str:
    """Escape whatever a CI service would obey as a command in its log. The text must be whole lines."""
    if "::" not in text and "##" not in text:
        return text
    return re.sub(_LOG_COMMAND, lambda match: f"{match[1] or ''}\\x{ord(match[0][-1]):x}", text)


def labelled(rows: Mapping[str, Sequence[str]], view: View, indent: int, width: int) -> list[str]:
    """Lay out each row's lines, the first of them beside the row's label. A row with no lines is left out."""
    return [
        " " * indent + view.paint(("" if number else label).ljust(width), "dim") + line
        for label, lines in rows.items()
        for number, line in enumerate(lines)
    ]


def is_in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false", "no")
