"""Adds findings to a suite, as tests that fail until the findings are fixed."""

import contextlib
import hashlib
import re
from dataclasses import replace
from pathlib import Path

from mcproof.config.yaml import flow
from mcproof.explore.explorer.calls import SAMPLES
from mcproof.features.authoring.placeholders import Placeholders, server_key, server_settings
from mcproof.features.authoring.writer import (
    ANY_OUTCOME,
    SAVED_TOKEN,
    DraftTest,
    SuiteText,
    short_form,
    suite_steps,
    suite_text,
    unique_name,
)
from mcproof.model.errors import UsageError
from mcproof.model.files import locked, read_text
from mcproof.model.results import Report, Result
from mcproof.model.server import Server
from mcproof.model.templates import as_words, escaped
from mcproof.model.text import compact, count, series
from mcproof.model.values import Json, JsonObject, as_list, as_object, map_strings, objects_in, strings_in
from mcproof.rules import RULES
from mcproof.rules.table import passive_rules
from mcproof.schema.build import TOKEN

_HEADER = "Written by `mcproof --save`. Each test fails until its finding is fixed."
_KEYS_OF_A_STEP = {"method", "params", "template", "capture", "expect", "parallel", "refused"}


def save_findings(report: Report, server: Server, path: Path) -> str:
    """Adds the findings that can be tests. Returns a remark on what was saved, and what was left out."""
    found = savable(report)
    results = [result for result in found if not needs_samples(result)]
    left = f" Left out, since the sample files are gone: {len(found) - len(results)}." if results != found else ""
    rules = {result.id for result in report.results if result.verdict.is_fail_or_warn and not result.sdk}
    if others := sorted(rules - {result.id for result in found}):
        left += f" Left out, since ordinary calls do not show them: {series(others)}."
    inside = [result for result in results if result.in_sandbox]
    with contextlib.suppress(UsageError):
        if inside and not _has_a_sandbox(path, server):
            results = [result for result in results if not result.in_sandbox]
            left += f" Left out, since their calls need `sandbox: true` on the suite's server: {len(inside)}."
    if not results:
        why = "No finding can be made again" if found else "No ordinary call of a tool caused a finding"
        return f"{why}, so nothing was written to {path}.{left}"
    try:
        added = add_findings(results, server, report.seed, path)
    except UsageError as error:
        return f"The findings were not saved: {error}"
    known = f" Already there: {len(results) - added}." if added < len(results) else ""
    return f"Saved {count(added, 'finding')} as tests.{known}{left} Run them with: mcproof run {path}"


def savable(report: Report) -> list[Result]:
    """Returns the findings that calls caused, and that a passive rule or an assertion would detect again."""
    found = {
        (result.id, result.subject, result.cause): result
        for result in reversed(report.results)
        if result.verdict.is_fail_or_warn and not result.sdk and result.subject is not None and _can_be_tested(result)
    }
    return list(reversed(found.values()))


def _can_be_tested(result: Result) -> bool:
    if result.upstream:
        # A test would have to repeat the stand-in's answers.
        return False
    if _is_a_sequence(result):
        return RULES.get(result.id) in passive_rules() or any("expect" in step for step in result.repro)
    return (
        RULES.get(result.id) in passive_rules()
        and len(result.repro) == 1
        and result.repro[0].keys() <= _KEYS_OF_A_STEP
        and result.repro[0].get("method") == "tools/call"
        and isinstance(result.repro[0]["params"].get("arguments"), dict)
    )


def _is_a_sequence(result: Result) -> bool:
    """Whether the repro is a scenario. Other repros of several steps have request ids, or are altered HTTP requests."""
    is_plain = all(step.keys() <= _KEYS_OF_A_STEP for step in result.repro)
    return is_plain and (len(result.repro) > 1 or any("expect" in step for step in result.repro))


def needs_samples(result: Result) -> bool:
    return bool(re.search(TOKEN.pattern + SAMPLES, compact(result.repro)))


def check_can_add(path: Path, server: Server) -> None:
    """Raises UsageError, so that a file which cannot take the findings costs no run."""
    _suite_at(path, server, "")


