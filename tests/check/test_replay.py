"""A finding is replayed on a fresh process before it is reported."""

import json
import socket

import pytest

from mcproof import api
from mcproof.client.connection import CLIENT_INFO
from mcproof.display.evidence import request_lines
from mcproof.engine.evidence import repro_of
from mcproof.model.exchange import Exchange, Intent
from mcproof.probes.concurrency import cancellation_in_flight, pointless_cancellations
from mcproof.probes.plan import PROBES
from mcproof.probes.requests import large_message

from support.notebook import run_saved
from support.plain import check, cli, results
from support.plain import plain as plain
from support.tiny import logged, tiny_server
from support.wrappers import require_a_sandbox

HEAD = """
log("start")
CALLS = []

def broken():
    return text("KeyError: 'size'", True)

def on_message(function):
    def loads(line, parse=json.loads):
        function(message := parse(line))
        return message
    json.loads = loads
"""
POOL = """
@tool()
def greet():
    return text("hello")

@tool(name="string")
def hold(name):
    CALLS.append(name)
    return text("held")

@tool(key="string")
def size(key):
    return broken() if len(CALLS) >= {} else text("3")
"""
ONLY_ONCE = """
@tool()
def get():
    if os.path.exists(__file__ + ".seen"):
        return text("fine")
    open(__file__ + ".seen", "w").close()
    return {}
"""


def server_with(folder, tools, **settings):
    return api.Server(command=tuple(tiny_server(folder, HEAD + tools)), cwd=folder, **settings)


def fuzz(server, cases=6):
    return check(server, fuzz_only=True, cases=cases)


def called(result):
    return [step["params"].get("name", step["method"]) for step in result.repro]


def replay(reproduced, tries, skipped=""):
    return {"reproduced": reproduced, "tries": tries, "skipped": skipped}


def test_a_correct_server_is_started_once(tmp_path):
    report = fuzz(server_with(tmp_path, POOL.format(1000)))

    assert not results(report, "fail", "warn", "inconclusive")
    assert logged(tmp_path) == ["start"]


def test_many_tools_with_one_fault_share_one_restart(tmp_path):
    tools = "".join(f"\n@tool()\ndef get_{name}():\n    return broken()\n" for name in "abcde")

    found = results(fuzz(server_with(tmp_path, tools)), "fail")

    assert len(found) == 5 and all(each.replay["reproduced"] == each.replay["tries"] > 0 for each in found)
    assert logged(tmp_path) == ["start"] * 2


@pytest.mark.parametrize(("needed", "verdict"), [(1, "fail"), (2, "fail"), (5, "warn")])
def test_a_fault_that_earlier_calls_cause_is_shown_with_the_fewest_of_them(tmp_path, needed, verdict):
    server = server_with(tmp_path, POOL.format(needed))

    report = fuzz(server, cases=12)

    [found] = results(report, "fail", "warn")
    assert found.verdict == verdict
    assert called(found) == ["hold"] * needed + ["size"]
    assert f"only after {needed} call" in found.message and "`hold`" in found.message
    assert not found.on_plain_call
    assert run_saved(report, server, tmp_path / "saved.yml") == ["fail"]


def test_a_fault_that_never_recurs_is_inconclusive(tmp_path):
    report = fuzz(server_with(tmp_path, ONLY_ONCE.format("broken()")))

    [found] = results(report, "fail", "warn", "inconclusive")
    assert (found.verdict, found.replay) == ("inconclusive", replay(0, 13))
    assert "not when the calls were made again" in found.message


def test_a_death_that_never_recurs_is_a_warning(tmp_path):
    report = fuzz(server_with(tmp_path, ONLY_ONCE.format("os._exit(3)")))

    [found] = results(report, "fail", "warn", "inconclusive")
    assert (found.id, found.verdict, found.replay["reproduced"]) == ("server.survives", "warn", 0)


@pytest.mark.parametrize(("phase", "hits"), [(0, 3), (1, 4)])
def test_a_fault_of_one_call_in_three_fails_and_says_how_often(tmp_path, phase, hits):
    tools = f"""
@tool(key="string")
def get(key):
    CALLS.append(key)
    return broken() if len(CALLS) % 3 == {phase} else text("fine")
"""
    [found] = results(fuzz(server_with(tmp_path, tools), cases=12), "fail")

    assert found.replay == replay(hits, 10) and f"in {hits} of 10 tries" in found.message
    assert called(found) == ["get"]


def test_a_fault_of_one_process_in_three_fails_and_says_how_often(tmp_path):
    tools = """
@tool()
def get():
    return broken() if open("log").read().count("start") % 3 == 1 else text("fine")
"""
    [found] = results(fuzz(server_with(tmp_path, tools)), "fail")

    assert found.replay == replay(3, 10)


def test_the_earlier_calls_that_explain_one_finding_are_tried_for_the_others(tmp_path):
    others = "".join(f"\n@tool(key='string')\ndef size_{name}(key):\n    return size(key)\n" for name in "abcdef")

    found = results(fuzz(server_with(tmp_path, POOL.format(5) + others), cases=12), "warn")

    assert len(found) == 7 and all(called(each) == ["hold"] * 5 + [each.subject] for each in found)
    assert len(logged(tmp_path)) <= 6


