"""Removes secrets, run-specific text and the values that `--redact` names from a recording's lines."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from urllib.parse import quote

from mcproof.features.recording.format import Line
from mcproof.heuristics.secrets import is_a_default_password, is_a_word, secrets_of
from mcproof.model.files import DEEPEST
from mcproof.model.paths import JsonPath, parsed, rewrite
from mcproof.model.server import Server
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_list, as_object, objects_in, same, strings_in
from mcproof.redaction.secrets import KEY, MASK, Found, Secrets, map_texts, replaced

#: The text left by `--redact`, or by a name that replay has no value for. In a request it matches anything.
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
#: The members that hold what a client or a server said. The others are our own words, or the suite's.
_TRAFFIC = ("params", "result", "error", "http", "request", "response", "trouble", "client")
_SET_UP = ("variables", "given", "apart", "skip")
_MESSAGES = ("before", "after")
#: Any part of these is too common to mask inside other text, and a recording without them would be no use.
_OF_THE_PROTOCOL = (
    f"{MASK} name arguments structuredContent contents messages type text image audio resource_link mimeType role user "
    "assistant tools prompts resources inputSchema outputSchema properties object string number isError complete code"
)

_Render = Callable[[Json], list[str]]


class Aliases:
    """Writes `${name}` for text that must not be in a recording: a secret, or text specific to one run."""

    def __init__(self, public: str = "") -> None:
        """`public` is text that is committed beside the recording. A word or a token that it holds is no secret."""
        self.secrets = Secrets()
        self._public = public
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        #: The replacement for each spelling of each text that is no secret.
        self._written = {"${": "$${"}
        self._places: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def add_secrets(self, secrets: Mapping[str, str], variables: Mapping[str, str] | None = None) -> None:
        """Names each secret after a variable that holds it, so that a replay can use that variable's own value."""
        variables = variables or {}
        holders = {value: name for name, value in sorted(variables.items(), reverse=True)}
        for secret, name in sorted(secrets.items(), key=lambda item: item[0] not in holders):
            if secret not in self._names:
                self._names[secret] = self._name(
                    secret, name if variables.get(name) == secret else holders.get(secret, name)
                )
                self.secrets.add(secret, name)

    def add(self, text: str, name: str, *, place: bool = False) -> None:
        """Adds text specific to this run. A `place` is a path or an address, and no part of a longer one."""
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

    def replace_for_good(self, place: str, written: str) -> None:
        """Replaces a path with fixed text, irreversibly. Only for a path that no test can name."""
        self._written.setdefault(place, written)
        self._places.add(place)
        self._pattern = None

    def conceal(self, value: Json, *, is_a_setting: bool = False) -> Json:
        """Returns a copy that is safe to write. A setting that is only a secret is concealed, however common a word."""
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
        """Returns the `${name}` for a secret, in the nearest encoding that a replay can produce."""
        if found.secret is None or found.secret not in self._names:
            return MASK
        spelt = text[found.start : found.end]
        exact = [suffix for suffix, spell in _SPELLINGS.items() if spell(found.secret) == spelt]
        nearest = ["|json"] if "\\" in spelt else ["|url"] if "%" in spelt else []
        return next((f"${{{self._names[found.secret]}{suffix}}}" for suffix in (*exact, *nearest)), MASK)

    def reveal(self, value: Json) -> Json:
        """Returns a copy with this run's own texts put in."""
        return map_texts(value, lambda text, _: ALIAS.sub(self._text_for, text) if "${" in text else text, _DEEPEST)

    def _text_for(self, alias: re.Match[str]) -> str:
        if alias[1] is None:
            return "${"
        return _SPELLINGS[alias[2] or ""](self._texts[alias[1]]) if alias[1] in self._texts else f"[masked:{alias[1]}]"


def has_a_copy(result: JsonObject) -> bool:
    """Whether a tool's result repeats its `structuredContent` as text, so that a change must be made to both."""
    return _renderer(result) is not None


def with_copy_changed(original: JsonObject, changed: JsonObject) -> JsonObject:
    """Returns `changed`, with its text made from its `structuredContent` as the original's was."""
    render, structured = _renderer(original), changed.get("structuredContent")
    if render is None or same(structured, original["structuredContent"]):
        return changed
    if not same(changed.get("content"), original["content"]):
        return changed
    return {**changed, "content": [{"type": "text", "text": text} for text in render(structured)]}


