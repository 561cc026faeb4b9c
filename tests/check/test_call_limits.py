"""How many calls a server gets: a handful if it uses the network, and none beyond the budget."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from mcproof.api import Selection, Server
from mcproof.client.policy import HANDFUL

from support.plain import MCPROOF, check, cli, results
from support.tiny import logged, tiny_server
from support.wrappers import require_a_sandbox

ASK = """
import functools, socket, subprocess
kept = functools.cache(lambda port: socket.create_connection(("127.0.0.1", port)))
def ask(port, kept=None):
    link = kept or socket.create_connection(("127.0.0.1", port))
    link.sendall(b"?")
    link.recv(1)
    if not kept:
        link.close()
"""
WAYS = {
    "briefly": "ask(PORT)",
    "with no reply": 'socket.create_connection(("127.0.0.1", PORT)).close()',
    "kept alive": "ask(PORT, kept(PORT))",
    "in a child": 'subprocess.run([sys.executable, "-ES", "-c", ASK + "ask(PORT)"])',
}


#: Serves an API on the port given. It prints the port and waits, or else runs the rest of its arguments.
API = """
import socket, subprocess, sys, threading
def serve(link):
    with link:
        while link.recv(1):
            link.sendall(b"!")
def accept():
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
threading.Thread(target=accept, daemon=bool(sys.argv[2:])).start()
sys.exit(subprocess.call(sys.argv[2:]) if sys.argv[2:] else print(listener.getsockname()[1], flush=True))
"""
OWN_PORT = 8123


@pytest.fixture
def api():
    """The port of a stand-in for an API. It is in another process, since a port of mcproof's own does not count."""
    with subprocess.Popen([sys.executable, "-c", API, "0"], stdout=subprocess.PIPE) as process:
        yield int(process.stdout.readline())
        process.kill()


def cli_on_a_network_of_its_own(*arguments):
    """With the API on OWN_PORT. A brief connection shows only in the network's count, which other tests would move."""
    require_a_sandbox()
    apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    command = [*apart, sys.executable, "-c", API, str(OWN_PORT), *MCPROOF, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def wrapper(folder, port, way, after=0):
    tool = f"""
ASK = {ASK!r}
calls = []
@tool(city="string")
def weather(city):
    calls.append(city)
    if len(calls) > {after}:
        log("asked")
        {way}
    return text("Sunny")
"""
    return tiny_server(folder, (ASK + tool).replace("PORT", str(port)))


@pytest.mark.parametrize("way", WAYS)
def test_a_closed_world_tool_that_connects_gets_a_handful_and_the_report_says_why(way, tmp_path):
    run = cli_on_a_network_of_its_own("check", "--", *wrapper(tmp_path, OWN_PORT, WAYS[way]))

    # Polling may miss a very brief connection, which then takes several calls to attribute.
    assert 1 <= len(logged(tmp_path)) <= (HANDFUL if way == "kept alive" else 100)
    assert "opened a network connection" in run.stdout
    assert run.returncode == 0


@pytest.mark.parametrize("way", ["briefly", "kept alive"])
def test_a_sweep_ends_soon_after_the_server_begins_to_connect(way, tmp_path):
    run = cli_on_a_network_of_its_own("fuzz", "--", *wrapper(tmp_path, OWN_PORT, WAYS[way], after=100))

    assert 1 <= len(logged(tmp_path)) <= (HANDFUL if way == "kept alive" else 100)
    assert "opened a network connection" in run.stdout


def test_a_disposable_instance_may_have_a_service_beside_it(api, tmp_path):
    cli("fuzz", "--allow-writes", "--cases", "50", "--", *wrapper(tmp_path, api, WAYS["kept alive"]))

    assert len(logged(tmp_path)) > 30


def test_a_connection_to_the_servers_own_port_does_not_count(tmp_path):
    own = """
listener = socket.create_server(("127.0.0.1", 0))
def serve():
    while True:
        with listener.accept()[0] as link:
            link.sendall(link.recv(1))
threading.Thread(target=serve, daemon=True).start()
@tool(city="string")
def weather(city):
    log("asked")
    ask(listener.getsockname()[1])
    return text("Sunny")
"""
    run = cli("fuzz", "--cases", "50", "--", *tiny_server(tmp_path, ASK + own))

    assert len(logged(tmp_path)) > 30
    assert "network" not in run.stdout


def test_a_connection_to_a_stub_of_the_suite_does_not_count(tmp_path):
    tool = """
import urllib.request
@tool(city="string")
def weather(city):
    log("asked")
    return text(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(os.environ["API"]).read().decode())
"""
    server = {"command": tiny_server(tmp_path, tool), "env": {"API": "${stubs.api.url}/"}}
    suite = {"stubs": {"api": {"routes": [{"path": "/", "body": "Sunny"}]}}, "servers": {"s": server}}
    (tmp_path / "suite.yml").write_text(json.dumps({**suite, "tools": [{"name": "it", "tool": "weather"}]}))

    run = cli("fuzz", "--cases", "50", "--servers-from", str(tmp_path / "suite.yml"))

    assert len(logged(tmp_path)) > 30, run.stdout + run.stderr


def test_what_other_processes_connect_to_is_not_blamed_on_the_server(api, tmp_path):
    done = threading.Event()

    def connect():
        while not done.wait(0.002):
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", api)).close()

    threading.Thread(target=connect).start()
    try:
        run = cli("fuzz", "--cases", "200", "--", *wrapper(tmp_path, api, "pass"))
    finally:
        done.set()

    assert len(logged(tmp_path)) > 100
    assert "network" not in run.stdout


@pytest.mark.parametrize("fuzz_only", [False, True])
def test_the_budget_covers_the_first_calls_and_what_it_cut_is_a_skip(fuzz_only, tmp_path):
    slow = '@tool(city="string")\ndef get_{}(city):\n    log("call")\n    time.sleep(0.1)\n    return text("Sunny")\n'
    command = tiny_server(tmp_path, "".join(map(slow.format, range(20))))

    report = check(Server(command=tuple(command)), budget=0.35, fuzz_only=fuzz_only)

    assert len(logged(tmp_path)) <= 4
    assert any("raise --budget" in result.message for result in results(report, "skip"))
    assert any("raise --budget" in remark for remark in report.remarks)
    assert results(report, "fail", "error") == []


def test_the_budget_covers_the_restarts_that_calls_wait_for(tmp_path):
    stuck = '@tool(city="string")\ndef get_{}(city):\n    log(os.getpid())\n    time.sleep(60)\n'
    command = tiny_server(tmp_path, "time.sleep(1)\n" + "".join(map(stuck.format, range(8))))

    report = check(
        Server(command=tuple(command), timeout=0.2), budget=1.2, selection=Selection(only=("tool.listed-served",))
    )

    assert 1 <= len(logged(tmp_path)) <= 2
    assert any("raise --budget" in remark for remark in report.remarks)


def test_the_budget_ends_a_call_that_keeps_asking_for_input(tmp_path):
    tool = """
@tool(city="string")
def weather(city):
    log(os.getpid())
    time.sleep(0.1)
    return {"resultType": "input_required", "requestState": "again"}
"""
    check(Server(command=tuple(tiny_server(tmp_path, tool))), budget=0.35, fuzz_only=True)

    # A later process is that of a replay, which has time of its own.
    assert 2 <= logged(tmp_path).count(logged(tmp_path)[0]) <= 4
