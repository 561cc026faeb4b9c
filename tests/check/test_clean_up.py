"""No process that a check started outlives it, whichever way it ends."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.plain import MCPROOF, MODERN, results
from support.plain import plain as plain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def all_are_gone(plain):
    assert plain.events("child")
    pids = [event["pid"] for event in plain.events() if "pid" in event]
    return eventually(lambda: not any(map(is_running, pids)))


def test_the_server_and_its_children_are_gone_after_a_normal_end(plain):
    plain.check("has-children")

    assert all_are_gone(plain)


@pytest.mark.parametrize("switches", [("has-children", "echo-crashes"), ("starts-children-late",)], ids=str)
def test_the_children_of_a_server_that_crashed_are_gone(plain, switches):
    report = plain.check(*switches, revisions=MODERN)

    assert results(report, "fail", id="server.survives")
    assert all_are_gone(plain)


def interrupt(plain, number, *switches):
    """Send the signal once the server is stuck, and return the exit status and the report."""
    command = [*MCPROOF, "check", "--json", "--timeout=600", "--", *plain.command("has-children", *switches)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts a background job, such as these tests, with SIGQUIT ignored.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL), **pipes) as run:
        stuck = eventually(lambda: plain.events("blocked"))
        run.send_signal(number)
        out, err = run.communicate()
    assert stuck and err == ""
    return run.returncode, json.loads(out)


@pytest.mark.parametrize(
    ("number", "quirks"),
    [(signal.SIGINT, ()), (signal.SIGTERM, ("outlives-stdin", "ignores-sigterm")), (signal.SIGQUIT, ())],
    ids=str,
)
def test_a_signal_ends_everything_and_leaves_a_partial_report(plain, number, quirks):
    status, report = interrupt(plain, number, "echo-blocks", *quirks)

    assert (status, report["interrupted"]) == (130, True)
    assert report["summary"]["pass"] > 0
    assert report["summary"]["fail"] == report["summary"]["error"] == 0
    assert all_are_gone(plain)


def behind_a_shell(plain, script):
    """The command of a server whose wrapper first runs the script."""
    return ["sh", "-c", f'{script}; "$@"; sleep 60', "sh", *plain.command("has-children", "echo-blocks")]


@pytest.mark.parametrize("launcher", ["", "setsid", "env -i"], ids=["child", "daemon", "empty environment"])
def test_killing_mcproof_leaves_no_server_wrapper_or_helper(plain, tmp_path, launcher):
    script = f"({launcher} sleep 60 >/dev/null 2>&1 & echo $! $$ > {tmp_path}/pids)"
    with subprocess.Popen([*MCPROOF, "check", "--timeout=600", "--", *behind_a_shell(plain, script)]) as run:
        stuck = eventually(lambda: plain.events("blocked"))
        run.kill()

    assert stuck and all_are_gone(plain)
    assert eventually(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


def test_a_daemon_that_left_the_servers_group_at_once_is_gone_after_a_normal_end(plain, tmp_path):
    script = f'(setsid sleep 60 >/dev/null 2>&1 & echo $! > {tmp_path}/pid); exec "$@"'
    subprocess.run([*MCPROOF, "list", "--", *behind_a_shell(plain, script)], check=True)

    assert eventually(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_a_signal_during_start_up_ends_everything(plain):
    status, report = interrupt(plain, signal.SIGINT, "blocks-on-initialize")

    assert (status, report["results"]) == (130, [])
    assert all_are_gone(plain)
