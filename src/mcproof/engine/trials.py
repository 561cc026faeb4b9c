"""Runs a test several times, and decides by an exact (Clopper-Pearson) interval around its pass rate.

The runs stop early only once those that are left could not change the verdict. The verdict is therefore
always the one that all the runs would have given, and stopping cannot add to the error rate.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace

from mcproof.engine.plan import ThirdVerdict, Trials
from mcproof.model.results import Result, Verdict
from mcproof.model.text import count


def _at_least(passed: int, runs: int, rate: float) -> float:
    """Return the probability of at least `passed` passes, given the true pass rate."""
    if passed <= 0 or rate >= 1:
        return 1.0 if passed <= runs else 0.0
    if rate <= 0:
        return 0.0
    whole, hit, miss = math.lgamma(runs + 1), math.log(rate), math.log1p(-rate)
    terms = (
        whole - math.lgamma(k + 1) - math.lgamma(runs - k + 1) + k * hit + (runs - k) * miss
        for k in range(passed, runs + 1)
    )
    return sum(map(math.exp, terms))


def interval(passed: int, runs: int, confidence_pct: float) -> tuple[float, float]:
    """Return the bounds of the confidence interval around the pass rate."""

    def lowest(hits: int) -> float:
        low, high = 0.0, 1.0
        for _ in range(40 if hits else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if _at_least(hits, runs, middle) < _tail(confidence_pct) else (low, middle)
        return low

    return lowest(passed), 1 - lowest(runs - passed)


def _tail(confidence_pct: float) -> float:
    return (100 - confidence_pct) / 200


def decide(passed: int, runs: int, rate: float, policy: ThirdVerdict) -> Verdict:
    # No number of runs can show a rate of 1, so that asks only that none fails.
    if rate >= 1 or not policy.on:
        return Verdict.PASS if passed >= rate * runs - 1e-9 else Verdict.FAIL
    if _at_least(passed, runs, rate) <= _tail(policy.confidence_pct):
        return Verdict.PASS
    if _at_least(runs - passed, runs, 1 - rate) <= _tail(policy.confidence_pct):
        return Verdict.FAIL
    return Verdict.INCONCLUSIVE


async def repeat(
    run_once: Callable[[], Awaitable[tuple[Result, bool]]], trials: Trials, policy: ThirdVerdict
) -> Result:
    """Run the trials and combine their results. `run_once` also returns whether a failure is final, like a crash."""
    most, rate = max(trials.runs, policy.min_trials), trials.pass_rate
    passes = [n for n in range(most + 1) if decide(n, most, rate, policy) is Verdict.PASS]
    fails = [n for n in range(most + 1) if decide(n, most, rate, policy) is Verdict.FAIL]
    enough, too_few = min(passes, default=most + 1), max(fails, default=-1)
    examples: dict[Verdict, Result] = {}
    runs = passed = 0
    seconds = 0.0
    while runs < most and (runs < policy.min_trials or (passed < enough and passed + most - runs > too_few)):
        result, is_final = await run_once()
        runs, seconds = runs + 1, seconds + (result.seconds or 0)
        if result.verdict not in (Verdict.PASS, Verdict.FAIL) or (is_final and result.verdict is Verdict.FAIL):
            preface = "" if result.verdict is Verdict.SKIP else f"in trial {runs}: "
            return replace(result, message=preface + result.message, seconds=round(seconds, 4))
        passed += result.verdict is Verdict.PASS
        examples.setdefault(result.verdict, result)
    verdict = (
        Verdict.PASS if passed >= enough else Verdict.FAIL if passed + most - runs <= too_few else Verdict.INCONCLUSIVE
    )
    low, high = interval(passed, runs, policy.confidence_pct)
    message = f"{passed} of {count(runs, 'trial')} passed"
    if rate < 1 and policy.on:
        message += f", so the pass rate is {low:.0%} to {high:.0%} with {policy.confidence_pct:g}% confidence"
    message += f"; {rate * 100:g}% is required"
    if verdict is Verdict.INCONCLUSIVE and not passes:
        needed = math.ceil(math.log(_tail(policy.confidence_pct)) / math.log(rate))
        message += f", which takes at least {needed} trials to show"
    if verdict is Verdict.INCONCLUSIVE and policy.treat_as == "fail":
        verdict, message = Verdict.FAIL, f"inconclusive, which `treat_as` makes a failure: {message}"
    result = examples[Verdict.PASS] if verdict is Verdict.PASS else examples.get(Verdict.FAIL) or examples[Verdict.PASS]
    measured = {"runs": runs, "passed": passed, "rate": passed / runs, "low": round(low, 4), "high": round(high, 4)}
    if result.failures:
        first = replace(result.failures[0], message=message, excerpt=(), diff=(), rule=None)
        result.failures = (replace(first, location=result.location or first.location), *result.failures)
        message += f"; {result.message}"
    measures = {**result.measures, "trials": measured}
    return replace(result, verdict=verdict, message=message, measures=measures, seconds=round(seconds, 4))
