"""A suite's servers, and the commands around them."""

import json
from pathlib import Path

import pytest

from mcproof import api

from support.plain import HANDSHAKE, MODERN, check, cli
from support.suites import HTTP, STDIO, eventually, is_running, needs_linux, passed, verdicts
from support.suites import suite as suite

ONE_TEST = "tools: [{name: a, tool: mirror}]"
transports = pytest.mark.parametrize("servers", [STDIO, HTTP], ids=["stdio", "http"])


def over_http(settings, env=""):
    url = "url: 'http://127.0.0.1:${port}/mcp'"
    return f"servers: {{p: {{command: '${{puppet}}', {url}, env: {{PORT: '${{port}}', {env}}}, {settings}}}}}"


def test_each_server_has_its_own_settings_and_starts_only_if_it_is_needed(suite):
    (suite.folder / "inner").mkdir()
    report = suite.run("""
        servers:
          one: {command: "${puppet}", env: {MODE: first}}
          two: {command: "${puppet}", cwd: inner}
          idle: {command: [no-such-program]}
        tools:
          - {name: a, server: one, tool: env, args: {name: MODE}, expect: {target: text, matcher: {exact: first}}}
          - {name: b, server: two, tool: where, expect: {target: json.cwd, matcher: {regex: inner$}}}
          - {name: c, server: one, tool: mirror}
    """)
    assert passed(report)
    assert ([server.name for server in report.servers], suite.starts) == (["one", "two"], 2)


@transports
def test_a_fresh_server_has_other_settings_and_leaves_the_shared_one_alone(suite, servers):
    text = """
        tools:
          - {name: a, tool: count}
          - {name: b, fresh: true, tool: count, expect: {target: json.count, matcher: {exact: 1}}}
          - {name: c, fresh: {env: {M: x}}, tool: env, args: {name: M}, expect: {target: text, matcher: {exact: x}}}
          - {name: d, tool: count, expect: {target: json.count, matcher: {exact: 2}}}
    """
    assert passed(suite.run(text, servers=servers))
    assert suite.starts == 3


def test_headers_and_a_token_reach_the_server(suite, monkeypatch):
    monkeypatch.setenv("THE_TOKEN", "abc")
    assert passed(suite.run(ONE_TEST, servers=over_http("args: [--token=abc], auth: {bearer_token_env: THE_TOKEN}")))
    assert suite.run(ONE_TEST, servers=over_http("args: [--token=abc], headers: {Authorization: x}")).exit_status() == 3


@needs_linux
@transports
@pytest.mark.parametrize("revision", [HANDSHAKE, MODERN])
def test_a_crash_or_a_hang_fails_its_own_test_alone_and_no_process_is_left(suite, servers, revision):
    text = """
        tools:
          - {name: a, tool: crash}
          - {name: b, tool: mirror}
          - {name: c, tool: hang, timeout: 100ms}
          - {name: d, tool: mirror}
          - {name: e, tool: crash, expect: {target: outcome, matcher: {exact: refused}}}
    """
    report = suite.run(text, "has-children", servers=servers, revision=revision)
    assert verdicts(report) == ["fail", "pass", "fail", "pass", "fail"]
    assert [f.rule for result in report.results for f in result.failures] == [
        "server.survives",
        "server.responds",
        "server.survives",
    ]
    assert "the puppet falls" in report.results[0].stderr
    assert suite.left_nothing_running()


@needs_linux
def test_a_started_http_server_that_froze_is_replaced(suite):
    text = "tools: [{name: a, tool: freeze, timeout: 100ms}, {name: b, tool: mirror, timeout: 1m}]"
    report = suite.run(text, servers=over_http("timeout: 1s"))
    assert verdicts(report) == ["fail", "pass"]
    assert suite.left_nothing_running()


@transports
def test_a_crash_with_no_call_in_flight_still_fails_the_run(suite, servers):
    text = """
        scenarios:
          - name: a
            steps:
              - {tool: crash, args: {after: 0.05}}
              - {poll: 1s, expect: {target: stderr, matcher: {contains: never}}}
          - {name: b, steps: [{tool: mirror}]}
    """
    report = suite.run(text, servers=servers)
    assert report.results[1].verdict == "pass"
    assert any("server.survives" in f"{result.id} {result.message}" for result in report.results)


@needs_linux
def test_a_command_that_leaves_its_server_in_the_background_is_run_once(suite):
    command = json.dumps(["sh", "-c", '"$@" &', "sh"])
    servers = HTTP.replace("command: '${puppet}'", f"command: {command}, args: '${{puppet}}'")
    assert passed(suite.run("tools: [{name: a, tool: mirror}, {name: b, tool: mirror}]", servers=servers))
    assert suite.starts == 1
    assert suite.left_nothing_running()


def test_tests_do_not_go_to_another_server_that_already_has_the_port(suite):
    report = suite.run(ONE_TEST, servers=f"servers: {{p: {{command: '${{puppet}}', url: '{suite.plain.url()}'}}}}")
    assert (report.exit_status(), suite.plain.tools_called()) == (3, [])
    assert "already answers" in report.results[1].message


@pytest.mark.parametrize(
    "servers",
    ["servers: {p: {command: '${puppet}', env: {PUPPET_REFUSES: no key}}}", over_http("", "PUPPET_REFUSES: no key")],
    ids=["stdio", "http"],
)
def test_a_server_that_never_starts_exits_3_with_a_report(suite, servers):
    suite.write("tools: [{name: a, tool: mirror}, {name: b, tool: mirror}]", servers=servers)
    done = suite.cli("--json")
    results = json.loads(done.stdout)["results"]
    assert (done.returncode, [result["verdict"] for result in results]) == (3, ["error", "error", "fail"])
    assert (results[2]["id"], results[2]["stderr"]) == ("server.starts", "no key")