def test_a_fault_that_takes_two_other_tools_is_shown_with_one_call_of_each(tmp_path):
    tools = "".join(
        f"\n@tool(key='string')\ndef {name}(key):\n    CALLS.append({name!r})\n    return text('done')\n"
        for name in ("first", "second", "third")
    )
    tools += """
@tool(key="string")
def size(key):
    return broken() if {"first", "third"} <= set(CALLS) else text("3")
"""
    [found] = results(fuzz(server_with(tmp_path, tools)), "fail")

    assert called(found) == ["first", "third", "size"]


def test_a_fault_of_each_process_s_first_call_is_not_called_intermittent(tmp_path):
    tools = """
@tool()
def get():
    CALLS.append(1)
    return broken() if len(CALLS) == 1 else text("fine")
"""
    [found] = results(fuzz(server_with(tmp_path, tools)), "fail")

    assert found.replay == replay(2, 2) and "tries" not in found.message


def test_a_late_death_is_blamed_on_the_call_that_caused_it(tmp_path):
    tools = """
@tool()
def arm():
    CALLS.append(threading.Timer(0.3, os._exit, [9]))
    CALLS[-1].start()
    return text("armed")

@tool()
def wait():
    time.sleep(2 if CALLS else 0)
    return text("waited")
"""
    found = results(fuzz(server_with(tmp_path, tools)), "fail", "warn", "inconclusive")

    assert [(each.verdict, each.subject, called(each)) for each in found] == [("fail", "arm", ["arm"])]


def test_a_death_is_shown_with_the_cancellation_that_prepared_it(tmp_path, monkeypatch):
    monkeypatch.setattr("mcproof.features.check.run.PROBES", (PROBES[0], pointless_cancellations, large_message))
    tools = """
@on_message
def remember(message):
    if isinstance(message, dict) and message.get("method") == "notifications/cancelled":
        CALLS.append(message["params"].get("requestId") == "mcproof-unknown")
    if any(CALLS) and len(json.dumps(message)) > 10**6:
        os._exit(4)
"""
    [found] = results(check(server_with(tmp_path, tools), cases=1), "fail")

    assert called(found) == ["notifications/cancelled", "tools/list"]
    assert found.repro[0]["notification"]


def test_a_death_in_one_cancellation_of_three_fails_and_says_how_often(tmp_path, monkeypatch):
    monkeypatch.setattr("mcproof.features.check.run.PROBES", (PROBES[0], cancellation_in_flight))
    tools = """
@on_message
def count(message):
    CALLS.extend([1] * (message.get("method") == "notifications/cancelled"))
    if len(CALLS) == 3:
        os._exit(4)
"""
    [found] = results(check(server_with(tmp_path, tools)), "fail")

    assert called(found) == ["tools/list", "notifications/cancelled"]
    assert found.repro[1]["params"] == {"requestId": found.repro[0]["id"]}
    assert found.replay == replay(3, 10)


def test_a_tool_that_may_reach_the_outside_world_gets_no_more_calls_for_a_replay(tmp_path):
    tools = (
        ONLY_ONCE.format("broken()")
        + """
del TOOLS["get"][0]["annotations"]["openWorldHint"]
on_message(lambda message: message.get("method") == "tools/call" and log("call"))
"""
    )
    [found] = results(fuzz(server_with(tmp_path, tools)), "fail", "warn", "inconclusive")

    assert logged(tmp_path).count("call") <= 5
    assert found.verdict == "warn" and "5 calls" in found.replay["skipped"]


def test_in_a_sandbox_a_repro_loses_the_steps_that_it_does_not_need(tmp_path):
    require_a_sandbox()
    tools = """
NOTES = {}

@tool(False, title="string")
def create_note(title):
    NOTES[key := os.urandom(8).hex()] = title
    return text({"id": key, "title": title})

@tool(id="string", format="string")
def get_note(id, format):
    if not format:
        return broken()
    return text({"id": id, "title": NOTES[id]}) if id in NOTES else text("No such note", True)

@tool(False, id="string", title="string")
def update_note(id, title):
    return text("No such note", True) if id not in NOTES else text({"id": id}) if title else broken()
"""
    found = results(fuzz(server_with(tmp_path, tools, sandbox=True), cases=60), "fail")

    assert {each.subject: called(each) for each in found} == {
        "get_note": ["get_note"],
        "update_note": ["create_note", "update_note"],
    }
    assert all(each.replay["reproduced"] for each in found)


