"""`mock --replay`, as any client sees it."""

import asyncio
import json

import aiohttp
import pytest

from mcproof import api

from support.mocks import http_mock
from support.recordings import GREETING, INFO, call, invoke, write
from support.suites import passed
from support.suites import suite as suite

META = "io.modelcontextprotocol/"
LISTING = {"method": "tools/list", "result": {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}}
CHANGED = {"method": "notifications/resources/updated", "params": {"uri": "a:b"}}
ASKED = {"method": "elicitation/create", "params": {"message": "Sure?"}, "answer": {"result": {"action": "accept"}}}
PROGRESS = {"method": "notifications/progress", "params": {"progress": 1}}


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool(id, name, **more):
    return request(id, "tools/call", name=name, **more)


def talk(tape, *messages):
    text = "".join(f"{message if isinstance(message, str) else json.dumps(message)}\n" for message in messages)
    result = invoke("mock", "--replay", tape, input=text)
    return [json.loads(line) for line in result.stdout.splitlines()], result


def texts(replies):
    return [reply["result"]["content"][0]["text"] for reply in replies]


def test_repeats_are_played_in_turn_under_the_clients_own_ids(tmp_path):
    unsigned = {"method": "tools/call", "params": {"name": "count"}, "ended": "no answer", "http": {"status": 401}}
    tape = write(tmp_path / "r.jsonl", GREETING, unsigned, call("count", "1"), call("count", "2"))
    replies, _ = talk(tape, tool("a", "count"), tool(7, "count", _meta={"x": 1}), tool(8, "count", arguments={}))

    assert texts(replies) == ["1", "2", "2"] and [reply["id"] for reply in replies] == ["a", 7, 8]


def test_a_call_that_was_never_recorded_is_refused_with_the_nearest(tmp_path):
    tape = write(tmp_path / "r.jsonl", call("find", "Here.", city="Oslo"), call("other", "No.", city="Bergen"))
    replies, result = talk(tape, tool(1, "find", arguments={"city": "Bergen"}), request(2, "ping"), "{", "[]")

    assert 'nearest that was: tools/call {"name": "find"' in replies[0]["error"]["message"]
    assert "never recorded" in result.stderr
    assert [reply.get("error", {}).get("code") for reply in replies] == [-32602, None, -32700, -32600]


@pytest.mark.parametrize(("action", "key"), [("accept", "result"), ("decline", "error")])
def test_a_question_is_asked_again_and_the_reply_waits_for_its_answer(tmp_path, action, key):
    tape = write(tmp_path / "r.jsonl", GREETING, {**call("drop", "Gone."), "before": [PROGRESS, ASKED]})
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"action": action}}
    replies, _ = talk(tape, tool(9, "drop", _meta={"progressToken": "t"}), request(10, "ping"), answer)

    assert replies[0]["params"] == {"progressToken": "t", "progress": 1}
    assert [reply["id"] for reply in replies[1:]] == [1, 10, 9] and key in replies[3]
    # It cannot be asked in 2026-07-28, so a client is sent back to the handshake.
    assert talk(tape, request(1, "server/discover"))[0][0]["error"]["code"] == -32601


def test_an_older_client_is_answered_in_its_own_revision(tmp_path):
    discovery = {"capabilities": {"tools": {}}, "_meta": {f"{META}serverInfo": INFO}}
    modern = {"method": "server/discover", "transport": "stdio", "revision": "2026-07-28", "result": discovery}
    for lines in ([GREETING], [modern], [call("count", "1")]):
        (reply,), _ = talk(write(tmp_path / "r.jsonl", *lines), request(1, "initialize", protocolVersion="2025-03-26"))
        assert reply["result"]["protocolVersion"] == "2025-03-26" and reply["result"]["capabilities"] == {"tools": {}}
        assert "name" in reply["result"]["serverInfo"]


