"""Writes a suite from a recording: a test for each call, which expects what came back."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from mcproof.client.policy import LEFT_OUT, CallPolicy
from mcproof.features.authoring.placeholders import Placeholders, server_settings
from mcproof.features.authoring.recorded_calls import RecordedCall, calls_in
from mcproof.features.authoring.writer import SECTION_OF, DraftTest, listing_test, suite_text, unique_name
from mcproof.features.recording.format import Line, chosen_server, read_recording, succeeded
from mcproof.features.recording.masking import ALIAS
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import UsageError
from mcproof.model.server import Policy, Server
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in

_OF_EVERY_RUN = ("scratch", "suite_dir", "python")
_HEADER = "Made from a recording. Each test expects what came back then: loosen what may rightly change."
_HOLD_BACK = "it calls {}, which {}. Remove this line to run it"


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
            earlier.expect = [assertion for assertion in earlier.expect if assertion in call.expect]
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
        if isinstance(value, dict):
            return {self._with_variables(key): self._with_variables(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_variables(item) for item in value]
        return ALIAS.sub(self._variable, value) if isinstance(value, str) else value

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
