"""On a terminal, findings show while the check runs, and the report replaces them."""

import contextlib
import os
import subprocess
import sys

import pytest

from support.tiny import tiny_server

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

SECRET = "sk-live-4f9a8b7c6d5e"
TOOLS = """
@tool()
def look():
    return text("Error: \\x1b[2J the key " + os.environ["SHOP_API_KEY"] + " was refused")

@tool()
def count():
    return text("There are NaN notes, for " + os.environ["SHOP_API_KEY"] + "\\x1b[2J")
"""


def command(folder, *options):
    server = tiny_server(folder, TOOLS)
    return [sys.executable, "-m", "mcproof", "check", "--env", f"SHOP_API_KEY={SECRET}", *options, "--", *server]


def on_a_terminal(command) -> str:
    screen, terminal = os.openpty()
    shown = b""
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm", "COLUMNS": "200"}
    ):
        os.close(terminal)
        with contextlib.suppress(OSError):
            while more := os.read(screen, 65536):
                shown += more
    os.close(screen)
    return shown.decode()


def test_a_finding_shows_masked_before_the_later_probes_and_is_then_cleared(tmp_path):
    live, _, report = on_a_terminal(command(tmp_path)).rpartition("\r\x1b[J")

    assert live.index("FAIL  server.no-leak") < live.index("unknown method")
    assert "tool.no-garbage  count" in live and "notes, for [masked]" in live
    assert SECRET not in live and "\x1b[2J" not in live
    assert "server.no-leak" in report and "Found so far" not in report


def test_an_ignored_rule_does_not_show(tmp_path):
    shown = on_a_terminal(command(tmp_path, "--ignore", "server.no-leak"))

    assert "unknown method" in shown and "Found so far" in shown and "server.no-leak" not in shown
