"""Takes secrets, and whatever else the user names, out of all that goes into a report."""

import json
import math
from collections.abc import Mapping
from urllib.parse import quote

from mcproof.model.paths import Path, rewrite
from mcproof.model.records import record
from mcproof.model.values import Json, strings_in
from mcproof.model.words import QUOTED, clip

MASK = "[masked]"
_QUOTE_LENGTH = 240
_STRING_LENGTH = 20_000
_MOST_ITEMS = 2000
_DEEPEST = 60


@record(frozen=True, public=True)
class Privacy:
    #: Paths into a message, such as `result.content[*].text`.
    paths: tuple[Path, ...] = ()
    bodies: bool = True


class Redactor:
    def __init__(self, secrets: Mapping[str, str], privacy: Privacy) -> None:
        self.privacy = privacy
        self._forms: list[str] = []
        for secret in secrets:
            self.hide(secret)

    def hide(self, secret: str) -> None:
        forms = {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
        forms.add(quote(secret, safe="", errors="replace"))
        # Longest first, so that a secret inside another does not spoil the match.
        self._forms = sorted({*self._forms, *forms}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def prose(self, message: str) -> str:
        """One of our messages, in which the server's own words are fenced."""
        if not self.privacy.bodies:
            return self.text(QUOTED.sub("[withheld]", message))
        return QUOTED.sub(lambda match: clip(match[1], _QUOTE_LENGTH), self.text(message))

    def by_path(self, message: Json) -> Json:
        """Mask the named paths. The text found there is masked from then on wherever else it shows."""

        def mask(value: Json) -> str:
            for text in strings_in(value):
                if len(text) >= 4:
                    self.hide(text)
            return MASK

        for path in self.privacy.paths:
            message = rewrite(message, path, mask)
        return message

    def value(self, value: Json, *, whole: bool = False, depth: int = 0) -> Json:
        """A copy that is masked, fit to write as JSON and, unless wanted `whole`, of bounded size."""
        most = None if whole else _MOST_ITEMS
        if isinstance(value, str):
            text = self.text(value)
            return text if whole or len(text) <= _STRING_LENGTH else f"{text[:200]}… ({len(text):,} characters)"
        if isinstance(value, dict | list) and depth > (_DEEPEST * 4 if whole else _DEEPEST):
            return "…"
        if isinstance(value, dict):
            members = list(value.items())[:most]
            return {self.text(key): self.value(item, whole=whole, depth=depth + 1) for key, item in members}
        if isinstance(value, list):
            return [self.value(item, whole=whole, depth=depth + 1) for item in value[:most]]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value
