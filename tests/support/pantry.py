"""The pantry server, and mcproof run in an empty folder."""

import sys

import pytest
from click.testing import CliRunner

from mcproof.cli import main

from support.real import SERVERS

PANTRY = ("--", sys.executable, str(SERVERS / "pantry.py"))
THEIRS = {"name": "Plums", "contents": "plums"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mcproof(*arguments):
    run = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return run.stdout
