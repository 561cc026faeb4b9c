"""However mcproof ends, no process, file or mount of a sandbox is left."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from support.plain import MCPROOF
from support.sandbox import READER_AND_WRITER, Outcome, server
from support.suites import eventually

TOOLS = """
import subprocess

@tool(False)
def work():
    open(os.path.join(os.environ["TMPDIR"], "left"), "w").close()
    # With no variables and a session of its own, only its namespace ties it to the server.
    subprocess.Popen(["sleep", "60", "0.{mark}"], env={{}}, start_new_session=True, stdout=subprocess.DEVNULL)
    time.sleep({seconds})
    return text("Done")
"""


def processes_with(*words):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if any(word in (each.info["cmdline"] or ()) for word in words)]


@pytest.mark.parametrize("ending", [None, "SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_is_left(tmp_path, ending):
    (temporary := tmp_path / "tmp").mkdir()
    mark = int.from_bytes(os.urandom(6))
    words = server(READER_AND_WRITER + TOOLS.format(mark=mark, seconds=60 if ending else 0))
    command = [*MCPROOF, "check", "--json", "--cases", "1", "--timeout", "60", *words]
    env, mounts = os.environ | {"TMPDIR": str(temporary)}, Path("/proc/self/mountinfo").read_text()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        if ending:
            assert eventually(lambda: processes_with(f"0.{mark}"))
            process.send_signal(signal.Signals[ending])
        output, errors = process.communicate()
    assert eventually(lambda: not processes_with(f"0.{mark}", words[-1]))
    assert (list(temporary.iterdir()), errors) == ([], "")
    assert Path("/proc/self/mountinfo").read_text() == mounts
    if ending != "SIGKILL":
        outcome = Outcome(process.returncode, output)
        assert (outcome.status, outcome.report["interrupted"]) == ((130, True) if ending else (0, False))
        assert outcome.server["called"]["add_note"] and outcome.results("pass", id="server.starts")
        assert not [
            each
            for each in outcome.results("skip")
            if each["subject"] == "add_note" and "not called" in each["message"]
        ]
