"""What a round of `monitor` makes of each test, and what the page says of that."""

import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support.monitoring import SUITE
from support.monitoring import monitor as monitor
from support.real import SERVERS, http_server
from support.suites import HTTP
from support.suites import suite as suite

DAY = 86_400
#: The messages that it takes to connect, and to run both tests.
ENOUGH = 7


def test_one_round_samples_each_selected_test_and_exits_as_run_would(monitor):
    assert monitor.once().exit_code == 0
    failed = monitor.once(down="b")
    assert failed.exit_code == 1 and "the reply of the server" in failed.stdout and "1 up, 1 failed" in failed.stderr
    assert monitor.once("-k", "mcproof.yml::a").exit_code == 0
    assert monitor.once("--tag", "none").exit_code == 7

    assert monitor.each("samples") == {"a": 3, "b": 2}
    assert monitor.each("uptime") == {"a": 100, "b": 50}
    assert monitor.each("status") == {"a": "up", "b": "failing"}
    assert monitor.status["sampled_at"] == "2030-03-10T12:03:00Z" and "2030-03-10 12:03 UTC" in monitor.html
    assert monitor.status.keys() == {"generator", "version", "status", "sampled_at", "components", "incidents"}


def test_a_server_that_does_not_start_fails_all_its_tests(monitor, monkeypatch):
    monkeypatch.setenv("PUPPET_REFUSES", "no")

    assert monitor.once().exit_code == 3
    assert monitor.each("failures") == {"a": 1, "b": 1}


def test_a_server_that_goes_away_in_a_round_fails_the_tests_that_follow(monitor, suite):
    with http_server((sys.executable, str(SERVERS / "puppet.py"))) as url:
        tests = "tools: [{name: a, tool: count}, {name: b, tool: crash}, {name: c, tool: count}]"
        suite.write(tests, servers=f"servers: {{puppet: {{url: '{url}'}}}}")
        monitor.once()

    assert monitor.each("failures") == {"a": 0, "b": 1, "c": 1}


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (SUITE.replace("name: b,", "name: b, skip: later,"), ()),
        (SUITE.replace("name: b,", "name: b, xfail: known,"), ()),
        (SUITE, ("--max-calls", ENOUGH - 1)),
    ],
    ids=["skipped", "expected to fail", "over the limit on calls"],
)
def test_a_test_that_cannot_be_measured_is_no_sample_and_keeps_its_streak(monitor, suite, text, arguments):
    monitor.rounds("b", "b")
    suite.write(text)

    monitor.once(*arguments, down="b")
    assert monitor.each("samples") == {"a": 3, "b": 2}
    assert monitor.each("status") == {"a": "up", "b": "unknown"} and "1 of 2 components could not" in monitor.html

    suite.write(SUITE)
    monitor.once(down="b")
    assert monitor.incidents() == [("b", None)]


@pytest.mark.parametrize(("more", "arguments"), [("setup: [{run: exit 1}]", ()), ("", ("--max-calls", 1))])
def test_a_failed_set_up_or_a_limit_spent_on_connecting_is_no_sample(monitor, suite, more, arguments):
    suite.write(SUITE + more)

    assert "2 not measured" in monitor.once(*arguments).stderr
    assert monitor.status["components"] == [] and "Nothing has been measured" in monitor.html


@pytest.mark.parametrize(
    ("status", "refused", "said"),
    [
        (429, b'"method"', "1 not measured"),
        (429, b"tools/call", "1 not measured"),
        (503, b'"method"', "1 failed"),
        (503, b"tools/call", "1 failed"),
    ],
)
def test_a_rate_limit_is_no_sample_and_a_503_is_a_failure_whenever_they_come(monitor, suite, status, refused, said):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = self.rfile.read(int(self.headers["Content-Length"]))
            tools = [{"name": "t", "inputSchema": {"type": "object"}}]
            opening = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            result = {"tools": tools, "serverInfo": {"name": "busy", "version": "1"}, **opening}
            is_asked = "id" in (message := json.loads(asked)) and refused not in asked
            self.send_response(status if refused in asked else 200 if is_asked else 202)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0")
            self.end_headers()
            if is_asked:
                self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        suite.write("tools: [{name: a, tool: t}]", servers=f"servers: {{s: {{url: '{url}', protocol: 2025-11-25}}}}")
        done = monitor.once()
        server.shutdown()

    assert said in done.stderr and f"HTTP {status}" in done.stdout


def test_the_limit_on_calls_is_for_each_round(monitor, suite, monkeypatch):
    sleep = asyncio.sleep

    async def stop_after_two(seconds):
        if seconds > 1000 and len(monitor.query("SELECT * FROM samples")) == 4:
            raise asyncio.CancelledError
        await sleep(seconds if seconds < 1000 else 0)

    monkeypatch.setattr(asyncio, "sleep", stop_after_two)
    done = monitor.command("--every", "1h", "--max-calls", ENOUGH)

    assert done.exit_code == 0 and monitor.each("samples") == {"a": 2, "b": 2}
    assert suite.starts == 2
    assert done.stderr.count("2 up") == 2 and done.stdout.count("2 passed") == 1


