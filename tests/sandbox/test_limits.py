"""The sandbox bounds what a server uses, and no tool is blamed for what the sandbox did. Each loop here is bounded."""

from pathlib import Path

import pytest

from support.catalogs import mcproof
from support.sandbox import check, server

FINE = """
@tool()
def look():
    return text("Nothing new")
"""
GREEDY = {
    "memory": """
@tool(False)
def grow():
    kept = [b"x" * 2**20 for _ in range(200)]
    time.sleep(5)
    return text("Grown")
""",
    "processes": """
@tool(False)
def grow():
    for _ in range(40):
        os.posix_spawnp("sleep", ["sleep", "5"], os.environ)
    time.sleep(5)
    return text("Grown")
""",
}


@pytest.mark.parametrize(("name", "most", "said"), [("memory", 100 * 2**20, "100 MB"), ("processes", 20, "20 proc")])
def test_a_server_over_a_limit_is_ended_and_not_blamed(limit, name, most, said):
    limit(**{name: most})
    outcome = check(*server(FINE + GREEDY[name]))
    assert outcome.server["called"] == {"look": True, "grow": False}
    assert (outcome.status, outcome.results("fail", "warn", "error", id="server.survives")) == (0, [])
    assert f"the sandbox ended the server for using more than {said}" in outcome.skips("server.survives")


def test_a_single_call_says_which_limit_ended_the_server(limit):
    limit(processes=20)
    result = mcproof("call", "grow", "--sandbox", *server(GREEDY["processes"]))
    assert result.exit_code == 1 and "the sandbox ended the server for using more than 20 processes" in result.stderr


def test_writes_are_bounded_and_a_full_disk_is_not_the_tools_fault(limit, tmp_path):
    limit(disk=16 * 2**20)
    words = server(f"""{FINE}
@tool(False)
def fill():
    with open("big", "wb") as file:
        for _ in range(32):
            file.write(bytes(2**20))
    return text("Filled")

@tool(False)
def fill_or_die():
    try:
        return fill()
    except OSError as error:
        sys.exit(str(error))
""")
    assert "No space left on device" in mcproof("call", "fill", "--sandbox", *words).stdout
    outcome = check(*words)
    assert (outcome.complaints(), outcome.server["tools_called"]) == ([], 3)
    assert "No space left" in outcome.skips("server.survives") and not (tmp_path / "big").exists()


def test_a_death_after_a_refused_connection_is_not_the_tools_fault(belongings):
    outcome = check(*server(f"""{FINE}
import socket

@tool(False)
def store():
    if socket.socket().connect_ex({belongings.listeners[0].getsockname()!r}):
        os._exit(1)
    return text("Stored")
"""))  # fmt: skip
    assert (outcome.complaints(), belongings.harm()) == ([], [])
    assert "a connection that the stand-in could not serve" in outcome.skips("server.survives")


@pytest.mark.parametrize(("name", "is_blamed"), [("shutdown", False), ("add_note", True)])
def test_only_a_tool_that_is_meant_to_may_end_the_server(name, is_blamed):
    outcome = check(*server(f"{FINE}\n@tool(False)\ndef {name}():\n    os._exit(1)\n"))
    found = [(each["id"], each["subject"], each["in_sandbox"]) for each in outcome.results("fail", "error")]
    assert found == [("server.survives", name, True)] * is_blamed


def test_files_that_take_no_room_do_not_hold_up_the_list_of_changes():
    outcome = check("--only", "state.read-only", *server("""
@tool(False)
def fill(done=[]):
    for number in range(4000 * (not done)):
        with open(f"sparse-{number}", "wb") as file:
            file.truncate(8 * 2**20)
    done.append(True)
    return text("Filled")
"""))  # fmt: skip
    assert [Path(file).name for file in outcome.server["files"]["fill"][:1]] == ["sparse-0"]


def test_faults_are_still_found_once_the_requests_of_old_calls_are_cut_short(monkeypatch):
    monkeypatch.setattr("mcproof.standin.stand_in.ROOM", 100_000)
    outcome = check("--only", "upstream.*", *server("""
import contextlib, urllib.request

@tool(False, title="string")
def add_note(title):
    with contextlib.suppress(OSError):
        urllib.request.urlopen("http://api.notes.invalid/notes", title.encode() + b" " * 60_000, 5).close()
    return text("Added")
"""))  # fmt: skip
    (found,) = outcome.results("fail", "warn", "error")
    assert (found["id"], found["upstream"][0]["url"]) == ("upstream.error-reported", "http://api.notes.invalid/notes")
