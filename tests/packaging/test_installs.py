"""mcproof as a user gets it: built, installed in a fresh environment, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.real import ROOT, python_in
from support.sandbox import why_none

UV = (sys.executable, "-m", "uv", "--quiet")
PINS = ("--constraint", ROOT / "requirements" / "dev.txt")
SOURCES = ("src", "pyproject.toml", "README.md", "LICENSE", ".gitignore")

SUITE = """
servers: {library: {command: ["${python}", -m, mcproof.demo.library]}}
tools:
  - {name: a book is found, tool: search_books, args: {query: emma}}
  - {name: no book is found, tool: search_books, args: {query: zzz}}
"""
TESTS = """
import sys
from importlib.machinery import SourceFileLoader

def test_client(mcproof_client):
    assert mcproof_client.call("search_books", {"query": "emma"}).structured == {"books": ["Emma"]}

def test_it_is_the_installed_copy_and_pytest_does_not_compile_it_again():
    from mcproof.api import clients
    assert clients.__file__.startswith(sys.prefix) and type(clients.__spec__.loader) is SourceFileLoader
"""


def run(*command, cwd, status=0):
    # Bytecode is written, or each command would compile all that it imports.
    hidden = ("PYTHON", "PYTEST", "COV", "GIT_", "VIRTUAL_ENV", "FORCE_COLOR")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the files as they are now. The checkout's own history may be shallow, detached, behind or absent."""
    folder = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def environment(folder):
    run(*UV, "venv", "--python", sys.executable, folder / "env", cwd=folder)
    return python_in(folder / "env")


def assert_it_works(python, folder, monkeypatch):
    mcproof = python.with_name("mcproof")
    assert "All 4 planted bugs were found" in run(mcproof, "demo", cwd=folder)
    (folder / "mcproof.yml").write_text(SUITE)
    (folder / "test_library.py").write_text(TESTS)
    (folder / "pytest.ini").write_text("[pytest]\nmcproof_server = mcproof.yml\n")
    output = run(python, "-m", "pytest", cwd=folder, status=1)
    assert "1 failed, 3 passed" in output and "books: null is not an array" in output
    assert "a book is found" in run(mcproof, "run", "--reporter", "html", cwd=folder, status=1)
    if not why_none() or (os.environ.get("CI") and sys.platform == "linux"):
        monkeypatch.delenv("MCPROOF_NO_SANDBOX")
        assert "All 5 planted bugs were found" in run(mcproof, "demo", cwd=folder)


def test_a_wheel_has_every_file_and_gives_a_working_command_and_plugin(source, tmp_path, monkeypatch):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")
    files = {path.relative_to(source / "src").as_posix() for path in (source / "src").rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert {"mcproof/py.typed", "mcproof/report/page/report.html"} <= files <= set(archive.namelist())
    python = environment(tmp_path)
    run(*UV, "pip", "install", "--python", python, *PINS, wheel, "pytest", cwd=tmp_path)
    assert_it_works(python, tmp_path, monkeypatch)


@pytest.mark.corpus
@pytest.mark.skipif(not shutil.which("git") and not os.environ.get("CI"), reason="needs git")
def test_pip_installs_a_working_command_and_plugin_from_git(source, tmp_path, monkeypatch):
    repository = shutil.copytree(source, tmp_path / "repository")
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "--message", "Copy"]):
        run(*git, *arguments, cwd=repository)
    folder = tmp_path / "project"
    folder.mkdir()
    python = environment(folder)
    # uv is much quicker with the dependencies. pip itself clones, builds and installs mcproof.
    run(*UV, "pip", "install", "--python", python, *PINS, "-r", repository / "pyproject.toml", "pytest", cwd=folder)
    url = f"git+{repository.as_uri()}"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", url, cwd=folder)
    assert_it_works(python, folder, monkeypatch)
