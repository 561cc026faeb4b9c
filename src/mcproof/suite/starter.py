"""Writes a first suite from a look at a live server."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mcproof.config.yaml.writing import flow
from mcproof.engine.survey import Sample, Survey
from mcproof.model.server import Server
from mcproof.model.values import JsonObject
from mcproof.model.words import clip
from mcproof.suite.placeholders import Placeholders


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
