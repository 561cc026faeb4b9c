"""`mcproof proxy`, between our own client, or raw bytes, and the test servers."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest

from mcproof import api
from mcproof.features.proxy.relay import relay
from mcproof.features.proxy.traffic import ProxyTraffic
from mcproof.features.proxy.writer import RecordingWriter

from support.plain import HANDSHAKE, MCPROOF, MODERN, complaints
from support.plain import plain as plain
from support.recordings import invoke, read
from support.suites import passed
from support.suites import suite as suite

ECHO = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.stderr.write('my own log')"
GREETING = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def proxy(*arguments, **settings):
    return subprocess.run([*MCPROOF, "proxy", *map(str, arguments)], capture_output=True, check=False, **settings)


def test_bytes_pass_untouched_and_stdout_gets_nothing_else():
    data = b'{"jsonrpc" :"2.0",  "id":1.0,"method":"ping"}\r\n\xff\xfe\n\n' + b"x" * 300_000 + b"no end of line"
    done = proxy("--json", "--", sys.executable, "-S", "-c", ECHO, input=data)

    assert done.stdout == data
    assert done.stderr.startswith(b"my own log") and b"nothing was checked" in done.stderr


def test_a_server_that_cannot_start_exits_3():
    result = invoke("proxy", "--", "no-such-program")
    assert result.exit_code == 3 and result.stdout == "" and "no such program" in result.stderr


@pytest.mark.parametrize(
    "arguments", [("--http", "0", "--", "x"), ("--append", "--", "x"), ("--timeout", "1", "--", "x")]
)
def test_an_option_that_would_do_nothing_is_refused(arguments):
    assert invoke("proxy", *arguments).exit_code == 2


def test_a_session_is_checked_and_recorded_without_its_secrets(suite):
    suite.write("tools: []")
    command = json.loads(Path("commands.yml").read_text())["variables"]["puppet"]
    ours = [*MCPROOF, "proxy", "--record", "r.jsonl", "--append", "--name", "p", "--redact", "params.arguments.pin"]
    ours += ["--env", "API_KEY=sk-1234567890", "--reporter", "json=found.json", "--", *command]
    text = f"""
        servers: {{p: {{command: {json.dumps(ours)}, waive: ["*"]}}}}
        tools:
          - {{name: pin, tool: mirror, args: {{pin: my-pin}}}}
          - {{name: leak, tool: env, args: {{name: API_KEY}}}}
          - {{name: ask, tool: delete, args: {{id: 1, ask: true}}}}
          - {{name: crash, tool: crash, expect: {{target: outcome, matcher: {{exact: success}}}}}}
    """
    suite.run(text)
    found = json.loads(Path("found.json").read_text())["results"]
    recorded = Path("r.jsonl").read_text()

    assert {each["id"] for each in found if each["verdict"] == "fail"} == {"server.no-leak", "server.survives"}
    assert "sk-1234567890" not in recorded and "my-pin" not in recorded
    calls = [line for line in read(Path("r.jsonl")) if line.get("method") == "tools/call"]
    assert calls[2]["before"][0]["answer"] == {"result": {"action": "decline"}}
    assert calls[3]["closed"] == "exited with status 1"


def host_session(suite, *options, calls):
    command = json.loads(Path("commands.yml").read_text())["variables"]["puppet"]
    messages = [request(1, "initialize", **GREETING), {"jsonrpc": "2.0", "method": "notifications/initialized"}]
    messages += [request(2, "tools/list"), *[request(3, "tools/call", name="mirror", arguments={})] * calls]
    lines = "".join(json.dumps(message) + "\n" for message in messages)
    return proxy("--record", "r.jsonl", *options, "--", *command, input=lines.encode())


def test_a_session_with_no_call_does_not_replace_a_recording_of_calls(suite):
    suite.write("tools: []")
    host_session(suite, calls=1)
    before = Path("r.jsonl").read_text()

    assert b"r.jsonl was left as it is" in host_session(suite, calls=0).stderr
    assert Path("r.jsonl").read_text() == before
    host_session(suite, "--name", "second", calls=1)
    assert [line["proxy"] for line in read(Path("r.jsonl")) if "proxy" in line] == ["second"]
    assert "tools/list" in Path("r.jsonl").read_text()


def test_a_session_is_appended_to_a_recording_that_an_editor_has_saved(suite):
    suite.write("tools: []")
    host_session(suite, calls=1)
    Path("r.jsonl").write_text(Path("r.jsonl").read_text().strip(), encoding="utf-16")
    host_session(suite, "--append", calls=1)
    assert sum(line.get("method") == "tools/call" for line in read(Path("r.jsonl"))) == 2


def test_a_host_that_breaks_the_protocol_draws_no_failure(plain, tmp_path):
    said = [
        request(1, "tools/list"),
        request(2, "initialize", **GREETING),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        request(None, "ping"),
        {"id": 3, "method": "ping", "params": 5},
        request(4, "tools/list"),
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 4}},
    ]
    data = "\n".join([*map(json.dumps, said), "garbage", ""]).encode()
    (tape := tmp_path / "r.jsonl").write_text("")
    done = proxy("--record", tape, "--", *plain.command(revisions=HANDSHAKE), input=data, env=os.environ)

    assert done.returncode == 0, done.stderr.decode()
    assert b"garbage" not in tape.read_bytes()


@asynccontextmanager
async def through(url, tape, **settings):
    """Gives the proxy's URL and its Watch."""
    ready = asyncio.get_running_loop().create_future()
    journal = RecordingWriter(tape, append=False, privacy=api.Privacy(), on_trouble=pytest.fail)
    watch = ProxyTraffic(api.Privacy(), api.Selection(), journal, lambda _: None)
    task = asyncio.create_task(relay(api.Server(url=url, **settings), "p", watch, 0, ready.set_result))
    try:
        yield await ready, watch
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def run_through(suite, url, tape, **options):
    async with through(url, tape) as (own, watch):
        suite.write(
            """
            requests: [{name: listing, method: tools/list}]
            resources: [{name: read, resource: "notes://second"}]
            prompts: [{name: prompt, prompt: motto}]
            """,
            servers=f"servers: {{other: {{url: '{own}'}}}}",
        )
        report = await api.run(api.load_suites([suite.path]), api.RunOptions(**options))
    return report, watch.report()


