"""Takes secrets, and what `--redact` names, out of a recording's lines."""

from collections.abc import Iterable

from mcproof.engine.recordings.copies import with_copy_changed
from mcproof.heuristics.secrets import secrets_of
from mcproof.model.lookup import parsed
from mcproof.model.paths import Path, rewrite
from mcproof.model.server import Server
from mcproof.model.values import Json, as_object, objects_in, same, strings_in
from mcproof.model.words import compact
from mcproof.redaction.secrets import MASK
from mcproof.wire.recording.aliases import Aliases
from mcproof.wire.recording.lines import Line

#: The members that hold what a client or a server said. The others are our own words, or the suite's.
_SAID = ("params", "result", "error", "http", "request", "response", "trouble")
_SET_UP = ("variables", "given", "apart", "skip")
_MESSAGES = ("before", "after")
#: Any part of these is too common to mask inside other text, and a recording without them would be no use.
_OF_THE_PROTOCOL = (
    f"{MASK} name arguments structuredContent contents messages type text image audio resource_link mimeType role user "
    "assistant tools prompts resources inputSchema outputSchema properties object string number isError complete code"
)


class Masker:
    def __init__(self, aliases: Aliases, paths: Iterable[Path]) -> None:
        self._aliases = aliases
        self._paths = tuple(paths)

    def lines(self, lines: Iterable[Line]) -> list[Line]:
        """Copies. Text that is found at a path in one line is masked in all, and in those of later calls."""
        return [self._concealed(line) for line in [self._by_path(line) for line in lines]]

    def _by_path(self, line: Line) -> Line:
        if "outside" in line:
            self._note_headers([line.get("request"), line.get("response")])
        if not self._paths:
            return line
        masked = {**line, **self._message({key: line[key] for key in _SAID if key in line})}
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
            masked = rewrite(masked, path, self._lose)
        if not isinstance(masked, dict):
            return masked
        if isinstance(masked.get("result"), dict):
            masked["result"] = with_copy_changed(message["result"], masked["result"])
        return masked | ({"answer": self._message(masked["answer"])} if "answer" in masked else {})

    def _response(self, response: Json) -> Json:
        """Notifications that a test looked at are messages, and a page has the targets `http`, `text` and `json`."""
        if isinstance(response, list):
            return [self._message(item) for item in response]
        masked = self._message(response)
        if isinstance(text := as_object(masked).get("text"), str) and (value := parsed(text)) is not text:
            without = self._message({"json": value})["json"]
            masked |= {} if same(without, value) else {"text": compact(without)}
        return masked

    def _lose(self, value: Json) -> str:
        for text in strings_in(value):
            if text not in _OF_THE_PROTOCOL:
                self._aliases.secrets.add_private(text)
        return MASK

    def _note_headers(self, value: Json) -> None:
        """A cookie that a server sets, or a key that it sends to a stub, is a secret that we were never told of."""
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
            **{key: conceal(line[key], is_a_setting=key == "given") for key in (*_SAID, *_SET_UP) if key in line},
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
