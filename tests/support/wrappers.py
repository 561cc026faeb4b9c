"""Checks API wrappers against the stand-in. Their hosts are all `.invalid`, or else they run only in a sandbox."""

import asyncio
import os
import sys
from functools import cache
from pathlib import Path
from textwrap import dedent

import pytest

from mcproof import api
from mcproof.api import CheckOptions, Report, Result, Server
from mcproof.sandbox.canary import why_no_sandbox

SERVERS = Path(__file__).resolve().parents[1] / "upstream" / "servers"
KEY = "dummy-key-8c1f52e7"
_HEAD = f"""\
import json, os, socket, sys, threading, time, traceback
sys.path.insert(0, {str(SERVERS)!r})
from kit import *
"""


@cache
def _why_no_sandbox() -> str:
    return asyncio.run(why_no_sandbox())


def require_a_sandbox() -> None:
    if reason := _why_no_sandbox():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no sandbox: {reason}")


def wrapper(folder: Path, tools: str) -> tuple[str, ...]:
    """Write a server with these tools, on `kit.py`, and return its command."""
    (folder / "server.py").write_text(f"{_HEAD}{dedent(tools)}\nserve()\n")
    return sys.executable, str(folder / "server.py")


def check(command, folder: Path, env=None, sandbox=True, timeout=10.0, **options) -> Report:
    if sandbox or not options.get("stand_in"):
        require_a_sandbox()
    env = {"API_KEY": KEY, **(env or {})}
    server = Server(command=tuple(command), cwd=folder, env=env, sandbox=sandbox, timeout=timeout)
    return asyncio.run(api.check([server], CheckOptions(**{"use_sandbox": True, "cases": 3, **options})))


def faults(report: Report) -> set[tuple[str, str, str | None]]:
    """The verdict, rule and tool of each fault that is about a tool."""
    found = (result for result in report.results if result.verdict in ("fail", "warn", "error"))
    return {(str(r.verdict), r.id, r.subject) for r in found if r.subject or r.verdict != "warn"}


def finding(report: Report, rule: str, tool: str) -> Result:
    (found,) = (r for r in report.results if (r.id, r.subject) == (rule, tool) and r.verdict in ("fail", "warn"))
    return found


def verdicts(report: Report, rule: str) -> set[str]:
    return {str(result.verdict) for result in report.results if result.id == rule}


def tools_that_failed(report: Report) -> list[str]:
    return [name for name, has_succeeded in report.servers[0].called.items() if not has_succeeded]
