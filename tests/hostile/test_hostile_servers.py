"""Each test runs the real command under a cap on memory and time. `confront` asserts what always has to hold:
no crash, no traceback, no process or stray file left, and the token nowhere in the output or the report.
"""

import socket
import unicodedata

import pytest

from support.hostile import confront
from support.readers import annotations
from support.suites import needs_linux

pytestmark = needs_linux
heavy = pytest.mark.corpus

PATIENT = 30
UNREAD = "sent more than mcproof reads"
HUNG = "server.responds: no answer"
FEW_CASES = ("--cases", "5")


def cases(*specs):
    """`case transport`, or with a `!` after it for one that CI leaves out."""
    return [pytest.param(*s.rstrip("!").split(), id=s.rstrip("!"), marks=[heavy] * s.endswith("!")) for s in specs]


UNREADABLE = (
    *("endless-line stdio", "endless-line stream", "endless-line json!", "endless-line sse!", "endless-event stream!"),
    *("deep stdio", "deep json!", "deep stream!", "deep sse!", "compression-bomb json", "compression-bomb stream!"),
    *("gigabyte stdio!", "gigabyte json!", "gigabyte stream!", "gigabyte sse!"),
    *("countless-values stdio!", "countless-values json!", "large-notifications stdio!", "large-notifications stream!"),
    "request-flood stdio!",
)
FLOODS = (
    *("notification-flood stdio", "notification-flood stream", "notification-flood sse!", "garbage-flood stdio"),
    *("garbage-flood stream!", "endless-comments stream", "endless-comments sse!", "request-flood stream"),
    *("request-flood sse!", "drip stdio!", "drip json!", "drip stream!"),
)


@pytest.mark.parametrize(("case", "transport"), cases(*UNREADABLE))
def test_a_reply_beyond_the_limits_fails_its_test_and_says_so(tmp_path, case, transport):
    outcome = confront(tmp_path, "run", case, transport, timeout=PATIENT)
    assert outcome.status == 1 and UNREAD in outcome.output
    assert outcome.megabytes < 450


@pytest.mark.parametrize(
    ("case", "transport"), cases("deep stdio", *(s.rstrip("!") + "!" for s in UNREADABLE if s != "deep stdio"))
)
def test_a_check_calls_such_a_reply_inconclusive(tmp_path, case, transport):
    outcome = confront(tmp_path, "check", case, transport, timeout=10, options=FEW_CASES)
    assert "inconclusive jsonrpc.envelope: a message is too large or too deeply nested to read" in outcome.said(
        "inconclusive"
    )
    assert outcome.megabytes < 700


@heavy
@pytest.mark.parametrize("transport", ["stdio", "json", "stream", "sse"])
def test_our_limit_is_not_laid_to_a_server_that_goes_on_after_a_gigabyte(tmp_path, transport):
    outcome = confront(tmp_path, "check", "gigabyte", transport, timeout=PATIENT, options=FEW_CASES)
    assert [line for line in outcome.said("fail", "warn") if " server." in line] == []


@pytest.mark.parametrize(
    ("case", "transport"), cases("large-but-legal stdio", *(f"large-but-legal {t}!" for t in ("json", "stream", "sse")))
)
def test_a_reply_of_63_megabytes_is_read(tmp_path, case, transport):
    assert confront(tmp_path, "run", case, transport, timeout=PATIENT).status == 0


@heavy
@pytest.mark.parametrize("transport", ["stdio", "json", "stream"])
def test_fuzzing_does_not_pile_large_replies_up(tmp_path, transport):
    outcome = confront(tmp_path, "fuzz", "large-but-legal", transport, timeout=PATIENT, options=("--cases", "40"))
    assert outcome.report["servers"][0]["fuzzed"]["echo"]["succeeded"] == 40 and outcome.megabytes < 900


@pytest.mark.parametrize(
    ("command", "when", "transport", "status"),
    [
        ("call", "tools/call", "stdio", 1),
        ("list", "tools/list", "stdio", 1),
        ("check", "initialize", "stdio", 3),
        pytest.param("lint", "tools/list", "stdio", 2, marks=heavy),
        pytest.param("check", "initialize", "json", 3, marks=heavy),
    ],
)
def test_every_command_says_that_a_reply_was_beyond_the_limits(tmp_path, command, when, transport, status):
    outcome = confront(tmp_path, command, "deep", transport, when, timeout=PATIENT)
    assert outcome.status == status and UNREAD in outcome.output


@pytest.mark.parametrize(("case", "transport"), cases(*FLOODS))
def test_a_flood_in_place_of_an_answer_is_a_hang(tmp_path, case, transport):
    outcome = confront(tmp_path, "run", case, transport, timeout=0.3)
    assert outcome.status == 1 and HUNG in outcome.output and outcome.megabytes < 200


@heavy
@pytest.mark.parametrize(("case", "transport"), cases(*FLOODS))
def test_a_check_outlasts_such_a_flood(tmp_path, case, transport):
    outcome = confront(tmp_path, "check", case, transport, timeout=1, options=FEW_CASES)
    assert any(HUNG in line for line in outcome.said("fail"))


@heavy
@pytest.mark.parametrize(
    ("case", "transport", "said"),
    [
        ("progress-flood", "stdio", "still reported progress"),
        ("progress-flood", "stream", "still reported progress"),
        ("response-flood", "stdio", "answers no request"),
        ("response-flood", "stream", "jsonrpc.response-id"),
        ("endless-headers", "json", "its reply is not HTTP"),
        ("bomb-in-a-refusal", "json", "the call got HTTP 500"),
    ],
)
def test_a_check_names_the_other_abuses(tmp_path, case, transport, said):
    outcome = confront(tmp_path, "check", case, transport, timeout=1, options=FEW_CASES)
    assert said in "\n".join(outcome.said("fail", "warn", "inconclusive")) and outcome.megabytes < 200


