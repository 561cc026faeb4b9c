"""What a suite would say of each call in a recording: its arguments, its answers, and what to expect and capture."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse

from mcproof.expect.facts import texts_of
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import has_volatile_text, is_volatile
from mcproof.heuristics.words import words_of
from mcproof.model.lookup import parsed
from mcproof.model.paths import Path, show_path
from mcproof.model.values import Json, JsonObject, as_object, is_number, objects_in, strings_in
from mcproof.model.words import clip, compact
from mcproof.wire.recording.aliases import ALIAS, MASKED
from mcproof.wire.recording.lines import Line, succeeded, was_turned_away

_KINDS = {"tools/call": ("tool", "name"), "resources/read": ("resource", "uri"), "prompts/get": ("prompt", "name")}
_LONGEST_TEXT = 200
_MOST_ITEMS = 5


@dataclass
class Call:
    """Its texts are as a recording has them, and so have `${name}` in them."""

    #: `tool`, `resource` or `prompt`.
    kind: str
    subject: str
    args: Json
    line: Line
    answers: JsonObject = field(default_factory=dict)
    #: Its reply may depend on the host's roots or on its model, which a suite does not have.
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


def calls_in(lines: Iterable[Line]) -> list[Call]:
    """Those that were answered. The rounds of one that asked for input count as one."""
    calls: list[Call] = []
    rounds: dict[str, list[Json]] = {}
    for line in filterfalse(was_turned_away, lines):
        params = as_object(line.get("params"))
        kind, key = _KINDS.get(line["method"], ("", ""))
        if not isinstance(params.get(key), str) or not (isinstance(line.get("result"), dict) or "error" in line):
            continue
        call = Call(kind, params[key], as_object(params.get("arguments")), line)
        answers = rounds.setdefault(name := compact([kind, call.subject, call.args]), [])
        answers += as_object(params.get("inputResponses")).values()
        answers += [as_object(message.get("answer")).get("result") for message in objects_in(line.get("before"))]
        if as_object(line.get("result")).get("resultType") != "input_required":
            given = objects_in(rounds.pop(name))
            call.answers, call.asked_the_host = _scripted(given), any("roots" in it or "model" in it for it in given)
            calls.append(call)
    made = _link(calls)
    for call in calls:
        call.expect = [call.bare_outcome, *(() if call.asked_the_host else _expectations(call.line, made))]
    return calls


def _scripted(answers: list[JsonObject]) -> JsonObject:
    forms = [
        {"accept": answer["content"]} if answer["action"] == "accept" and "content" in answer else answer["action"]
        for answer in answers
        if answer.get("action") in ("accept", "decline", "cancel")
    ]
    samples = [answer for answer in answers if "model" in answer]
    return {key: given for key, given in (("elicitation", forms), ("sampling", samples)) if given}


def _data_of(line: Line) -> tuple[Path, Json]:
    """A result's data, and the target that leads to it."""
    result = as_object(line.get("result"))
    if isinstance(result.get("structuredContent"), dict):
        return ("result", "structuredContent"), result["structuredContent"]
    return next(((("json",), value) for text in texts_of(result) if (value := parsed(text)) is not text), ((), None))


def _leaves(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _name(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _is_handed_out(path: Path) -> bool:
    """Whether the server makes the value up, so that it will be another next time."""
    return is_id(_name(path)) or is_a_cursor(_name(path)) or words_of(_name(path))[-1:] == ("handle",)


def _link(calls: list[Call]) -> set[str]:
    """Capture each id that one call returned and a later one was given. Returns those ids."""
    sources: dict[str, tuple[Call, Path]] = {}
    variables: dict[str, str] = {}
    given: set[str] = set()

    def linked(value: Json, path: Path) -> Json:
        if isinstance(value, dict):
            return {key: linked(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [linked(item, path) for item in value]
        # A small number is an id only where its name says so.
        if (key := compact(value)) not in sources or (len(key) < 8 and not _is_handed_out(path)):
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
        root, data = _data_of(call.line)
        for path, value in _leaves(data, root):
            if type(value) in (str, int) and _is_handed_out(path):
                key = compact(value)
                sources |= {} if key in given or key in sources or MASKED.search(key) else {key: (call, path)}
    return {key.strip('"') for key in variables}


def _expectations(line: Line, made: set[str]) -> Iterator[JsonObject]:
    if type(code := as_object(line.get("error")).get("code")) is int:
        yield _assertion("error.code", exact=code)
    root, data = _data_of(line)
    if root:
        if lasting := _lasting(data, root, made):
            yield _assertion(show_path(root), subset=lasting)
    elif text := "\n".join(texts_of(as_object(line.get("result")))):
        if _lasts(text, made):
            yield _assertion("text", exact=text)
        elif start := next((part for part in map(str.strip, text.split("\n")) if part and _lasts(part, made)), ""):
            yield _assertion("text", contains=start)
        else:
            yield _assertion("text", length={"min": 1})


def _lasting(value: Json, path: Path, made: set[str]) -> Json:
    """The value without what is likely to differ next time. None if nothing is left."""
    if isinstance(value, dict):
        members = {key: _lasting(item, (*path, key), made) for key, item in value.items() if _lasts(key, made)}
        return {key: item for key, item in members.items() if item is not None} or None
    if isinstance(value, list):
        return [kept for item in value[:_MOST_ITEMS] if (kept := _lasting(item, path, made)) is not None] or None
    if _is_handed_out(path) or is_volatile(_name(path)) or (is_number(value) and abs(value) >= 1e9):
        return None
    return value if not isinstance(value, str) or _lasts(value, made) else None


def _lasts(text: str, made: set[str]) -> bool:
    if len(text) > _LONGEST_TEXT or has_volatile_text(text) or MASKED.search(text):
        return False
    return made.isdisjoint(re.findall(r"[\w-]+", text)) and not any(len(id) >= 8 and id in text for id in made)


def _assertion(target: str, **matcher: Json) -> JsonObject:
    return {"target": target, "matcher": matcher}
