"""Turns the explorer's recipes into scenarios for `init`, keeping only those that a suite can repeat."""

import contextlib
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.calls import Abandoned, Attempt, MadeCall
from mcproof.explore.explorer.expectations import assertion, has_outcome
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.known_values import KnownValue, marks_in
from mcproof.explore.explorer.operations import COMPLETE, SAMPLE_FILE, Operation, PlannedCall
from mcproof.explore.explorer.reproduction import steps_of
from mcproof.explore.explorer.search import refusal_in
from mcproof.explore.explorer.technique import exploring, find_recipes
from mcproof.model.errors import NotSent
from mcproof.model.paths import Missing, look_up, parse_path, parsed, show_path
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.templates import as_words
from mcproof.model.text import compact, fence, series
from mcproof.model.values import Json, JsonObject, map_leaves
from mcproof.rules.reply_errors import worked
from mcproof.schema.build import TOKEN_DIGITS

_SECONDS_TO_SURVEY = 20.0
#: Of the calls that are left. The rest are for repeating the recipes.
_SHARE_TO_SURVEY = 0.3
_VIEWS_TRIED = 2
_NEEDS_A_SAMPLE = "it works on a sample file, which a suite cannot make; give it a file of yours"


@dataclass
class Scenario:
    #: The tool or the resource template that it tests.
    subject: str
    name: str
    steps: tuple[JsonObject, ...]
    #: Each rule that it fails, with the name of what was called.
    broken: set[tuple[str, str]]


class NoScenario(NamedTuple):
    """Why a tool has no scenario."""

    text: str
    #: The arguments that were refused, if the text quotes a refusal.
    arguments: JsonObject | None = None


async def scenarios_of(
    context: TechniqueContext, failed: Collection[str]
) -> tuple[list[Scenario], dict[str, NoScenario]]:
    """Return scenarios for what `failed` its plain call and for writes that a read shows, and why others have none."""
    scenarios: list[Scenario] = []
    problems: dict[str, NoScenario] = {}
    with exploring(context) as graph:
        explorer = graph.explorer
        subjects = [each for each in graph.operations if each.method in ("tools/call", "resources/read")]
        subjects.sort(key=lambda operation: operation.name not in failed)
        if not any(operation.name in failed or operation.may_write for operation in subjects):
            return scenarios, problems
        # Without sample files, the search finds the tools that make such files.
        samples, explorer.samples = explorer.samples, None
        with contextlib.suppress(NotSent):
            await find_recipes(context, graph)
            for name, (call, _) in graph.refusals.items():
                problems[name] = NoScenario(fence(refusal_in(call)), call.arguments)
            explorer.allow(_SECONDS_TO_SURVEY, context.client.call_policy.messages_left * _SHARE_TO_SURVEY)
            with contextlib.suppress(NotSent):
                await graph.survey()
            explorer.allow(math.inf, math.inf)
            # A suite starts with a new process, which may hold nothing of what the search made.
            await explorer.restart()
            await _write_scenarios(graph, subjects, failed, scenarios, problems)
            unreached = [
                each for each in subjects if each.is_tool and each.name in failed and each not in graph.recipes
            ]
            if samples and unreached:
                explorer.samples, graph.is_explored = samples, False
                await find_recipes(context, graph)
                problems |= {
                    each.name: NoScenario(_NEEDS_A_SAMPLE) for each in unreached if _needs_a_sample(graph, each)
                }
        # The suite makes none of the calls that caused these, except where a scenario waives the rule.
        explorer.suspects.clear()
        explorer.pending.clear()
    return scenarios, problems


def _needs_a_sample(graph: ToolGraph, operation: Operation) -> bool:
    recipe = graph.recipes.get(operation)
    return recipe is not None and any(step.operation is SAMPLE_FILE for step in recipe.step.lineage())


