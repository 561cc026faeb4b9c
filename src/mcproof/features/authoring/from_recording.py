"""Writes a suite from a recording: a test for each call, which expects what came back."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from mcproof.client.policy import LEFT_OUT, CallPolicy
from mcproof.config.yaml.writing import flow
from mcproof.expect.facts import texts_of
from mcproof.features.authoring.survey import Survey
from mcproof.features.authoring.writer import Starter, waiver_lines
from mcproof.features.recording.format import Line, chosen_server, read_recording, succeeded, was_turned_away
from mcproof.features.recording.masking import ALIAS, MASKED
from mcproof.heuristics.parameters import is_a_cursor, is_id
from mcproof.heuristics.volatility import has_volatile_text, is_volatile
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import UsageError
from mcproof.model.paths import JsonPath, parsed, show_path
from mcproof.model.server import Policy, Server
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_number, objects_in, strings_in

# What a suite would say of each call in a recording: its arguments, its answers, and what to expect and capture.


_KINDS = {"tools/call": ("tool", "name"), "resources/read": ("resource", "uri"), "prompts/get": ("prompt", "name")}
_LONGEST_TEXT = 200
_MOST_ITEMS = 5


@dataclass
class RecordedCall:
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


def calls_in(lines: Iterable[Line]) -> list[RecordedCall]:
    """Those that were answered. The rounds of one that asked for input count as one."""
    calls: list[RecordedCall] = []
    rounds: dict[str, list[Json]] = {}
    for line in filterfalse(was_turned_away, lines):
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


def _data_of(line: Line) -> tuple[JsonPath, Json]:
    """A result's data, and the target that leads to it."""
    result = as_object(line.get("result"))
    if isinstance(result.get("structuredContent"), dict):
        return ("result", "structuredContent"), result["structuredContent"]
    return next(((("json",), value) for text in texts_of(result) if (value := parsed(text)) is not text), ((), None))


