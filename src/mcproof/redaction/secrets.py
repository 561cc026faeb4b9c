"""The registry of a run's secrets, and the one search for them in text."""

import base64
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from html.entities import codepoint2name
from typing import NamedTuple

from mcproof.heuristics.secrets import (
    SHORTEST,
    is_a_word,
    is_labelled_secret,
    possible_secrets_of,
    secrets_of,
    tokens_in,
)
from mcproof.model.server import Server
from mcproof.model.text import compact
from mcproof.model.values import Json

MASK = "[masked]"
#: The label of a text that is itself a key. A password that is a word must not rename one.
KEY = "(key)."
_SHORTEST_PRIVATE = 4
_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}


class Found(NamedTuple):
    start: int
    end: int
    #: The secret as registered, which the text may spell differently. None for a token recognised by its shape.
    secret: str | None


class Secrets:
    """Finds registered secrets in any escaped spelling, and unregistered tokens of a well-known shape."""

    def __init__(self, known: Mapping[str, str] | None = None, *, by_shape: bool = True) -> None:
        #: The name of each secret, by its value.
        self.names: dict[str, str] = {}
        self._by_shape = by_shape
        self._private: set[str] = set()
        self.update(known or {})

    def add(self, secret: str, name: str) -> None:
        if secret:
            self.names.setdefault(secret, name)

    def add_private(self, text: str) -> None:
        """Add text that `--redact` selected. It has no name, and is found anywhere unless it is very short."""
        if len(text) >= _SHORTEST_PRIVATE and text != MASK:
            self.add(text, "")
            self._private.add(text)

    def update(self, known: Mapping[str, str]) -> None:
        if not known.keys() <= self.names.keys():
            for secret, name in known.items():
                self.add(secret, name)

    def learn(self, server: Server, inherited: Mapping[str, str] | None = None) -> dict[str, str]:
        """Add all that may be secret in a server's settings, and in the environment that it inherits.

        Returns the definite secrets among them, each with its name.
        """
        definite = secrets_of(server, inherited or {})
        self.update(definite)
        known = [secret for secret in self.names if len(secret) >= SHORTEST]
        possible = possible_secrets_of(server).items()
        self.update({run: name for run, name in possible if not any(run in s or s in run for s in known)})
        return definite

    def find(self, text: str, label: str = "", is_common: Callable[[str], bool] = lambda _: False) -> list[Found]:
        """Return the secrets in the text, in order and not overlapping.

        A secret that is very short or `is_common` counts only where the text around it, or the `label` of the whole
        text, shows it to be a credential.
        """
        if label == KEY:
            label, is_common = "", is_a_word
        found = [
            Found(start, end, secret)
            for secret in self.names
            for start, end in spans_of(secret, text)
            if secret in self._private
            or (len(secret) >= SHORTEST and not is_common(secret))
            or is_labelled_secret(text[max(start - 40, 0) : start] or f"{label}=", text[end : end + 1])
        ]
        found += [Found(start, end, None) for start, end in tokens_in(text)] if self._by_shape else []
        merged: list[Found] = []
        for each in sorted(found, key=lambda each: (each.start, -each.end, each.secret is None)):
            if not merged or each.start >= merged[-1].end:
                merged.append(each)
            elif each.end > merged[-1].end:
                merged[-1] = Found(merged[-1].start, each.end, None)
        return merged

    def mask(self, text: str, label: str = "") -> str:
        """Mask text for a report. Reports are not compared, so even a password that is a word is masked anywhere."""
        return replaced(text, self.find(text, label), lambda _: MASK) if self.names or self._by_shape else text

    def mask_stably(self, text: str, label: str = "") -> str:
        """Mask text for a name or a snapshot, which must not change with a password such as `postgres`."""
        return replaced(text, self.find(text, label, is_a_word), lambda _: MASK)


def replaced(
    text: str, found: Iterable[Found], substitute: Callable[[Found], str], rest: Callable[[str], str] = str
) -> str:
    """Replace each secret with `substitute`'s result, and pass the text between them through `rest`."""
    parts, done = [], 0
    for each in found:
        parts += [rest(text[done : each.start]), substitute(each)]
        done = each.end
    return "".join([*parts, rest(text[done:])]) if parts else rest(text)


def map_texts(value: Json, change: Callable[[str, str], str], deepest: int, label: str = "") -> Json:
    """Copy a value into valid JSON. `change` gets each string with its label: its key, its option, or KEY."""
    if isinstance(value, str):
        return change(value, label)
    if isinstance(value, dict | list | tuple) and deepest < 0:
        return "…"
    if isinstance(value, dict):
        return {change(key, KEY): map_texts(item, change, deepest - 1, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        labels = (label, *(item if isinstance(item, str) and item[:1] == "-" else label for item in value))
        return [map_texts(item, change, deepest - 1, before) for item, before in zip(value, labels, strict=False)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def spans_of(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield each span that holds the secret: as it is, in base64, or escaped for JSON, a URL, HTML or a shell."""
    if len(text) < len(secret):
        return
    anchor, encoded = _anchors(secret)
    if anchor in text:
        yield from (match.span() for match in _spellings(secret).finditer(text))
    for form in encoded:
        if form in text:
            yield from (match.span() for match in re.finditer(re.escape(form), text))


@lru_cache(maxsize=4096)
def _anchors(secret: str) -> tuple[str, tuple[str, ...]]:
    """Return the longest part that no escaping changes, and the secret in base64 at each of three alignments."""
    data = secret.encode(errors="replace")
    encoded = [base64.b64encode(b"\0" * shift + data).decode().rstrip("=") for shift in range(3)]
    forms = tuple(text[(0, 2, 3)[shift] : len(text) - bool(len(text) % 4)] for shift, text in enumerate(encoded))
    return max(re.findall(r"[A-Za-z0-9]+", secret), key=len, default=""), forms if len(data) >= 8 else ()


@lru_cache(maxsize=1024)
def _spellings(secret: str) -> re.Pattern[str]:
    # Compiling the alternatives of a long text would take seconds.
    if len(secret) > 1000:
        return re.compile("|".join(map(re.escape, (secret, json.dumps(secret)[1:-1], compact(secret)[1:-1]))))
    return re.compile("".join(char if char.isascii() and char.isalnum() else _escapes(char) for char in secret))


def _escapes(char: str) -> str:
    code, units = ord(char), char.encode("utf-16-be", "surrogatepass").hex()
    forms = [
        "".join(rf"\\{{1,4}}u{units[at : at + 4]}" for at in range(0, len(units), 4)),
        "".join(f"%(?:25)?{byte:02x}" for byte in char.encode(errors="replace")),
        rf"&#0*{code};|&#x0*{code:x};|\\{{1,4}}x{code:02x}",
        *([f"&{codepoint2name[code]};"] if code in codepoint2name else []),
        *([rf"\\{{1,4}}{_ESCAPES[char]}"] if char in _ESCAPES else []),
        *([r"\+"] if char == " " else []),
    ]
    return rf"(?:(?i:{'|'.join(forms)})|\\{{0,7}}{re.escape(char)})"