def test_a_server_that_we_did_not_start_keeps_its_findings_and_says_that_they_were_not_replayed(plain):
    report = plain.check("echo-hangs", transport="http", tool_timeouts={"echo": 0.3})

    [found] = results(report, "fail")
    assert found.replay["tries"] == 0 and "did not start" in found.replay["skipped"]
    assert "restart" not in found.message


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_repro_shows_a_changed_version_in_meta_and_in_the_header(plain, transport):
    report = plain.check("serves-any-version", transport=transport, revisions="2026-07-28")

    [[step]] = [each.repro for each in results(report, "fail", "warn", id="version.unsupported-error")]
    assert step["params"] == {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    changed = {"method": "POST", "headers": {"MCP-Protocol-Version": "2099-01-01"}}
    assert step.get("http") == (changed if transport == "http" else None)


def test_a_repro_names_the_members_that_were_left_out_of_meta():
    meta = {"io.modelcontextprotocol/clientInfo": CLIENT_INFO}
    request = {"jsonrpc": "2.0", "id": 200, "method": "tools/list", "params": {"_meta": meta}}
    repro = repro_of(Exchange(request, Intent(), revision="2026-07-28"))

    result = api.Result(id="x", name="x", verdict="fail", server="s", repro=repro)
    assert request_lines(result, 200, None) == ["tools/list  (with no protocolVersion, clientCapabilities in _meta)"]


OVER_HTTP = """
from http.server import BaseHTTPRequestHandler, HTTPServer

@tool(key="string")
def get(key):
    return text("fine") if key else os._exit(3)

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {"jsonrpc": "2.0", "id": message.get("id"), **answer(message["method"], message.get("params", {}))}
        self.send_response(200 if "id" in message else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode() * ("id" in message))

class Input:
    buffer = property(lambda _: HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever())

sys.stdin = Input()
"""


@pytest.mark.parametrize("options", [["--allow-writes", "--max-calls", "1000"], ["--sandbox"]])
def test_the_command_behind_a_url_is_started_again_for_a_replay(tmp_path, options):
    """Both sets of options turn off the watch on the server's sockets, which could limit its calls."""
    if "--sandbox" in options:
        require_a_sandbox()
    server = {"command": [*tiny_server(tmp_path, OVER_HTTP), "${port}"], "url": "http://127.0.0.1:${port}/mcp"}
    (suite := tmp_path / "suite.yml").write_text(
        json.dumps({"servers": {"s": server}, "tools": [{"name": "a", "tool": "get"}]})
    )

    report = json.loads(cli("fuzz", "--servers-from", suite, "--cases", "20", "--json", *options).stdout)

    [found] = [result for result in report["results"] if result["verdict"] == "fail"]
    assert (found["id"], found["replay"]) == ("server.survives", replay(3, 3))


def test_an_exception_that_quotes_a_new_name_each_time_is_reproduced(tmp_path):
    tools = """
@tool()
def get():
    name = "".join("ghijklmnopqrstuv"[byte % 16] for byte in os.urandom(8))
    return text(f"KeyError: no entry for tmp{name}", True)
"""
    found = results(fuzz(server_with(tmp_path, tools)), "fail", "warn", "inconclusive")

    assert found and all(each.verdict == "fail" and each.replay["reproduced"] for each in found)


def test_a_stray_line_on_stdout_fails_although_it_is_written_only_once(tmp_path):
    tools = ONLY_ONCE.format("print('Downloading the index', flush=True) or text('fine')")

    [found] = results(fuzz(server_with(tmp_path, tools)), "fail", "warn", "inconclusive")

    assert (found.id, found.verdict, found.replay["reproduced"]) == ("stdio.stdout-only-mcp", "fail", 0)


def test_a_resource_of_a_server_that_uses_the_network_is_replayed_only_five_times(tmp_path):
    tools = """
import socket
UPSTREAM = socket.create_connection(("127.0.0.1", {}))

@tool()
def get():
    return text("fine")

@on_message
def serve_a_resource(message):
    if not isinstance(message, dict) or "id" not in message:
        return
    if message.get("method") == "initialize":
        about = dict(name="tiny", version="1")
        result = dict(protocolVersion="2025-11-25", capabilities=dict(tools=dict(), resources=dict()), serverInfo=about)
    elif message.get("method") == "resources/list":
        result = dict(resources=[dict(uri="note://a", name="a")])
    elif message.get("method") == "resources/read" and "note://a" in str(message):
        result = dict(contents=[dict(uri="note://a", text="fine" if "read" in open("log").read() else 5)])
        log("read")
    else:
        return
    print(json.dumps(dict(jsonrpc="2.0", id=message.pop("id"), result=result)), flush=True)
"""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as upstream:
        server = server_with(tmp_path, tools.format(upstream.getsockname()[1]))
        # In our own process, the listener would count as mcproof's.
        report = json.loads(cli("check", "--no-sandbox", "--json", "--cwd", tmp_path, "--", *server.command).stdout)

    [found] = [each for each in report["results"] if each["id"] == "resources.contents-shape"]
    assert (found["verdict"], found["replay"]["tries"]) == ("warn", 5)
    assert "network connections" in found["replay"]["skipped"]


def test_a_leaked_secret_fails_although_it_is_leaked_only_once(tmp_path):
    tools = ONLY_ONCE.format("text('Could not sign in with ' + os.environ['API_KEY'], True)")

    report = fuzz(server_with(tmp_path, tools, env={"API_KEY": "corr3ct-horse-b4ttery"}))

    assert [(each.id, each.replay["reproduced"]) for each in results(report, "fail")] == [("server.no-leak", 0)]