@pytest.mark.parametrize(
    ("case", "transport"),
    cases(
        "stderr-flood stdio", "flood-behind-answers stdio", "flood-behind-answers stream!", "flood-behind-answers sse!"
    ),
)
def test_a_flood_beside_the_answers_does_not_hide_them(tmp_path, case, transport):
    outcome = confront(tmp_path, "run", case, transport, timeout=PATIENT)
    assert outcome.status == 0 and outcome.megabytes < 200


def test_a_server_that_stops_reading_cannot_block_a_large_request(tmp_path):
    outcome = confront(tmp_path, "run", "stops-reading", "stdio", "tools/list", text="a" * 1_000_000)
    assert outcome.status == 1 and HUNG in outcome.output


@pytest.mark.parametrize("command", ["run", pytest.param("check", marks=heavy), pytest.param("call", marks=heavy)])
def test_a_server_that_ignores_sigterm_is_killed_with_its_children(tmp_path, command):
    outcome = confront(tmp_path, command, "ignores-sigterm")
    assert "server.responds" in outcome.output and len((tmp_path / "pids").read_text().split()) > 1


@pytest.mark.parametrize(
    ("command", "case", "transport", "said"),
    [
        ("list", "endless-pages", "stdio", "`tools/list` did not end"),
        ("list", "endless-large-pages", "stdio", "`tools/list` did not end"),
        pytest.param("list", "endless-long-pages", "json", "Tools (10000)", marks=heavy),
        pytest.param("lint", "endless-pages", "json", "The catalog is incomplete", marks=heavy),
        pytest.param("check", "endless-pages", "stdio", "pagination.cursor-advances", marks=heavy),
        pytest.param("check", "endless-large-pages", "stream", "pagination.cursor-advances", marks=heavy),
    ],
)
def test_endless_pages_are_cut_off(tmp_path, command, case, transport, said):
    outcome = confront(
        tmp_path, command, case, transport, timeout=PATIENT, options=("--budget", "1") * (command == "check")
    )
    assert said in outcome.output and outcome.megabytes < 400


@pytest.mark.parametrize(
    ("command", "when", "status", "said"),
    [("check", "initialize", 3, "5 times at most"), pytest.param("run", "tools/call", 1, "HTTP 307", marks=heavy)],
)
def test_a_redirect_loop_is_left(tmp_path, command, when, status, said):
    outcome = confront(tmp_path, command, "redirect-loop", "json", when, timeout=PATIENT)
    assert outcome.status == status and said in outcome.output


def test_a_remote_reference_is_a_warning_and_is_never_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        env = {"HOSTILE_REF": f"http://127.0.0.1:{decoy.getsockname()[1]}/text.json"}
        outcome = confront(tmp_path, "check", "remote-ref", timeout=PATIENT, env=env, options=FEW_CASES)
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
    assert "is outside the schema" in "\n".join(outcome.said("warn")) and outcome.status == 0


SCHEMAS = {
    "cyclic-ref": "warn schema.refs-resolve: inputSchema.properties.text: its references go round in a circle",
    "exploding-all-of": "warn schema.refs-resolve: inputSchema.properties.text: its references and unions multiply",
    "exploding-any-of": "skip tools.structured-conforms: its `outputSchema` cannot be used: its references and",
    "exploding-recursion": "skip tools.structured-conforms: its `outputSchema` cannot be used: its references and",
    "exploding-pattern": "not called: no value fits",
    "exploding-properties": "not called: no arguments were found that fit",
    "exploding-sizes": "not called: no value fits",
    # The suite's own call stands in for the arguments that cannot be built.
    "nested": "skip tools.structured-conforms: its `outputSchema` cannot be used: Recursion limit",
}
IN_CI = ("cyclic-ref", "exploding-any-of", "exploding-recursion", "exploding-pattern")


@pytest.mark.parametrize("case", [pytest.param(case, marks=[] if case in IN_CI else heavy) for case in SCHEMAS])
def test_a_schema_that_explodes_is_set_aside_with_the_reason(tmp_path, case):
    outcome = confront(tmp_path, "check", case, timeout=PATIENT, options=FEW_CASES)
    assert SCHEMAS[case] in "\n".join(outcome.said("warn", "skip"))
    assert outcome.status in (0, 7) and outcome.megabytes < 200


@heavy
@pytest.mark.parametrize("command", ["run", "call", "list", "lint"])
@pytest.mark.parametrize("case", SCHEMAS)
def test_the_other_commands_get_past_such_a_schema(tmp_path, command, case):
    expected = 2 if (command, case) == ("lint", "nested") else 0
    assert confront(tmp_path, command, case, timeout=PATIENT).status == expected


EVERY_COMMAND = cases(
    "check stdio", "list stdio", "check json!", "run stdio!", "run stream!", "call stdio!", "lint stdio!"
)


@pytest.mark.parametrize(("command", "transport"), EVERY_COMMAND)
def test_escape_sequences_are_shown_and_not_obeyed(tmp_path, command, transport):
    output = confront(tmp_path, command, "escapes", transport, timeout=PATIENT).output
    assert r"\x1b]0;owned\x07" in output and not annotations(output)
    assert {char for char in output if unicodedata.category(char) in ("Cc", "Cf")} == {"\n"}


@pytest.mark.parametrize(("command", "transport"), EVERY_COMMAND)
def test_a_token_that_is_echoed_back_is_a_leak_and_is_masked(tmp_path, command, transport):
    output = confront(tmp_path, command, "echoes-token", transport, timeout=PATIENT).output
    assert command == "lint" or ("server.no-leak" in output and "[masked]" in output)
