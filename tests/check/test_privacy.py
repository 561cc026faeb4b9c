"""Secrets stay out of reports, and a server's text is only data."""

import json
import re

import pytest

from mcproof.api import Server
from mcproof.display.terminal import View
from mcproof.report import render

from support.plain import cli, quick_check, results
from support.plain import plain as plain

SECRET = "made-up-7f3a9c1e5b2d8046"
WITH_KEY = ("--env", f"PLAIN_API_KEY={SECRET}")


def both_reports(report):
    return render("text", report, View(verbosity=2)) + render("json", report, View())


@pytest.mark.parametrize("given", ["in the environment", "in a header"])
def test_a_leaked_secret_fails_and_is_masked_in_every_report(plain, given):
    if given == "in a header":
        server = Server(url=plain.url("echo-leaks", token=SECRET), headers={"Authorization": f"Bearer {SECRET}"})
    else:
        server = Server(command=plain.command("echo-leaks"), env={"PLAIN_API_KEY": SECRET})

    report = quick_check(server)

    assert [leak.subject for leak in results(report, "fail", id="server.no-leak")] == ["echo"]
    assert SECRET not in both_reports(report)
    assert "[masked]" in both_reports(report)


@pytest.mark.parametrize("option", ["--no-bodies", "--redact=result.content[*].text"])
def test_a_reply_can_be_kept_out_of_the_report(plain, option):
    run = cli("check", "--json", option, *WITH_KEY, "--", *plain.command("echo-leaks"))

    assert json.loads(run.stdout)["summary"]["fail"] == 1
    assert "Lovelace" not in run.stdout


def test_call_masks_secrets_too(plain):
    run = cli("call", "echo", "--args", '{"text": "hi"}', *WITH_KEY, "--", *plain.command("echo-leaks"))

    assert "Lovelace" in run.stdout
    assert SECRET not in run.stdout + run.stderr


@pytest.mark.parametrize("command", [("check", "-vv"), ("check", "--dry-run"), ("list",), ("call", "nothing")], ids=str)
def test_escape_sequences_in_a_tools_name_never_reach_the_terminal(plain, command):
    run = cli(*command, "--", *plain.command("hostile-name"))

    assert "title" in run.stdout + run.stderr
    assert not re.search(r"[\x00-\x09\x0b-\x1f]|\nname", run.stdout + run.stderr)
