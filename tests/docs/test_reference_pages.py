"""The pages that docs/generate.py writes are current, and leave nothing out."""

import json
import re
import runpy

import click
import pytest

from mcproof.cli import main

from support.plain import cli
from support.real import ROOT


@pytest.fixture(scope="module")
def pages():
    return {path.name: (path, text) for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items()}


def test_the_pages_of_commands_and_keys_are_current(pages):
    assert [name for name, (path, text) in pages.items() if path.read_text("utf-8") != text] == [], "run `make docs`"


def commands(group):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_each_option_has_a_row(pages):
    flags = {flag for command in commands(main) for param in command.params for flag in param.opts if flag[0] == "-"}
    cells = " ".join(re.findall(r"^\| `(-.*?)`", pages["commands.md"][1], re.M))

    assert len(flags) > 100 and flags <= set(re.findall(r"-[\w-]+", cells))


@pytest.mark.parametrize("words", [(), ("--mock",)], ids=["suites", "mocks"])
def test_each_key_has_a_row_with_the_description_that_editors_show(pages, words):
    records = json.loads(cli("schema", *words).stdout)["$defs"].values()
    keys = {(key, each["description"]) for record in records for key, each in record.get("properties", {}).items()}
    page = re.sub(r"[`\\]", "", pages["keys.md"][1])

    def has_row(key, description):
        meaning = description.partition(" Default: ")[0].replace("`", "")
        return re.search(rf"^\| {key} \|.*\| {re.escape(meaning)} \|$", page, re.M)

    assert keys and [key for key, description in keys if not description or not has_row(key, description)] == []
