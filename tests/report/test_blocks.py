"""One mistake is one block, the most harmful comes first, and the counts and the advice agree with the blocks."""

import json
import re
from dataclasses import replace

import pytest

from mcproof.display import causes, harm, kinds
from mcproof.display.terminal import View
from mcproof.model.results import ServerException, Shard, Verdict
from mcproof.model.rule import SPECIFICATION, Replay
from mcproof.model.text import matches_any
from mcproof.report import render
from mcproof.rules import RULES

from support.plain import cli
from support.reports import checked, rule, server
from support.tiny import tiny_server

THREW = "tool.no-internal-error"
CANCEL = {"method": "notifications/cancelled", "params": {}}


def text(*results, view=None, **fields):
    return render("text", checked(*results, **{"command": "check", **fields}), view or View())


def titles(shown):
    return re.findall(r"(?m)^(?:FAIL|WARN|NOTE)  .*", shown)


def call(tool, said, **arguments):
    repro = [{"method": "tools/call", "params": {"name": tool, "arguments": arguments}}]
    return {"subject": tool, "repro": repro, "reply": {"result": {"content": [{"type": "text", "text": said}]}}}


def threw(tool, said, cause=None, line=None):
    exception = line and ServerException(f"TypeError: {said}", "server.py", line)
    return rule(THREW, "fail", message=said, cause=cause or said, exception=exception, **call(tool, said))


def crash(cause, logged, step=None):
    evidence = {"exception": ServerException(logged), "repro": [step or {"method": cause, "params": {}}]}
    return rule("server.survives", "fail", message=cause, cause=cause, **evidence)


def late_crash(logged, replay):
    return replace(crash("a stray byte", logged, {"raw": "?"}), verdict=Verdict.WARN, replay=replay._asdict())


def test_the_tables_of_the_display_name_only_real_rules():
    globs = [
        *(glob for rank in harm.BY_HARM for glob in rank),
        *causes.CAUSE_IS_A_PLACE,
        *(glob for id, others in causes.ALSO_BREAKS.items() for glob in (id, *others)),
        *kinds.OWN_RULES,
        *kinds.SPECIFIED_RULES,
    ]
    assert [glob for glob in globs if not any(matches_any(id, [glob]) for id in RULES)] == []


def test_lost_data_leaks_and_crashes_come_first_and_failures_before_warnings():
    ids = ["state.no-lost-write", "server.no-leak", "server.survives", "tool.error-flagged", THREW, "jsonrpc.envelope"]
    shown = text(rule("state.round-trip", "warn"), *(rule(id, "fail") for id in sorted(ids)))

    assert titles(shown) == [*(f"FAIL  {id}" for id in ids), "WARN  state.round-trip"]


def test_one_mistake_in_many_tools_and_revisions_is_one_block_and_counts_once_in_each_format():
    results = [
        rule("upstream.argument-escaped", verdict, subject=f"{verb}_{number}", cause=cause, revision=revision)
        for verdict, verb, cause in (("warn", "get", ""), ("fail", "put", "a write"))
        for number in range(3)
        for revision in ("2026-07-28", "2025-11-25")
    ]
    report = checked(*results, command="check")
    shown, markdown = render("text", report, View()), render("markdown", report, View())

    assert titles(shown) == ["FAIL  upstream.argument-escaped  put_0 and 5 more"]
    assert "also in  put_1, put_2, get_0, get_1 and get_2\n" in shown
    assert shown.startswith("FAILED  1 fault;") and "0 passed, 1 failed, 0 skipped in" in shown
    assert markdown.count("\n### ") == 1 and "0 passed, 1 failed, 0 skipped in" in markdown
    # Programs and baselines still get every result.
    assert json.loads(render("json", report, View()))["summary"]["fail"] == 6
    assert 'tests="12" failures="6" errors="0" skipped="6"' in render("junit", report, View())


def test_the_example_of_a_block_is_the_one_with_the_fewest_calls():
    long, short = threw("a", "boom"), threw("b", "boom")
    long.repro *= 3

    assert text(long, short).count("tools/call") == 1


def test_a_long_list_of_tools_is_cut_unless_it_is_asked_for():
    results = [rule("tool.error-flagged", "fail", subject=f"tool_number_{number}") for number in range(90)]

    assert "more (-v lists all)" in text(*results) and len(text(*results).splitlines()) < 15
    assert all(result.subject in text(*results, view=View(verbosity=1)) for result in results)


