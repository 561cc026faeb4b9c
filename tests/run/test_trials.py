"""A test that is run several times, and the third verdict."""

import asyncio
from random import Random

import pytest

from mcproof.engine.plan import ThirdVerdict, Trials
from mcproof.engine.trials import decide, interval, repeat
from mcproof.model.results import Result, Verdict

from support.suites import problem_in, verdicts
from support.suites import suite as suite

#: Of the puppet's `count`, which goes up by one with each call.
ODD = "tool: count, expect: {target: text, matcher: {regex: '[13579]}'}}"


@pytest.mark.parametrize(
    ("passed", "runs", "low", "high"),
    [(0, 10, 0, 0.3085), (5, 10, 0.1871, 0.8129), (19, 20, 0.7513, 0.9987), (20, 20, 0.8316, 1)],
)
def test_the_interval_is_clopper_and_pearsons(passed, runs, low, high):
    assert interval(passed, runs, 95) == pytest.approx((low, high), abs=1e-4)


async def stopped_early(outcomes, rate):
    coming = iter(outcomes)

    async def run_once():
        return Result(id="t", name="t", server="s", verdict=Verdict.PASS if next(coming) else Verdict.FAIL), False

    result = await repeat(run_once, Trials(len(outcomes), rate), ThirdVerdict())
    return result.verdict, result.measures["trials"]["runs"]


@pytest.mark.parametrize("true_rate", [0.4, 0.7, 0.95])
def test_stopping_early_never_changes_a_verdict_and_so_keeps_the_error_rate(true_rate):
    rng = Random(true_rate)
    draws = [[rng.random() < true_rate for _ in range(30)] for _ in range(400)]

    async def simulate():
        return [await stopped_early(outcomes, 0.7) for outcomes in draws]

    found, runs = zip(*asyncio.run(simulate()), strict=True)
    assert list(found) == [decide(sum(outcomes), 30, 0.7, ThirdVerdict()) for outcomes in draws]
    if true_rate == 0.7:
        assert 0 < (found.count(Verdict.PASS) + found.count(Verdict.FAIL)) / len(draws) <= 0.05
    else:
        assert sum(runs) < 30 * len(draws)
        assert (Verdict.FAIL if true_rate > 0.7 else Verdict.PASS) not in found


def test_a_flaky_test_passes_fails_or_is_inconclusive_by_the_rate_required(suite):
    report = suite.run(f"""
        tools:
          - {{name: low, {ODD}, trials: {{runs: 40, pass_rate: 0.2}}}}
          - {{name: near, {ODD}, trials: {{runs: 40, pass_rate: 0.5}}}}
          - {{name: high, {ODD}, trials: {{runs: 40, pass_rate: 0.9}}}}
          - {{name: every time, {ODD}, trials: 40}}
          - {{name: steady, tool: count, trials: 3}}
          - {{name: too few, tool: count, trials: {{runs: 3, pass_rate: 0.8}}}}
          - {{name: a crash is not averaged away, tool: crash, trials: {{runs: 40, pass_rate: 0.1}}}}
    """)
    assert verdicts(report) == ["pass", "inconclusive", "fail", "fail", "pass", "inconclusive", "fail"]
    near, few, crash = (report.results[n] for n in (1, 5, 6))
    assert near.measures["trials"] == {"runs": 40, "passed": 20, "rate": 0.5, "low": 0.338, "high": 0.662}
    assert near.message.startswith("20 of 40 trials passed, so the pass rate is 34% to 66% with 95% confidence")
    assert "at least 17 trials" in few.message and crash.message.startswith("in trial 1: ")


@pytest.mark.parametrize(
    ("policy", "verdict", "runs"),
    [
        ("{}", "inconclusive", 4),
        ("{treat_as: fail}", "fail", 4),
        ("{on: false}", "pass", 3),
        ("{min_trials: 6}", "inconclusive", 6),
    ],
)
def test_the_suite_says_what_becomes_of_an_undecided_test_and_one_run_is_unaffected(suite, policy, verdict, runs):
    report = suite.run(f"""
        run_options: {{inconclusive: {policy}}}
        tools: [{{name: t, {ODD}, trials: {{runs: 4, pass_rate: 0.5}}}}, {{name: once, tool: mirror}}]
    """)
    assert verdicts(report) == [verdict, "pass"] and report.exit_status() == (verdict == "fail")
    assert [result.measures.get("trials", {}).get("runs") for result in report.results] == [runs, None]


def test_a_rate_or_a_confidence_out_of_range_is_refused(suite):
    problems = problem_in(
        suite,
        "run_options: {inconclusive: {confidence_pct: 0.95}}\n"
        "tools: [{name: t, tool: x, trials: {runs: 5, pass_rate: 80}}]",
    )
    assert "such as 0.8" in problems and "such as 95" in problems
