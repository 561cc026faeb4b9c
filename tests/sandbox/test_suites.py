"""A suite's server in a sandbox, over stdio and behind a URL, for each command that takes one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.catalogs import mcproof
from support.plain import FOLDER, MCPROOF
from support.sandbox import check, report, server
from support.suites import HTTP
from support.suites import suite as suite
from support.tiny import logged

INSIDE = HTTP.replace("url:", "sandbox: true, url:")
WRAPPER = """
import urllib.request
log("started")

@tool(False)
def add_user():
    try:
        return text(urllib.request.urlopen(os.environ["API_URL"] + "/users", b"{}", 5).read().decode())
    except OSError as error:
        return text(f"The API failed: {error}", True)

@tool(False, name="string")
def add_note(name):
    return text("Added")

@tool()
def look():
    return text("Nothing new")
"""
STUBBED = """
stubs: {api: {routes: [{method: POST, path: /users, json: {name: Ada}}]}}
servers: {crm: {command: COMMAND, env: {API_URL: "${stubs.api.url}"}, sandbox: true}}
tools:
  - name: the stub answers
    tool: add_user
    expect:
      - {target: json.name, matcher: {exact: Ada}}
      - {target: stubs.api.requests, matcher: {length: 1}}
  - {name: any note may be added, tool: add_note, args: {name: a}, fuzz: {cases: 5}}
"""
FAULT = """\
  - name: the fault {fault} is passed on
    stubs: {{api: {{fault: {fault}}}}}
    tool: add_user
    expect:
      - {{target: result.isError, matcher: {{exact: true}}}}
      - {{target: text, matcher: {{regex: "{said}"}}}}
"""


@pytest.fixture
def stubbed():
    faults = [FAULT.format(fault=fault, said=said) for fault, said in ((429, 429), ("reset", "."), ("refused", "."))]
    Path("mcproof.yml").write_text(STUBBED.replace("COMMAND", json.dumps(server(WRAPPER)[1:])) + "".join(faults))
    yield
    assert logged(Path()) == []


def test_stubs_and_their_faults_are_reached_from_inside_and_replay_needs_no_sandbox(stubbed, monkeypatch):
    recorded = report("run", "--record", "run.jsonl")
    assert (recorded.complaints(), len(recorded.results("pass"))) == ([], 5)
    monkeypatch.setenv("PATH", "")
    replayed = report("run", "--replay", "run.jsonl")
    assert (replayed.complaints(), len(replayed.results("pass"))) == ([], 5)


@pytest.mark.parametrize("options", [[], ["--no-sandbox"], ["--stand-in"]])
def test_check_keeps_such_a_server_inside_and_answers_from_its_stubs(stubbed, options):
    outcome = check("--server", "crm", "--only", "upstream.error-reported", *options)
    assert outcome.server["called"] == {"add_user": True, "add_note": True, "look": True}
    assert [each["verdict"] for each in outcome.report["results"]] == ["pass"]


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["load", "--server", "crm", "--count", "5", "--call", "add_user"], "add_user"),
        (["verify", "--server", "crm", "--tool", "add_note"], "PASS"),
        (["coverage"], "2/3 covered"),
    ],
)
def test_other_commands_keep_it_inside(stubbed, command, shown):
    result = mcproof(*command)
    assert shown in result.stdout, result.output


def test_the_proxy_keeps_it_inside(stubbed):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}})
    done = subprocess.run([*MCPROOF, "proxy", "--server", "crm"], input=request + "\n", capture_output=True, text=True)
    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "tiny", done.stderr


def test_the_pytest_plugin_keeps_it_inside(stubbed):
    Path("pytest.ini").write_text("[pytest]\nmcproof_server = mcproof.yml\n")
    Path("test_crm.py").write_text(
        "def test_it(mcproof_client):\n    assert 'Ada' in mcproof_client.call('add_user').text"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert "6 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("how", ["plain", "option", "setting"])
def test_check_calls_the_withheld_tools_of_a_server_behind_a_url(suite, how):
    # A variable that only set-up can fill leaves the URL unknown at first.
    servers = (INSIDE if how == "setting" else HTTP).replace("env: {", "env: {DATA: '${scratch}', ")
    suite.write("tools: []", servers=servers)
    outcome = check("--server", "puppet", "--tools", "count,create,notes", *["--sandbox"] * (how == "option"))
    assert (outcome.complaints(), outcome.server["called"]) == ([], {"count": True, "create": True, "notes": True})
    assert outcome.server["tools_sandboxed"] == 3 and bool(suite.starts) == (how == "plain")


def test_a_server_behind_a_url_is_started_again_inside_after_a_crash(suite):
    result = suite.run(
        """
        tools:
          - {name: it counts, tool: count, expect: [{target: json.count, matcher: {exact: 1}}]}
          - {name: it crashes, tool: crash}
          - {name: it counts afresh, tool: count, expect: [{target: json.count, matcher: {exact: 1}}]}
        """,
        servers=INSIDE,
    )
    assert ([each.verdict for each in result.results], suite.starts) == (["pass", "fail", "pass"], 0)


@pytest.mark.parametrize("command", [["check"], ["fuzz", "--sandbox"]])
def test_a_crash_behind_a_url_does_not_keep_later_tools_from_being_called(suite, command):
    suite.write("tools: []", servers=HTTP)
    outcome = report(*command, "--cases", "2", "--server", "puppet", "--tools", "count,crash,nap")
    assert [*outcome.server["called"]] == ["count", "crash", "nap"]
    assert [(each["id"], each["subject"]) for each in outcome.results("fail", "error")] == [
        ("server.survives", "crash")
    ]


def test_a_server_behind_a_url_that_is_never_ready_inside_is_a_skip(suite, belongings, monkeypatch):
    monkeypatch.setattr("mcproof.features.check.sandboxed._START_SECONDS", 1)
    monkeypatch.setattr("mcproof.features.check.sandboxed._START_FACTOR", 0)
    Path("start.sh").write_text(f'kill -0 {belongings.process.pid} || sleep 100; exec "$@"')
    command = json.dumps(["sh", "start.sh", sys.executable, str(FOLDER.parent / "puppet.py")])
    suite.write("tools: []", servers=HTTP.replace("'${puppet}'", command + ", start_timeout: 600"))
    outcome = check("--server", "puppet", "--only", "upstream.*")
    assert outcome.complaints() == [] and "did not start in one: it was not ready in 1 s" in outcome.remarks


def test_a_url_that_is_not_on_loopback_cannot_be_in_a_sandbox(suite):
    (result,) = suite.run("tools: [{name: a, tool: count}]", servers=INSIDE.replace("127.0.0.1", "mcp.invalid")).results
    assert (result.verdict, suite.starts) == ("error", 0) and "is not on loopback" in result.message
