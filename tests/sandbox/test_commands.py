"""Each command and option, with a server in a sandbox."""

import json
from pathlib import Path

import pytest
import yaml

from support.catalogs import mcproof
from support.plain import plain as plain
from support.sandbox import check, report, server
from support.tiny import logged

#: The log shows only what happened outside a sandbox.
TOOLS = """
log("started")

@tool(name="string")
def look(name):
    return text("Nothing new")

@tool(name="string")
def find(name):
    return text("Nothing found")

@tool(False)
def add_note():
    log("added")
    open("note.txt", "w").close()
    return text("Added")

@tool(False)
def tidy():
    os._exit(1)
"""
CRASH = ("server.survives", "tidy")


@pytest.fixture
def words():
    return server(TOOLS)


def failures(outcome):
    return [(each["id"], each["subject"]) for each in outcome.results("fail", "error")]


def test_with_the_option_check_never_starts_the_server_outside(words):
    outcome = check("--sandbox", *words)
    assert (failures(outcome), outcome.server["tools_called"], logged(Path())) == ([CRASH], 4, [])


def test_no_sandbox_leaves_the_withheld_tools_alone(words):
    outcome = check("--no-sandbox", *words)
    assert (failures(outcome), outcome.server["tools_called"]) == ([], 2)
    assert outcome.skips("tool.stays-in-root") == "--no-sandbox was given"


def test_fuzz_sweeps_every_tool(words):
    outcome = report("fuzz", "--sandbox", "--cases", "3", *words)
    assert (failures(outcome), outcome.server["tools_called"], logged(Path())) == ([CRASH], 4, [])


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["call", "add_note"], "Added"),
        (["list"], "add_note"),
        (["lint"], "Summary"),
        (["check", "--dry-run"], "would call 4 of 4 tools"),
    ],
)
def test_a_command_with_the_option_starts_the_server_only_inside(words, command, shown):
    result = mcproof(*command, "--sandbox", *words)
    assert (result.exit_code, logged(Path())) == (0, []) and shown in result.stdout, result.output


def test_a_dry_run_of_plain_check_says_what_a_sandbox_would_add(words):
    shown = " ".join(mcproof("check", "--dry-run", *words).stdout.split())
    assert "would call 2 of 4 tools" in shown and "In a sandbox, if there is one" in shown
    assert "sandbox" not in mcproof("check", "--dry-run", "--no-sandbox", *words).stdout


def test_init_writes_a_suite_that_stays_inside(words):
    assert mcproof("init", "--sandbox", "--skip-tools", "tidy", *words).exit_code == 0
    suite = yaml.safe_load(Path("mcproof.yml").read_text())
    assert [each["sandbox"] for each in suite["servers"].values()] == [True]
    assert "add_note" in [test["tool"] for test in suite["tools"]]
    assert (mcproof("run").exit_code, logged(Path())) == (0, [])


@pytest.mark.parametrize("options", [["--skip-tools", "tidy"], ["--tools", "look,find,add_*"]])
def test_tools_that_the_user_leaves_out_are_not_called_inside(words, options):
    outcome = check(*options, *words)
    assert (failures(outcome), [*outcome.server["called"]]) == ([], ["look", "find", "add_note"])


def test_only_reports_the_chosen_rules_from_inside(words):
    outcome = check("--only", "server.survives", *words)
    assert (failures(outcome), {each["id"] for each in outcome.report["results"]}) == ([CRASH], {"server.survives"})


def test_a_bug_of_ours_in_the_sandbox_stage_is_one_error_and_loses_no_finding(words, monkeypatch):
    monkeypatch.setattr("mcproof.features.check.sandboxed.SandboxStage._read_and_fuzz", None)
    outcome = check(*words)
    (error,) = outcome.results("error")
    assert "mcproof itself broke in the sandbox stage" in error["message"] and CRASH in failures(outcome)


def test_a_bug_of_ours_between_probes_is_one_error_and_the_sandbox_stage_goes_on(words, monkeypatch):
    monkeypatch.setattr("mcproof.features.check.task.CheckTask._run_in_other_era", None)
    outcome = check(*words)
    (error,) = outcome.results("error")
    assert "mcproof itself broke in the first stage" in error["message"] and CRASH in failures(outcome)


def test_a_bug_of_ours_before_the_server_answers_is_an_error_and_no_pass(words, monkeypatch):
    monkeypatch.setattr("mcproof.engine.handle.ServerHandle.connect", None)
    outcome = check(*words)
    assert [each["verdict"] for each in outcome.report["results"]] == ["error"] and outcome.status == 1