def _leaves(value: Json, path: JsonPath) -> Iterator[tuple[JsonPath, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _name(path: JsonPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def _is_handed_out(path: JsonPath) -> bool:
    """Whether the server makes the value up, so that it will be another next time."""
    return is_id(_name(path)) or is_a_cursor(_name(path)) or words_of(_name(path))[-1:] == ("handle",)


def _link(calls: list[RecordedCall]) -> set[str]:
    """Capture each id that one call returned and a later one was given. Returns those ids."""
    sources: dict[str, tuple[RecordedCall, JsonPath]] = {}
    variables: dict[str, str] = {}
    given: set[str] = set()

    def linked(value: Json, path: JsonPath) -> Json:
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


def _lasting(value: Json, path: JsonPath, made: set[str]) -> Json:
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


_OF_EVERY_RUN = ("scratch", "suite_dir", "python")
_SECTIONS = {"tool": "tools", "resource": "resources", "prompt": "prompts"}
_HOLD_BACK = "it calls {}, which {}. Remove this line to run it"


class RecordedSuite:
    """Raises UsageError. A `server` is named in the place of the one that a proxy recorded."""

    def __init__(
        self, recording: Path, name: str | None, destination: Path, server: Server | None, policy: Policy
    ) -> None:
        sections = read_recording(recording)
        lines = [line for each in sections if not each.head.get("apart") for line in each.lines if "method" in line]
        name = chosen_server(recording, sections, name)
        self._lines = [line for line in lines if line["server"] == name and "as" not in line]
        self._calls = calls_in(self._lines)
        #: The variables that stand in for secrets, and that the environment does not have yet.
        self.variables_to_set: list[str] = []
        self.tests = self.held_back = 0
        in_calls = {id(call.line) for call in self._calls}
        #: Those that were failed outside any call, as at start-up. The suite will fail for these.
        self.broken_rules = _failed_rules(line for line in self._lines if id(line) not in in_calls and "result" in line)
        self._listings = [line for line in self._lines if line["method"] == TOOLS.method and succeeded(line)]
        if not self._calls and not self._listings:
            raise UsageError(f"{recording} has no calls to make tests of.")
        listed = [tool for line in self._listings for tool in objects_in(line["result"].get("tools"))]
        self._tools = {as_text(tool.get("name")): tool for tool in listed}
        self._call_policy = CallPolicy(Server(policy=policy))
        self._call_policy.note_tools({*self._tools, *(call.subject for call in self._calls if call.kind == "tool")})
        if server is not None:
            starter = Starter(server, Survey(name), destination)
            self._settings = starter.server_lines()[2:]
            self.variables_to_set += starter.variables_to_set
        else:
            head = next((section.head for section in sections if section.head.get("proxy") == name), {})
            self._settings = self._settings_of(head, recording, destination)
        self._name = name

    def _settings_of(self, head: JsonObject, recording: Path, destination: Path) -> list[str]:
        settings: JsonObject = {key: head[key] for key in ("command", "url", "env", "headers") if key in head}
        if settings.keys().isdisjoint(("command", "url")):
            raise UsageError(f"{recording} does not say how to reach its server. Add `-- COMMAND ARG...`, or a URL.")
        cwd = os.path.relpath(recording.absolute().parent / head.get("cwd", "."), destination.absolute().parent)
        settings |= {"cwd": Path(cwd).as_posix()} if "command" in head and cwd != "." else {}
        return [f"    {key}: {self._flow(value)}" for key, value in settings.items()]

    def text(self) -> str:
        lines = ["# Made from a recording. Each test expects what came back then: loosen what may rightly change."]
        lines += ["servers:", f"  {flow(self._name)}:", *self._settings]
        lines += self._listing()
        calls = [call for call in self._calls if self._withheld(call) != LEFT_OUT]
        # From the first call that may change something on, each reply may depend on those before it.
        first = next((i for i, call in enumerate(calls) if self._writes(call) or call.capture), len(calls))
        alone: dict[str, RecordedCall] = {}
        for call in calls[:first]:
            earlier = alone.setdefault(compact([call.kind, call.subject, call.args, call.answers]), call)
            earlier.expect = [assertion for assertion in earlier.expect if assertion in call.expect]
        names: set[str] = set()
        for kind, section in _SECTIONS.items():
            if own := [call for call in alone.values() if call.kind == kind]:
                lines += ["", f"{section}:"]
            for call in own:
                lines += [*self._heading(_unique(call.title, names), [call]), *self._body(call, "    ", "    ")]
        if calls[first:]:
            lines += ["", "scenarios:", *self._heading("the session goes as it was recorded", calls[first:])]
            lines += ["    steps:", *(line for call in calls[first:] for line in self._body(call, "      - ", " " * 8))]
        return "\n".join(lines) + "\n"

    def _listing(self) -> Iterator[str]:
        page = next((line for line in self._listings if "cursor" not in as_object(line.get("params"))), None)
        if names := page and [as_text(tool.get("name")) for tool in objects_in(page["result"].get("tools"))]:
            self.tests += 1
            yield from ("", "requests:", "  - name: the tools are all there", "    method: tools/list", "    expect:")
            yield from ("      - target: result.tools[*].name", "        matcher:", "          subset:")
            yield from (f"            - {self._flow(name)}" for name in dict.fromkeys(names))

    def _heading(self, name: str, calls: list[RecordedCall]) -> Iterator[str]:
        self.tests += 1
        yield f"  - name: {flow(name)}"
        yield from waiver_lines(_failed_rules(call.line for call in calls), "    ")
        masked = [call.subject for call in calls if call.has_masks]
        if withheld := next((call for call in calls if self._withheld(call)), None):
            self.held_back += 1
            yield f"    skip: {flow(_HOLD_BACK.format(clip(withheld.name, 60), f'is {self._withheld(withheld)}'))}"
        elif masked:
            yield "    skip: its arguments were masked in the recording. Fill them in, and remove this line"

    def _body(self, call: RecordedCall, first: str, indent: str) -> Iterator[str]:
        yield f"{first}{call.kind}: {self._flow(call.subject)}"
        unlisted = call.kind == "tool" and self._listings and call.subject not in self._tools
        for key, value in {"args": call.args, "unlisted": bool(unlisted), "answers": call.answers}.items():
            if value:
                yield f"{indent}{key}: {self._flow(value)}"
        if call.capture:
            yield f"{indent}capture: {self._flow(call.capture)}"
        yield f"{indent}expect:"
        yield from (f"{indent}  - {self._flow(assertion)}" for assertion in call.expect or [call.bare_outcome])

    def _withheld(self, call: RecordedCall) -> str:
        return self._call_policy.access(self._tool(call)).withheld if call.kind == "tool" else ""

    def _writes(self, call: RecordedCall) -> bool:
        return call.kind == "tool" and self._call_policy.access(self._tool(call)).writes

    def _tool(self, call: RecordedCall) -> Tool:
        return Tool(call.subject, self._tools.get(call.subject, {}))

    def _flow(self, value: Json) -> str:
        """A recording spells a secret as `${name}`, much as a suite spells a variable."""
        captured = {name for call in self._calls for name in call.capture}

        def variable(alias: re.Match[str]) -> str:
            if alias[1] is None or alias[1] in (*_OF_EVERY_RUN, *captured):
                return alias[0] if alias[1] is None else f"${{{alias[1]}}}"
            name = alias[1] if alias[1] in os.environ else re.sub(r"\W+", "_", alias[1]).strip("_").upper()
            if name not in os.environ and name not in self.variables_to_set:
                self.variables_to_set.append(name)
            return f"${{{name}}}"

        return ALIAS.sub(variable, flow(value))


def _failed_rules(lines: Iterable[Line]) -> list[str]:
    return sorted({found["rule"] for line in lines for found in line.get("findings", ()) if found["verdict"] == "fail"})


def _unique(name: str, taken: set[str]) -> str:
    chosen = next(text for n in range(1, len(taken) + 2) if (text := f"{name} ({n})" if n > 1 else name) not in taken)
    taken.add(chosen)
    return chosen
