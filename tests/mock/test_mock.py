"""The mock, as `check`, the official clients and a suite see it."""

import json
import math
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from mcproof.api import Policy, Server
from mcproof.features.mock.server import MockFault
from mcproof.model.protocol import REVISIONS

from support.mocks import http_mock, mock_answer
from support.plain import MCPROOF, check, cli, complaints
from support.real import NODE, NODE_SERVERS, PYTHON, PYTHON_SDK1, needs_node, needs_sdk1, node_package

BIRDS = Path(__file__).with_name("birds.yml")
PYTHON_CLIENT = str(Path(__file__).with_name("python_client.py"))
both_transports = pytest.mark.parametrize("transport", ["stdio", "http"])


@contextmanager
def serving(transport: str, file: Path, *options: str, **settings):
    if transport == "stdio":
        yield Server(command=(*MCPROOF, "mock", "--tools-from", str(file), *options), **settings)
    else:
        with http_mock(file, *options) as url:
            yield Server(url=url, **settings)


def call(id: int, **arguments) -> dict:
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "find", "arguments": arguments}}


def answer(message: dict, revision: str = "2025-11-25") -> dict:
    return mock_answer(BIRDS, message, revision)


@both_transports
@pytest.mark.parametrize(
    "revision", [REVISIONS[0], *(pytest.param(r, marks=pytest.mark.corpus) for r in REVISIONS[1:]), "all"]
)
def test_check_finds_nothing_wrong_in_any_revision(transport, revision):
    with serving(transport, BIRDS, *(() if revision == "all" else ("--protocol", revision))) as server:
        report = check(server)

    assert complaints(report) == []
    assert {summary.revision for summary in report.servers} == set(REVISIONS[-2:] if revision == "all" else [revision])
    assert {summary.tools_called for summary in report.servers} == {2}


@pytest.mark.parametrize(
    ("command", "transport"),
    [
        pytest.param((PYTHON, "-m", "mcp_server_time"), "http", id="time"),
        pytest.param(
            (NODE, node_package("server-memory")), "stdio", id="memory", marks=[needs_node, pytest.mark.corpus]
        ),
    ],
)
def test_check_finds_nothing_wrong_in_a_mock_of_a_saved_listing(command, transport, tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(cli("list", "--json", "--", *command).stdout)
    listing = json.loads(saved.read_text())

    with serving(transport, saved, policy=Policy(allow_writes=True)) as server:
        report = check(server)

    assert complaints(report) == []
    assert (report.servers[0].name, report.servers[0].tools_called) == (
        listing["server"]["name"],
        len(listing["tools"]),
    )


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("success", {"type": "boolean"}, True),
        ("isError", {"type": "boolean"}, False),
        ("status", {"enum": ["error", "done"]}, "done"),
        ("error", {"type": ["string", "null"]}, None),
        ("ok", {"const": False}, False),
    ],
)
def test_generated_output_states_no_failure_unless_the_schema_allows_nothing_else(name, schema, expected, tmp_path):
    properties = {name: schema, "message": {"type": "string"}}
    output = {"type": "object", "properties": properties, "required": list(properties)}
    (tmp_path / "t.json").write_text(json.dumps([{"name": "a", "outputSchema": output}]))

    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "a", "arguments": {}}}
    assert mock_answer(tmp_path / "t.json", request)["result"]["structuredContent"][name] == expected


