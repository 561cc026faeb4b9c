"""Turns a finding's repro into messages to send and back, and follows its captures and assertions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from msgspec import structs

from mcproof.client.history import sent_as, sent_before
from mcproof.engine.evidence import step_of
from mcproof.expect.assertions import Assertion, AssertionContext, Capture, capture_all
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import target_of
from mcproof.model.exchange import Exchange, Intent, Outcome, Phase, Sent
from mcproof.model.rule import Finding
from mcproof.model.source import NOWHERE
from mcproof.model.templates import Template, fill, split
from mcproof.model.values import Json, JsonObject, map_leaves

CANCELLED = "notifications/cancelled"
_EARLIER = Intent("a call with valid arguments")


def printed_calls(finding: Finding) -> list[Sent]:
    """Return the messages of the finding's repro. Empty if one of them was not kept."""
    if finding.exchange is None or (own := sent_as(finding.exchange)) is None:
        return []
    if not finding.steps:
        calls = [sent_as(each) for each in (*finding.exchange.after, finding.exchange)]
        if None in calls:
            return []
        # Only overlapping requests and their cancellations are printed together.
        return [
            structs.replace(call, overlaps=at > 0) for at, call in enumerate(sorted(filter(None, calls), key=_time))
        ]
    return [_from_step(step, own, is_last=step is finding.steps[-1]) for step in finding.steps]


def _time(call: Sent) -> float:
    return call.message.started


def _from_step(step: JsonObject, own: Sent, *, is_last: bool) -> Sent:
    request = {"jsonrpc": "2.0", "id": 0, "method": step["method"], "params": step["params"]}
    # The rules read the last call's intent. Any of the steps may hold a value that the server gave.
    intent = replace(own.message.intent, self_contained=False) if is_last else _EARLIER
    message = replace(own.message, request=request, intent=intent, outcome=Outcome.ANSWERED)
    return Sent(message, own.sender, bool(step.get("parallel")), bool(step.get("refused")), step)


def earlier_calls(exchange: Exchange) -> list[Sent]:
    """Return what the process was sent before the exchange, but for checks that it was alive, and calls that hung."""
    return [
        call
        for call in sent_before(exchange)
        if call.message.intent.phase is not Phase.LIVENESS
        and call.message.outcome not in (Outcome.TIMED_OUT, Outcome.STILL_WORKING)
    ]


def inseparable(calls: list[Sent]) -> list[list[Sent]]:
    """Split the calls, keeping each cancellation with the request that it follows and names."""
    parts: list[list[Sent]] = []
    for call in calls:
        if parts and _cancels(call, parts[-1][0]):
            parts[-1].append(
                structs.replace(call, overlaps=parts[-1][0].message.outcome is Outcome.PENDING or call.overlaps)
            )
        else:
            parts.append([call])
    return parts


def _cancels(call: Sent, other: Sent) -> bool:
    wanted = call.message.params.get("requestId") if call.message.method == CANCELLED else None
    return wanted is not None and wanted == other.message.request.get("id")


def batches(calls: list[Sent]) -> Iterator[list[Sent]]:
    """Yield the calls in groups that are sent without waiting for an answer."""
    at = 0
    while at < len(calls):
        size = 1 + sum(1 for _ in takewhile(lambda index: calls[index].overlaps, range(at + 1, len(calls))))
        yield calls[at : at + size]
        at += size


def as_steps(calls: list[Sent]) -> tuple[JsonObject, ...]:
    steps = []
    for at, call in enumerate(calls):
        is_cancelled = at + 1 < len(calls) and _cancels(calls[at + 1], call)
        step = call.step or step_of(call.message, with_id=is_cancelled)
        step = {key: value for key, value in step.items() if key != "parallel"}
        step |= {"parallel": True} if at and call.overlaps and not call.message.is_notification else {}
        steps.append(step | ({"refused": True} if call.refused and call.message.subject and not is_cancelled else {}))
    return tuple(steps)


def params_of(step: JsonObject, context: AssertionContext) -> Json:
    """Raises Missing if no earlier step has captured a value that this one needs."""
    return fill(_as_template(step["template"]), context.variables) if "template" in step else step["params"]


def _as_template(value: Json) -> Json:
    def read(leaf: Json) -> Json:
        return Template(tuple(split(leaf))) if isinstance(leaf, str) and "${" in leaf else leaf

    return map_leaves(value, read)


def meets_expectations(step: JsonObject, exchange: Exchange, context: AssertionContext) -> bool:
    """Make the step's captures, and return whether its assertions hold."""
    facts = facts_of_exchange(exchange)
    for name, written in step.get("capture", {}).items():
        how = written if isinstance(written, dict) else {"target": written}
        regex = re.compile(how["regex"]) if "regex" in how else None
        capture_all({name: Capture(NOWHERE, target_of(how["target"]), regex, how.get("as", ""))}, facts, context)
    for each in step.get("expect", ()):
        matcher = _as_template(each["matcher"])
        exists = matcher.pop("exists", None)
        if Assertion(NOWHERE, target_of(each["target"]), matcher, exists).check(facts, context):
            return False
    return True
