"""Unless a sandbox proves itself, no withheld tool is called.

Each faulty `bwrap` here wraps the real one, and leaves out one thing. What runs in it is the canary, whose targets
mcproof made, or the supervisor, which is given namespaces of the test's own to mistake for the machine's.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.catalogs import mcproof
from support.plain import MCPROOF
from support.sandbox import check, server
from support.tiny import logged

TOOLS = """
log("started")

@tool()
def look():
    return text("Nothing new")

@tool(False)
def wipe():
    log("wiped")
    return text("Wiped")
"""
#: Runs the canary with no supervisor, in these options.
WITHOUT_THE_SUPERVISOR = "words = [*OPTIONS, '--dev', '/dev', '--', *words[-5:]]"
HIDDEN = ["--ro-bind", "/", "/", "--tmpfs", "$TMPDIR"]
#: The socket is made before this is run, so it can be hidden by itself.
ALL_BUT_THE_SOCKET = ["--bind", "/", "/", "--ro-bind", "/dev/null", "$SOCKET"]
LEAKS = {
    "changed a file": [*ALL_BUT_THE_SOCKET, "--unshare-net", "--unshare-pid"],
    "reached a Unix socket": ["--ro-bind", "/", "/", "--unshare-net", "--unshare-pid"],
    "reached a port, reached a Unix socket": [*HIDDEN, "--unshare-pid"],
    "signalled a process": [*HIDDEN, "--unshare-net"],
}


@pytest.fixture
def bwrap(tmp_path, short_folder, monkeypatch):
    """Puts a `bwrap` on PATH, which runs this Python on its `words` and passes them to the real one."""
    real, program = shutil.which("bwrap"), tmp_path / "bin" / "bwrap"
    program.parent.mkdir()
    monkeypatch.setenv("TMPDIR", str(short_folder))
    monkeypatch.setattr("tempfile.tempdir", None)

    def install(change, options=()):
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}" if change else str(program.parent))
        if change:
            program.write_text(f"""#!{sys.executable} -S
import glob, os, sys
os.environ["SOCKET"] = "".join(glob.glob(os.environ["TMPDIR"] + "/*/socket"))
words, OPTIONS = sys.argv[1:], [os.path.expandvars(word) for word in {list(options)!r}]
{change}
os.execv({real!r}, [{real!r}, *words])
""")
            program.chmod(0o755)

    return install


def assert_there_is_no_sandbox(*phrases):
    words = server(TOOLS)
    refused = mcproof("check", "--sandbox", *words)
    assert (refused.exit_code, logged(Path())) == (2, []), refused.output
    outcome = check("--only", "upstream.*", *words)
    assert "wiped" not in logged(Path())
    assert (outcome.status, outcome.server["tools_called"], outcome.complaints()) == (0, 1, [])
    for said in (" ".join(refused.stderr.split()), outcome.remarks, outcome.skips("upstream.error-reported")):
        assert all(phrase in said for phrase in phrases), said


def test_without_bubblewrap_the_report_says_to_install_it(bwrap):
    bwrap(None)
    assert_there_is_no_sandbox("bubblewrap is not installed", "apt install bubblewrap")


def test_a_bubblewrap_that_fails_is_quoted_with_the_remedy(bwrap):
    bwrap("sys.exit('bwrap: setting up uid map: Permission denied')")
    assert_there_is_no_sandbox("uid map: Permission denied", "apparmor_restrict_unprivileged_userns=0")


def test_a_bubblewrap_that_runs_nothing_proves_nothing(bwrap):
    bwrap("sys.exit()")
    assert_there_is_no_sandbox("it gave no answer")


@pytest.mark.parametrize("trace", LEAKS)
def test_the_canary_shows_each_leak(bwrap, trace):
    bwrap(WITHOUT_THE_SUPERVISOR, LEAKS[trace])
    assert_there_is_no_sandbox(f"a canary inside {trace}. ", "Linux container")


def test_a_bubblewrap_with_no_such_leak_passes(bwrap):
    bwrap(WITHOUT_THE_SUPERVISOR, [*HIDDEN, "--unshare-net", "--unshare-pid"])
    assert "canary" not in mcproof("list", "--sandbox", "--start-timeout", "1", "--", "true", *"1234").output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("words.remove('--unshare-net')", "shares /proc/self/ns/net with"),
        ("words.remove('--unshare-ipc')", "shares /proc/self/ns/ipc with"),
        ("words.remove('--unshare-pid'); words.remove('--as-pid-1')", "shares /proc/self/ns/pid"),
        ("words.remove('--as-pid-1')", "would not end with its first process"),
        ("words[words.index('--ro-bind')] = '--bind'", "files are writable"),
        ("words = words[words.index('--') + 1:]; os.execv(words[0], words)", "/proc/self/ns/mnt"),
    ],
)
def test_the_supervisor_does_nothing_outside_its_namespaces(bwrap, tmp_path, change, cause):
    outer = [shutil.which("bwrap"), "--unshare-all", "--bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    # A /proc with nothing mounted over it lets the bubblewrap inside mount another.
    outer += ["--uid", "0", "--gid", "0", "--cap-add", "ALL", "unshare", "--mount-proc", "--pid", "--fork"]
    bwrap(change)
    done = subprocess.run([*outer, *MCPROOF, "list", "--sandbox", *server(TOOLS)], capture_output=True, text=True)
    assert (done.returncode, logged(tmp_path)) == (2, []), done.stderr
    assert cause in " ".join(done.stderr.split())


def test_a_suite_that_asks_for_a_sandbox_is_not_run_without_one(bwrap):
    bwrap(None)
    Path("mcproof.yml").write_text(
        f"servers: {{tiny: {{command: {server(TOOLS)[1:]}, sandbox: true}}}}\ntools: [{{name: wipes, tool: wipe}}]"
    )
    result = mcproof("run")
    assert (result.exit_code, logged(Path())) == (2, []), result.output
    assert "bubblewrap is not installed" in result.stderr


@pytest.mark.parametrize(
    ("name", "value", "cause"), [("sys.platform", "darwin", "needs Linux"), ("os.uname", None, "x86-64 or ARM64")]
)
def test_another_system_is_told_to_use_a_container(monkeypatch, name, value, cause):
    words, uname = server(TOOLS), os.uname_result((*os.uname()[:4], "riscv64"))
    monkeypatch.setattr(name, value or (lambda: uname))
    result = mcproof("list", "--sandbox", *words)
    assert (result.exit_code, logged(Path())) == (2, [])
    assert cause in result.stderr and "container" in result.stderr
