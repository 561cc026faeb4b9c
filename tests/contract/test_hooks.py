"""The pre-commit hooks are commands that work."""

import os
import shlex
import subprocess

import pytest
import yaml

from support.catalogs import here as here
from support.catalogs import mcproof, tool, write
from support.plain import MCPROOF
from support.real import ROOT

HOOKS = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}


def words_of(id):
    return [*HOOKS[id]["entry"].split()[1:], *HOOKS[id].get("args", [])]


def test_each_hook_is_a_command_and_is_in_the_manual():
    manual = (ROOT / "docs" / "how-to" / "drift.md").read_text(encoding="utf-8")
    for id, hook in HOOKS.items():
        assert mcproof(*words_of(id), "--help").exit_code == 0
        assert f"| `{id}` | `{hook['entry'].removeprefix('mcproof ').removesuffix(' --staged')}" in manual


def git(*words):
    return subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], capture_output=True, text=True
    )


@pytest.fixture
def repository(here, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    assert git("init").returncode == 0
    return here


def test_the_hooks_that_read_a_catalog_fail_once_a_tool_is_renamed(repository):
    write("catalog.json", [tool("list_pets")])
    write("README.md", "Call `list_pets`.")
    write("openapi.yaml", "openapi: 3.1.0\npaths: {/pets: {get: {operationId: listPets}}}")
    mcproof("docs", "catalog.json", "--output", "docs/reference.md")
    git("add", ".")
    hooks = ("mcproof-docs", "mcproof-audit-docs", "mcproof-audit-openapi")
    assert [mcproof(*words_of(id)).exit_code for id in hooks] == [0, 0, 0]
    write("catalog.json", [tool("find_pets")])
    assert [mcproof(*words_of(id)).exit_code for id in hooks] == [1, 1, 1]


SUITE = """
servers: {s: {command: [mcproof, mock, --tools-from, mock.yml]}}
tools: [{name: pets are listed, tool: list_pets}]
"""


@pytest.mark.parametrize(
    ("hook", "args", "generate", "files"),
    [
        ("docs", [], "docs catalog.json -o docs/reference.md", ["docs/reference.md"]),
        ("guarantees", ["junit.xml"], "guarantees junit.xml -o docs/guarantees.md", ["docs/guarantees.md"]),
        ("coverage", ["--page", "c.md"], "coverage --record --page c.md", ["coverage-record.json", "c.md"]),
        ("audit-openapi", ["--page", "[a].md"], "audit openapi openapi.yaml catalog.json --page [a].md", ["[a].md"]),
        ("audit-fixtures", ["ours", "theirs"], "audit fixtures ours theirs --sync", ["ours/é 1.json"]),
    ],
)
def test_a_hook_fails_until_its_generated_files_are_staged(repository, hook, args, generate, files):
    write("catalog.json", [tool("list_pets")])
    write("mock.yml", {"mock_server": {"name": "s", "tools": [{"name": "list_pets", "response": {"content": []}}]}})
    write("mcproof.yml", SUITE)
    write("openapi.yaml", "openapi: 3.1.0\npaths: {/pets: {get: {operationId: listPets}}}")
    write("junit.xml", '<testsuite><testcase classname="pets" name="pets are listed"/></testsuite>')
    write("theirs/é 1.json", {})
    words = [*words_of(f"mcproof-{hook}"), *args]
    assert mcproof(*generate.split()).exit_code == 0

    done = mcproof(*words)
    assert done.exit_code == 1 and "is not tracked by git" in done.stdout
    assert all(file in done.stdout for file in files)

    for file in files:
        git("add", ".")
        assert mcproof(*words).exit_code == 0
        current = (repository / file).read_text(encoding="utf-8")
        write(file, "an earlier version")
        git("add", ".")
        write(file, current)
        done = mcproof(*words)
        assert done.exit_code == 1 and file in done.stdout and "has changes that are not staged" in done.stdout


def test_an_ignored_page_is_not_staged(repository):
    mcproof("docs", write("catalog.json", [tool("a")]), "-o", "page.md")
    write(".gitignore", "*.md")
    git("add", ".")
    assert "page.md is not tracked by git" in mcproof("docs", "catalog.json", "-o", "page.md", "--staged").stdout


def test_a_hook_in_a_folder_of_a_linked_worktree_sees_what_is_being_committed(repository):
    git("commit", "--allow-empty", "-m", "first")
    git("worktree", "add", "linked")
    generate = ["docs", "linked/sub/catalog.json", "-o", "linked/sub/page.md"]
    write("linked/sub/catalog.json", [tool("a")])
    mcproof(*generate)
    git("-C", "linked", "add", ".")
    write("linked/sub/catalog.json", [tool("b")])
    mcproof(*generate)
    hook = f"#!/bin/sh\ncd sub && exec {shlex.join(MCPROOF)} docs catalog.json -o page.md --staged\n"
    write(".git/hooks/pre-commit", hook).chmod(0o755)

    assert "page.md has changes that are not staged" in git("-C", "linked", "commit", "-m", "second").stderr
    assert git("-C", "linked", "commit", "--all", "-m", "second").returncode == 0


def test_staged_says_so_if_it_has_no_repository_no_git_or_no_page(here, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(here.parent))
    words = ["docs", write("catalog.json", [tool("a")]), "-o", "page.md"]
    mcproof(*words)
    outside, no_page = mcproof(*words, "--staged"), mcproof(*words[:2], "--staged")
    monkeypatch.setenv("PATH", str(here))
    no_git = mcproof(*words, "--staged")
    assert outside.exit_code == no_page.exit_code == no_git.exit_code == 2
    assert "could not ask git" in outside.stderr and "needs --output" in no_page.stderr and "needs git" in no_git.stderr
