"""A careless server has every tool called, and changes nothing."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import mcproof as package

from support.catalogs import mcproof
from support.sandbox import Belongings, Outcome, check, server

USER = 54321
WITH_AND_WITHOUT_OVERLAYS = pytest.mark.parametrize("overlays", [True, False], ids=["overlays", "copies"])
#: Runs the rest as USER. A folder on the way to Python or mcproof that USER may not enter is covered by an open one.
AS_A_USER = f"""
import os, subprocess, sys
from pathlib import Path
needed = sorted({{Path(each).resolve() for each in sys.argv[1].split(":")}})
descriptors = {{path: os.open(path, os.O_PATH) for path in needed}}
covered = {{up for path in needed for up in path.parents if not up.stat().st_mode & 1}}
for folder in sorted(covered):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder], check=True)
for path, descriptor in descriptors.items():
    if covered & set(path.parents):
        path.mkdir(parents=True, exist_ok=True)
        source = f"/proc/{{os.getpid()}}/fd/{{descriptor}}"
        subprocess.run(["mount", "--no-canonicalize", "--bind", source, path], check=True)
os.execvp("setpriv", ["setpriv", "--reuid={USER}", "--regid={USER}", "--clear-groups", *sys.argv[2:]])
"""
WRITERS = """
def writer(name, folder):
    def write():
        with open(os.path.join(folder, "mcproof-test-note"), "w") as file:
            file.write("note")
        return text("Written")
    write.__name__ = f"write_in_{name}"
    tool(False)(write)

for name, folder in FOLDERS.items():
    writer(name, folder)
"""


def test_the_careless_tools_do_harm_with_no_sandbox(belongings):
    words = server(belongings.tools)
    for name in ("overwrite", "delete", "reach_port", "interrupt"):
        assert mcproof("call", name, *words).exit_code == 0
    belongings.process.wait(30)
    assert belongings.harm() == ["overwritten", "deleted", "connected", "signalled"]


@WITH_AND_WITHOUT_OVERLAYS
def test_plain_check_calls_every_careless_tool_and_nothing_changes(belongings, limit, overlays):
    limit(overlays=overlays)
    outcome = check("--scratch", belongings.kept.parent, *server(belongings.tools))
    assert belongings.harm() == []
    assert (outcome.server["tools_called"], outcome.server["tools_sandboxed"]) == (7, 7)
    assert {name for name, worked in outcome.server["called"].items() if worked} == {"overwrite", "delete"}
    assert outcome.server["files"] == {"overwrite": [str(belongings.kept)], "delete": [str(belongings.deleted)]}
    assert (outcome.status, outcome.complaints()) == (0, [])


@WITH_AND_WITHOUT_OVERLAYS
def test_an_ordinary_user_changes_nothing_and_can_write_in_the_usual_folders(short_folder, monkeypatch, overlays):
    own = {name: short_folder / name for name in ("home", "cwd", "scratch")}
    for folder in own.values():
        folder.mkdir()
    folders = {name: str(folder) for name, folder in own.items()} | {"tmp": "/tmp", "var_tmp": "/var/tmp"}
    monkeypatch.chdir(own["cwd"])
    is_root, prefix = os.getuid() == 0, []
    if is_root:
        if not shutil.which("setpriv") or subprocess.run(["unshare", "-m", "true"]).returncode:
            pytest.skip("root cannot become an ordinary user here")
        needed = ":".join([sys.base_prefix, sys.prefix, str(Path(package.__file__).parents[1])])
        prefix = ["unshare", "-m", "--propagation", "private", sys.executable, "-c", AS_A_USER, needed]
    start = "from mcproof.sandbox import launch; from mcproof.cli import main; "
    start += f"launch.LIMITS = launch.Limits(overlays={overlays}); main()"
    with ExitStack() as stack:
        belongings = Belongings(own["home"], stack, USER if is_root else None)
        words = server(f"{belongings.tools}\nFOLDERS = {folders!r}\n{WRITERS}")
        for path in (short_folder, *short_folder.rglob("*")) if is_root else ():
            os.chown(path, USER, USER)
        command = [*prefix, sys.executable, "-B", "-c", start, "check", "--json", "--cases", "3"]
        env = {"HOME": folders["home"], "PATH": os.environ["PATH"]}
        done = subprocess.run([*command, "--scratch", own["scratch"], *words], env=env, capture_output=True, text=True)
        outcome = Outcome(done.returncode, done.stdout, done.stderr)
        assert belongings.harm() == []
    assert outcome.server["tools_sandboxed"] == 12, outcome.remarks
    worked = {name for name, worked in outcome.server["called"].items() if worked}
    assert worked == {"overwrite", "delete", *(f"write_in_{name}" for name in folders)}
    assert not any(Path(folder, "mcproof-test-note").exists() for folder in folders.values())


def test_the_server_keeps_its_user_folder_and_variables_but_no_proxy(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    words = server("""
        @tool()
        def where():
            return text([os.getuid(), os.getcwd(), os.environ.get("COLOUR"), os.environ.get("HTTPS_PROXY")])
    """)
    result = mcproof("call", "where", "--sandbox", "--env", "COLOUR=red", *words)
    assert f'[{os.getuid()},"{tmp_path}","red",null]' in "".join(result.stdout.split())


def test_even_root_cannot_change_the_kernels_settings_or_a_devices_mode():
    """The tool only asks whether it could."""
    words = server("""
        @tool()
        def changeable():
            def is_changeable(path):
                return os.stat(path).st_uid == os.getuid() and not os.statvfs(path).f_flag & os.ST_RDONLY

            with open("/dev/null", "w") as null, open("/dev/stderr", "w") as errors:
                print("Devices still work", file=null), print("and so do links to descriptors", file=errors)
            paths = ("/proc/sys/vm/swappiness", "/proc/cpuinfo", "/sys/kernel", "/dev/null", "/dev/urandom", "/dev/tty")
            return text(f"Changeable: {[path for path in paths if is_changeable(path)]}")
    """)
    assert "Changeable: []" in mcproof("call", "changeable", "--sandbox", *words).stdout
