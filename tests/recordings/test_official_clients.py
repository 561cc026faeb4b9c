"""What the official client hears from a real server through the proxy, it hears again from the mock."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.plain import MCPROOF
from support.real import PYTHON, PYTHON_SDK1, SERVERS, http_server, needs_sdk1
from support.recordings import invoke

CLIENT = str(Path(__file__).with_name("harbour_client.py"))
SERVER = str(SERVERS / "python_sdk.py")
slow = [pytest.mark.corpus, needs_sdk1]


def heard(python, *server):
    done = subprocess.run([python, CLIENT, *map(str, server)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextmanager
def listening(*arguments):
    with subprocess.Popen([*MCPROOF, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("client", "python", "sdk"),
    [(PYTHON, PYTHON, "mcp2"), pytest.param(PYTHON_SDK1, PYTHON_SDK1, "mcp1", marks=slow)],
)
def test_over_stdio(tmp_path, client, python, sdk):
    tape, found = tmp_path / "r.jsonl", tmp_path / "found.json"
    proxy = [*MCPROOF, "proxy", "--record", tape, "--reporter", f"json={found}"]
    live = heard(client, *proxy, "--", python, SERVER, sdk, "stdio")

    assert heard(client, *MCPROOF, "mock", "--replay", tape) == live
    assert "May we sail?" in live["seen"] and [3, 3, "Sounding 3"] in live["seen"]
    summary = json.loads(found.read_text())["summary"]
    assert summary["pass"] > 40 and summary["fail"] == summary["warn"] == summary["error"] == 0

    usage = json.loads(invoke("report", "--usage", tape, "--json").stdout)
    assert [row["client"] for row in usage["by_client"]] == ["mcp"] and usage["remarks"] == []
    assert (usage["total"]["outcomes"]["success"], usage["total"]["errors"]) == (3, 1)
    assert usage["total"]["latency"]["p50_ms"] > 0 and usage["never_called"].popitem()[1] == ["sink_boat"]

    assert invoke("init", "--from", tape, "-o", suite := tmp_path / "suite.yml").exit_code == 0
    assert "7 passed, 0 failed, 0 skipped" in invoke("run", suite, "--replay", tape).stdout


@pytest.mark.parametrize(
    ("client", "python", "sdk", "transport"),
    [
        pytest.param(PYTHON_SDK1, PYTHON_SDK1, "mcp1", "http", marks=needs_sdk1),
        pytest.param(PYTHON, PYTHON, "mcp2", "http", marks=slow),
        pytest.param(PYTHON, PYTHON_SDK1, "mcp1", "http", marks=slow),
        pytest.param(PYTHON_SDK1, PYTHON_SDK1, "mcp1", "sse", marks=slow),
        pytest.param(PYTHON_SDK1, PYTHON, "fastmcp", "http-json", marks=slow),
    ],
)
def test_over_http(tmp_path, client, python, sdk, transport):
    tape, path = tmp_path / "r.jsonl", "/sse" if transport == "sse" else "/mcp"
    with (
        http_server([python, SERVER, sdk, transport], path) as url,
        listening("proxy", "--strict", "--record", tape, url) as own,
    ):
        live = heard(client, own)
    with listening("mock", "--replay", tape, "--http", "0") as url:
        assert heard(client, url) == live
