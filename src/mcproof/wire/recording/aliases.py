"""`${name}` in a recording stands for text that must not be in it: a secret, or what only one run has."""

import itertools
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import quote

from mcproof.heuristics.secrets import is_a_default_password, is_a_word
from mcproof.model.files import DEEPEST
from mcproof.model.values import Json
from mcproof.redaction.secrets import KEY, MASK, Found, Secrets, map_texts, replaced

#: What replay gives for a name that it has no text for, and what `--redact` leaves. In a request it matches anything.
MASKED = re.compile(r"\[masked(?::[\w.-]+)?\]")

_SPELLINGS: dict[str, Callable[[str], str]] = {
    "": str,
    "|json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "|ascii": lambda text: json.dumps(text)[1:-1],
    "|url": lambda text: quote(text, safe="", errors="replace"),
}
ALIAS = re.compile(r"\$\$\{|\$\{([\w.-]+)(\|json|\|ascii|\|url)?\}")
#: A line adds a few levels of its own, and must still be readable.
_DEEPEST = DEEPEST - 10


#: The protocol's own values that are long enough to be taken for a password.
_VALUES = ("object", "string", "number", "integer", "boolean", "resource", "assistant", "complete")


class Aliases:
    def __init__(self, public: str = "") -> None:
        """`public` is text that is committed beside the recording. A word or a token that it holds is no secret."""
        self.secrets = Secrets()
        self._public = public
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        #: What to write for each spelling of each text that is no secret.
        self._written = {"${": "$${"}
        self._places: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def add_secrets(self, secrets: Mapping[str, str], variables: Mapping[str, str] | None = None) -> None:
        """Each goes by the name of a variable that holds it, so that a replay can put in that variable's own value."""
        variables = variables or {}
        holders = {value: name for name, value in sorted(variables.items(), reverse=True)}
        for secret, name in sorted(secrets.items(), key=lambda item: item[0] not in holders):
            if secret not in self._names:
                self._names[secret] = self._name(
                    secret, name if variables.get(name) == secret else holders.get(secret, name)
                )
                self.secrets.add(secret, name)

    def add(self, text: str, name: str, *, place: bool = False) -> None:
        """Text that only this run has. A `place` is a path or an address, and no part of a longer one."""
        if text and text not in self._written:
            name = self._name(text, name)
            for suffix, spell in _SPELLINGS.items():
                self._written.setdefault(spell(text), f"${{{name}{suffix}}}")
                self._places |= {spell(text)} if place else set()
            self._pattern = None

    def _name(self, text: str, wanted: str) -> str:
        name = stem = re.sub(r"[^\w.-]+", "_", wanted.removeprefix("the ")).strip("_") or "secret"
        numbers = itertools.count(2)
        while name in self._texts:
            name = f"{stem}_{next(numbers)}"
        self._texts[name] = text
        return name

    def steady(self, place: str, written: str) -> None:
        """For a place that no test can name, and that so needs no way back."""
        self._written.setdefault(place, written)
        self._places.add(place)
        self._pattern = None

    def conceal(self, value: Json, *, is_a_setting: bool = False) -> Json:
        """A copy that is fit to write. A setting that is nothing but a secret is concealed, however common a word."""
        if self._pattern is None:
            # Longest first, so that a text inside another does not spoil the match.
            self._pattern = re.compile(
                "|".join(
                    re.escape(text) + (r"(?![\w-]|\.\w)" if text in self._places else "")
                    for text in sorted(self._written, key=len, reverse=True)
                )
            )
        rest = partial(self._pattern.sub, lambda found: self._written[found[0]])

        def change(text: str, label: str) -> str:
            found = self.secrets.find(text, "secret" if is_a_setting and label != KEY else label, self._is_common)
            return replaced(text, filter(partial(self._is_secret, text), found), partial(self._alias, text), rest)

        return map_texts(value, change, _DEEPEST)

    def _is_common(self, secret: str) -> bool:
        return is_a_word(secret) and (is_a_default_password(secret) or secret in self._public or secret in _VALUES)

    def _is_secret(self, text: str, found: Found) -> bool:
        if found.secret is None:
            return text[found.start : found.end] not in self._public
        # A password that is a word may by chance be a part of a longer name, such as a tool's.
        around = text[max(found.start - 1, 0) : found.start] + text[found.end : found.end + 1]
        return not (found.secret in self._names and is_a_word(found.secret) and re.search(r"\w", around))

    def _alias(self, text: str, found: Found) -> str:
        """A spelling that a replay cannot make is given the nearest one that it can."""
        if found.secret is None or found.secret not in self._names:
            return MASK
        spelt = text[found.start : found.end]
        exact = [suffix for suffix, spell in _SPELLINGS.items() if spell(found.secret) == spelt]
        nearest = ["|json"] if "\\" in spelt else ["|url"] if "%" in spelt else []
        return next((f"${{{self._names[found.secret]}{suffix}}}" for suffix in (*exact, *nearest)), MASK)

    def reveal(self, value: Json) -> Json:
        """A copy with this run's own texts put in."""
        return map_texts(value, lambda text, _: ALIAS.sub(self._text_for, text) if "${" in text else text, _DEEPEST)

    def _text_for(self, alias: re.Match[str]) -> str:
        if alias[1] is None:
            return "${"
        return _SPELLINGS[alias[2] or ""](self._texts[alias[1]]) if alias[1] in self._texts else f"[masked:{alias[1]}]"