async def _write_scenarios(
    graph: ToolGraph,
    subjects: list[Operation],
    failed: Collection[str],
    into: list[Scenario],
    problems: dict[str, NoScenario],
) -> None:
    """Raises NotSent."""
    written: list[list[Operation]] = []
    for operation in subjects:
        is_needed = operation.name in failed
        for steps in _candidates(graph, operation, is_needed=is_needed):
            operations = [step.operation for step in steps]
            if not is_needed and operations in written:
                break
            try:
                calls, findings = await _repeated(graph, steps)
            except Abandoned as reason:
                problems[operation.name] = NoScenario(f"a call worked once, but a suite could not repeat it: {reason}")
                continue
            shows_a_write = len(calls) > 1 and _shown(calls[-1], calls) is not None
            if shows_a_write or (is_needed and operations[-1] is operation):
                into.append(_scenario(operation, calls, findings))
                written.append(operations)
                break


def _candidates(graph: ToolGraph, operation: Operation, *, is_needed: bool) -> Iterator[list[PlannedCall]]:
    """Yield the sequences that could test the operation, those that read back what it wrote first."""
    for write in (write for write in graph.writes if write.step.operation is operation):
        # A listing of everything may stop showing new entries as the data grows.
        for view in sorted(write.views, key=lambda view: not view.parents)[:_VIEWS_TRIED]:
            yield list(dict.fromkeys([*write.step.lineage(), *view.lineage()]))
    if (recipe := graph.recipes.get(operation)) is not None:
        steps = recipe.step.lineage()
        if is_needed or (recipe.example.shown and any(step.operation.may_write for step in steps[:-1])):
            yield steps


async def _repeated(graph: ToolGraph, steps: list[PlannedCall]) -> tuple[list[MadeCall], list[Finding]]:
    """Make the steps as two runs of a suite would. Return the last calls, and all findings. Raises Abandoned."""
    explorer = graph.explorer
    if any(step.operation in explorer.avoided for step in steps):
        raise Abandoned("another call of it got no answer")
    if not all(step.operation.is_free for step in steps):
        return _as_first_made(graph, steps)
    attempt, fresh = Attempt(explorer, is_replay=True), dict[PlannedCall, list[KnownValue]]()
    calls = await _replay(attempt, steps, fresh)
    if not any(step.operation.may_write for step in steps):
        return calls, attempt.findings
    second = Attempt(explorer, is_replay=True)
    again = await _replay(second, steps, fresh)
    # In a list of one, the first item is also the last.
    if _captures(calls).replace("[-1]", "[0]") != _captures(again).replace("[-1]", "[0]"):
        raise Abandoned("the value that it needs is at another place in each reply")
    return again, [*attempt.findings, *second.findings]


def _as_first_made(graph: ToolGraph, steps: list[PlannedCall]) -> tuple[list[MadeCall], list[Finding]]:
    """A tool with only a handful of calls has none to spare for a repeat. Raises Abandoned."""
    made = {call.step: call for call in (*(recipe.example for recipe in graph.recipes.values()), *graph.reads)}
    if any(step.operation.may_write or step not in made for step in steps):
        raise Abandoned("it may get no more calls")
    calls = [made[step] for step in steps]
    names = {call.exchange.subject for call in calls}
    findings = [finding for finding, _ in graph.explorer.suspects.values()]
    return calls, [finding for finding in findings if finding.exchange and finding.exchange.subject in names]


async def _replay(
    attempt: Attempt, steps: list[PlannedCall], fresh: dict[PlannedCall, list[KnownValue]]
) -> list[MadeCall]:
    """`fresh` holds the values that the first replay made up. A suite renews only tokens, so the rest are reused."""
    own: set[str] = set()
    for step in steps:
        call = await attempt.prepare(step)
        first = fresh.setdefault(step, call.values)
        pairs = zip(call.values, first, strict=False)
        kept = {new.value: old.value for new, old in pairs if not TOKEN_DIGITS.search(str(new.value))}
        call.arguments = _with_values(call.arguments, kept)
        call.values = [replace(known, value=kept.get(known.value, known.value)) for known in call.values]
        if not own.issuperset(TOKEN_DIGITS.findall(compact([known.value for _, known, _ in call.fed]))):
            raise Abandoned("it needs what an earlier call left on the server")
        for _, known, _ in call.fed:
            if not all(_can_capture(known, each) for each in attempt.calls.values() if known in each.values):
                raise Abandoned("no target picks out a value that it needs")
        own.update(TOKEN_DIGITS.findall(compact(call.arguments)))
        await attempt.send(call)
        if not worked(call.exchange):
            raise Abandoned(refusal_in(call.exchange))
    await attempt.confirm_alive()
    if not attempt.is_usable:
        raise Abandoned("the server ended after it")
    return [attempt.calls[step] for step in steps]


