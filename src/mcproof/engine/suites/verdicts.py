"""Turns what happened in a test into its result."""

from collections.abc import Iterable

from mcproof.engine.evidence import reply_of, repro_of
from mcproof.engine.suites.plan import Step
from mcproof.expect.assertions import Shortfall
from mcproof.expect.compare import diff
from mcproof.model.exchange import Exchange
from mcproof.model.lookup import parsed
from mcproof.model.results import Failure, Result, Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import Json
from mcproof.redaction.results import Redactor

_MOST_FAILURES = 20


def record_failure(
    result: Result,
    redactor: Redactor,
    shortfalls: Iterable[Shortfall],
    faults: Iterable[tuple[Step, Finding]] = (),
    exchanges: Iterable[Exchange] = (),
    stderr: str = "",
    messages: Iterable[Json] = (),
    overlapping: Iterable[Exchange] = (),
) -> None:
    """`messages` are all that the assertions could see, for `--redact` to find its paths in."""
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
            excerpt=tuple(each.place.excerpt()),
            diff=_diff(*each.sides, redactor) if each.sides else (),
        )
        for each in shortfalls
    ]
    for step, fault in {(f.rule, f.cause): (step, f) for step, f in reversed(list(faults))}.values():
        message = f"{fault.rule.id}: {fault.message}"
        failures.append(Failure(location=str(step.place), message=message, rule=fault.rule.id))
        result.fix, result.spec = fault.fix or fault.rule.fix, fault.rule.url(result.revision)
        stderr = fault.stderr or stderr
    result.verdict = Verdict.FAIL
    result.failures = (*result.failures, *failures)[:_MOST_FAILURES]
    result.message = "; ".join(f"{failure.location}: {failure.message}" for failure in result.failures)
    result.stderr = stderr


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