def test_a_subscription_hears_of_the_change_when_the_call_is_made(tmp_path):
    notice = {**CHANGED, "params": {"uri": "a:b", "_meta": {f"{META}subscriptionId": None}}}
    tape = write(tmp_path / "r.jsonl", call("touch", "Done."), {"message": notice})
    replies, _ = talk(tape, tool(1, "touch"), request("s", "subscriptions/listen", notifications={}), tool(2, "touch"))

    notices = [reply["params"]["_meta"][f"{META}subscriptionId"] for reply in replies if "method" in reply]
    assert notices == ["s", "s"] and replies[0]["id"] == 1


def test_the_mock_ends_where_the_server_did(tmp_path):
    crash = {"method": "tools/call", "params": {"name": "crash"}, "ended": "closed", "closed": "exited with status 1"}
    refused = {"method": "tools/call", "params": {"name": "busy"}, "ended": "no answer", "http": {"status": 503}}
    replies, result = talk(
        write(tmp_path / "r.jsonl", crash, refused), tool(1, "busy"), tool(2, "crash"), tool(3, "busy")
    )

    assert [reply["error"]["message"] for reply in replies] == ["The call got HTTP 503"] and result.exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((), "Give one of"),
        (("--replay", "r.jsonl", "--fault", "hang"), "served as it is"),
        (("--replay", "r.jsonl"), "has the servers notes and other. Choose one"),
        (("--replay", "r.jsonl", "--server", "note"), "Did you mean `notes`?"),
        (("--tools-from", "r.jsonl", "--server", "notes"), "--server is for --replay"),
    ],
)
def test_bad_usage_is_named(suite, arguments, problem):
    write(suite.folder / "r.jsonl", GREETING, {**GREETING, "server": "other"})
    result = invoke("mock", *arguments)
    assert result.exit_code == 2 and problem in result.output


def served(tape, use):
    with http_mock(tape, source="--replay") as url:
        return asyncio.run(use(url))


@pytest.mark.parametrize("revision", ["2025-06-18", "2026-07-28"])
def test_over_http_each_client_hears_it_from_the_start_and_the_rules_find_nothing(suite, revision):
    refused = {"method": "tools/call", "params": {"name": "busy"}, "ended": "no answer", "http": {"status": 403}}
    after = {"after": [CHANGED]} if revision < "2026" else {}
    first = {**call("count", "1"), "before": [PROGRESS], **after}
    tape = write(suite.folder / "r.jsonl", GREETING, LISTING, first, call("count", "2"), refused)

    async def use(url):
        text = """
            waive: [subscriptions.updated-only-subscribed]
            tools:
              - name: first
                tool: count
                expect:
                  - {target: text, matcher: {exact: "1"}}
                  - {target: notifications, matcher: {length: %d}}
              - {name: refused, tool: busy, unlisted: true, expect: {target: http.status, matcher: {exact: 403}}}
        """ % (1 + len(after))  # noqa: UP031
        suite.write(text, servers=f"servers: {{a: {{url: '{url}', protocol: {revision}}}}}")
        return [await api.run(api.load_suites([suite.path]), api.RunOptions()) for _ in range(2)]

    assert all(map(passed, served(tape, use)))


def test_over_http_what_is_no_client_of_ours_is_turned_away(tmp_path):
    async def use(url):
        statuses = []
        async with aiohttp.ClientSession() as http:
            for method, settings in (
                ("POST", {"json": request(1, "ping"), "headers": {"Origin": "https://evil.invalid"}}),
                ("POST", {"json": request(1, "ping"), "headers": {"Mcp-Session-Id": "unknown"}}),
                ("POST", {"data": "{}"}),
                ("POST", {"data": "{", "headers": {"Content-Type": "application/json"}}),
                ("GET", {}),
            ):
                async with http.request(method, url, **settings) as response:
                    statuses.append(response.status)
        return statuses

    assert served(write(tmp_path / "r.jsonl", GREETING), use) == [403, 404, 415, 400, 405]