def _can_capture(known: KnownValue, source: MadeCall) -> bool:
    """Whether the capture's regex, if it has one, finds this value and not another."""
    if known.capture is None or "regex" not in known.capture:
        return True
    exchange, text = source.exchange, "\n".join(source.exchange.texts)
    try:
        value = look_up(
            {"result": exchange.result, "text": text, "json": parsed(text)}, parse_path(known.capture["target"])
        )
    except Missing:
        return False
    found = re.search(known.capture["regex"], as_words(value))
    return found is not None and found[1] == str(known.value)


def _with_values(value: Json, replacements: dict[str | int, str | int]) -> Json:
    return map_leaves(value, lambda leaf: replacements.get(leaf, leaf) if type(leaf) in (str, int) else leaf)


def _captures(calls: list[MadeCall]) -> str:
    return compact([known.capture for call in calls for _, known, _ in call.fed if known.ours])


def _shown(call: MadeCall, calls: list[MadeCall]) -> tuple[MadeCall, JsonObject] | None:
    """Return the latest write whose text the call's reply shows, and an assertion of that."""
    replies = {"text": "\n".join(call.exchange.texts), "result": compact(call.exchange.result)}
    for write in reversed(calls[: calls.index(call)]):
        sent = compact(write.arguments)
        for mark in sorted(write.marks & call.shown, key=sent.rfind, reverse=True):
            for target in (target for target, text in replies.items() if mark in text):
                return write, assertion(target, {"contains": mark})
    return None


def _assertions(call: MadeCall, calls: list[MadeCall]) -> Iterator[JsonObject]:
    if shown := _shown(call, calls):
        yield shown[1]
    fed = [known for later in calls for _, known, _ in later.fed]
    own = [known for known in call.values if known.ours and known.capture and "regex" not in known.capture]
    for known in own:
        is_listed = any(isinstance(step, int) for step in known.record)
        if (
            known in fed
            and is_listed
            and not marks_in(known.record)
            and (marks := call.marks & (known.beside or marks_in(known.value)))
        ):
            # The scenario must stop here, and not go on to change a record that is somebody else's.
            yield assertion(show_path(known.record), {"contains": min(marks)})
    if own and not any(known in fed for known in own):
        yield {**(own[0].capture or {}), "matcher": {"exists": True}}


def _scenario(operation: Operation, calls: list[MadeCall], findings: list[Finding]) -> Scenario:
    # A completion's value is written out, so the scenario need not ask for it.
    calls = [call for call in calls if call.step.operation.method != COMPLETE]
    checks = {call: list({compact(each): each for each in _assertions(call, calls)}.values()) for call in calls}
    steps = steps_of(calls, {call: {"expect": [has_outcome("success"), *own]} for call, own in checks.items() if own})
    last, earlier = calls[-1].step.operation, list(dict.fromkeys(call.step.operation.name for call in calls[:-1]))
    name = f"{operation.name} {'works' if operation.is_tool else 'can be read'}"
    if last is not operation:
        name += f", and {last.name} shows it"
    elif earlier:
        name += f" after {series(earlier)}"
    failures = [finding for finding in findings if finding.verdict is Verdict.FAIL]
    broken = {(each.rule.id, (each.exchange and each.exchange.subject) or "") for each in failures}
    return Scenario(operation.name, name, steps, broken)
