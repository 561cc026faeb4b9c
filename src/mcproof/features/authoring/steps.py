"""Spells a sequence of calls as a scenario's steps, with tokens that are new in each run."""

import re
from collections.abc import Iterable

from mcproof.explore.explorer.expectations import has_outcome
from mcproof.model.templates import escaped
from mcproof.model.values import JsonObject, map_strings
from mcproof.schema.build import TOKEN_DIGITS

#: The fix for a finding may be to accept the call or to refuse it, so only the rule decides.
ANY_OUTCOME = has_outcome("success", "refused")
SAVED_TOKEN = re.compile(r"(?<=mcproof[-_])\$\{run_id\}([0-9a-f]{4})")


def suite_steps(
    repro: Iterable[JsonObject], marks: dict[str, str], *, any_last_outcome: bool = False
) -> list[JsonObject]:
    """`marks` maps each generated token to a replacement that is new in each run, since a server may keep its data."""

    def renewed(text: str) -> str:
        return TOKEN_DIGITS.sub(lambda mark: marks.setdefault(mark[0], f"${{run_id}}{len(marks):04x}"), text)

    groups: list[list[JsonObject]] = []
    for step in repro:
        groups += [] if step.get("parallel") and groups else [[]]
        groups[-1].append(step)
    steps = []
    for group in groups:
        any_outcome = any_last_outcome and group is groups[-1]
        calls = [map_strings(_step(step, any_outcome=any_outcome), renewed) for step in group]
        steps.append({"parallel": calls} if len(calls) > 1 else calls[0])
    return steps


def _step(step: JsonObject, *, any_outcome: bool) -> JsonObject:
    params = step.get("template") or map_strings(step["params"], escaped)
    call: JsonObject = {"method": step["method"]}
    if step["method"] == "tools/call":
        call = {"tool": params["name"], "args": params["arguments"]}
    elif step["method"] == "resources/read":
        call = {"resource": params["uri"]}
    expected = step.get("expect") or ([ANY_OUTCOME] if any_outcome or step.get("refused") else [])
    return call | {key: value for key, value in (("capture", step.get("capture")), ("expect", expected)) if value}
