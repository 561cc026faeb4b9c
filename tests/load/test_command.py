"""`mcproof load`"""

import json
import signal
import subprocess

import pytest
from click.testing import CliRunner

from mcproof.cli import main
from mcproof.features.load.statistics import ClientSaturation
from mcproof.model.server import Server

from support.plain import MCPROOF
from support.real import NODE, PYTHON, SERVERS, http_server, needs_node, node_package
from support.suites import eventually, needs_linux
from support.turnstile import gate as gate

SHORT = ("--count", "12", "--duration", "2m")


@pytest.fixture(autouse=True)
def unstrained(monkeypatch):
    monkeypatch.setattr(ClientSaturation, "why_bottleneck", lambda *_, **__: "")


def command(*arguments):
    return CliRunner().invoke(main, ["load", *arguments], catch_exceptions=False)


@pytest.fixture
def over_stdio(gate):
    return lambda *arguments: command(*arguments, "--env", f"JOURNAL={gate.journal}", "--", *gate.command())


def own(run, id="load.calls"):
    return next(result for result in json.loads(run.stdout)["results"] if result["id"] == id)


def test_unasked_it_loads_only_what_a_sweep_may_call_and_says_why_not_the_rest(over_stdio, gate):
    run = over_stdio(*SHORT)

    assert run.exit_code == 0
    assert {call["tool"] for call in gate.calls()} == {"quick", "picky"}
    # The load, the plain call, and one in the search for a value that `picky` takes.
    assert len(gate.calls("quick")) == 14
    for words in (
        "12 calls in",
        "SKIP  weather",
        "SKIP  picky",
        "no such ticket",
        "10 not marked read-only",
        "Memory:",
    ):
        assert words in run.stdout


def test_naming_a_tool_is_consent_and_allow_writes_opens_the_rest(over_stdio, gate):
    named = over_stdio(*SHORT, "--json", "--call", 'store={"n": 7}', "--call", "weather")

    assert {name: tool["calls"] for name, tool in own(named)["measures"]["load"]["tools"].items()} == {
        "store": 6,
        "weather": 6,
    }
    assert {call["n"] for call in gate.calls("store")} == {7}

    opened = over_stdio(*SHORT, "--json", "--allow-writes", "--tools", "store,weather")
    assert list(own(opened)["measures"]["load"]["tools"]) == ["weather", "store"]


def test_a_dry_run_calls_nothing(over_stdio, gate):
    run = over_stdio("--dry-run")

    assert "would be called with {}" in run.stdout
    assert (run.exit_code, gate.calls()) == (0, [])


def test_with_nothing_that_it_may_call_it_exits_7(over_stdio, gate):
    run = over_stdio("--tools", "store")

    assert (run.exit_code, gate.calls()) == (7, [])
    assert "store: not marked read-only" in run.stderr and "--call" in run.stderr


@pytest.mark.parametrize(
    ("limits", "status", "words"),
    [
        ((), 1, "picky: 12 of 12 calls ended in tool_error"),
        (("errors<=12", "load.tester.bottleneck = false", "throughput>=0.0"), 0, "Errors: 12 tool_error"),
        (("errors<12",), 1, "load.errors: expected less than 12"),
        (("errors=12", "p95<5"), 1, "`load.p95` does not exist"),
    ],
)
def test_limits_gate_the_exit_status(over_stdio, limits, status, words):
    run = over_stdio(*SHORT, "--call", "picky", *(word for limit in limits for word in ("--expect", limit)))

    assert run.exit_code == status and words in " ".join(run.stdout.split())


def test_a_missed_time_is_inconclusive_when_the_tester_was_the_bottleneck(over_stdio, monkeypatch):
    arguments = "--call", 'slow={"seconds": 0.01}', "--count", "2", "--expect", "p50_ms<1"
    assert over_stdio(*arguments).exit_code == 1

    monkeypatch.setattr(ClientSaturation, "why_bottleneck", lambda *_, **__: "it was busy")
    run = over_stdio(*arguments)
    assert run.exit_code == 7 and "INCONCLUSIVE" in run.stdout and "bottleneck" in run.stdout


def test_a_crash_is_a_finding_and_no_bodies_keeps_replies_out(over_stdio):
    run = over_stdio("--call", "picky", "--call", 'fatal={"n": 5}', "--concurrency", "1", "--json", "--no-bodies")

    assert run.exit_code == 1
    assert own(run, "server.survives")["verdict"] == "fail"
    assert "no such ticket" not in run.stdout


