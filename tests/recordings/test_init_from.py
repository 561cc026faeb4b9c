"""`init --from`"""

from pathlib import Path

import pytest

from support.recordings import GREETING, call, invoke, write
from support.suites import passed, verdicts
from support.suites import suite as suite

TAPE = Path("r.jsonl")
ID = "6f1c2a9e-0b7d-4c55-9a10-3e2f8d7c6b5a"
TOOLS = [{"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": True}} for name in ("find", "read")]
LISTING = {"method": "tools/list", "result": {"tools": [*TOOLS, {"name": "add", "inputSchema": {}}]}}
SESSION = (
    GREETING,
    LISTING,
    call("find", {"hits": [{"title": "Owls", "seen_at": 5}], "took": "2026-01-02T03:04:05"}, query="owl"),
    call("find", "It is 12:30.\nNothing found.", query="$${emu}"),
    {"method": "resources/read", "params": {"uri": "notes://x"}, "error": {"code": -32002, "message": "No"}},
    call("add", {"id": ID, "title": "Wrens"}, title="Wrens"),
    call("read", f"Note {ID}", note=ID),
)


def test_the_suite_passes_on_its_recording_and_expects_only_what_lasts(suite):
    write(TAPE, *SESSION, command=["notes-server"])
    assert "Wrote mcproof.yml with 5 tests" in invoke("init", "--from", TAPE, "--allow-writes").stdout
    text = suite.path.read_text()

    assert passed(suite.again(replay=TAPE))
    assert "{subset: {hits: [{title: Owls}]}}" in text and "{contains: Nothing found.}" in text
    assert "capture: {made_id_1: json.id}" in text and ID not in text

    TAPE.write_text(TAPE.read_text().replace(ID, ID[::-1]).replace("Owls", "Bats"))
    assert verdicts(suite.again(replay=TAPE)).count("fail") == 1


def test_unasked_it_holds_back_what_may_write(suite):
    write(TAPE, *SESSION, url="https://notes.invalid/mcp")
    assert "It skips 1 test" in invoke("init", "--from", TAPE).stdout

    held = [result for result in suite.again(replay=TAPE).results if result.verdict != "pass"]
    assert [(result.verdict, result.message[:42]) for result in held] == [
        ("skip", "it calls add, which is not marked read-onl")
    ]


def test_secrets_become_variables_and_a_rule_broken_at_start_up_is_not_waived(suite):
    finding = {"rule": "stdio.stdout-only-mcp", "verdict": "fail", "message": "a banner"}
    lines = ({**GREETING, "findings": [finding]}, LISTING, call("find", "No.", pin="[masked]"))
    write(TAPE, *lines, command=["serve", "${api-key}"], cwd="app")
    said = invoke("init", "--from", TAPE).stdout
    text = suite.path.read_text()

    assert "Run it with: API_KEY=... mcproof run" in said
    assert "set API_KEY" in said and '[serve, "${API_KEY}"]' in text and "cwd: app" in text
    assert "waive" not in text and "will fail" in said and "stdio.stdout-only-mcp" in said
    assert 'skip: "its arguments were masked' in text


def test_a_recording_that_does_not_say_how_to_reach_its_server_needs_it_named(suite):
    write(TAPE, *SESSION)
    result = invoke("init", "--from", TAPE)
    assert result.exit_code == 2 and "does not say how to reach" in result.output and not suite.path.exists()

    assert invoke("init", "--from", TAPE, "--skip-tools", "add", "--", "node", "notes.js").exit_code == 0
    assert "command: [node, notes.js]" in suite.path.read_text() and "tool: add" not in suite.path.read_text()


@pytest.mark.parametrize("lines", [(), (GREETING,)])
def test_a_recording_with_no_calls_makes_no_suite(suite, lines):
    result = invoke("init", "--from", write(TAPE, *lines, command=["x"]))
    assert result.exit_code == 2 and "no calls" in result.output
