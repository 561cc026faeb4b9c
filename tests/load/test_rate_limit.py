"""The check of a rate limit, against a limiter that is sound, and one broken in each way."""

import pytest

from mcproof.features.load import rate_limit

from support.turnstile import gate as gate


@pytest.fixture
def check(gate, monkeypatch):
    monkeypatch.setattr(rate_limit, "_GRACES", (0.05, 0.1))

    def check(*switches, tool="quick", limit="allowance: 10, per: 1m, other: bo", more="", allowance=10, http=True):
        test = f"load: [{{name: a, tool: {tool}, rate_limit: {{{limit}}}, {more}}}]"
        test = test.replace("{name: a,", "{name: a, as: ann,") if http else test
        return gate.run(test, *switches, http=http, env={"ALLOWANCE": str(allowance), "PER": "0.1"})[0]

    return check


def test_a_sound_limit_passes(check):
    result = check(
        more="concurrency: 1, expect: {target: rate_limit.allowed, matcher: {exact: 10}}",
        limit="allowance: 10, per: 1m, other: bo",
    )

    assert result.verdict == "pass"
    assert result.measures["rate_limit"] == {
        "allowed": 10,
        "limited": True,
        "retry_after_s": 0.1,
        "other_served": True,
        "resumed": True,
    }


@pytest.mark.parametrize(
    ("switches", "limit", "problem"),
    [
        (("shared", "never-resumes"), "per: 1m", "another identity was refused too"),
        (("never-resumes",), "per: 1m", "service had not resumed"),
        (("no-delay",), "per: 200ms", "the 429 has no Retry-After"),
        (("vague",), "per: 200ms", 'the Retry-After "soon", which is no delay or date'),
        (("503",), "per: 1m", "came HTTP 503, and not 429"),
        (("in-band",), "per: 1m", 'there was no 429, but the call got error -32000: "slow down"'),
    ],
)
def test_a_broken_limit_fails_even_where_an_assertion_holds(check, switches, limit, problem):
    more = "expect: {target: rate_limit.allowed, matcher: {range: {min: 1}}}"
    result = check(*switches, limit=f"allowance: 10, {limit}, other: bo", more=more)

    assert result.verdict == "fail" and problem in result.message


def test_no_limit_fails_only_after_more_calls_than_any_limiter_would_allow(check, gate):
    result = check(allowance=0, limit="allowance: 10, per: 1h", more="duration: 2m")

    assert result.verdict == "fail" and "got no 429, and the allowance is 10 in 3600 s" in result.message
    assert 20 < len(gate.calls()) <= 32


@pytest.mark.parametrize(
    ("switches", "settings", "reason"),
    [
        ((), {"allowance": 0, "limit": "allowance: 9999, per: 1s", "more": "duration: 10ms"}, "did not get well past"),
        ((), {"tool": "hollow"}, "the request never came to an end"),
        (("an-hour",), {}, "service is to resume in 3600 s"),
        ((), {"limit": "allowance: 10, per: 1m, other: guest"}, "the other identity cannot make the call"),
        ((), {"limit": "allowance: 2, per: 1h, other: bo", "allowance": 2}, "used up its own allowance by connecting"),
    ],
)
def test_what_could_not_be_shown_is_inconclusive(check, switches, settings, reason):
    result = check(*switches, **settings)

    assert result.verdict == "inconclusive" and reason in result.message


def test_with_no_other_identity_it_says_what_was_not_checked(check):
    result = check(limit="allowance: 10, per: 1m")

    assert result.verdict == "pass" and "no other identity was given" in result.message


def test_over_stdio_it_is_a_skip(check, gate):
    assert (check(http=False).verdict, gate.calls()) == ("skip", [])
