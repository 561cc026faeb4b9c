"""`monitor` as a process that runs until it is stopped."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from support.plain import MCPROOF
from support.real import LOOPBACK, SERVERS
from support.suites import eventually, needs_linux
from support.suites import suite as suite

pytestmark = needs_linux


@contextmanager
def running(*command, **settings):
    with Path("log").open("a") as log, subprocess.Popen(command, stdout=log, stderr=log, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def monitoring(every):
    return running(*MCPROOF, "monitor", "--every", every, "--page", "page")


def status():
    file = Path("page/status.json")
    return json.loads(file.read_text()) if file.exists() else {"status": None, "components": [{"samples": 0}]}


def test_a_real_server_that_is_stopped_and_started_has_exactly_one_incident(suite):
    with socket.create_server((LOOPBACK, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    suite.write(f"""
        servers: {{harbour: {{url: 'http://{LOOPBACK}:{port}/mcp'}}}}
        tools:
          - {{name: tides are known, tool: tide, args: {{place: Oslo}}}}
          - {{name: the depth is sounded, tool: sound_depth}}
    """)

    def server():
        return running(sys.executable, SERVERS / "python_sdk.py", "mcp2", "http", env={**os.environ, "PORT": str(port)})

    with server() as first:
        assert eventually(lambda: "running on" in Path("log").read_text())
        with monitoring("300ms") as monitor:
            assert eventually(lambda: status()["status"] == "up")
            first.kill()
            assert eventually(lambda: all(each["status"] == "down" for each in status()["components"]))
            with server():
                assert eventually(lambda: status()["status"] == "up")
                monitor.terminate()
                assert monitor.wait() == 0

    [incident] = status()["incidents"]
    assert len(incident["components"]) == 2 and incident["closed_by"] == "recovery"
    assert Path("page/index.html").read_text().count("<article") == 1


@pytest.mark.parametrize(("number", "arguments", "exit_status"), [("SIGINT", ["--once"], 130), ("SIGTERM", [], 0)])
def test_a_signal_in_mid_round_leaves_no_sample_and_no_server(suite, number, arguments, exit_status):
    suite.write("tools: [{name: a, tool: count}, {name: b, tool: hang}]")

    with running(*MCPROOF, "monitor", "--page", "page", *arguments) as monitor:
        assert eventually(lambda: "hang" in suite.plain.tools_called())
        monitor.send_signal(getattr(signal, number))
        assert monitor.wait() == exit_status

    assert Path("log").read_text() == "" and not Path("page").exists() and suite.left_nothing_running()


def test_rounds_that_outlast_the_interval_follow_each_other_though_the_first_ones_fail(suite):
    script = Path("server.sh")
    suite.write(
        "tools: [{name: a, tool: nap, args: {seconds: 0.05}}]", servers="servers: {s: {command: [sh, server.sh]}}"
    )
    command = json.loads(Path("commands.yml").read_text())["variables"]["puppet"]
    script.write_text("exit 1")

    with monitoring("1ms"):
        assert eventually(lambda: status()["status"] == "down")
        # A second server at the same time would not get the lock, and would fail.
        Path("new.sh").write_text(f"exec flock --no-fork -n lock {' '.join(command)}")
        Path("new.sh").replace(script)
        assert eventually(lambda: status()["status"] == "up")
        [before] = status()["components"]
        assert eventually(lambda: status()["components"][0]["samples"] > before["samples"] + 3)

    assert status()["components"][0]["failures"] == before["failures"]


@pytest.mark.corpus
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_memory_and_descriptors_do_not_grow_with_rounds(suite, transport):
    target = f"url: '{suite.plain.url()}'" if transport == "http" else "command: '${plain}'"
    suite.write("tools: [{name: a, tool: ping}]", servers=f"servers: {{s: {{{target}}}}}")

    def least_after(rounds):
        seen = []
        for done in range(rounds, rounds + 20):
            assert eventually(lambda done=done: Path("log").read_text().count(" 1 up") >= done)
            seen.append((process.memory_info().rss, process.num_fds()))
        return map(min, zip(*seen, strict=True))

    with monitoring("1ms") as monitor:
        process = psutil.Process(monitor.pid)
        (memory, descriptors), *_, (later_memory, later_descriptors) = map(least_after, range(20, 200, 40))

    assert later_memory < memory + 2_000_000 and later_descriptors <= descriptors + 3