def test_tests_wait_until_the_health_url_shows_a_value_and_a_later_start(suite):
    expect = "[{target: json.commit, matcher: {exact: new}}, {target: json.started, matcher: {after: '${started_at}'}}]"
    assert passed(suite.run(ONE_TEST, servers=over_http(f"wait_for_ready: {{url: /health, expect: {expect}}}")))
    assert len(suite.plain.events("health")) == 3


def test_a_server_that_is_never_ready_is_not_tested(suite):
    ready = "{url: /health, timeout: 2s, expect: {target: json.started, matcher: {after: 2999-01-01}}}"
    report = suite.run(ONE_TEST, servers=over_http(f"wait_for_ready: {ready}"))
    assert (report.exit_status(), suite.plain.tools_called()) == (3, [])
    assert "was not ready in 2 s" in report.results[1].message


@transports
def test_a_refusal_to_start_needs_the_right_status_and_message(suite, servers):
    text = """
        startup:
          - {name: a, with: &bad {env: {PUPPET_REFUSES: no key}}, refuses: {exit_code: 2, message: no key}}
          - {name: expected status 1, with: *bad, refuses: {exit_code: 1}}
          - {name: is not in what, with: *bad, refuses: {message: no lock}}
          - {name: does not match, with: *bad, refuses: {expect: {target: stderr, matcher: {regex: ^key}}}}
          - {name: should have refused, refuses: {}}
          - {name: no such program, with: {command: [no-such-program]}, refuses: {}}
    """
    report = suite.run(text, servers=servers)
    assert verdicts(report) == ["pass", "fail", "fail", "fail", "fail", "error"]
    assert [result.message for result in report.results[1:] if result.name not in result.message] == []


@needs_linux
def test_set_up_sets_variables_and_what_it_started_lasts_until_after_teardown(suite):
    report = suite.run("""
        setup:
          - {run: [echo, '{"n": 7}'], capture: {n: json.n}}
          - {run: "sleep 120 >/dev/null 2>&1 & echo $!", capture: {pid: stdout}}
        teardown:
          - run: kill -0 ${pid} && echo ${pid} ${scratch} > down
        tools:
          - {name: a, tool: mirror, args: {n: "${n}"}, expect: {target: json.n, matcher: {exact: 7}}}
    """)
    assert passed(report)
    pid, scratch = (suite.folder / "down").read_text().split()
    assert eventually(lambda: not is_running(int(pid)))
    assert not Path(scratch).exists()


@needs_linux
@pytest.mark.parametrize(
    ("command", "reason"),
    [("run: 'exit 4'", "status 4"), ("run: sleep 120, timeout: 50ms", "did not end"), ("run: echo", "cannot capture")],
)
def test_a_failed_set_up_runs_no_test_and_is_still_torn_down(suite, command, reason):
    report = suite.run(f"""
        setup: [{{{command}, capture: {{id: json.id}}}}]
        teardown: [{{run: "echo ${{id}}"}}, {{run: touch down}}]
        {ONE_TEST}
    """)
    assert (verdicts(report), suite.starts) == (["error suite.setup", "error"], 0)
    assert reason in report.results[0].message
    assert (suite.folder / "down").exists()


@needs_linux
def test_a_failed_teardown_fails_the_run_and_the_rest_of_it_goes_on(suite):
    report = suite.run(f"teardown: [{{run: exit 1}}, {{run: touch down}}]\n{ONE_TEST}")
    assert (verdicts(report), report.exit_status()) == (["pass", "error suite.teardown"], 1)
    assert (suite.folder / "down").exists()


@needs_linux
def test_a_failed_teardown_of_a_borrowed_server_is_told_without_its_secrets(suite, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cr3t-value")
    suite.write(f"teardown: [{{run: 'false ${{API_TOKEN}}'}}]\n{ONE_TEST}")
    done = cli("list", "--server", "puppet")
    assert (done.returncode, "s3cr3t" in done.stderr) == (0, False)
    assert "teardown failed: mcproof.yml:1:" in done.stderr
    with pytest.warns(UserWarning, match="teardown failed"):
        check(api.suite_server(suite.path), selection=api.Selection(only=("server.starts",)))


@needs_linux
def test_check_borrows_a_server_with_all_that_the_suite_sets_up(suite):
    text = f"setup: [{{run: echo abc, capture: {{t: stdout}}}}]\nteardown: [{{run: touch down}}]\n{ONE_TEST}"
    suite.write(text, servers=over_http("args: [--token=abc], headers: {Authorization: 'Bearer ${t}'}"))
    done = cli("check", "--server", "p", "--json", "--only", "server.starts")
    assert (done.returncode, json.loads(done.stdout)["servers"][0]["revision"]) == (0, HANDSHAKE)
    assert (suite.folder / "down").exists()
    assert suite.left_nothing_running()


def test_a_variable_that_no_process_can_have_is_named(suite):
    report = suite.run("""
        servers: {puppet: {command: '${puppet}', env: {CITY: "a\\0b"}}}
        tools: [{name: a, tool: mirror}]
    """)
    assert any("the variable 'CITY' has a NUL character" in result.message for result in report.results)
