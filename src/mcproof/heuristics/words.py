"""Splits names into words, whichever way they are spelt."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")
#: For patterns: where a word starts and ends. Unlike `\b`, they also hold inside `ReadTimeout` and `rate_limit`, and
#: after an escape or a terminal's colour code.
START = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z])|(?<=\\[nrt]|\dm))"
END = r"(?-i:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"


@lru_cache(maxsize=4096)
def split(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words: `getHTTPStatus`, `get_http_status` and `get-http.status` give the same."""
    return tuple(word.casefold() for word in _WORD.findall(name))


def singular(word: str) -> str:
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if re.search(r"(ss|x|(?<!\bca)ch|sh|tus)es$", word):
        return word[:-2]
    return re.sub(r"(?<=\w[^su])s$", "", word)


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name into singular words, with digits apart, for comparing: `filePaths` gives `file path`."""
    stems = (singular(part) for word in split(name) for part in re.findall(r"\d+|\D+", word))
    # `movies` cannot be told from `entities`, so `movie` gets the same stem as its plural.
    return tuple(re.sub(r"(?<=\w{3})ie$", "y", stem) for stem in stems)


def is_plural(name: str) -> bool:
    return any(singular(word) != word for word in split(name)[-1:])


def normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Normalize piece by piece, since one run of combining marks takes quadratic time."""
    return "".join(unicodedata.normalize(form, text[at : at + 256]) for at in range(0, len(text), 256))


class WordList:
    """A word list that matches names."""

    def __init__(self, text: str) -> None:
        self._words = frozenset(words_of(text))

    def __contains__(self, word: str) -> bool:
        return word in self._words

    def occurs_in(self, name: str) -> bool:
        return not self._words.isdisjoint(words_of(name))

    def starts(self, name: str) -> bool:
        return not self._words.isdisjoint(words_of(name)[:1])

    def ends(self, name: str) -> bool:
        """A number at the end does not count, as in `path2`."""
        return _last_word(name) in self._words


@lru_cache(maxsize=4096)
def _last_word(name: str) -> str | None:
    return next((word for word in reversed(words_of(name)) if not word.isdecimal()), None)