@pytest.mark.parametrize("shape", ["TOOLS", '{"tools": TOOLS}', '{"jsonrpc": "2.0", "result": {"tools": TOOLS}}'])
def test_a_saved_tool_is_served_as_it_was_saved(shape, tmp_path):
    tool = {"name": "a", "description": "${HOME} 😀", "inputSchema": {"type": "object"}, "icons": []}
    (tmp_path / "t.json").write_text(shape.replace("TOOLS", json.dumps([tool], indent="\t")))

    listing = mock_answer(tmp_path / "t.json", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert listing["result"]["tools"] == [tool]


@both_transports
@pytest.mark.parametrize(
    "client",
    [
        pytest.param((PYTHON, PYTHON_CLIENT), id="python-2"),
        pytest.param((PYTHON_SDK1, PYTHON_CLIENT), id="python-1", marks=needs_sdk1),
        pytest.param((NODE, str(NODE_SERVERS / "typescript_client.mjs")), id="typescript", marks=needs_node),
    ],
)
def test_the_official_clients_can_use_it(client, transport):
    with serving(transport, BIRDS) as server:
        seen = subprocess.check_output([*client, *(server.command or [server.url])])

    assert json.loads(seen) == [["find", "count"], "Found owl", {"birds": 2}, "owl and wren", "Describe owl"]


def test_the_arguments_pick_the_response():
    assert answer(call(1, word="dodo", limit=1))["result"]["isError"] is True
    assert answer(call(1, word="busy"))["error"] == {"code": 1001, "message": "busy, so try later"}
    assert answer(call(1, word="typed", limit=3))["result"] == {
        "structuredContent": {"limit": 3},
        "content": [{"type": "text", "text": '{"limit": 3}'}],
    }


def test_bad_arguments_are_refused_in_the_way_of_the_revision():
    result = answer(call(1, word=5))["result"]

    assert result["isError"] is True
    assert "word" in result["content"][0]["text"]
    assert answer(call(1), "2025-06-18")["error"]["code"] == -32602


def test_a_request_with_a_null_id_is_not_taken_for_a_notification():
    assert answer({**call(1, word="owl"), "id": None})["error"]["code"] == -32600


@pytest.mark.parametrize(
    ("fault", "answered"),
    [("none", [1, 2, 3]), ("hang", [2]), ("wedged", []), ("slow:300", [1, 2, 3]), ("recover-after:1", [2, 3])],
)
def test_a_fault_holds_back_the_replies_that_it_says_and_the_log_has_every_call(fault, answered, tmp_path):
    hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
    messages = [hello, call(1, word="a"), {"jsonrpc": "2.0", "id": 2, "method": "ping"}, call(3, word="b")]
    command = [*MCPROOF, "mock", "--tools-from", BIRDS, "--fault", fault, "--log", tmp_path / "log"]

    output = subprocess.check_output(command, input="\n".join(map(json.dumps, messages)), text=True)

    assert sorted(json.loads(line)["id"] for line in output.splitlines()) == [0, *answered]
    logged = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert logged == [{"method": message["method"], "params": message.get("params", {})} for message in messages]


def test_a_slow_mock_delays_only_tool_calls():
    assert [MockFault("slow:300").delay(method) for method in ("tools/call", "ping")] == [0.3, 0]
    assert MockFault("hang").delay("tools/call") == math.inf


def test_a_call_that_hangs_over_http_does_not_hold_up_the_next():
    with http_mock(BIRDS, "--fault", "recover-after:1") as url:
        first, second = (cli("call", "--timeout", seconds, "count", url) for seconds in (1, 30))

    assert (first.returncode, second.returncode) == (1, 0)


def test_a_bad_file_or_fault_exits_2(tmp_path):
    (tmp_path / "m.yml").write_text("mock_server:\n  tools:\n    - {name: a, respnse: {}}\n    - {name: a}\n")

    run = cli("mock", "--tools-from", tmp_path / "m.yml")

    assert run.returncode == cli("mock", "--tools-from", BIRDS, "--fault", "slow").returncode == 2
    assert "m.yml:3:17: unknown key `respnse` in a mock tool. Did you mean `response`?" in run.stderr
    assert "m.yml:4:14: another one has the name `a`" in run.stderr


def test_a_suite_written_for_mcptest_runs_our_mock(tmp_path):
    (tmp_path / "birds.yml").write_text(BIRDS.read_text())
    (tmp_path / "mcptest.yml").write_text("""
servers:
  birds: {command: [mcptest, mock, --tools-from, ./birds.yml]}
tools:
  - name: finds
    server: birds
    tool: find
    args: {word: owl}
    expect: [{target: "result.content[0].text", matcher: {exact: Found owl}}]
""")

    run = cli("run", "--config", tmp_path / "mcptest.yml")

    assert (run.returncode, run.stdout) == (0, "  [PASS] finds\nSummary: 1 passed, 0 failed, 0 skipped\n")
