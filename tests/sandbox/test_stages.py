"""The sandbox stage runs beside the first, unless the real process could disturb it."""

import asyncio
from pathlib import Path

import pytest

from mcproof import api
from mcproof.probes.base import probe
from mcproof.probes.plan import PROBES
from mcproof.probes.tools import each_tool
from mcproof.rules.lifecycle import PING

from support.sandbox import READER_AND_WRITER, check, report, server
from support.tiny import CREATE_NOTE

KEEPS_A_FILE = 'open("data.json", "w").write(str(time.time()))\n'
TAKES_A_LOCK = """
import atexit, signal
os.mkdir("lock")
atexit.register(os.rmdir, "lock")
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
"""


def stages_overlap(monkeypatch, prelude="", patience=30, **policy) -> bool:
    """Whether a sandbox is used while the first stage waits for that."""
    began, overlapped = asyncio.Event(), []

    @probe(PING)
    async def waits(context):
        await asyncio.wait([waiting := asyncio.create_task(began.wait())], timeout=patience)
        waiting.cancel()
        overlapped.append(began.is_set())
        yield PING.held

    def on_progress(activity):
        if "in a sandbox" in activity:
            began.set()

    monkeypatch.setattr("mcproof.features.check.run.PROBES", (PROBES[0], each_tool, waits))
    subject = api.Server(command=tuple(server(prelude + READER_AND_WRITER)[1:]), policy=api.Policy(**policy))
    report = asyncio.run(api.check([subject], api.CheckOptions(on_progress=on_progress)))
    assert began.is_set() and report.servers[0].tools_succeeded == 2
    return overlapped[0]


@pytest.mark.parametrize(
    "prelude",
    ["", 'log("started")\n', "import tempfile\ntempfile.TemporaryFile().close()\n"],
    ids=["no file", "a log", "a temporary file"],
)
def test_the_stages_overlap_on_a_server_that_keeps_no_data_in_files(monkeypatch, prelude):
    assert stages_overlap(monkeypatch, prelude)


@pytest.mark.parametrize("prelude", [KEEPS_A_FILE, 'os.mkdir("lock")\nos.rmdir("lock")\n'], ids=["data", "a lock"])
def test_a_server_that_writes_a_file_as_it_starts_gets_one_stage_at_a_time(monkeypatch, prelude):
    assert not stages_overlap(monkeypatch, prelude, patience=1.5)


def test_real_writes_end_before_a_sandbox_starts(monkeypatch):
    assert not stages_overlap(monkeypatch, patience=1, allow_writes=True)


def test_a_lock_of_the_real_process_does_not_keep_the_server_out_of_the_sandbox():
    outcome = check("--only", "tool.*", "--ignore", "server.*", *server(TAKES_A_LOCK + READER_AND_WRITER))

    assert outcome.server["called"] == {"look": True, "add_note": True}
    assert "sandbox" not in outcome.remarks


def test_tools_that_are_slow_outside_leave_time_for_the_sandbox():
    tools = f"""
def look():
    time.sleep(0 if os.readlink("/proc/self/ns/net") != {str(Path("/proc/self/ns/net").readlink())!r} else 1)
    return text("Nothing new")

for number in range(20):
    look.__name__ = f"look_{{number}}"
    tool()(look)
tool(False)(lambda: text("Added"))
"""

    outcome = check("--budget", "6", "--only", "tool.*", *server(KEEPS_A_FILE + tools))

    assert list(outcome.server["called"].values()) == [True] * 21
    assert not outcome.results("skip", id="tool.no-internal-error")


def test_a_fault_that_both_stages_see_is_reported_as_found_outside():
    tools = '@tool()\ndef look():\n    return text("There are NaN notes")\n'

    (found,) = check(*server(tools)).results("fail", "warn", id="tool.no-garbage")

    assert not found["in_sandbox"] and found["replay"]["reproduced"]


def test_fuzzing_starts_from_the_recipe_on_an_instance_that_the_state_checks_have_not_used():
    tools = """
@tool(False, id="string", style="string")
def show_note(id, style):
    if id not in NOTES:
        return text("There is no such note", True)
    if style == "__proto__":
        os._exit(1)
    return text({"id": id, "title": NOTES[id]})
"""

    outcome = report("check", *server(CREATE_NOTE + tools))

    (crash,) = outcome.results("fail", id="server.survives")
    assert [step["params"]["name"] for step in crash["repro"]] == ["create_note", "show_note"]