@pytest.mark.parametrize(("transport", "revision"), [("http", HANDSHAKE), ("http", MODERN), ("sse", "2024-11-05")])
def test_over_http_a_correct_server_is_passed_on_and_its_recording_replays(suite, transport, revision):
    url, tape = suite.plain.url(transport=transport, revisions=revision), Path("r.jsonl")
    report, found = asyncio.run(run_through(suite, url, tape))

    assert passed(report) and complaints(found) == [] and found.summary["pass"] > 10
    assert [(server.transport, server.revision) for server in found.servers] == [(transport, revision)]
    assert passed(suite.again(replay=tape))


def test_over_http_credentials_are_masked_and_no_web_page_gets_through(plain, tmp_path):
    async def use(url):
        async with through(url, tmp_path / "r.jsonl") as (own, watch), aiohttp.ClientSession() as http:
            headers = {"Authorization": "Bearer tok-1234567890", "Accept": "application/json, text/event-stream"}
            statuses = []
            for message, more in (
                (request(1, "initialize", **GREETING), {}),
                (request(2, "resources/read", uri="notes://tok-1234567890"), {}),
                (request(3, "ping"), {"Origin": "https://evil.invalid"}),
            ):
                async with http.post(own, json=message, headers=headers | more) as response:
                    await response.read()
                    statuses.append(response.status)
        return statuses, watch.report()

    with ExitStack() as stack:
        plain._stack = stack
        url = plain.url(revisions=HANDSHAKE)
        statuses, _ = asyncio.run(use(url))
    assert statuses[0] == 200 and statuses[2] == 403 and len(plain.messages("ping")) == 0
    recorded = (tmp_path / "r.jsonl").read_text()
    assert "notes://${Authorization}" in recorded and "1234567890" not in recorded

    # The server has gone.
    statuses, report = asyncio.run(use(url))
    assert statuses[0] == 502 and report.exit_status() == 3
