"""Tells calls as the `repro` of a finding, with all that a saved scenario needs to make them again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mcproof.model.rule import Finding
from mcproof.model.templates import escaped
from mcproof.model.values import Json, JsonObject
from mcproof.techniques.state.actions import SAMPLE_FILE
from mcproof.techniques.state.facts import Fact
from mcproof.techniques.state.lab import Call


def told(finding: Finding, calls: Iterable[Call], more: Mapping[Call, JsonObject] | None = None) -> Finding:
    """`more` has the `expect` and `capture` of those calls that show the fault."""
    sent = [call for call in calls if call.step.action is not SAMPLE_FILE]
    steps = {call: _step(call) | (more or {}).get(call, {}) for call in sent}
    variables: dict[tuple[Fact, bool], str] = {}
    for call in sent:
        references: dict[tuple[str, str], str] = {}
        for name, fact, _ in call.fed:
            source = next((earlier for earlier in sent if fact in earlier.facts), None)
            if source is None or fact.capture is None:
                continue
            as_number = isinstance(fact.value, int) or fact.value.isdigit()
            as_number &= _has_number(call.arguments, name, "")
            variable = variables.setdefault((fact, as_number), f"{fact.name[-1]}{len(variables) + 1}")
            retyped = {} if as_number == isinstance(fact.value, int) else {"as": "integer" if as_number else "string"}
            steps[source]["capture"] = steps[source].get("capture", {}) | {variable: fact.capture | retyped}
            references[name, str(fact.value)] = f"${{{variable}}}"
        if references:
            steps[call]["template"] = call.step.action.params(_template(call.arguments, "", references), safe="${}")
    return replace(finding, steps=tuple(steps.values()))


def _step(call: Call) -> JsonObject:
    action = call.step.action
    step = {"method": action.method, "params": action.params(call.arguments) or {}}
    return step | ({"parallel": True} if call.overlaps else {}) | ({} if call.worked else {"refused": True})


def _has_number(value: Json, wanted: str, name: str) -> bool:
    if isinstance(value, dict):
        return any(_has_number(item, wanted, key) for key, item in value.items())
    if isinstance(value, list):
        return any(_has_number(item, wanted, name) for item in value)
    return name == wanted and isinstance(value, int)


def _template(value: Json, name: str, references: Mapping[tuple[str, str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _template(item, key, references) for key, item in value.items()}
    if isinstance(value, list):
        return [_template(item, name, references) for item in value]
    return references.get((name, str(value))) or (escaped(value) if isinstance(value, str) else value)
