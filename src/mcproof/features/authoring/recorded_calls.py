"""Works out a step for each call in a recording: its arguments, its answers, and what to expect and capture."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse

from mcproof.features.recording.format import Line, succeeded, was_rejected
from mcproof.features.recording.masking import ALIAS, MASKED
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import has_volatile_text, is_volatile
from mcproof.heuristics.words import words_of
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.replies import payload, texts_of
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, JsonObject, as_object, is_number, objects_in, strings_in

_KINDS = {"tools/call": ("tool", "name"), "resources/read": ("resource", "uri"), "prompts/get": ("prompt", "name")}
_LONGEST_TEXT = 200
_MOST_ITEMS = 5
#: The payloads that hold no structured data: plain text, and a result with no text at all.
_UNSTRUCTURED = (("text",), ("result",))


@dataclass
class RecordedCall:
    """One answered call. Its strings are as recorded, with `${name}` in the place of secrets."""

    #: `tool`, `resource` or `prompt`.
    kind: str
    subject: str
    args: Json
    line: Line
    answers: JsonObject = field(default_factory=dict)
    #: The reply may depend on the MCP host's roots or on its model, which a suite does not have.
    asked_the_host: bool = False
    capture: JsonObject = field(default_factory=dict)
    expect: list[JsonObject] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ALIAS.sub("…", self.subject)

    @property
    def title(self) -> str:
        words = [ALIAS.sub("…", text) for text in strings_in(self.args)]
        given = f" for {clip(' '.join(words[0].split()), 40)}" if words and words[0].strip() else ""
        return f"{self.name} {'answers' if succeeded(self.line) else 'is refused'}{given}"

    @property
    def has_masks(self) -> bool:
        return MASKED.search(compact([self.subject, self.args])) is not None

    @property
    def bare_outcome(self) -> JsonObject:
        return _assertion("outcome", exact="success" if succeeded(self.line) else "refused")


def calls_in(lines: Iterable[Line]) -> list[RecordedCall]:
    """Returns the calls that were answered. The rounds of a call that asked for input count as one."""
    calls: list[RecordedCall] = []
    rounds: dict[str, list[Json]] = {}
    for line in filterfalse(was_rejected, lines):
        params = as_object(line.get("params"))
        kind, key = _KINDS.get(line["method"], ("", ""))
        if not isinstance(params.get(key), str) or not (isinstance(line.get("result"), dict) or "error" in line):
            continue
        call = RecordedCall(kind, params[key], as_object(params.get("arguments")), line)
        answers = rounds.setdefault(name := compact([kind, call.subject, call.args]), [])
        answers += as_object(params.get("inputResponses")).values()
        answers += [as_object(message.get("answer")).get("result") for message in objects_in(line.get("before"))]
        if as_object(line.get("result")).get("resultType") != "input_required":
            given = objects_in(rounds.pop(name))
            call.answers, call.asked_the_host = _scripted(given), any("roots" in it or "model" in it for it in given)
            calls.append(call)
    captured = _link(calls)
    for call in calls:
        call.expect = [call.bare_outcome, *(() if call.asked_the_host else _expectations(call.line, captured))]
    return calls


def _scripted(answers: list[JsonObject]) -> JsonObject:
    forms = [
        {"accept": answer["content"]} if answer["action"] == "accept" and "content" in answer else answer["action"]
        for answer in answers
        if answer.get("action") in ("accept", "decline", "cancel")
    ]
    samples = [answer for answer in answers if "model" in answer]
    return {key: given for key, given in (("elicitation", forms), ("sampling", samples)) if given}


def _leaves(value: Json, path: JsonPath) -> Iterator[tuple[JsonPath, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _name(path: JsonPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _is_generated(path: JsonPath) -> bool:
    """Whether the server generates the value, so that it will differ next time."""
    return is_id(_name(path)) or is_a_cursor(_name(path)) or words_of(_name(path))[-1:] == ("handle",)


def _link(calls: list[RecordedCall]) -> set[str]:
    """Captures each id that one call returned and a later one was given. Returns those ids."""
    sources: dict[str, tuple[RecordedCall, JsonPath]] = {}
    variables: dict[str, str] = {}
    given: set[str] = set()

    def linked(value: Json, path: JsonPath) -> Json:
        if isinstance(value, dict):
            return {key: linked(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [linked(item, path) for item in value]
        # A small number is an id only where its name says so.
        if (key := compact(value)) not in sources or (len(key) < 8 and not _is_generated(path)):
            given.add(key)
            return value
        if key not in variables:
            source, where = sources[key]
            stem = re.sub(r"\W", "_", "_".join(words_of(_name(where))), flags=re.ASCII)
            variables[key] = f"made_{stem}_{len(variables) + 1}"
            source.capture[variables[key]] = show_path(where)
        return f"${{{variables[key]}}}"

    for call in calls:
        call.args = linked(call.args, ())
        root, data = payload(call.line.get("result"))
        for path, value in () if root in _UNSTRUCTURED else _leaves(data, root):
            if type(value) in (str, int) and _is_generated(path):
                key = compact(value)
                sources |= {} if key in given or key in sources or MASKED.search(key) else {key: (call, path)}
    return {key.strip('"') for key in variables}


def _expectations(line: Line, captured: set[str]) -> Iterator[JsonObject]:
    if type(code := as_object(line.get("error")).get("code")) is int:
        yield _assertion("error.code", exact=code)
    root, data = payload(line.get("result"))
    if root not in _UNSTRUCTURED:
        if stable := _stable_part(data, root, captured):
            yield _assertion(show_path(root), subset=stable)
    elif text := "\n".join(texts_of(as_object(line.get("result")))):
        if _is_stable(text, captured):
            yield _assertion("text", exact=text)
        elif start := next(
            (part for part in map(str.strip, text.split("\n")) if part and _is_stable(part, captured)), ""
        ):
            yield _assertion("text", contains=start)
        else:
            yield _assertion("text", length={"min": 1})


def _stable_part(value: Json, path: JsonPath, captured: set[str]) -> Json:
    """Returns the value without the parts that are likely to differ next time, or None if nothing is left."""
    if isinstance(value, dict):
        members = {
            key: _stable_part(item, (*path, key), captured) for key, item in value.items() if _is_stable(key, captured)
        }
        return {key: item for key, item in members.items() if item is not None} or None
    if isinstance(value, list):
        return [
            kept for item in value[:_MOST_ITEMS] if (kept := _stable_part(item, path, captured)) is not None
        ] or None
    if _is_generated(path) or is_volatile(_name(path)) or (is_number(value) and abs(value) >= 1e9):
        return None
    return value if not isinstance(value, str) or _is_stable(value, captured) else None


def _is_stable(text: str, captured: set[str]) -> bool:
    if len(text) > _LONGEST_TEXT or has_volatile_text(text) or MASKED.search(text):
        return False
    return captured.isdisjoint(re.findall(r"[\w-]+", text)) and not any(len(id) >= 8 and id in text for id in captured)


def _assertion(target: str, **matcher: Json) -> JsonObject:
    return {"target": target, "matcher": matcher}
