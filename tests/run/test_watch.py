"""`run --watch` runs again for the user's edits, and for nothing that a run writes."""

import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.plain import MCPROOF
from support.suites import eventually, needs_linux
from support.suites import suite as suite

pytestmark = needs_linux
TEST = "tools: [{name: a, tool: mirror, cases: 'cases/*.json'}]"


def write(name, text="{}"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def said():
    return Path("out.txt").read_text()


def causes():
    return [line.removeprefix("Changed: ") for line in said().splitlines() if line.startswith("Changed: ")]


def is_idle():
    return said().endswith("Ctrl-C ends it.\n")


@contextmanager
def watching(suite, set_up, *, through_tee=False):
    write("cases/one.json")
    write("out.txt", "")
    suite.write(f"{TEST}\nsetup: [{{run: '{set_up}'}}]")
    with Path("out.txt").open("a") as file:
        output = subprocess.PIPE if through_tee else file
        with subprocess.Popen([*MCPROOF, "run", "--watch"], stdout=output, stderr=subprocess.STDOUT) as process:
            tee = subprocess.Popen(["cat"], stdin=process.stdout, stdout=file) if through_tee else None
            try:
                yield
            finally:
                process.send_signal(signal.SIGINT)
                if tee:
                    tee.wait()


@pytest.mark.parametrize("through_tee", [False, True])
def test_ignored_files_and_what_a_run_writes_cause_no_run(suite, through_tee):
    write(".gitignore", "build/\n[\n")
    write("build/server.js")
    write("state.db")
    set_up = "date +%N | tee build/server.js state.db generated.py > $$.json"
    with watching(suite, set_up, through_tee=through_tee):
        for number in (1, 2):
            assert eventually(is_idle)
            write("build/other.js")
            write(f"edit{number}.py")
            assert eventually(lambda number=number: len(causes()) >= number)
        assert eventually(is_idle)
    assert causes() == ["edit1.py", "edit2.py"]


def test_a_source_file_that_every_run_rewrites_causes_one_run_more(suite):
    write("state.json")
    with watching(suite, "date +%N > state.json"):
        assert eventually(is_idle)
    assert causes() == ["state.json"]


@pytest.mark.parametrize("name", ["cases/one.json", "cases/new.json", "data.json", ".env"])
def test_a_fixture_that_is_edited_during_a_run_causes_another(suite, name):
    write(".gitignore", ".env\ncases/\n")
    write("data.json")
    with watching(suite, "touch began; until [ -e go.tmp ]; do sleep 0.02; done"):
        assert eventually(Path("began").exists)
        write(name, "A=1" if name == ".env" else '{"n": 1}')
        write("go.tmp")
        assert eventually(is_idle)
    assert causes() == [Path(name).name]


def test_an_input_outside_the_folder_is_watched_too(suite, tmp_path_factory):
    outside = tmp_path_factory.mktemp("elsewhere") / "shared.json"
    write(outside)
    Path("cases").mkdir()
    Path("cases/shared.json").symlink_to(outside)
    with watching(suite, "true"):
        assert eventually(is_idle)
        write(outside, '{"n": 1}')
        assert eventually(causes)
    assert causes()[0] == "shared.json"
