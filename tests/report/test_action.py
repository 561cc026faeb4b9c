"""The script in action.yml, run as a runner would."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from mcproof.display.terminal import View
from mcproof.report import render

from support.readers import annotations
from support.real import ROOT, SERVERS
from support.reports import case, ran

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEP, COMMENT_STEP = ACTION["runs"]["steps"]
#: No test may change the machine.
OFF = {"install": "false", "sandbox": "false"}


@pytest.fixture
def act(tmp_path):
    def run(**given):
        inputs = {name: input["default"] for name, input in ACTION["inputs"].items()} | OFF | given
        env = {name: inputs[value.strip("${ }").removeprefix("inputs.")] for name, value in STEP["env"].items()}
        files = {name: tmp_path / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
        env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(ROOT), **{n: str(f) for n, f in files.items()}}
        for file in files.values():
            file.touch()
        command = [sys.executable, "-c", STEP["run"]]
        done = subprocess.run(command, env=os.environ | env, cwd=tmp_path, capture_output=True, encoding="utf-8")
        summary, outputs = (file.read_text(encoding="utf-8") for file in files.values())
        return done, summary, dict(line.split("=", 1) for line in outputs.splitlines())

    return run


@pytest.mark.parametrize("install", ["false", pytest.param("true", marks=pytest.mark.corpus)])
def test_it_annotates_writes_the_summary_and_fails_as_mcproof_does(act, install):
    args = f"check --only 'tools.structured-*' \\\n  -- {shlex.quote(sys.executable)} -S markup.py"
    done, summary, outputs = act(args=args, install=install, **{"working-directory": str(SERVERS)})
    assert (done.returncode, outputs["exit-code"]) == (1, "1"), done.stderr
    assert [level for level, _, _ in annotations(done.stdout)] == ["error"]
    assert "### ❌ FAIL `tools.structured-conforms`" in summary
    assert outputs.keys() == ACTION["outputs"].keys()
    written = [file.name for file in Path(outputs["reports"]).iterdir()]
    assert len(written) == 5 and all(name in ACTION["outputs"]["reports"]["description"] for name in written)


def test_no_input_is_run_as_code(act, tmp_path):
    assert "${{" not in STEP["run"] + COMMENT_STEP["run"]
    done, summary, _ = act(args='report "$(touch ran)"; touch ran `touch ran`')
    assert done.returncode == 2 and "$(touch ran);: no such file" in done.stderr
    assert "It made no report, and exited with status 2." in summary
    assert not (tmp_path / "ran").exists()


def test_a_summary_too_long_for_github_loses_its_end_and_says_so(act, tmp_path):
    report = ran(*(case(f"{number} {'x' * 20_000}") for number in range(60)))
    (tmp_path / "long.json").write_text(render("json", report, View()))
    done, summary, _ = act(args="report *.json")
    assert done.returncode == 0
    assert len(summary.encode()) < 2**20 and summary.startswith("The end of this summary is cut off.")


UPDATE, INSTALL = "apt-get -qq -y update", "apt-get -qq -y install bubblewrap"
LIFT = "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
@pytest.mark.parametrize(
    ("statuses", "commands", "warning"),
    [
        ({"apt-get": 0, "grep": 0, "sysctl": 0}, [UPDATE, INSTALL, LIFT], ""),
        ({"bwrap": 0, "grep": 1}, [], ""),
        ({"apt-get": 100}, [UPDATE, INSTALL], "could not be installed"),
        ({}, [], "could not be installed"),
        ({"bwrap": 0, "grep": 0, "sysctl": 1}, [LIFT], "could not be turned off"),
    ],
)
def test_it_prepares_the_sandbox_and_a_failure_to_is_a_warning(act, tmp_path, monkeypatch, statuses, commands, warning):
    """PATH has only fake programs, which exit with these statuses. `grep` finds whether Ubuntu's restriction is on."""
    (programs := tmp_path / "bin").mkdir()
    (log := tmp_path / "log").touch()
    scripts = {name: f'echo {name} "$@" >> {log}; exit {status}' for name, status in statuses.items()}
    for name, script in (scripts | {"sudo": 'shift; exec "$@"'}).items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    done, _, _ = act(args=f"lint --only 'tools.*' -- {shlex.quote(sys.executable)} -S {SERVERS}/plain", sandbox="true")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line for line in log.read_text().splitlines() if not line.startswith("grep")] == commands
    assert [warning in message for _, _, message in annotations(done.stdout)] == [True] * bool(warning)


@pytest.mark.parametrize(
    "inputs",
    [
        {"args": "run 'open"},
        {"install": "maybe"},
        {"sandbox": "maybe"},
        {"comment": "1"},
        {"working-directory": "absent"},
    ],
)
def test_a_bad_input_is_named(act, inputs):
    done, _, _ = act(**inputs)
    ((level, _, message),) = annotations(done.stdout)
    assert (done.returncode, level) == (2, "error") and f"`{next(iter(inputs))}`" in message