def test_merged_shards_equal_the_unsplit_run():
    words = server(TOOLS + "".join(f"@tool(name='string')\ndef show_{c}(name): return text('No')\n" for c in "abcd"))

    def essence(outcome):
        results = [(r["id"], r["verdict"], r["subject"] or "", r["in_sandbox"]) for r in outcome.report["results"]]
        return sorted(results), outcome.server

    for number in (1, 2, 3):
        Path(f"{number}.json").write_text(json.dumps(check("--shard", f"{number}/3", *words).report))
    assert essence(report("report", "1.json", "2.json", "3.json")) == essence(check(*words))


def test_servers_are_checked_side_by_side(words):
    entry = {"command": words[1], "args": words[2:]}
    Path("hosts.json").write_text(json.dumps({"mcpServers": {"one": entry, "two": entry}}))
    outcome = check("--servers-from", "hosts.json", "--jobs", "2")
    assert [each["server"] for each in outcome.results("fail", "error")] == ["one", "two"]
    assert "added" not in logged(Path())


def test_both_stages_share_the_budget():
    outcome = check("--budget", "0.2", *server(TOOLS.replace("return text(", "return time.sleep(0.25) or text(")))
    assert (failures(outcome), outcome.server["tools_sandboxed"]) == ([], 0)
    assert "the budget of 0.2 s is spent" in outcome.remarks
    assert "budget" in outcome.skips("upstream.error-reported")


def test_a_baseline_accepts_a_finding_from_inside(words):
    check("--baseline", "known.json", "--update-baseline", *words)
    assert check("--baseline", "known.json", "--sandbox", *words).status == 0
    before = Path("known.json").read_text()
    check("--baseline", "known.json", "--update-baseline", "--no-sandbox", *words)
    assert "tidy" in before and "tidy" in Path("known.json").read_text()


def test_a_saved_finding_fails_again_and_only_inside(words):
    assert "Saved 1 finding" in check("--save", "found.mcproof.yml", *words).remarks
    Path("log").unlink()
    assert (mcproof("run", "found.mcproof.yml").exit_code, logged(Path())) == (1, [])


def test_a_finding_from_inside_is_not_saved_to_a_suite_that_runs_outside(words):
    assert mcproof("init", *words).exit_code == 0
    assert "need `sandbox: true`" in check("--save", "mcproof.yml", *words).remarks
    assert "tidy" not in [test["tool"] for test in yaml.safe_load(Path("mcproof.yml").read_text())["tools"]]


def test_the_verbose_report_lists_the_files_that_a_tool_writes(words, tmp_path):
    shown = " ".join(mcproof("check", "-v", "--cases", "3", *words).stdout.split())
    assert "4 of 4, 2 of them only in the sandbox" in shown and "(in the sandbox)" in shown
    assert f"add_notewrites{tmp_path}/logand{tmp_path}/note.txt" in shown.replace(" ", "")


def test_a_server_of_two_revisions_is_tested_inside_once(plain):
    outcome = check("--", *plain.command(revisions="2025-11-25,2026-07-28"))
    assert (outcome.complaints(), len(outcome.report["servers"])) == ([], 2)
    assert all(
        each["tools_called"] == each["tools"] > each["tools_sandboxed"] > 0 for each in outcome.report["servers"]
    )
    assert "judged once, in revision 2026-07-28" in outcome.skips("tool.stays-in-root")
    assert "not marked read-only" not in outcome.skips()


OUTSIDE_ONLY = "import socket\nif socket.socket().connect_ex({address!r}):\n    {otherwise}\n"


@pytest.mark.parametrize(
    ("otherwise", "cause"), [("sys.exit('no database')", "no database"), ("time.sleep(100)", "did not answer")]
)
def test_a_server_that_does_not_start_inside_is_a_skip(belongings, monkeypatch, otherwise, cause):
    monkeypatch.setattr("mcproof.features.check.sandboxed._START_SECONDS", 1)
    monkeypatch.setattr("mcproof.features.check.sandboxed._START_FACTOR", 0)
    address = belongings.listeners[0].getsockname()
    outcome = check(
        "--start-timeout", "600", *server(OUTSIDE_ONLY.format(address=address, otherwise=otherwise) + TOOLS)
    )
    assert (outcome.status, outcome.complaints(), outcome.server["tools_called"]) == (0, [], 2)
    for said in (outcome.remarks, outcome.skips("upstream.error-reported")):
        assert "did not start in one" in said and cause in said and "--allow-writes" in said


@pytest.mark.parametrize(
    ("command", "said", "fix"), [(["no-such-program"], "no such program", "PATH"), (["false"], "status 1", "outside")]
)
def test_a_start_that_fails_with_the_option_is_an_error_with_its_cause(command, said, fix):
    (error,) = check("--sandbox", "--", *command).results("error", "fail")
    assert error["verdict"] == "error" and said in error["message"] and fix in error["fix"]


def test_the_option_is_refused_for_a_url():
    result = mcproof("check", "--sandbox", "http://127.0.0.1:9/mcp")
    assert result.exit_code == 2 and "not for a URL" in result.stderr
