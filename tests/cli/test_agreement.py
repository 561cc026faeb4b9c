"""The commands agree with each other, and answer a newcomer's slips with what to do."""

import re

import click
import pytest
from click.testing import CliRunner

from mcproof.cli import main
from mcproof.cli.menu import COMMANDS
from mcproof.display.terminal import View
from mcproof.model.results import Report, Result, ServerSummary, Verdict
from mcproof.report import render
from mcproof.report.explain import OTHERS
from mcproof.rules import RULES

from support.real import ROOT


def mcproof(*arguments):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return done.exit_code, " ".join(done.output.split())


def commands():
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        yield from command.commands.values() if isinstance(command, click.Group) else [command]


def test_each_option_is_described_and_has_one_short_form_in_every_command():
    shorts = {}
    for option in (param for command in commands() for param in command.params if isinstance(param, click.Option)):
        assert option.help and not option.help.startswith("["), option.opts
        # `proxy --name` names a server, and `run -k` picks tests.
        if option.name != "name":
            short = [flag for flag in option.opts if not flag.startswith("--")]
            assert shorts.setdefault(max(option.opts, key=len), short) == short, option.opts


def test_help_puts_a_commands_own_options_before_those_that_reach_the_server():
    own, shared = mcproof("diff", "--help")[1].partition("Options:")[2].split("Reaching the server:")

    assert "--ignore" in own and "--timeout" not in own
    assert "--timeout" in shared and "--ignore" not in shared


def test_explain_knows_every_id_that_the_docs_name_and_the_pages_that_it_names_exist():
    topics = "generated|coverage|diff|docs|openapi|fixtures|report|run"
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
    named = {
        id
        for id in re.findall(rf"`((?:{topics})\.[a-z-]+)`", pages)
        if not id.endswith((".json", ".html", ".md", ".sarif"))
    }

    assert named and named <= {*OTHERS, *RULES}
    assert all((ROOT / "docs" / other.page).exists() for other in OTHERS.values())


@pytest.mark.parametrize(
    ("id", "status", "said"),
    [
        ("coverage.floor", 0, "comes from mcproof coverage see docs/how-to/coverage.md"),
        ("sch-001", 0, "SCH-001 holds when"),
        ("load.cals", 2, "Did you mean `load.calls`?"),
        ("a.yml::it works", 2, "the id of a test, not of a rule. Its file is a.yml."),
    ],
)
def test_explain_says_something_of_an_id_that_is_not_a_rules(id, status, said):
    found = mcproof("explain", id)

    assert found[0] == status and said in found[1]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["check", "server.py"], 3, "put its interpreter first"),
        (["check", "other.py"], 3, "Check the program's name and PATH."),
        (["check", "localhost:8000/mcp"], 3, "start it with http://"),
        (["run", "http://localhost:8000/mcp"], 2, "takes suites, not a server"),
        (["coverage", "--", "git", "serve"], 2, "takes suites, not a server"),
        (["run", "other.yml"], 2, "other.yml: no such file"),
    ],
)
def test_a_server_named_in_the_wrong_way_draws_the_right_way(tmp_path, monkeypatch, arguments, status, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server.py").touch()

    found = mcproof(*arguments)

    assert found[0] == status and said in found[1]


def test_a_check_says_that_tools_were_barely_tested_and_a_load_test_does_not():
    server = ServerSummary(name="s", transport="stdio", revision="r", tools=2, tools_called=2, tools_succeeded=1)
    left_out = Result(id="load.left-out", name="", verdict=Verdict.SKIP, server="s", subject="a", message="why")

    assert "1 worked, and the rest were barely tested" in " ".join(
        render("text", Report(servers=[server]), View()).split()
    )
    assert "barely" not in render("text", Report(servers=[server], results=[left_out]), View())
