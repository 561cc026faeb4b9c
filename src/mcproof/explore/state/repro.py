"""Writes calls as the `repro` of a finding, with all that a saved scenario needs to make them again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mcproof.explore.state.explorer import MadeCall
from mcproof.explore.state.known_values import KnownValue
from mcproof.explore.state.operations import SAMPLE_FILE
from mcproof.model.rule import Finding
from mcproof.model.templates import escaped
from mcproof.model.values import Json, JsonObject


def with_repro(
    finding: Finding, calls: Iterable[MadeCall], more: Mapping[MadeCall, JsonObject] | None = None
) -> Finding:
    """Return the finding with the calls as its steps. `more` adds `expect` and `capture` to particular calls."""
    sent = [call for call in calls if call.step.operation is not SAMPLE_FILE]
    steps = {call: _step(call) | (more or {}).get(call, {}) for call in sent}
    variables: dict[tuple[KnownValue, bool], str] = {}
    for call in sent:
        references: dict[tuple[str, str], str] = {}
        for name, known, _ in call.fed:
            source = next((earlier for earlier in sent if known in earlier.values), None)
            if source is None or known.capture is None:
                continue
            as_number = isinstance(known.value, int) or known.value.isdigit()
            as_number &= _has_number(call.arguments, name, "")
            variable = variables.setdefault((known, as_number), f"{known.name[-1]}{len(variables) + 1}")
            retyped = {} if as_number == isinstance(known.value, int) else {"as": "integer" if as_number else "string"}
            steps[source]["capture"] = steps[source].get("capture", {}) | {variable: known.capture | retyped}
            references[name, str(known.value)] = f"${{{variable}}}"
        if references:
            steps[call]["template"] = call.step.operation.params(_template(call.arguments, "", references), safe="${}")
    return replace(finding, steps=tuple(steps.values()))


def _step(call: MadeCall) -> JsonObject:
    operation = call.step.operation
    step = {"method": operation.method, "params": operation.params(call.arguments) or {}}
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