@pytest.mark.parametrize(
    ("results", "blocks"),
    [
        ([threw("a", "Cannot read properties of null (reading 'join')"), threw("a", "to.join is not a function")], 1),
        (
            [threw("a", "'int' object has no attribute 'strip'"), threw("b", "'list' object has no attribute 'strip'")],
            1,
        ),
        ([threw("a", "(reading 'join')", "(reading _)"), threw("b", "(reading 'style')", "(reading _)")], 2),
        ([threw("a", "one wording", line=7), threw("b", "another", line=7), threw("c", "another")], 1),
        ([threw("a", "one wording", line=7), threw("b", "one wording", line=70)], 2),
        ([threw("a", "division by zero"), threw("a", "list index out of range")], 2),
        ([threw("a", '{"error": "KeyError"}', "{_:_}"), threw("b", '{"error": "IndexError"}', "{_:_}")], 2),
        ([crash("a number", "", {"raw": "42"}), crash("no JSON", "bad input", {"raw": "{"})], 1),
        ([crash("a", "ValidationError: 23 errors"), crash("b", "ValidationError: 24 errors")], 1),
        ([crash("a", "TypeError: no name"), crash("b", "TypeError: no uri")], 2),
        ([crash(logged, logged, CANCEL) for logged in ("AssertionError", "BrokenResourceError")], 1),
        ([crash("a", "AssertionError: twice", CANCEL), late_crash("AssertionError: twice", Replay(0, 9))], 1),
        ([crash("a", "AssertionError: twice", CANCEL), late_crash("AssertionError: twice", Replay(9, 9))], 2),
        ([crash("a", "AssertionError: twice", CANCEL), late_crash("UnicodeDecodeError", Replay(0, 9))], 2),
        ([rule("server.exits-on-signal", "warn", cause=name) for name in ("SIGTERM", "SIGINT")], 1),
        ([crash("a", "Listening on stdio"), crash("b", "Listening on stdio")], 2),
        ([rule("state.round-trip", "warn", cause=f"{name} joiners") for name in ("title", "body")], 1),
        ([rule("state.round-trip", "warn", cause=f"title {loss}") for loss in ("joiners", "cut")], 2),
        ([threw("a", "boom"), rule("server.no-leak", "fail", cause="stack trace", **call("a", "boom"))], 1),
        ([threw("a", "boom"), rule("server.no-leak", "fail", cause="stack trace", **call("a", "other", n=1))], 2),
        ([threw("a", "boom"), rule("server.no-leak", "fail", cause="API_KEY", **call("a", "boom"))], 2),
    ],
)
def test_findings_share_a_block_only_if_they_share_a_mistake(results, blocks):
    shown = text(*results)

    assert len(titles(shown)) == blocks
    assert all(result.id in shown and result.message in shown for result in results)


def test_the_exceptions_of_a_server_that_checks_no_arguments_are_one_block(tmp_path):
    # Each tool's schema asks for text, which the server checks, and for one of two words, which it does not.
    tools = """
    def converted(unit, method):
        try:
            return text(getattr({"m": "metre", "s": "second"}.get(unit), method)())
        except AttributeError as error:
            return text(f"AttributeError: {error}", True)

    @tool(unit="string")
    def shout(unit): return converted(unit, "upper")

    @tool(unit="string")
    def trim(unit): return converted(unit, "strip")

    for definition, _ in TOOLS.values():
        definition["inputSchema"]["properties"]["unit"]["enum"] = ["m", "s"]
    """
    done = cli("fuzz", "--cases", "30", "--only", THREW, "--", *tiny_server(tmp_path, tools))

    assert titles(done.stdout) == [f"WARN  {THREW}  shout and trim"]


def test_a_rule_with_a_tool_of_its_own_is_not_put_under_another():
    swallowed = rule("upstream.error-reported", "fail", subject="a", message="it holds the error without `isError`")
    unflagged = [rule("tool.error-flagged", "fail", subject=name) for name in "ab"]

    assert titles(text(swallowed, unflagged[0])) == ["FAIL  upstream.error-reported  a"]
    assert len(titles(text(swallowed, *unflagged))) == 2


def reached(worked, tools, **fields):
    return server(**{"tools": tools, "tools_called": worked, "tools_succeeded": worked, **fields})


