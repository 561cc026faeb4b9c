"""Runs a command against tests/servers/hostile, under a cap on memory and time, and sees what it left behind."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from support.real import SERVERS
from support.suites import eventually, is_running

MEGABYTE = 1024 * 1024
ADDRESS_SPACE = 1536 * MEGABYTE
SECONDS = 150
TOKEN = "sk-Zq81Vx0Lr7Tn35Wd"

# The cap is set by the process itself, since a `preexec_fn` is unsafe beside threads.
_CAPPED = f"""
import os, resource
resource.setrlimit(resource.RLIMIT_AS, ({ADDRESS_SPACE}, {ADDRESS_SPACE}))
# The kernel's own figure for a child counts what its parent had when it forked.
def leave(status, exit=os._exit):
    with open(os.environ["PEAK_FILE"], "w") as peak, open("/proc/self/status") as about:
        peak.write(about.read().partition("VmHWM:")[2].split()[0])
    exit(status)
os._exit = leave
from mcproof.__main__ import console
console()
"""


@dataclass
class Outcome:
    status: int
    #: Both stdout and stderr.
    output: str
    #: The JSON report, from the commands that have one.
    report: dict
    megabytes: float

    def said(self, *verdicts):
        results = self.report["results"]
        return [f"{r['verdict']} {r['id']}: {r['message']}" for r in results if r["verdict"] in verdicts]


def confront(
    folder, command, case, transport="stdio", when="tools/call", *, timeout=0.5, env=None, options=(), text="a"
):
    """Asserts what must hold whatever the server does. For `run`, only the call has the timeout."""
    pids, report = folder / "pids", folder / "report.json"
    env = {**os.environ, "HOSTILE_PIDS": str(pids), "HOSTILE_TOKEN": TOKEN, "MALLOC_ARENA_MAX": "2", **(env or {})}
    server = [sys.executable, "-E", "-S", str(SERVERS / "hostile"), case, transport, when]
    with ExitStack() as stack:
        block = {"command": server}
        if transport != "stdio":
            listener = stack.enter_context(
                subprocess.Popen(server, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            )
            stack.callback(listener.kill)
            url = f"http://127.0.0.1:{int(listener.stdout.readline())}/{'sse' if transport == 'sse' else 'mcp'}"
            block = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        tests = [{"name": "it echoes", "tool": "echo", "args": {"text": text}, "timeout": timeout}]
        (folder / "mcproof.yml").write_text(json.dumps({"servers": {"hostile": block}, "tools": tests}))
        arguments = [command, *(["echo", "--args", '{"text": "a"}'] if command == "call" else [])]
        arguments += [] if command == "run" else ["--server", "hostile", "--timeout", str(timeout)]
        arguments += [] if command in ("list", "call") else ["--reporter", f"json={report}"]
        status, output, megabytes = _run_capped([*arguments, *options], folder, env)
    assert status in (0, 1, 2, 3, 7), f"exit status {status}\n{output[-3000:]}"
    assert "Traceback" not in output and "itself broke" not in output, output[-3000:]
    assert eventually(lambda: not any(is_running(int(pid)) for pid in pids.read_text().split()))
    assert {path.name for path in folder.iterdir()} <= {"pids", "mcproof.yml", "report.json", ".mcproof_cache"}
    assert not list(folder.rglob("*.tmp"))
    written = report.read_text() if report.exists() else "{}"
    # A token that is cut short before it is masked leaves its start.
    assert TOKEN[:5] not in output + written and len(output + written) < 20 * MEGABYTE
    return Outcome(status, output, json.loads(written), megabytes)


def confront_greedy(folder, case, *arguments, stub=None, seconds=1):
    """Check tests/servers/greedy.py, or with `stub`, run a test of it. Asserts what must hold whatever it does."""
    server = [sys.executable, "-E", "-S", str(SERVERS / "greedy.py"), *case.split(), str(folder)]
    if stub is None:
        arguments = ["check", "--cases", "1", *arguments, "--json", "--", *server]
    else:
        test = {"name": "it works", "tool": "work", "expect": [{"target": "text", "matcher": {"exact": "Done"}}]}
        block = {"command": server, "env": {"API_URL": "${stubs.api.url}"}}
        suite = {"stubs": {"api": stub}, "servers": {"greedy": block}, "tools": [test]}
        (folder / "mcproof.yml").write_text(json.dumps(suite))
        arguments = ["run", "--json", *arguments]
    before = set(folder.iterdir())
    env = {**os.environ, "GREEDY_SECONDS": str(seconds), "MALLOC_ARENA_MAX": "2"}
    status, output, megabytes = _run_capped(arguments, folder, env)
    assert "Traceback" not in output and "itself broke" not in output, output[:3000]
    assert {path.name for path in set(folder.iterdir()) - before} <= {".mcproof_cache"}
    assert eventually(lambda: not _processes_given(str(folder)))
    assert megabytes < 300 and len(output) < MEGABYTE
    return Outcome(status, output, json.JSONDecoder().raw_decode(output, output.index("{"))[0], megabytes)


def _processes_given(argument):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [file] * (os.fsencode(argument) in file.read_bytes().split(b"\0"))
    return found


def _run_capped(arguments, folder, env):
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile() as peak:
        # Its own temporary files go where they would be noticed.
        env = {**env, "TMPDIR": str(folder), "PEAK_FILE": peak.name}
        command = [sys.executable, "-E", "-c", _CAPPED, *arguments]
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        deadline = threading.Timer(SECONDS, process.kill)
        deadline.start()
        try:
            process.wait()
        finally:
            deadline.cancel()
            process.kill()
        output.seek(0)
        return process.returncode, output.read().decode(), float(peak.read() or "inf") / 1024
