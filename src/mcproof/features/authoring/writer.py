"""Writes suites, and adds tests to them, with variables in the place of secrets."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from mcproof.config.yaml import Map, read_yaml
from mcproof.config.yaml.writing import flow
from mcproof.features.authoring.survey import Sample, Survey
from mcproof.heuristics.secrets import is_a_word, is_distinctive, is_harmless_setting
from mcproof.loader.sections import SECTIONS
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text, write_atomically
from mcproof.model.server import Server
from mcproof.model.source import BadFiles, Problem, Source
from mcproof.model.templates import escaped
from mcproof.model.text import clip
from mcproof.model.values import Json, JsonObject, as_list, as_object, objects_in
from mcproof.redaction.secrets import Found, Secrets, replaced

# Keeps secrets out of a suite that we write, by putting variables in their places.


class Placeholders:
    def __init__(self, server: Server) -> None:
        self.secrets = Secrets()
        self.secrets.learn(server, os.environ)
        self._variables: dict[str, str] = {}
        #: The variables that were put in, and that the environment does not have yet.
        self.to_set: list[str] = []

    def spelt(self, value: Json, label: str = "") -> Json:
        """The value as a suite must spell it. A password such as `postgres` goes only where it stands as one."""
        if isinstance(value, dict):
            return {key: self.spelt(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.spelt(item, str(before)) for before, item in pairwise((label, *value))]
        if not isinstance(value, str):
            return value

        def variable(found: Found) -> str:
            return self._variable(value[found.start : found.end], self.secrets.names.get(found.secret or "", "token"))

        return replaced(value, self.secrets.find(value, label, is_a_word), variable, escaped)

    def in_table(self, table: Mapping[str, str]) -> dict[str, str]:
        """The same for `env` or `headers`, where a value is written out only if it is known to be harmless."""
        spelt = {}
        for name, value in table.items():
            label = "secret" if self.secrets.names.get(value) == name else name
            is_known = self.secrets.find(value, label, is_a_word) or is_harmless_setting(name, value)
            spelt[name] = self.spelt(value, label) if is_known else self._variable(value, name)
        return spelt

    def _variable(self, secret: str, origin: str) -> str:
        if secret not in self._variables:
            name = stem = re.sub(r"\W+", "_", origin.removeprefix("the ")).strip("_").upper()
            holders = [key for key in (name, *os.environ) if os.environ.get(key) == secret and key.isidentifier()]
            # A short value may be in the environment by chance.
            if holders and (holders[0] == name or is_distinctive(secret)):
                name = holders[0]
            else:
                while name in self.to_set:
                    name = f"{stem}_{len(self.to_set) + 1}" if name == stem else f"{name}_"
                self.to_set.append(name)
            self._variables[secret] = name
        return f"${{{self._variables[secret]}}}"


# Writes a first suite from a look at a live server.


def waiver_lines(rules: list[str], indent: str) -> list[str]:
    """A test waives what its own call breaks, so that every other test still guards against it."""
    advice = "# Its call breaks this today, as `mcproof check` shows. Remove the line once that is fixed."
    return [f"{indent}{advice}", f"{indent}waive: {flow(rules)}"] if rules else []


class Starter:
    def __init__(self, server: Server, survey: Survey, destination: Path) -> None:
        self._server = server
        self._survey = survey
        self._folder = destination.absolute().parent.resolve()
        self._placeholders = Placeholders(server)
        self._literal = self._placeholders.spelt
        #: The variables that stand in for secrets, and that the environment does not have yet.
        self.variables_to_set = self._placeholders.to_set

    def server_lines(self) -> list[str]:
        name = re.sub(r"[^A-Za-z0-9]+", "-", self._survey.name).strip("-") or "server"
        settings = [f"    {key}: {flow(value)}" for key, value in self._settings().items()]
        return ["servers:", f"  {flow(name)}:", *settings]

    def text(self) -> str:
        survey = self._survey
        lines = ["# Run it with `mcproof run`. `mcproof schema` prints a JSON Schema for your editor."]
        lines += self.server_lines()
        lines += ["", "requests:", "  - name: the server answers", f"    method: {survey.known_request}"]
        if survey.tool_names:
            lines[-2:] = ["  - name: the tools are all there", "    method: tools/list", "    expect:"]
            lines += ["      - target: result.tools[*].name", "        matcher:", "          subset:"]
            lines += [f"            - {flow(self._literal(name))}" for name in survey.tool_names]
        for section in ("tools", "resources", "prompts"):
            if samples := [sample for sample in survey.samples if sample.kind == section[:-1]]:
                lines += ["", *self._section(section, samples)]
        return "\n".join(lines) + "\n"

    def _settings(self) -> JsonObject:
        server, usual = self._server, Server()
        cwd = os.path.relpath(server.cwd or Path.cwd(), self._folder) if server.command else "."
        policy = server.policy
        place = {"command": list(server.command), "url": server.url, "cwd": cwd != "." and Path(cwd).as_posix()}
        tables = {"env": server.env, "headers": server.headers}
        rest = {
            "ca_cert": server.ca_cert and str(server.ca_cert.absolute()),
            "proxy": server.proxy,
            "scratch": policy.scratch and str(policy.scratch),
            "protocol": server.protocol,
            "timeout": server.timeout != usual.timeout and f"{server.timeout:g}s",
            "start_timeout": server.start_timeout != usual.start_timeout and f"{server.start_timeout:g}s",
            # What narrows the calls is kept. That the server is disposable held only for this run.
            "tools": list(policy.tools),
            "skip_tools": list(policy.skip_tools),
            "read_only": list(policy.read_only),
            "max_calls": policy.max_calls,
            "rate": policy.rate,
        }
        settings = {
            **self._placeholders.spelt(place),
            **{key: self._placeholders.in_table(table) for key, table in tables.items()},
            **self._placeholders.spelt(rest),
        }
        return {key: value for key, value in settings.items() if value}

    def _section(self, section: str, samples: list[Sample]) -> Iterator[str]:
        working = [sample for sample in samples if not sample.problem]
        yield f"{section}:" if working else f"# {section}:"
        if working and section == "tools":
            yield "  # With no `expect`, a test asserts that the call succeeded. Put in real arguments."
        for sample in sorted(samples, key=lambda sample: bool(sample.problem)):
            verb = {"tool": "works", "resource": "can be read", "prompt": "can be fetched"}[sample.kind]
            verb = "answers, with no data" if sample.kind == "tool" and sample.is_empty else verb
            lines = [f"- name: {flow(self._literal(f'{sample.name} {verb}'))}"]
            lines += [f"  {sample.kind}: {flow(self._literal(sample.name))}"]
            lines += [f"  args: {flow(self._literal(sample.arguments))}"] if sample.arguments else []
            if sample.problem:
                why = clip("".join(filter(str.isprintable, " ".join(sample.problem.split()))), 100)
                yield from (f"  # {line}" for line in (f"To finish by hand ({why}):", *lines))
                continue
            lines += waiver_lines(sample.broken_rules, "  ")
            if sample.has_text:
                lines.append("  expect:")
                if section == "tools":
                    lines.append("    - {target: result.isError, matcher: {exact: false}}")
                lines += ["    - {target: text, matcher: {length: {min: 1}}}  # Try contains, regex or snapshot."]
            yield from (f"  {line}" for line in lines)


# Adds tests to a suite's text, and leaves all that is there as it was written.


#: The line that opens a list with an item on each line, or a list with no items.
_BLOCK_LIST = re.compile(r"([^:]+: *(?:&\S+)?)(?: *\[ *\]| *null| *~)?((?: +#.*)? *)")


def parse_suite(path: Path, text: str) -> Map:
    """Raises UsageError."""
    problems: list[Problem] = []
    document = read_yaml(Source(path, text), problems)[0]
    if problems:
        raise BadFiles(problems)
    if not isinstance(document, Map):
        raise UsageError(f"{path} is not a suite, and was left as it is. Name another file.")
    return document


class SuiteText:
    """Raises UsageError if the text is no suite, or is laid out so that no test can be added."""

    def __init__(self, path: Path, text: str) -> None:
        self.text, self._path = text, path
        self._document = document = parse_suite(path, text)
        self._lines = text.removesuffix("\n").split("\n")
        self.servers = as_object(document.get("servers"))
        self.tests = [test for section in SECTIONS for test in objects_in(document.get(section))]
        for key in document:
            place = document.key_place(key)
            is_inline = key in ("tools", "scenarios") and not _BLOCK_LIST.fullmatch(self._lines[place.line - 1])
            if place.column > 1 or is_inline:
                raise UsageError(f"{place}: tests can be added only to YAML in block style. Name another file.")

    def write_with(self, sections: Mapping[str, Sequence[str]]) -> None:
        """Each section's lines are list items with no indentation. Raises UsageError."""
        document, lines = self._document, list(self._lines)
        starts = {key: document.key_place(key).line - 1 for key in document}
        last = next((at for at in range(max(starts.values()), len(lines)) if lines[at] in ("...", "---")), len(lines))
        for key, items in sections.items():
            if items and key not in starts:
                lines[last:last] = ["", f"{key}:", *(f"  {line}" for line in items)]
        for key in sorted(filter(sections.get, starts), key=starts.__getitem__, reverse=True):
            start = starts[key]
            end = min((other for other in starts.values() if other > start), default=last)
            while not lines[end - 1].strip() or lines[end - 1].startswith("#"):
                end -= 1
            indent = next((item[1] for line in lines[start:end] if (item := re.match(r"( *)-( |$)", line))), "  ")
            lines[start] = lines[start] if document[key] else _BLOCK_LIST.sub(r"\1\2", lines[start], count=1)
            lines[end:end] = [indent + line for line in sections[key]]
        ending = "\r\n" if self._path.is_file() and b"\r\n" in self._path.read_bytes() else "\n"
        write_atomically(self._path, ending.join([*lines, ""]), self._require_nothing_lost)

    def _require_nothing_lost(self, draft: Path) -> None:
        new = parse_suite(draft, read_text(draft))
        for key, old in self._document.items():
            if old and old != (as_list(new.get(key))[: len(old)] if isinstance(old, list) else new.get(key)):
                raise UsageError(f"its `{key}` would change")