@pytest.mark.parametrize(
    ("results", "fields", "line"),
    [
        ([], {"servers": [reached(9, 9)]}, "PASSED  no faults; 9 of 9 tools worked"),
        ([], {"servers": [reached(1, 53)]}, "PASSED IN PART  no faults; only 1 of 53 tools worked"),
        (
            [rule("a", "fail"), rule("b", "fail"), rule("c", "warn"), rule("d", "warn", sdk=True), rule("e", "note")],
            {"servers": [reached(14, 16), reached(14, 16, revision="2025-06-18")], "command": "fuzz"},
            "FAILED  2 faults, 1 warning; 14 of 16 tools worked",
        ),
        (
            [],
            {"servers": [reached(40, 40), reached(1, 9, name="other")]},
            "PASSED IN PART  no faults; only 41 of 49 tools worked on 2 servers",
        ),
        (
            [rule("server.starts", "fail", server="other")],
            {"servers": [reached(2, 2), server(name="other", revision=None)]},
            "FAILED  1 fault; 2 of 2 tools worked; 1 server could not be reached",
        ),
        ([rule("a", "fail", baselined=True)], {}, "PASSED  no new faults; there are no tools"),
        ([], {"servers": [reached(2, 2)], "interrupted": True}, "INTERRUPTED  no faults; 2 of 2 tools worked"),
        (
            [],
            {"servers": [reached(2, 2)], "shard": Shard(1, 2)},
            "PASSED  no faults; 2 of 2 tools worked, in shard 1/2",
        ),
        (
            [rule("d", "warn", sdk=True)],
            {"servers": [reached(1, 1)], "view": View(strict=True)},
            "FAILED  no faults, 1 SDK warning; 1 of 1 tool worked",
        ),
    ],
)
def test_the_first_line_gives_the_verdict_and_how_many_tools_worked(results, fields, line):
    assert text(*results, **fields).splitlines()[0] == line


def test_the_sdks_warnings_notes_and_inconclusive_results_take_a_line_each_until_asked_for():
    kinds = [("warn", True), ("note", False), ("inconclusive", False)]
    results = [rule(f"some.{verdict}-{n}", verdict, sdk=sdk) for verdict, sdk in kinds for n in range(12)]
    lines = [line for line in text(*results).splitlines() if "some." in line]

    assert [line.partition(":")[0] for line in lines] == ["Warnings from the SDK", "Notes", "Inconclusive"]
    assert max(map(len, lines)) <= 100 and "0 skipped, 12 SDK warnings, 12 notes, 12 inconclusive" in text(*results)
    assert all(result.id in text(*results, view=View(verbosity=1)) for result in results)


def test_the_sdks_warnings_are_annotated_only_if_they_are_asked_for_or_fail_the_run():
    report = checked(rule("a", "warn", sdk=True))
    views = View(), View(verbosity=1), View(strict=True)

    assert [" title=a::" in render("github", report, view) for view in views] == [False, True, True]


def test_a_failure_that_comes_from_the_sdk_keeps_its_block():
    assert titles(text(rule("server.survives", "fail", sdk=True))) == ["FAIL  server.survives"]


def test_the_sandbox_is_named_once_if_the_whole_run_was_in_it():
    found = rule("a", "fail", in_sandbox=True)

    assert titles(text(found)) == ["FAIL  a  (in the sandbox)"]
    assert text(found, servers=[server(in_sandbox=True)]).count("sandbox") == 1


def test_a_revision_is_named_only_if_the_rule_was_tried_in_the_other():
    fields = {"servers": [server(), server(revision="2025-06-18")]}
    found = rule("a", "fail")

    assert "(seen in 2025-11-25)" in text(found, rule("a", "pass", revision="2025-06-18"), **fields)
    assert "seen in" not in text(found, rule("a", "skip", revision="2025-06-18"), **fields)


@pytest.mark.parametrize("kind", ["text", "markdown", "html"])
def test_the_specification_is_cited_only_for_a_rule_that_it_states(kind):
    def cites(id):
        return SPECIFICATION in render(kind, checked(rule(id, "fail", spec=RULES[id].url())), View())

    assert (cites("tools.result-shape"), cites("tool.error-flagged"), cites("state.no-lost-write")) == (
        True,
        True,
        False,
    )


def test_a_tool_that_worked_is_not_said_to_have_refused_every_case():
    sweep = {"cases": 9, "succeeded": 0, "cut_short": ""}
    shown = text(servers=[reached(1, 1, called={"a": True}, fuzzed={"a": sweep})])

    assert "refused every case" not in shown and "worked only outside fuzzing, and so barely fuzzed: a" in shown


def test_running_out_of_time_takes_one_line_until_asked_for():
    remarks = [f"The {part} checks stopped early: its share of the time was spent; raise --budget." for part in "abc"]

    assert text(remarks=[*remarks, "Another remark."]).count("--budget") == 1
    assert "Another remark." in text(remarks=[*remarks, "Another remark."])
    assert text(remarks=remarks, view=View(verbosity=1)).count("--budget") == 3


@pytest.mark.parametrize(("reason", "is_advised"), [("not marked read-only", True), ("runs only as a task", False)])
def test_vouching_is_proposed_only_for_tools_that_it_would_include(reason, is_advised):
    shown = text(servers=[reached(0, 2, tools_withheld={reason: 2})])

    assert shown.startswith("INCOMPLETE") and ("--read-only" in shown) is is_advised
