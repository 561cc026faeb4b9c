"""Writes the evidence of a result: the steps that reproduce it, the reply, and the failures of a test."""

from collections.abc import Iterable

from mcproof.client.connection import CAPABILITIES, usual_meta
from mcproof.client.connector import FIRST_ID
from mcproof.engine.plan import Step
from mcproof.expect.compare import diff
from mcproof.model.exchange import Exchange, HttpChange
from mcproof.model.paths import parsed
from mcproof.model.protocol import MODERN
from mcproof.model.results import Failure, Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.upstream import Origin
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.redaction.results import Redactor

_MOST_FAILURES = 20


def repro_of_finding(finding: Finding) -> list[JsonObject]:
    if finding.steps:
        return [*finding.steps[:-1], finding.steps[-1] | (_conditions(finding.exchange) if finding.exchange else {})]
    return repro_of(finding.exchange) if finding.exchange else []


def repro_of(exchange: Exchange) -> list[JsonObject]:
    """Return the messages that reproduce the exchange, without the members that every request has."""
    return [step_of(earlier, with_id=bool(exchange.after)) for earlier in (*exchange.after, exchange)]


def step_of(exchange: Exchange, *, with_id: bool = False) -> JsonObject:
    """Return a message as a step of a repro, with all that sets it apart from the message that a client would send."""
    change = exchange.change or (HttpChange("POST", exchange.headers) if exchange.headers else None)
    http = {"http": {"method": change.method, "headers": dict(change.headers)}} if change else {}
    if change and change.method != "POST":
        return http
    return _message(exchange, with_id=with_id) | http | _conditions(exchange)


def _conditions(exchange: Exchange) -> JsonObject:
    """What was unusual around a call: the client's capabilities, and the answers to its upstream requests."""
    is_usual = exchange.capabilities in (None, CAPABILITIES) or exchange.method == "initialize"
    conditions: JsonObject = {} if is_usual else {"capabilities": exchange.capabilities}
    return conditions | ({"upstream": played} if (played := _played(exchange)) else {})


def _message(exchange: Exchange, *, with_id: bool) -> JsonObject:
    if exchange.raw is not None:
        return {"raw": exchange.raw.decode(errors="backslashreplace")}
    step: JsonObject = {"method": exchange.method, "params": exchange.request.get("params", {})}
    capabilities = CAPABILITIES if exchange.capabilities is None else exchange.capabilities
    given, usual = as_object(exchange.params.get("_meta")), usual_meta(exchange.revision, capabilities)
    if "_meta" in exchange.params:
        # Detecting the revision takes a request with this `_meta` on a connection that may turn out to be older.
        ordinary = usual or usual_meta(MODERN, capabilities)
        meta = {key: value for key, value in given.items() if key not in ordinary or value != ordinary[key]}
        step["params"] = {k: v for k, v in {**exchange.params, "_meta": meta}.items() if k != "_meta" or v}
    is_a_request = not exchange.is_notification and exchange.method != "initialize"
    if is_a_request and isinstance(step["params"], dict) and (left_out := [key for key in usual if key not in given]):
        step["without_meta"] = left_out
    id = exchange.request.get("id")
    if exchange.is_notification:
        step["notification"] = True
    elif with_id or type(id) is not int or not FIRST_ID <= id < 2**31:
        step["id"] = id
    if exchange.split_at:
        step["split_at"] = exchange.split_at
    return step


def _played(exchange: Exchange) -> str:
    """Say how the stand-in failed or varied its answers to the call's requests. Empty if it did not."""
    if exchange.effects is None:
        return ""
    requests = exchange.effects.requests
    faults = [request.answer for request in requests if request.origin is Origin.FAULT]
    answers = [str(answer.get("fault") or f"HTTP {answer.get('status', 200)}") for answer in faults]
    if any(request.origin is Origin.DESCRIBED for request in requests):
        answers.append(f"a reply with {exchange.effects.variation.value}")
    return ", ".join(dict.fromkeys(answers))


def reply_of(exchange: Exchange) -> Json:
    if exchange.reply is not None:
        return exchange.reply
    if exchange.http is not None and exchange.http_refused:
        return f"HTTP {exchange.http.status}: {exchange.complaint}".removesuffix(": ")
    if exchange.http is not None and exchange.change is not None:
        return f"HTTP {exchange.http.status} {exchange.http.media_type}".rstrip()
    return None


def record_failure(
    result: Result,
    redactor: Redactor,
    findings: Iterable[Finding],
    faults: Iterable[tuple[Step, Finding]] = (),
    exchanges: Iterable[Exchange] = (),
    stderr: str = "",
    messages: Iterable[Json] = (),
    overlapping: Iterable[Exchange] = (),
) -> None:
    """Make the result of a test a failure, with its evidence.

    `findings` come from its assertions and blocks, and have their `place`. `faults` come from the passive rules.
    `messages` are all that the assertions could see, for `--redact` to find its paths in.
    """
    together = set(map(id, overlapping))
    for message in messages if redactor.privacy.paths else ():
        redactor.without_paths(message)
    for exchange in exchanges:
        steps, result.reply = repro_of(exchange), reply_of(exchange)
        if id(exchange) in together:
            steps[0]["parallel"] = True
        result.repro += steps
    failures = [
        Failure(
            location=str(each.place),
            message=each.message,
            excerpt=tuple(each.place.excerpt()) if each.place else (),
            diff=_diff(*each.sides, redactor) if each.sides else (),
        )
        for each in findings
    ]
    for step, fault in {(f.rule, f.cause): (step, f) for step, f in reversed(list(faults))}.values():
        message = f"{fault.rule.id}: {fault.message}"
        failures.append(Failure(location=str(step.place), message=message, rule=fault.rule.id))
        result.fix, result.spec = fault.fix or fault.rule.fix, fault.rule.url(result.revision)
        stderr = fault.stderr or stderr
    result.verdict = Verdict.FAIL
    result.failures = (*result.failures, *failures)[:_MOST_FAILURES]
    result.message = "; ".join(f"{failure.location}: {failure.message}" for failure in result.failures)
    result.stderr, result.exception = stderr, None


def _diff(expected: Json, actual: Json, redactor: Redactor) -> tuple[str, ...]:
    if isinstance(expected, dict | list):
        # Parsed before it is masked, since JSON text has many ways to spell a secret.
        actual = parsed(actual) if isinstance(actual, str) else actual
    elif not isinstance(actual, str) or not (_is_long(expected) or _is_long(actual)):
        return ()
    return tuple(diff(redactor.picked(expected), redactor.picked(actual)))


def _is_long(value: Json) -> bool:
    """Whether the message, which quotes both sides on one line, leaves the difference hard to spot."""
    return isinstance(value, str) and ("\n" in value or len(value) > 30)
