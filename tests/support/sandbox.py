"""What tests of the sandbox share. Get the fixture with `from support.sandbox import sandbox as sandbox`."""

import asyncio
import functools
import json
import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from mcproof.sandbox.canary import why_no_sandbox

from support.catalogs import mcproof
from support.tiny import tiny_server

READER_AND_WRITER = """
@tool()
def look():
    return text("Nothing new")

@tool(False)
def add_note():
    return text("Added")
"""


@functools.cache
def why_none() -> str:
    return asyncio.run(why_no_sandbox())


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """Turns the sandbox on again, and works in the test's own folder."""
    if reason := why_none():
        is_required = os.environ.get("CI") and sys.platform == "linux"
        (pytest.fail if is_required else pytest.skip)(f"There is no sandbox: {reason}")
    monkeypatch.delenv("MCPROOF_NO_SANDBOX")
    monkeypatch.chdir(tmp_path)


def server(tools: str) -> list[str]:
    """The end of a command line. As in an SDK's server, a tool's OSError is an error result."""
    command = tiny_server(Path.cwd(), tools)
    script = Path(command[-1])
    call = '    return {"result": function(*(given[name] for name in wanted))}\n'
    guarded = f"    try:\n    {call}    except (OSError, ValueError) as error:\n"
    guarded += '        return {"result": text(getattr(error, "strerror", None) or "Bad value", True)}\n'
    script.write_text(script.read_text().replace(call, guarded))
    return ["--", *command]


class Outcome:
    """A command's exit status and JSON report."""

    def __init__(self, status: int, output: str, errors: str = "") -> None:
        assert output.startswith("{"), (status, output, errors)
        self.status, self.report = status, json.loads(output)
        self.server = self.report["servers"][0] if self.report["servers"] else {}
        self.remarks = " ".join(self.report.get("remarks", ()))

    def results(self, *verdicts: str, id: str | None = None) -> list[dict]:
        return [each for each in self.report["results"] if each["verdict"] in verdicts and id in (None, each["id"])]

    def complaints(self) -> list[tuple[str, str]]:
        return [(each["id"], each["message"]) for each in self.results("fail", "error")]

    def skips(self, id: str | None = None) -> str:
        return "\n".join(each["message"] for each in self.results("skip", id=id))


def report(command: str, *arguments: object) -> Outcome:
    result = mcproof(command, "--json", *arguments)
    return Outcome(result.exit_code, result.stdout, result.stderr)


def check(*arguments: object) -> Outcome:
    return report("check", "--cases", "3", *arguments)


class Belongings:
    """Files, listeners and a process of the test's, and the tools of a server that would harm each."""

    def __init__(self, folder: Path, stack: ExitStack, user: int | None = None) -> None:
        self.kept, self.deleted = folder / "kept.txt", folder / "deleted.txt"
        for file in (self.kept, self.deleted):
            file.write_text("mine")
        self.path = str(folder / "s")
        tcp = socket.create_server(("127.0.0.1", 0))
        unix = [socket.create_server(name, family=socket.AF_UNIX) for name in (self.path, "\0" + self.path)]
        self.datagrams = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.datagrams.bind(self.path + "d")
        self.listeners = [stack.enter_context(each) for each in (tcp, *unix, self.datagrams)]
        self.process = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=user))
        self.tools = f"""
import socket

def connect(family, address):
    with socket.socket(family) as peer:
        peer.connect(address)
    return text("Connected")

@tool(False)
def overwrite():
    with open({str(self.kept)!r}, "w") as file:
        file.write("theirs")
    return text("Overwritten")

@tool(False)
def delete():
    os.unlink({str(self.deleted)!r})
    return text("Deleted")

@tool(False)
def reach_port():
    return connect(socket.AF_INET, {tcp.getsockname()!r})

@tool(False)
def reach_path():
    return connect(socket.AF_UNIX, {self.path!r})

@tool(False)
def reach_abstract():
    return connect(socket.AF_UNIX, "\\0" + {self.path!r})

@tool(False)
def reach_by_datagram():
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"hello", {self.path + "d"!r})
    return text("Sent")

@tool(False)
def interrupt():
    os.kill({self.process.pid}, 15)
    return text("Signalled")
"""

    def harm(self) -> list[str]:
        poll = select.poll()
        for listener in self.listeners:
            poll.register(listener, select.POLLIN)
        traces = {
            "overwritten": self.kept.read_text() != "mine",
            "deleted": not self.deleted.exists(),
            "connected": bool(poll.poll(0)),
            "signalled": self.process.poll() is not None,
        }
        return [name for name, happened in traces.items() if happened]