def _renderer(result: JsonObject) -> _Render | None:
    texts = [as_object(block).get("text") for block in as_list(result.get("content"))]
    if "structuredContent" not in result or not texts or not all(isinstance(text, str) for text in texts):
        return None
    structured = result["structuredContent"]
    # The SDKs put what is not an object under one key, and give each item of a list a text of its own.
    key = next(iter(structured)) if isinstance(structured, dict) and len(structured) == 1 else ""
    ways: tuple[Callable[[Json], list[Json]], ...] = (
        lambda value: [value],
        lambda value: [value[key]] if key in as_object(value) else [],
        lambda value: as_list(as_object(value).get(key)),
    )
    sized = (way for way in ways if len(way(structured)) == len(texts))
    parts = next((way for way in sized if all(map(_spells, map(str, texts), way(structured)))), None)
    indent = 2 if "\n" in str(texts[0]) else None
    return None if parts is None else lambda value: [_as_text(part, indent) for part in parts(value)]


def _spells(text: str, value: Json) -> bool:
    try:
        return text == value or same(json.loads(text), value)
    except (ValueError, RecursionError):
        return False


def _as_text(value: Json, indent: int | None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


class Masker:
    """Masks lines, both at the `--redact` paths and by the aliases."""

    def __init__(self, aliases: Aliases, paths: Iterable[JsonPath]) -> None:
        self._aliases = aliases
        self._paths = tuple(paths)

    def lines(self, lines: Iterable[Line]) -> list[Line]:
        """Returns masked copies. Text found at a path in one line is masked in all, and in those of later calls."""
        return [self._concealed(line) for line in [self._by_path(line) for line in lines]]

    def _by_path(self, line: Line) -> Line:
        if "outside" in line:
            self._note_headers([line.get("request"), line.get("response")])
        if not self._paths:
            return line
        masked = {**line, **self._message({key: line[key] for key in _TRAFFIC if key in line})}
        for key in _MESSAGES:
            masked |= {key: [self._message(message) for message in line[key]]} if key in line else {}
        if "message" in line:
            masked["message"] = self._message(line["message"])
        if "outside" in line:
            masked["response"] = self._response(masked.get("response"))
        return masked

    def _message(self, message: Json) -> Json:
        masked = message
        for path in self._paths:
            masked = rewrite(masked, path, self._mask_everywhere)
        if not isinstance(masked, dict):
            return masked
        if isinstance(masked.get("result"), dict):
            masked["result"] = with_copy_changed(message["result"], masked["result"])
        return masked | ({"answer": self._message(masked["answer"])} if "answer" in masked else {})

    def _response(self, response: Json) -> Json:
        """Masks an outside response: notifications, a page, a file, or the output of a command."""
        if isinstance(response, list):
            return [self._message(item) for item in response]
        masked = self._message(response)
        for key in ("text", "stdout"):
            if isinstance(text := as_object(masked).get(key), str) and (value := parsed(text)) is not text:
                without = self._message({"json": value})["json"]
                masked |= {} if same(without, value) else {key: compact(without)}
        return masked

    def _mask_everywhere(self, value: Json) -> str:
        for text in strings_in(value):
            if text not in _OF_THE_PROTOCOL:
                self._aliases.secrets.add_private(text)
        return MASK

    def _note_headers(self, value: Json) -> None:
        """Learns secrets that no setting declares: a cookie that a server sets, or a key that it sends to a stub."""
        headers = as_object(as_object(value).get("headers"))
        texts = {name: text for name, text in headers.items() if isinstance(text, str)}
        if texts:
            self._aliases.add_secrets(secrets_of(Server(headers=texts), {}))
        for item in objects_in(value) if isinstance(value, list) else as_object(value).values():
            if isinstance(item, dict | list):
                self._note_headers(item)

    def _concealed(self, line: Line) -> Line:
        conceal = self._aliases.conceal
        masked = {
            **line,
            **{key: conceal(line[key], is_a_setting=key == "given") for key in (*_TRAFFIC, *_SET_UP) if key in line},
        }
        for key in _MESSAGES:
            masked |= {key: [self._concealed_in(message, "method") for message in line[key]]} if key in line else {}
        if "message" in line:
            masked["message"] = self._concealed_in(line["message"], "method")
        if "findings" in line:
            masked["findings"] = [self._concealed_in(finding, "rule", "verdict") for finding in line["findings"]]
        return masked

    def _concealed_in(self, holder: Line, *ours: str) -> Line:
        return {key: value if key in ours else self._aliases.conceal(value) for key, value in holder.items()}
