"""Plain HTTP steps, a pinned Host, and calls in flight when a server is told to stop."""

import json
import signal
import sys

import pytest

from mcproof import api
from mcproof.probes import catalog, exits

from support.plain import HANDSHAKE, MODERN, check, results
from support.real import SERVERS
from support.suites import needs_linux, passed, verdicts
from support.suites import suite as suite


@pytest.fixture(autouse=True)
def sigint_is_heeded():
    # A shell starts its background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def lodger(transport, *switches, ring=1.0, **settings):
    command = [sys.executable, "-S", str(SERVERS / "lodger.py"), transport, *switches]
    settings |= {"url": "http://127.0.0.1:${port}/mcp"} if transport == "http" else {}
    server = {"command": command, "env": {"PORT": "${port}", "RING": ring}, **settings}
    return f"servers: {json.dumps({'lodger': server})}"


def test_plain_requests_reach_paths_beside_the_endpoint(suite):
    text = """
        http:
          - {name: health, http: /health, expect: {target: json.status, matcher: {exact: ok}}}
          - {name: nowhere, http: nowhere, expect: {target: http.status, matcher: {exact: 404}}}
          - {name: verb, http: {method: put}, expect: {target: http.status, matcher: {exact: 405}}}
        scenarios:
          - name: all that is written is sent
            steps:
              - {http: /health, capture: {status: json.status}}
              - http: {path: "/mirror?${status}", json: {was: "${status}"}, headers: {x-a: 1, x-b: null}}
                expect:
                  - {target: json, matcher: {subset: {method: POST, path: "/mirror?ok"}}}
                  - {target: json.body.was, matcher: {exact: ok}}
                  - {target: json.headers, matcher: {subset: {x-a: "1", x-c: kept, content-type: application/json}}}
                  - {target: 'json.headers["x-b"]', matcher: {exists: false}}
                  - {target: http.headers.Content-Type, matcher: {exact: application/json}}
              - {http: {path: /mirror, body: plain words}, expect: {target: text, matcher: {contains: plain words}}}
    """
    assert passed(suite.run(text, servers=lodger("http", headers={"X-A": "old", "X-B": "gone", "X-C": "kept"})))


def test_with_no_assertion_a_plain_request_must_succeed(suite):
    (result,) = suite.run("http: [{name: t, http: /nowhere}]", servers=lodger("http")).results

    assert result.verdict == "fail" and "GET /nowhere got HTTP 404" in result.message


def test_a_captured_path_cannot_lead_to_another_origin(suite):
    text = """
        scenarios:
          - name: t
            steps:
              - {http: {path: /mirror, body: "//other.invalid/"}, capture: {next: json.body}}
              - http: ${next}
    """
    assert "not on the server's own origin" in suite.run(text, servers=lodger("http")).results[0].message


@pytest.mark.parametrize(
    ("test", "transport", "problem"),
    [
        ("http: [{name: t, http: 'https://other.invalid/'}]", "http", "only its own server"),
        ("http: [{name: t, http: {body: a, json: b}}]", "http", "cannot go with `json`"),
        ("http: [{name: t, pins_host: false}]", "http", "checks nothing"),
        ("http: [{name: t, http: /health}]", "stdio", "has no `url`"),
        ("tools: [{name: t, tool: ring, shutdown: stdin}]", "http", "does not read its stdin"),
        ("tools: [{name: t, tool: ring, shutdown: SIGTERM, poll: 1s}]", "stdio", "cannot be repeated"),
        ("scenarios: [{name: t, steps: [{http: /, shutdown: SIGTERM}]}]", "http", "`shutdown` goes with"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_starts(suite, test, transport, problem):
    with pytest.raises(api.UsageError, match=problem):
        suite.run(test, servers=lodger(transport))


PINS = "http: [{name: t, pins_host: true, expect: {target: http.status, matcher: {exact: 421}}}]"


def test_a_server_that_refuses_a_foreign_host_pins_it(suite):
    assert passed(suite.run(PINS, servers=lodger("http", "pins-host")))


def test_a_server_that_serves_any_host_fails(suite):
    assert "does not pin its Host" in suite.run(PINS, servers=lodger("http")).results[0].message


def test_a_refusal_that_is_not_for_the_host_is_no_pass(suite):
    report = suite.run("http: [{name: t, pins_host: true}]", servers=lodger("http", "pins-host", "refuses-strangers"))

    assert verdicts(report) == ["inconclusive"]


@pytest.mark.parametrize(("transport", "revision"), [("http", HANDSHAKE), ("http", MODERN), ("sse", HANDSHAKE)])
def test_a_pinned_host_is_judged_in_each_way_of_opening(suite, transport, revision):
    url = suite.plain.url(transport=transport, revisions=revision)

    (result,) = suite.run("http: [{name: t, pins_host: true}]", servers=f"servers: {{a: {{url: '{url}'}}}}").results

    assert result.verdict in ("pass", "fail") and "own Host" not in result.message


def draining(by):
    return f"""
        tools:
          - name: in flight
            tool: ring
            args: {{words: last orders}}
            shutdown: {by}
            expect: {{target: text, matcher: {{exact: last orders}}}}
        requests:
          - {{name: the next test has a server, method: ping}}
    """


WAYS = [("stdio", "stdin"), ("stdio", "SIGTERM"), ("stdio", "{by: SIGINT, after: 300ms}"), ("http", "SIGTERM")]


@needs_linux
@pytest.mark.parametrize(("transport", "by"), WAYS)
def test_a_server_that_answers_first_and_then_leaves_passes(suite, transport, by):
    assert passed(suite.run(draining(by), servers=lodger(transport, "drains")))


@needs_linux
@pytest.mark.parametrize(("transport", "by"), WAYS)
def test_a_server_that_drops_the_call_fails_that_test_alone(suite, transport, by):
    report = suite.run(draining(by), servers=lodger(transport, ring=30))

    assert verdicts(report) == ["fail", "pass"]
    assert [failure.rule for failure in report.results[0].failures] == [None]
    assert "got no answer" in report.results[0].message


@needs_linux
def test_ignoring_the_signal_is_no_way_to_pass(suite, monkeypatch):
    monkeypatch.setattr("mcproof.engine.exits.PATIENCE", 0.3)

    report = suite.run(draining("SIGTERM"), servers=lodger("stdio", "ignores-SIGTERM"))

    assert verdicts(report) == ["fail", "pass"] and "still running" in report.results[0].message


def test_a_call_that_was_never_in_flight_is_inconclusive(suite):
    report = suite.run(draining("{by: stdin, after: 30s}"), servers=lodger("stdio", ring=0))

    assert verdicts(report) == ["inconclusive", "pass"]


@needs_linux
@pytest.mark.parametrize("ignored", [None, "SIGTERM", "SIGINT"])
def test_check_signals_an_http_server_that_a_suite_started(suite, monkeypatch, ignored):
    monkeypatch.setattr("mcproof.features.check.run.PROBES", (catalog.listings, exits.own_process, exits.signals))
    monkeypatch.setattr("mcproof.engine.exits.PATIENCE", 1.5 if ignored else 30)
    path = suite.write("", servers=lodger("http", f"ignores-{ignored}"))

    report = check(api.suite_server(path, "lodger"))

    found = results(report, "pass", "warn", "inconclusive", id="server.exits-on-signal")
    assert [(result.verdict, result.cause) for result in found] == [("warn", ignored) if ignored else ("pass", "")]
    assert results(report, "fail", "error") == []