def test_a_server_that_does_not_start_exits_3():
    assert command("--", "no-such-program-here").exit_code == 3


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("--call", "quik"), "Did you mean `quick`?"),
        (("--call", "quick=[]"), "must be a JSON object"),
        (("--call", "quick", "--tools", "a"), "cannot go with --tools"),
        (("--duration", "0"), "is not a time"),
        (("--expect", "fast"), "a limit is written like"),
        (("--expect", "errors<true"), "`true` goes with `=`"),
        (("--rate-limit", "5"), "is not an allowance"),
        (("--rate-limit", "5/s"), "needs a URL"),
        (("--rate-limit", "5/s", "--count", "3"), "repeats one call"),
        (("--other-header", "A: b"), "go with --rate-limit"),
    ],
)
def test_bad_usage_exits_2(over_stdio, gate, arguments, problem):
    run = over_stdio(*arguments)

    assert (run.exit_code, gate.calls()) == (2, []) and problem in run.stderr


@pytest.fixture
def limited(gate):
    env = {"ALLOWANCE": "10", "PER": "0.1", "JOURNAL": str(gate.journal)}
    with http_server(gate.command("http"), env=env) as url:
        yield url


def test_the_rate_limit_is_checked_with_another_identity_whose_token_stays_out_of_the_report(limited, monkeypatch):
    monkeypatch.setenv("BO", "bo-0123456789abcdef")
    arguments = "--rate-limit", "10/1m", "--concurrency", "1", "-H", "Authorization: Bearer ann-0123456789", limited

    run = command(*arguments, "--other-token-env", "BO", "--expect", "allowed=9", "--json")

    assert (run.exit_code, own(run, "load.rate-limit")["measures"]["rate_limit"]["other_served"]) == (0, True)
    assert "0123456789" not in run.stdout
    refused = command(*arguments, "--other-header", "Authorization: Bearer stranger")
    assert refused.exit_code == 1 and "the other identity cannot connect" in refused.stdout
    for bad in (("--other-token-env", "NO_SUCH_VARIABLE"), ("--other-header", "nonsense")):
        assert command(*arguments, *bad).exit_code == 2


def test_a_server_that_is_not_ours_keeps_its_budget(gate, monkeypatch):
    monkeypatch.setattr(Server, "is_local", False)
    monkeypatch.setattr("mcproof.client.policy.REMOTE_CALLS", 15)
    monkeypatch.setattr("mcproof.client.policy.REMOTE_RATE", 100.0)
    with http_server(gate.command("http"), env={"JOURNAL": str(gate.journal)}) as url:
        run = command("--json", "--call", "quick={}", "--concurrency", "50", "--duration", "2m", url)

    (result,) = json.loads(run.stdout)["results"]
    assert result["verdict"] == "inconclusive" and "the budget of 15 calls is spent" in result["message"]
    assert 0 < len(gate.calls()) < 15
    assert "memory" not in result["measures"]["load"]


@needs_linux
def test_an_interrupted_load_reports_what_it_had_measured(gate):
    words = [*MCPROOF, "load", "--json", "--rate", "50", "--duration", "2m", "--call", "quick"]
    with subprocess.Popen(
        [*words, "--env", f"JOURNAL={gate.journal}", "--", *gate.command()], stdout=subprocess.PIPE
    ) as process:
        assert eventually(lambda: gate.journal.exists() and gate.journal.read_text().count("\n") > 5)
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate()[0])

    assert (process.returncode, report["interrupted"]) == (130, True)
    assert report["results"][0]["measures"]["load"]["calls"] >= 1


def test_a_server_on_the_python_sdk_takes_load_over_http_in_both_eras_with_no_finding():
    with http_server([PYTHON, str(SERVERS / "python_sdk.py"), "mcp2", "http"]) as url:
        for revision in ("2025-11-25", "2026-07-28"):
            run = command(*SHORT, "--json", "--protocol", revision, "--tools", "tide,sound_depth", url)

            assert [(r["id"], r["verdict"]) for r in json.loads(run.stdout)["results"]] == [("load.calls", "pass")]
            assert own(run)["measures"]["load"]["tools"]["sound_depth"]["p50_ms"] >= 50


@needs_node
def test_a_server_on_the_typescript_sdk_takes_load_over_stdio_with_no_finding():
    arguments = "--count", "300", "--duration", "2m", "--concurrency", "16", "--call", 'echo={"message": "hi"}'
    run = command(*arguments, "--json", "--", NODE, node_package("server-everything"))

    assert (run.exit_code, own(run)["measures"]["load"]["succeeded"]) == (0, 300)
