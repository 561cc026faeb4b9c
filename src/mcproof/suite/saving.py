"""Writes findings as a suite that fails until they are fixed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mcproof.config.yaml.writing import flow
from mcproof.engine.survey import Survey
from mcproof.model.results import Report, Result
from mcproof.model.server import Server
from mcproof.model.templates import escaped
from mcproof.model.values import Json, JsonObject
from mcproof.model.words import compact
from mcproof.rules import RULES
from mcproof.rules.table import passive_rules
from mcproof.schema.build import TOKEN
from mcproof.suite.starter import Starter
from mcproof.techniques.state.samples import SAMPLES

HEADER = "# Written by `mcproof --save`. Each test fails until its finding is fixed."
#: The fix may be to accept the call or to refuse it, so only the rule decides.
_ANY_OUTCOME = {"target": "outcome", "matcher": {"one_of": ["success", "refused"]}}
_KEYS_OF_A_STEP = {"method", "params", "template", "capture", "expect", "parallel", "refused"}


def savable(report: Report) -> list[Result]:
    """The findings that calls draw, and that a passive rule or an assertion would see again."""
    found = {
        (result.id, result.subject, result.cause): result
        for result in reversed(report.results)
        if result.verdict.is_finding and not result.sdk and result.subject is not None and _can_be_tested(result)
    }
    return list(reversed(found.values()))


def _can_be_tested(result: Result) -> bool:
    if _is_a_sequence(result):
        return RULES.get(result.id) in passive_rules() or any("expect" in step for step in result.repro)
    return (
        RULES.get(result.id) in passive_rules()
        and len(result.repro) == 1
        and result.repro[0].get("method") == "tools/call"
        and isinstance(result.repro[0]["params"].get("arguments"), dict)
    )


def _is_a_sequence(result: Result) -> bool:
    """The steps of any other repro with several have their ids, or are changed HTTP requests."""
    is_plain = all(step.keys() <= _KEYS_OF_A_STEP for step in result.repro)
    return is_plain and (len(result.repro) > 1 or any("expect" in step for step in result.repro))


def needs_samples(result: Result) -> bool:
    return bool(re.search(TOKEN.pattern + SAMPLES, compact(result.repro)))


def suite_of(results: list[Result], server: Server, seed: int, destination: Path) -> str:
    if server.policy.scratch:
        # The calls hold absolute paths, and a suite would read a relative folder from where it is itself.
        server = replace(server, policy=replace(server.policy, scratch=server.policy.scratch.absolute()))
    lines = [HEADER, f"# The seed was {seed}.", *Starter(server, Survey(results[0].server), destination).server_lines()]
    sections: dict[str, list[str]] = {"tools": [], "scenarios": []}
    names: list[str] = []
    marks: dict[str, str] = {}
    for result in results:
        names.append(f"{result.subject}: {result.name}")
        name = names[-1] + (f" ({names.count(names[-1])})" if names.count(names[-1]) > 1 else "")
        is_a_sequence = _is_a_sequence(result)
        sections["scenarios" if is_a_sequence else "tools"] += [
            f"  # {flow(' '.join(result.message.split())[:200])}",
            f"  - name: {flow(escaped(name))}",
            *(f"    {line}" for line in (_scenario(result, marks) if is_a_sequence else _test(result))),
        ]
    for section, tests in sections.items():
        lines += ["", f"{section}:", *tests] if tests else []
    return "\n".join(lines) + "\n"


def _test(result: Result) -> Iterator[str]:
    yield f"tool: {flow(escaped(result.subject or ''))}"
    yield f"args: {flow(_literal(result.repro[0]['params']['arguments']))}"
    yield from (f"enforce: [{result.id}]", "expect:", f"  - {flow(_ANY_OUTCOME)}")


def _scenario(result: Result, marks: dict[str, str]) -> Iterator[str]:
    """`marks` has what stands for each of our tokens: new in each run, since a server may keep its data."""

    def renewed(value: Json) -> Json:
        if isinstance(value, str):
            return TOKEN.sub(lambda mark: marks.setdefault(mark[0], f"mcproof-${{run_id}}{len(marks):04x}"), value)
        if isinstance(value, dict):
            return {key: renewed(item) for key, item in value.items()}
        return list(map(renewed, value)) if isinstance(value, list) else value

    is_passive = RULES[result.id] in passive_rules()
    groups: list[list[JsonObject]] = []
    for step in result.repro:
        groups += [] if step.get("parallel") and groups else [[]]
        groups[-1].append(step)
    yield from [f"enforce: [{result.id}]", "steps:"] if is_passive else ["steps:"]
    for group in groups:
        yield from ["  - parallel:"] if len(group) > 1 else []
        for step in group:
            keys = renewed(_step(step, any_outcome=is_passive and group is groups[-1]))
            for number, (key, value) in enumerate(keys.items()):
                indent = " " * (6 if len(group) > 1 else 2)
                yield f"{indent}{' ' if number else '-'} {key}:" + ("" if key == "expect" else f" {flow(value)}")
                yield from (f"{indent}    - {flow(assertion)}" for assertion in (value if key == "expect" else ()))


def _step(step: JsonObject, *, any_outcome: bool) -> JsonObject:
    params = step.get("template") or _literal(step["params"])
    call: JsonObject = {"method": step["method"]}
    if step["method"] == "tools/call":
        call = {"tool": params["name"], "args": params["arguments"]}
    elif step["method"] == "resources/read":
        call = {"resource": params["uri"]}
    expected = step.get("expect") or ([_ANY_OUTCOME] if any_outcome or step.get("refused") else [])
    return call | {key: value for key, value in (("capture", step.get("capture")), ("expect", expected)) if value}


def _literal(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    return (
        list(map(_literal, value)) if isinstance(value, list) else escaped(value) if isinstance(value, str) else value
    )
