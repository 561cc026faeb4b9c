"""Runs the `mcproof` command on a copy of the stored files. All that it imports of mcproof is the command.

Test files get the fixture with `from support.pinned import stored as stored`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner, Result

from mcproof.cli import main

FILES = Path(__file__).parents[1] / "stored" / "files"
SERVER = ("--", "python", "server.py")


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """The copy is the working directory, and `python` is this Python."""
    folder = shutil.copytree(FILES, tmp_path / "stored")
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.startswith("GITHUB_") or name in ("CI", "FORCE_COLOR")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("BIRDS_API_KEY", "made-up-52d0a8c3e716")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("MCPROOF_TOKEN_FILE", str(tmp_path / "tokens.json"))
    return folder


def mcproof(*arguments: str, input: str | None = None) -> Result:
    return CliRunner().invoke(main, arguments, input, prog_name="mcproof", terminal_width=100, catch_exceptions=False)


def report_of(*arguments: str) -> dict:
    result = mcproof(arguments[0], "--json", *arguments[1:])
    assert result.stdout.startswith("{"), result.output
    return json.loads(result.stdout)


def read(name: str) -> dict:
    return json.loads(Path(name).read_text(encoding="utf-8"))


def edit(name: str, old: str, new: str) -> None:
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new), encoding="utf-8")


def verdicts(report: dict) -> dict[str, str]:
    return {result["name"]: result["verdict"] for result in report["results"]}
