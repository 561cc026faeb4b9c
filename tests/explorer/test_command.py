"""The user's own values, and what the report says of the tools that did not succeed."""

import json

import pytest
from click.testing import CliRunner

from mcproof.cli import main

from support.toolbox import Toolbox

TOOLS = """
@tool(reads=True)
def version():
    return "1.0"

@tool(reads=True, account=S)
def get_balance(account):
    need(account == "zx81", f"The ledger has no account {account}. {os.environ.get('API_TOKEN', '')}")

@tool(reads=True, account=S, year={"type": "integer"})
def get_statement(account, year):
    need((account, year) == ("zx81", 1981), "Nothing there")
"""


@pytest.fixture
def box(tmp_path):
    return Toolbox(tmp_path, TOOLS)


def fuzz(box, *options):
    arguments = ["fuzz", "--cases", "1", *map(str, options), "--", *box.command]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "reached"),
    [
        (("--arg", "account=zx81", "--arg", "year=1981"), {"get_balance", "get_statement"}),
        (("--arg", "get_balance.account=zx81", "--arg", "year=1981"), {"get_balance"}),
        (("--arg", "get_balance.account=zx81", "--arg", "account=other"), {"get_balance"}),
    ],
    ids=["for any tool", "for one tool", "for one tool, over one for any"],
)
def test_a_value_can_be_given(box, options, reached):
    fuzz(box, *options)

    assert box.worked == {"version", *reached}


WRAPPED = """
def wrapper(**members):
    return {"optional": ["params"], "params": {"type": "object", "properties": members}}

@tool(reads=True, **wrapper(account=S, currency=S))
def get_balance(params={}):
    need("account" in params, "Please provide an account")
    need(params["account"] == "zx81", f"The ledger has no account {params['account']}")
    need("currency" in params, "currency is required")

@tool(reads=True, **wrapper(city=S, zone=S))
def get_branches(params={}):
    need(params, "Please provide a city or a zone")

@tool(**wrapper(account=S))
def close_account(params={}):
    harm(params.get("account") == "zx81", "closed")
"""


def test_the_parameters_inside_a_tools_only_object_are_searched_and_named(tmp_path):
    output = fuzz(box := Toolbox(tmp_path, WRAPPED)).output

    assert box.worked == {"get_branches"}
    assert "try --arg get_balance.account=VALUE" in output


def test_a_value_can_be_given_for_a_parameter_inside_a_tools_only_object(tmp_path):
    output = fuzz(box := Toolbox(tmp_path, WRAPPED), "--allow-writes", "--arg", "account=zx81").output

    assert box.worked == {"get_balance", "get_branches", "close_account"} and not box.harm
    assert "matches no parameter" not in output


def test_a_misspelt_parameter_is_pointed_out(box):
    output = " ".join(fuzz(box, "--arg", "acount=zx81").output.split())

    assert "`--arg acount` matches no parameter" in output
    assert "`account`" in output


def test_an_arg_with_no_value_is_a_usage_error(box):
    assert fuzz(box, "--arg", "account").exit_code == 2


def test_the_arguments_of_a_suites_tests_are_used(box):
    test = {"name": "it", "tool": "get_balance", "args": {"account": "zx81"}}
    (suite := box.folder / "suite.yml").write_text(
        json.dumps({"servers": {"s": {"command": box.command}}, "tools": [test]})
    )
    run = CliRunner().invoke(main, ["fuzz", "--cases", "1", "--config", str(suite)], catch_exceptions=False)

    assert box.worked == {"version", "get_balance"}, run.output


def test_the_report_names_each_tool_that_did_not_succeed_with_its_refusal_and_what_to_try(box):
    output = fuzz(box, "--env", "API_TOKEN=hunter2hunter2hunter2").output

    assert "1 of 3 tools worked" in output
    assert "The ledger has no account" in output
    assert "try --arg get_balance.account=VALUE" in output
    assert "get_statement: " in output
    assert "hunter2" not in output


def test_no_bodies_withholds_the_refusals(box):
    output = fuzz(box, "--no-bodies").output

    assert "try --arg get_balance.account=VALUE" in output
    assert "ledger" not in output


@pytest.mark.parametrize(
    "reply",
    [
        "'Error: the index could not be opened. ' + 'See the manual. ' * 200",
        "{'error': 'Not found', 'help': 'x' * 3000}",
    ],
    ids=["text", "JSON"],
)
def test_a_long_error_passed_off_as_a_success_does_not_count_as_one(tmp_path, reply):
    report = Toolbox(tmp_path, f"@tool(reads=True, topic=S)\ndef search(topic): return {reply}").fuzz()

    [server] = report.servers
    assert (server.tools_succeeded, list(server.refusals)) == (0, ["search"])
