"""Writes a suite from a recording: a test for each call, which expects what came back."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcproof.client.policy import LEFT_OUT, Gate
from mcproof.config.yaml.writing import flow
from mcproof.engine.survey import Survey
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import UsageError
from mcproof.model.server import Policy, Server
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in
from mcproof.model.words import clip, compact
from mcproof.suite.recorded_calls import Call, calls_in
from mcproof.suite.starter import Starter, waiver_lines
from mcproof.wire.recording.aliases import ALIAS
from mcproof.wire.recording.file import chosen_server, read_recording
from mcproof.wire.recording.lines import Line, succeeded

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
        self._gate = Gate(Server(policy=policy))
        self._gate.note_tools({*self._tools, *(call.subject for call in self._calls if call.kind == "tool")})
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
        alone: dict[str, Call] = {}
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

    def _heading(self, name: str, calls: list[Call]) -> Iterator[str]:
        self.tests += 1
        yield f"  - name: {flow(name)}"
        yield from waiver_lines(_failed_rules(call.line for call in calls), "    ")
        masked = [call.subject for call in calls if call.has_masks]
        if withheld := next((call for call in calls if self._withheld(call)), None):
            self.held_back += 1
            yield f"    skip: {flow(_HOLD_BACK.format(clip(withheld.name, 60), f'is {self._withheld(withheld)}'))}"
        elif masked:
            yield "    skip: its arguments were masked in the recording. Fill them in, and remove this line"

    def _body(self, call: Call, first: str, indent: str) -> Iterator[str]:
        yield f"{first}{call.kind}: {self._flow(call.subject)}"
        unlisted = call.kind == "tool" and self._listings and call.subject not in self._tools
        for key, value in {"args": call.args, "unlisted": bool(unlisted), "answers": call.answers}.items():
            if value:
                yield f"{indent}{key}: {self._flow(value)}"
        if call.capture:
            yield f"{indent}capture: {self._flow(call.capture)}"
        yield f"{indent}expect:"
        yield from (f"{indent}  - {self._flow(assertion)}" for assertion in call.expect or [call.bare_outcome])

    def _withheld(self, call: Call) -> str:
        return self._gate.access(self._tool(call)).withheld if call.kind == "tool" else ""

    def _writes(self, call: Call) -> bool:
        return call.kind == "tool" and self._gate.access(self._tool(call)).writes

    def _tool(self, call: Call) -> Tool:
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
