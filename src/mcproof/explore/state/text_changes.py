"""Classifies how a text changed between being written and being read back."""

import html
import re
import unicodedata
from collections.abc import Iterator
from enum import IntEnum
from urllib.parse import unquote

from mcproof.explore.state.samples import WIDE

_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\x[0-9a-fA-F]{2})+")
#: How UTF-8 reads in a code page of one byte, by the first two bytes of each character.
_MISREAD = {character.encode()[:2].decode(page, "replace") for character in WIDE for page in ("latin-1", "cp1252")}
#: A reader of bytes may rightly cut a character at either end, but not between two whole ones.
_SPLIT = re.compile(f"[{WIDE}]\ufffd+[{WIDE}]")
_SHORTENED = re.compile(
    r"…|\.\.\.|truncat|omitted|\bmore\b|preview|snippet|excerpt|shorten|next_?(?:cursor|page)", re.I
)


class TextChange(IntEnum):
    """How a text reads back, ordered from not found to intact."""

    UNSEEN = 0
    #: Its start is there, and its end is not.
    CUT = 1
    GARBLED = 2
    #: Characters are missing from it, and nothing else is wrong.
    THINNED = 3
    #: It is there in some form that we cannot read.
    ALTERED = 4
    WHOLE = 5


def change_of(written: str, texts: list[str]) -> tuple[TextChange, str]:
    """Return the most intact form of `written` in any of the texts, and what stands between its marks there.

    `written` starts and ends with a mark.
    """
    start, *_, end = written.split()
    middle = _without_spaces(written[len(start) : -len(end)])
    changes = [(TextChange.UNSEEN, "")]
    for text in [*texts, "\n".join(texts)]:
        for part in text.split(start)[1:]:
            between, found, _ = part.partition(end)
            changes.append((_change(middle, between) if found else TextChange.CUT, between))
    return max(changes, key=lambda change: change[0])


def _change(middle: str, between: str) -> TextChange:
    # Line numbers and the borders of a table may stand among the characters.
    if any(_is_within(middle, _without_spaces(form)) for form in _unescaped(between)):
        return TextChange.WHOLE
    if "\ufffd" in between or "??" in between or any(misread in between for misread in _MISREAD):
        return TextChange.GARBLED
    return TextChange.THINNED if _is_within(_without_spaces(between), middle) else TextChange.ALTERED


def _unescaped(text: str) -> Iterator[str]:
    yield text
    yield _ESCAPES.sub(_decoded, text)
    yield html.unescape(text)
    yield unquote(text)


def _decoded(escapes: re.Match[str]) -> str:
    try:
        return escapes[0].encode().decode("unicode_escape").encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        return escapes[0]


def _without_spaces(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())


def _is_within(part: str, whole: str) -> bool:
    rest = iter(whole)
    return all(character in rest for character in part)


def split_character(texts: list[str]) -> str | None:
    """Return the first place where one of our characters was decoded in two halves."""
    return next((found[0] for text in texts if (found := _SPLIT.search(text))), None)


def says_it_is_shortened(text: str) -> bool:
    return bool(_SHORTENED.search(text))
