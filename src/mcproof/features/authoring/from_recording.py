"""Writes a suite from a recording: a step for each call, with its arguments, answers, expectations and captures."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from mcproof.client.policy import LEFT_OUT, CallPolicy
from mcproof.explore.explorer.expectations import assertion, has_outcome
from mcproof.features.authoring.placeholders import Placeholders, server_settings
from mcproof.features.authoring.writer import SECTION_OF, DraftTest, listing_test, suite_text, unique_name
from mcproof.features.recording.format import Line, chosen_server, read_recording, succeeded, was_rejected
from mcproof.features.recording.masking import ALIAS, MASKED
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import has_volatile_text, is_volatile
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import UsageError
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.replies import payload, texts_of
from mcproof.model.server import Policy, Server
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_number, map_strings, objects_in, strings_in

_KINDS = {"tools/call": ("tool", "name"), "resources/read": ("resource", "uri"), "prompts/get": ("prompt", "name")}
_LONGEST_TEXT = 200
_MOST_ITEMS = 5
#: The payloads that hold no structured data: plain text, and a result with no text at all.
_UNSTRUCTURED = (("text",), ("result",))

_OF_EVERY_RUN = ("scratch", "suite_dir", "python")
_HEADER = "Made from a recording. Each test expects what came back then: loosen what may rightly change."
_HOLD_BACK = "it calls {}, which {}. Remove this line to run it"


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
        return has_outcome("success" if succeeded(self.line) else "refused")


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
        yield assertion("error.code", {"exact": code})
    root, data = payload(line.get("result"))
    if root not in _UNSTRUCTURED:
        if stable := _stable_part(data, root, captured):
            yield assertion(show_path(root), {"subset": stable})
    elif text := "\n".join(texts_of(as_object(line.get("result")))):
        if _is_stable(text, captured):
            yield assertion("text", {"exact": text})
        elif start := next(
            (part for part in map(str.strip, text.split("\n")) if part and _is_stable(part, captured)), ""
        ):
            yield assertion("text", {"contains": start})
        else:
            yield assertion("text", {"length": {"min": 1}})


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


class RecordedSuite:
    """The suite that `init --from` writes. A given `server` replaces the recorded one. Raises UsageError."""

    def __init__(
        self, recording: Path, name: str | None, destination: Path, server: Server | None, policy: Policy
    ) -> None:
        sections = read_recording(recording)
        lines = [line for each in sections if not each.head.get("apart") for line in each.lines if "method" in line]
        name = chosen_server(recording, sections, name)
        self._lines = [line for line in lines if line["server"] == name and "as" not in line]
        self._calls = calls_in(self._lines)
        self._captured = {variable for call in self._calls for variable in call.capture}
        #: The variables that stand in for secrets, and that the environment does not have yet.
        self.variables_to_set: list[str] = []
        self.tests = self.held_back = 0
        in_calls = {id(call.line) for call in self._calls}
        #: The rules that the server failed outside any call, as at start-up. The suite will fail for these.
        self.broken_rules = _failed_rules(line for line in self._lines if id(line) not in in_calls and "result" in line)
        self._listings = [line for line in self._lines if line["method"] == TOOLS.method and succeeded(line)]
        if not self._calls and not self._listings:
            raise UsageError(f"{recording} has no calls to make tests of.")
        listed = [tool for line in self._listings for tool in objects_in(line["result"].get("tools"))]
        self._tools = {as_text(tool.get("name")): tool for tool in listed}
        self._call_policy = CallPolicy(Server(policy=policy))
        self._call_policy.note_tools({*self._tools, *(call.subject for call in self._calls if call.kind == "tool")})
        if server is not None:
            placeholders = Placeholders(server)
            self._settings = server_settings(server, destination, placeholders)
            self.variables_to_set += placeholders.to_set
        else:
            head = next((section.head for section in sections if section.head.get("proxy") == name), {})
            self._settings = self._settings_of(head, recording, destination)
        self._name = name

    def _settings_of(self, head: JsonObject, recording: Path, destination: Path) -> JsonObject:
        settings: JsonObject = {key: head[key] for key in ("command", "url", "env", "headers") if key in head}
        if settings.keys().isdisjoint(("command", "url")):
            raise UsageError(f"{recording} does not say how to reach its server. Add `-- COMMAND ARG...`, or a URL.")
        cwd = os.path.relpath(recording.absolute().parent / head.get("cwd", "."), destination.absolute().parent)
        settings |= {"cwd": Path(cwd).as_posix()} if "command" in head and cwd != "." else {}
        return as_object(self._with_variables(settings))

    def text(self) -> str:
        tests = self._listing_tests()
        calls = [call for call in self._calls if self._withheld(call) != LEFT_OUT]
        # From the first call that may change something on, each reply may depend on those before it.
        first = next((i for i, call in enumerate(calls) if self._writes(call) or call.capture), len(calls))
        alone: dict[str, RecordedCall] = {}
        for call in calls[:first]:
            earlier = alone.setdefault(compact([call.kind, call.subject, call.args, call.answers]), call)
            earlier.expect = [each for each in earlier.expect if each in call.expect]
        names: set[str] = set()
        for kind, section in SECTION_OF.items():
            own = (call for call in alone.values() if call.kind == kind)
            tests += [self._test(section, unique_name(call.title, names), [call]) for call in own]
        if calls[first:]:
            tests.append(self._test("scenarios", "the session goes as it was recorded", calls[first:]))
        self.tests = len(tests)
        return suite_text(_HEADER, {self._name: self._settings}, tests)

    def _listing_tests(self) -> list[DraftTest]:
        page = next((line for line in self._listings if "cursor" not in as_object(line.get("params"))), None)
        names = [as_text(tool.get("name")) for tool in objects_in(page["result"].get("tools"))] if page else []
        return [listing_test(self._with_variables(list(dict.fromkeys(names))))] if names else []

    def _test(self, section: str, name: str, calls: list[RecordedCall]) -> DraftTest:
        test = DraftTest(section, name, list(map(self._step, calls)), waive=_failed_rules(call.line for call in calls))
        if withheld := next((call for call in calls if self._withheld(call)), None):
            self.held_back += 1
            test.skip = _HOLD_BACK.format(clip(withheld.name, 60), f"is {self._withheld(withheld)}")
        elif any(call.has_masks for call in calls):
            test.skip = "its arguments were masked in the recording. Fill them in, and remove this line"
        return test

    def _step(self, call: RecordedCall) -> JsonObject:
        unlisted = call.kind == "tool" and bool(self._listings) and call.subject not in self._tools
        optional = {"args": call.args, "unlisted": unlisted, "answers": call.answers, "capture": call.capture}
        step = {call.kind: call.subject, **{key: value for key, value in optional.items() if value}}
        return as_object(self._with_variables({**step, "expect": call.expect or [call.bare_outcome]}))

    def _withheld(self, call: RecordedCall) -> str:
        return self._call_policy.access(self._tool(call)).withheld if call.kind == "tool" else ""

    def _writes(self, call: RecordedCall) -> bool:
        return call.kind == "tool" and self._call_policy.access(self._tool(call)).writes

    def _tool(self, call: RecordedCall) -> Tool:
        return Tool(call.subject, self._tools.get(call.subject, {}))

    def _with_variables(self, value: Json) -> Json:
        """Turns each `${name}` that stands for a secret in the recording into a variable of the suite."""
        return map_strings(value, lambda text: ALIAS.sub(self._variable, text), keys_too=True)

    def _variable(self, alias: re.Match[str]) -> str:
        if (name := alias[1]) is None:
            return alias[0]
        if name not in (*_OF_EVERY_RUN, *self._captured, *os.environ):
            name = re.sub(r"\W+", "_", name).strip("_").upper()
            if name not in os.environ and name not in self.variables_to_set:
                self.variables_to_set.append(name)
        return f"${{{name}}}"


def _failed_rules(lines: Iterable[Line]) -> list[str]:
    return sorted({found["rule"] for line in lines for found in line.get("findings", ()) if found["verdict"] == "fail"})