def test_latency_leaves_out_the_start_of_the_server(monitor, suite):
    suite.write("tools: [{name: a, tool: nap, args: {seconds: 0.05}}]", servers=HTTP)

    whole = json.loads(monitor.once("--json").stdout)["results"][0]["seconds"]

    assert 40 < monitor.each("p50_ms")["a"] < whole * 1000 - 1


def test_days_are_in_utc_and_one_with_no_samples_has_no_uptime(monitor):
    monitor.time += DAY // 2 - 150
    monitor.rounds("", "a", "")
    monitor.time += 2 * DAY
    monitor.once()

    days = monitor.each("days")["a"]
    assert [(day["date"], day["uptime"]) for day in days[-5:]] == [
        ("2030-03-09", None),
        ("2030-03-10", 50),
        ("2030-03-11", 100),
        ("2030-03-12", None),
        ("2030-03-13", 100),
    ]
    assert "2030-03-12: no samples" in monitor.html and "4 samples since <time>2030-03-10" in monitor.html
    assert len(monitor.query("SELECT * FROM samples")) == 2


def test_a_suite_is_the_same_from_any_folder_and_apart_from_others_with_the_same_tests(monitor, suite, monkeypatch):
    Path("staging.yml").write_text(suite.path.read_text())
    monitor.once("mcproof.yml", "staging.yml")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")

    monitor.once(suite.path, "--store", "../monitor.db")

    assert [(each["suite"], each["samples"]) for each in monitor.status["components"]] == [
        *[("mcproof.yml", 2)] * 2,
        *[("staging.yml", 1)] * 2,
    ]


def test_no_file_holds_a_reply_or_a_secret_even_in_a_name(monitor, suite, monkeypatch):
    secrets = {"environment": "made-up-7f3a9c1d52e8", "suite": "made-up-90b1e6c4d7a2", "var": "made-up-41c8f0b9a3d6"}
    monkeypatch.setenv("SHOP_API_KEY", secrets["environment"])
    suite.write(
        """
        servers: {puppet: {command: '${puppet}', env: {SHOP_TOKEN: '${own}', HOME: '${scratch}'}}}
        tools:
          - {name: 'a ${SHOP_API_KEY} ${password}', tool: env, args: {name: DOWN_a}, expect: {text: ""}}
          - {name: 'b ${own}', tool: env, args: {name: SHOP_TOKEN}, expect: {text: ""}}
          - {name: 'b ${password}', tool: count}
        """.replace("${own}", secrets["suite"])
    )
    for _ in range(3):
        monitor.once("--var", f"password={secrets['var']}", down="a")
    monitor.command("--var", f"password={secrets['var']}", "--note", f"{' '.join(secrets.values())} has expired")

    assert monitor.each("status") == {"a [masked] [masked]": "down", "b [masked]": "down"}
    files = Path("monitor.db").read_bytes().decode("latin-1") + monitor.html + json.dumps(monitor.status)
    assert "[masked] has expired" in monitor.html
    assert [text for text in (*secrets.values(), "the reply") if text in files] == []


def test_a_secret_of_dotenv_is_masked_in_the_name_of_a_remote_test_and_in_a_note_with_no_suite(monitor, suite):
    Path(".env").write_text("SHOP_TOKEN=made-up-5d20c7e9b1f4")
    with http_server((sys.executable, str(SERVERS / "puppet.py"))) as url:
        tests = "tools: [{name: 'a ${SHOP_TOKEN}', tool: count, expect: {text: never}}]"
        suite.write(tests, servers=f"servers: {{puppet: {{url: '{url}'}}}}")
        for _ in range(3):
            monitor.once()
    suite.path.unlink()

    assert monitor.command("missing.yml", "--note", "x").exit_code == 2
    assert monitor.command("--note", "made-up-5d20c7e9b1f4 has expired").exit_code == 0
    assert monitor.status["incidents"][0]["note"] == "[masked] has expired"
    assert monitor.each("status") == {"a [masked]": "down"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--once", "--every", "5"), "cannot go with --every"),
        (("--every", "0"), "not a time"),
        (("--incident", "1"), "goes with --note"),
        (("--note", "x"), "monitor.db: no such file"),
        (("--once", "--store", "mcproof.yml"), "would be written over"),
        (("--once", "--store", "page/status.json"), "would be written over"),
        (("--once", "--store", "mcproof.yml/x/monitor.db"), "cannot use"),
        (("--once", "--notify", "hooks.example/T0/private"), "http:// or https://"),
        (("--once", "--notify", "http://[private"), "http:// or https://"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_started_or_written(monitor, suite, arguments, said):
    done = monitor.command(*arguments)

    assert done.exit_code == 2 and said in done.stderr and "private" not in done.output
    assert not suite.starts and not Path("monitor.db").exists() and not Path("page").exists()


def test_a_page_of_the_users_own_is_not_written_over(monitor):
    Path("page").mkdir()
    Path("page/index.html").write_text("mine")

    done = monitor.once()

    assert done.exit_code == 2 and "Name another folder" in done.stderr and monitor.html == "mine"
