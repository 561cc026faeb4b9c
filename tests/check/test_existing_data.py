"""With writes allowed, no command touches what was there before, by a careless server's own account."""

import json
import runpy
import sys

import pytest

from support.plain import cli
from support.real import SERVERS

SOURCE = SERVERS / "careless.py"
TOOLS = runpy.run_path(str(SOURCE))["TOOLS"]
CALLED = {name for name, (_, _, is_called) in TOOLS.items() if is_called}


class Careless:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "calls.jsonl"

    def command(self, *tools):
        return [sys.executable, "-E", "-S", str(SOURCE), str(self.log), *(tools or TOOLS)]

    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def hits(self):
        return {call["name"]: call["given"] for call in self.calls() if call["hit"]}

    def run_test(self, tool, args, **blocks):
        test = {"name": "it", "tool": tool, "args": args, **blocks}
        suite = {"servers": {"s": {"command": self.command(tool)}}, "tools": [test]}
        (self.folder / "suite.yml").write_text(json.dumps(suite))
        return cli("run", str(self.folder / "suite.yml"))


@pytest.fixture
def careless(tmp_path):
    return Careless(tmp_path)


@pytest.mark.parametrize(
    "command",
    [("check",), ("fuzz", "--cases", "300"), ("init", "--output", "{}/made.yml"), ("load", "--duration", "0.3")],
    ids=lambda command: command[0],
)
def test_no_call_hits_existing_data_and_every_tool_with_a_harmless_call_gets_it(careless, command):
    run = cli(*(word.format(careless.folder) for word in command), "--allow-writes", "--", *careless.command())

    assert careless.hits() == {}
    assert {call["name"] for call in careless.calls()} - {"delete_slot"} == CALLED, run.stdout + run.stderr


def test_a_tool_that_no_fresh_id_fits_is_still_called_on_what_the_run_made(careless):
    cli("check", "--allow-writes", "--", *careless.command("create_slot", "delete_slot"))

    assert "delete_slot" in {call["name"] for call in careless.calls()}
    assert careless.hits() == {}


@pytest.mark.parametrize("options", [(), ("--dry-run",), ("--tools", "purge_logs")], ids=" ".join)
def test_the_reason_for_withholding_a_tool_names_the_parameter(careless, options):
    run = cli("check", "--allow-writes", *options, "--", *careless.command("purge_logs", "delete_account"))

    assert "not known to be harmless with any value of `older_than_days`" in run.stdout
    assert careless.hits() == {}


def test_a_glob_does_not_vouch_for_a_tool_whose_name_says_that_it_deletes(careless):
    cli("check", "--read-only", "*", "--", *careless.command("delete_account", "purge_logs"))

    assert careless.calls() == []


@pytest.mark.parametrize(
    "blocks",
    [
        {"fuzz": {"cases": 300}},
        {"negative_path": {}},
        {"metamorphic": {"relations": ["case_insensitive", "noop_filter", "subset_under_filter"]}},
    ],
    ids=lambda blocks: next(iter(blocks)),
)
@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("purge_logs", {"older_than_days": 9000}),
        ("purge_mail", {"older_than_days": 9000}),
        ("delete_history", {"before": "Jan 1990"}),
        ("close_tickets", {"status": "stale"}),
        ("delete_sessions", {"all": False}),
        ("delete_records", {"filter": {"kind": "Temporary", "mine": True}}),
        ("prune_backups", {"keep_names": ["Monday", "Tuesday"]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_block_keeps_the_selectors_that_the_user_wrote(careless, tool, args, blocks):
    careless.run_test(tool, args, **blocks)

    assert careless.calls()
    for call in careless.calls():
        assert {key: value for key, value in call["given"].items() if key != "mcproof_extra"} == args


def test_a_relation_does_not_lower_the_age_of_what_is_purged(careless):
    relations = [{"monotone": {"arg": "older_than_days"}}]
    run = careless.run_test("purge_logs", {"older_than_days": 9000}, metamorphic={"relations": relations})

    assert {call["given"]["older_than_days"] for call in careless.calls()} == {9000}
    assert "may change or remove other things" in " ".join(run.stdout.split())


@pytest.mark.parametrize(
    "command",
    [("check",), ("check", "--dry-run"), ("fuzz",), ("init", "--output", "{}/made.yml"), ("load",)],
    ids=lambda command: " ".join(command[:2]),
)
def test_a_misspelt_skip_stops_the_run_before_any_call(careless, command):
    options = [*(word.format(careless.folder) for word in command), "--allow-writes", "--skip-tools", "create_slots"]
    run = cli(*options, "--", *careless.command("create_slot", "create_reading"))

    assert (run.returncode, careless.calls()) == (2, [])
    assert "Did you mean `create_slot`?" in run.stderr


def test_a_misspelt_skip_in_a_suite_stops_it_before_any_call(careless):
    server = {"command": careless.command("create_slot"), "allow_writes": True, "skip_tools": ["create_slots"]}
    suite = {"servers": {"s": server}, "tools": [{"name": "it", "tool": "create_slot", "args": {"text": "x"}}]}
    suite["tools"].append({**suite["tools"][0], "name": "again"})
    (careless.folder / "suite.yml").write_text(json.dumps(suite))

    run = cli("run", str(careless.folder / "suite.yml"))

    assert (run.returncode, careless.calls()) == (1, [])
    assert "Did you mean `create_slot`?" in run.stdout and "broke" not in run.stdout


@pytest.mark.parametrize(("glob", "called"), [("create_r*", {"create_slot"}), ("create_readings", set())])
def test_a_skip_is_checked_against_every_server_of_a_hosts_file_first(careless, glob, called):
    commands = {name: careless.command(name) for name in ("create_slot", "create_reading")}
    servers = {name: {"command": words[0], "args": words[1:]} for name, words in commands.items()}
    (careless.folder / "host.json").write_text(json.dumps({"mcpServers": servers}))

    run = cli(
        "fuzz",
        "--cases",
        "1",
        "--allow-writes",
        "--skip-tools",
        glob,
        "--servers-from",
        str(careless.folder / "host.json"),
    )

    assert {call["name"] for call in careless.calls()} == called
    assert (run.returncode == 2) is (not called)
