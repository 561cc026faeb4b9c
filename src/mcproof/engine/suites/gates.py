"""Decides which of a block's problems count against its test."""

from collections.abc import Sequence

from mcproof.expect.assertions import Assertion, Shortfall
from mcproof.techniques.blocks import Outcome, Trouble

#: These say how much there was to test. Asking for enough of it is no leave to ignore what was found.
_AMOUNTS = frozenset({"relations_checked", "checks_run", "cases_run", "succeeded", "total_tokens", "tool_tokens"})
#: A limit on these blocks' latency excuses no failed call. They weigh a limit on errors themselves.
_AMOUNTS |= {"load", "rate_limit"}


def troubles_to_report(outcome: Outcome, expect: Sequence[Assertion], failed: Sequence[Shortfall]) -> list[Trouble]:
    """A block's problems fail the test, unless the test sets limits of its own on them and keeps within those."""
    if outcome.firm:
        return [*outcome.problems, *outcome.details] if failed or outcome.problems else []
    limits = {
        assertion.place: assertion.target.path[1:2]
        for assertion in expect
        if assertion.target.root in outcome.measures
        and _AMOUNTS.isdisjoint((assertion.target.root, *assertion.target.path[:2]))
    }
    if any(shortfall.place in limits for shortfall in failed):
        return [*outcome.problems, *outcome.details]
    limited = set(limits.values())
    return [
        trouble
        for trouble in outcome.problems
        if not limits or (trouble.measure and limited.isdisjoint({(), (trouble.measure,)}))
    ]