def _has_a_sandbox(path: Path, server: Server) -> bool:
    """Whether the suite starts the server in a sandbox, or is yet to be written. Raises UsageError."""
    suite, name = _suite_at(path, replace(server, sandbox=True), "")
    return as_object(suite.servers[name]).get("sandbox") is True


def add_findings(results: list[Result], server: Server, seed: int, path: Path) -> int:
    """Returns how many of the findings the suite did not have yet. Raises UsageError."""
    with locked(path):
        server = replace(server, sandbox=any(result.in_sandbox for result in results))
        if server.sandbox and not _has_a_sandbox(path, server):
            raise UsageError(f"their calls need `sandbox: true` on the server of {path}.")
        suite, server_name = _suite_at(path, server, results[0].server)
        names = {str(test.get("name")) for test in suite.tests}
        tags = {tag for test in suite.tests for tag in strings_in(test.get("tags"))}
        bodies = [_body(test) for test in suite.tests]
        # The tokens of new scenarios are numbered after those that the suite has.
        used = max((int(number, 16) + 1 for number in SAVED_TOKEN.findall(suite.text)), default=0)
        marks = {str(number): "" for number in range(used)}
        added: list[DraftTest] = []
        for result in results:
            test, tag = _scenario(result, marks) if _is_a_sequence(result) else _tool_test(result), _tag(result)
            if tag in tags or _body(test.as_json()) in bodies:
                continue
            test.name, test.tags = unique_name(test.name, names), [tag]
            test.server = server_name if len(suite.servers) > 1 else ""
            test.comment = f"{flow(' '.join(result.message.split())[:200])} The seed was {seed}."
            added.append(test)
        if added:
            suite.write_with(added)
        return len(added)


def _suite_at(path: Path, server: Server, name: str) -> tuple[SuiteText, str]:
    """Returns the suite in the file, or else a new one, and its name for the server."""
    if server.policy.scratch:
        # The calls hold absolute paths, and a suite would read a relative folder from where it is itself.
        server = replace(server, policy=replace(server.policy, scratch=server.policy.scratch.absolute()))
    new = SuiteText(path, suite_text(_HEADER, {server_key(name): server_settings(server, path, Placeholders(server))}))
    text = read_text(path) if path.is_file() else ""
    suite = SuiteText(path, text) if text.strip() else new
    wanted = [_address(settings) for settings in new.servers.values()]
    for known, settings in suite.servers.items():
        if _address(settings) in wanted:
            return suite, known
    raise UsageError(f"{path} has no server with this command and folder, or this URL. Name another file for --save.")


def _address(settings: Json) -> Json:
    settings = as_object(settings)
    command = settings.get("command")
    words = command.split() if isinstance(command, str) else as_list(command)
    return [*map(as_words, [*words, *as_list(settings.get("args"))])], settings.get("url"), settings.get("cwd", ".")


def _tag(result: Result) -> str:
    """Identifies the finding in a later run, whose calls may differ, and after its test has been renamed."""
    return "finding-" + hashlib.sha256(ascii((result.id, result.subject, result.cause)).encode()).hexdigest()[:8]


def _body(test: JsonObject) -> str:
    return SAVED_TOKEN.sub(
        "", compact([*(test.get(key) for key in ("tool", "args", "enforce")), _spelt_alike(test.get("steps"))])
    )


def _spelt_alike(steps: Json) -> Json:
    """A suite may have either form of `expect`."""
    respell = {"expect": short_form, "parallel": _spelt_alike}
    return [{k: respell[k](v) if k in respell else v for k, v in step.items()} for step in objects_in(steps)]


def _name(result: Result) -> str:
    return escaped(f"{result.subject}: {result.name}")


def _tool_test(result: Result) -> DraftTest:
    arguments = map_strings(result.repro[0]["params"]["arguments"], escaped)
    step = {"tool": escaped(result.subject or ""), "args": arguments, "expect": [ANY_OUTCOME]}
    return DraftTest("tools", _name(result), [step], enforce=[result.id])


def _scenario(result: Result, marks: dict[str, str]) -> DraftTest:
    is_passive = RULES[result.id] in passive_rules()
    steps = suite_steps(result.repro, marks, any_last_outcome=is_passive)
    return DraftTest("scenarios", _name(result), steps, enforce=[result.id] if is_passive else [])
