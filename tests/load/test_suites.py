"""A suite's `load` tests. A time is only ever held to a bound that the server's own sleep guarantees."""

import gc
import re

import pytest

from mcproof import api
from mcproof.display.terminal import View
from mcproof.features.load.driver import Driver
from mcproof.features.load.statistics import ClientSaturation
from mcproof.model.exchange import Exchange
from mcproof.report import render

from support.turnstile import gate as gate


@pytest.fixture(autouse=True)
def unstrained(monkeypatch):
    """On a busy machine the tester really is the bottleneck, which would change these verdicts."""
    monkeypatch.setattr(ClientSaturation, "why_bottleneck", lambda *_, **__: "")
    monkeypatch.setattr(ClientSaturation, "could_not_send", lambda *_: False)


def kinds(measures):
    return {kind: number for kind, number in measures["errors_by_kind"].items() if number}


def test_a_mix_is_sent_by_weight_with_numbered_calls_and_measured_for_each_tool(gate):
    (result,) = gate.run("""
        load:
          - name: mix
            count: 40
            duration: 2m
            calls:
              - {tool: quick, args: {n: "${n}"}, weight: 2}
              - {tool: slow, args: {seconds: 0.02}, label: napping}
              - {resource: "door://${n}", label: doors}
            expect:
              - {target: load.tools.napping.p50_ms, matcher: {range: {min: 20}}}
    """)

    load = result.measures["load"]
    assert (result.verdict, load["calls"], load["errors"]) == ("pass", 40, 0)
    assert {name: tool["calls"] for name, tool in load["tools"].items()} == {"quick": 20, "napping": 10, "doors": 10}
    assert len({call["n"] for call in gate.calls("quick")}) == 20
    assert max(call["flying"] for call in gate.calls()) <= 4
    assert re.search(r"\n {6}napping +10 +0 +\d", render("text", gate.report, View()))
    assert "napping" in render("html", gate.report, View())


def test_at_a_fixed_rate_the_wait_behind_a_slow_call_counts(gate):
    (result,) = gate.run("""
        load:
          - {name: queue, tool: slow, args: {seconds: 0.05}, rate: 1000, concurrency: 1, count: 6, duration: 2m}
    """)

    # Each call takes 50 ms. The last fell due at 5 ms, and cannot have ended before 300.
    assert result.measures["load"]["max_ms"] >= 240
    assert {call["flying"] for call in gate.calls()} == {1}


def test_a_rate_and_a_duration_bound_the_calls_and_a_warm_up_is_not_measured(gate):
    (result,) = gate.run("load: [{name: a, tool: quick, rate: 50, duration: 200ms, warmup: 100ms}]")

    load = result.measures["load"]
    assert 1 <= load["calls"] + load["unsent"] <= 10
    assert load["calls"] < len(gate.calls()) <= 15


def test_a_server_that_cannot_keep_up_with_the_rate_fails_unless_that_is_allowed_for(gate):
    keys = "tool: slow, args: {seconds: 0.4}, rate: 100, concurrency: 1, duration: 100ms"
    behind, allowed = gate.run(f"""
        load:
          - {{name: a, {keys}}}
          - {{name: b, {keys}, expect: {{target: load.unsent, matcher: {{range: {{max: 10}}}}}}}}
    """)

    assert "the server did not keep up" in behind.message
    assert (behind.verdict, allowed.verdict) == ("fail", "pass")


def test_errors_are_counted_by_kind_and_only_a_limit_that_is_about_them_excuses_them(gate):
    keys = 'count: 30, duration: 2m, calls: [{tool: flaky, args: {n: "${n}"}}, {tool: broken}, {tool: hollow}]'
    limits = {
        "none": "",
        "speed": "{target: load.p95_ms, matcher: {faster_than: 1h}}",
        "all": "{target: load.error_rate, matcher: {range: {max: 0.8}}}",
        "missed": "{target: load.errors, matcher: {exact: 0}}",
        "kind": "{target: load.errors_by_kind.tool_error, matcher: {exact: 2}}",
        "tool": "{target: load.tools.broken.errors, matcher: {exact: 10}}",
    }
    results = gate.run("load:\n" + "".join(f"  - {{name: {n}, {keys}, expect: [{e}]}}\n" for n, e in limits.items()))

    assert kinds(results[0].measures["load"]) == {"tool_error": 2, "protocol_error": 10, "other": 10}
    assert "p50_ms" not in results[0].measures["load"]["tools"]["broken"]
    every = ["flaky", "broken"]
    assert {r.name: re.findall(r"(\w+): \d+ of 10 calls ended", r.message) for r in results} == {
        "none": every,
        "speed": every,
        "all": [],
        "missed": [*every, "hollow"],
        "kind": ["broken"],
        "tool": ["flaky"],
    }
    assert results[2].verdict == "pass"
    assert results[0].repro[0]["params"]["name"] == "flaky"


def test_a_call_that_asks_for_input_decides_nothing(gate):
    (result,) = gate.run("load: [{name: a, tool: hollow, count: 2}]")

    assert (result.verdict, kinds(result.measures["load"])) == ("inconclusive", {"other": 2})


def test_memory_that_grows_is_seen_behind_a_url_too(gate):
    test = """
        load:
          - name: leak
            tool: hoard
            count: 30
            duration: 2m
            expect: {target: load.memory.growth_mb, matcher: {range: {below: 20}}}
    """
    for http in (False, True):
        (result,) = gate.run(test, http=http)

        assert result.verdict == "fail" and "load.memory.growth_mb" in result.message
        assert result.measures["load"]["memory"]["growth_mb"] >= 25


@pytest.mark.parametrize("http", [False, True])
def test_a_crash_ends_the_load_and_the_next_test_gets_a_new_server(gate, http):
    crash, after = gate.run(
        """
        load:
          - {name: crash, tool: fatal, args: {n: "${n}"}, duration: 2m, concurrency: 1}
          - {name: after, tool: quick, count: 1}
        """,
        http=http,
    )

    assert "server.survives" in [failure.rule for failure in crash.failures]
    assert list(kinds(crash.measures["load"])) == ["connection"]
    assert after.verdict == "pass"


def test_dropped_connections_of_a_living_server_are_errors_and_no_crash(gate):
    (result,) = gate.run("load: [{name: a, tool: cut, duration: 2m, concurrency: 1}]", http=True)

    assert kinds(result.measures["load"]) == {"connection": 20}
    assert [failure.rule for failure in result.failures] == [None]


@pytest.mark.parametrize("http", [False, True])
def test_a_timeout_is_a_figure_that_a_limit_may_allow(gate, http):
    (result,) = gate.run(
        """
        load:
          - {name: a, tool: mute, count: 3, expect: {target: load.errors_by_kind.timeout, matcher: {exact: 3}}}
        """,
        http=http,
        tool_timeouts={"mute": "100ms"},
    )

    assert result.verdict == "pass"
    assert result.measures["load"]["p50_ms"] >= 99


def test_a_swamped_server_is_abandon_in_flight_and_its_late_replies_are_no_fault(gate):
    swamped, after = gate.run(
        """
        load:
          - {name: a, tool: slow, args: {seconds: 0.02}, concurrency: 600, duration: 2m}
          - {name: b, tool: quick, count: 1}
        """,
        "one-at-a-time",
        tool_timeouts={"slow": "100ms"},
    )

    assert 200 <= kinds(swamped.measures["load"])["timeout"] <= 700
    assert [failure.rule for failure in swamped.failures] == [None]
    assert [result.verdict for result in gate.report.results] == ["fail", "pass"]
    assert after.measures["load"]["succeeded"] == 1


def test_a_server_that_stays_jammed_is_started_again_for_the_next_test(gate):
    jammed, after = gate.run(
        """
        load:
          - {name: a, tool: jam, count: 1, expect: {target: load.errors, matcher: {exact: 1}}}
          - {name: b, tool: quick, count: 1}
        """,
        timeout="1500ms",
        tool_timeouts={"jam": "50ms"},
    )

    assert jammed.message == "the server was still not answering 1.5 s after the load"
    assert after.verdict == "pass"


def test_after_a_429_nothing_is_sent_for_its_delay_and_the_run_goes_on(gate):
    busy, paced, after = gate.run(
        """
        load:
          - {name: busy, as: ann, tool: quick, concurrency: 30, count: 30}
          - {name: paced, as: bo, tool: quick, rate: 100, concurrency: 1, count: 20, duration: 2m}
        requests:
          - {name: after, as: guest, method: ping}
        """,
        http=True,
        env={"ALLOWANCE": "2", "PER": "50"},
    )

    assert (busy.verdict, kinds(busy.measures["load"])) == ("inconclusive", {"rate_limited": 28})
    assert [paced.measures["load"][key] for key in ("calls", "held_back")] == [3, 17]
    assert after.verdict == "pass"


def test_many_429s_at_once_do_not_cost_the_same_identity_its_later_tests(gate):
    _, after = gate.run(
        """
        load: [{name: busy, tool: quick, concurrency: 30, count: 30}]
        requests: [{name: after, method: ping}]
        """,
        "never-resumes",
        http=True,
        env={"ALLOWANCE": "1", "PER": "0.1"},
    )

    assert after.verdict == "pass"


def test_the_servers_budget_and_rate_hold_and_what_they_cut_short_is_no_failure(gate):
    limit = "expect: {target: load.calls, matcher: {exact: 50}}"
    (spent,) = gate.run(f"load: [{{name: a, tool: quick, count: 50, duration: 2m, {limit}}}]", max_calls=12)

    assert spent.verdict == "inconclusive" and "load.calls: expected 50" in spent.message
    assert len(gate.calls()) == spent.measures["load"]["calls"] < 12

    slowed, held = gate.run(
        "load: [{name: a, tool: quick, rate: 1000, duration: 100ms}, {name: b, tool: quick, count: 5}]", rate=40
    )
    assert slowed.verdict == "inconclusive" and "allows 40 calls a second, not 1000" in slowed.message
    assert slowed.measures["load"]["calls"] <= 4
    assert held.verdict == "pass"


def test_when_the_tester_was_the_bottleneck_it_says_so_and_a_missed_time_is_no_failure(gate, monkeypatch):
    monkeypatch.setattr(ClientSaturation, "why_bottleneck", lambda *_, **__: "it was busy")
    keys = "tool: slow, args: {seconds: 0.01}, count: 2"
    held, missed, other = gate.run(f"""
        load:
          - {{name: a, {keys}, expect: {{target: load.p95_ms, matcher: {{faster_than: 1h}}}}}}
          - {{name: b, {keys}, expect: {{target: load.p95_ms, matcher: {{faster_than: 1ms}}}}}}
          - {{name: c, {keys}, expect: {{target: load.tester.bottleneck, matcher: {{exact: false}}}}}}
    """)

    assert [held.verdict, missed.verdict, other.verdict] == ["pass", "inconclusive", "fail"]
    assert all("mcproof itself was the bottleneck: it was busy" in result.message for result in (held, missed))
    assert missed.measures["load"]["p95_ms"] >= 10


def test_a_rate_that_no_tester_could_send_is_inconclusive(gate):
    (result,) = gate.run("load: [{name: a, tool: quick, rate: 1e9, duration: 500ms}]")

    assert result.verdict == "inconclusive" and "were never sent" in result.message


def test_a_long_load_keeps_no_more_exchanges_than_a_short_one(gate, monkeypatch):
    kept, let_go = [], Driver._abandon_in_flight

    async def count_first(driver):
        gc.collect()
        kept.append(sum(type(each) is Exchange for each in gc.get_objects()))
        await let_go(driver)

    monkeypatch.setattr(Driver, "_abandon_in_flight", count_first)
    gate.run(
        "load: [{name: a, tool: quick, count: 400, duration: 2m}, {name: b, tool: quick, count: 3000, duration: 2m}]"
    )

    assert kept[1] - kept[0] < 20


def test_a_tool_that_is_not_listed_gets_no_load(gate):
    (result,) = gate.run("load: [{name: a, tool: quik}]")

    assert "the server lists no tool `quik`. Did you mean `quick`?" in result.message
    assert gate.calls() == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("rate: 5", "needs exactly one of `tool`, `resource` or `calls`"),
        ("resource: 'a://b', args: {}", "`args` goes with `tool`"),
        ("tool: a, rate: 0", "expected a number above zero"),
        ("tool: a, rate: 5, rate_limit: {allowance: 5, per: 1s}", "`rate` cannot go with `rate_limit`"),
        ("tool: a, as: ann, rate_limit: {allowance: 5, per: 1s, other: ann}", "names the identity that makes"),
        ("tool: a, expect: {target: p95_ms, matcher: {exact: 1}}", "They start with `load.`"),
    ],
)
def test_a_bad_load_test_is_refused(gate, keys, problem):
    with pytest.raises(api.UsageError) as raised:
        api.load_suites([gate.write(f"load: [{{name: a, {keys}}}]", http=True)])

    assert problem in str(raised.value)
