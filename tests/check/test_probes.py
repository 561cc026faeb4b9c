"""Each rule that a probe judges fires on a server with that fault, and passes on the correct one."""

import pytest

from mcproof.api import Server
from mcproof.probes import lifecycle
from mcproof.probes.plan import PROBES
from mcproof.rules.table import Selection

from support.plain import BOTH_ERAS, HANDSHAKE, MODERN, check, complaints, results
from support.plain import plain as plain

TWO_OLD = "2025-03-26,2025-06-18"

#: The fault, the revisions that the server speaks, and all that it should be accused of.
FAULTS = [
    ("lists-nothing", HANDSHAKE, "warn tools.list-served, warn resources.list-served, warn prompts.list-served"),
    ("lists-nothing", MODERN, "fail tools.list-served, fail resources.list-served, fail prompts.list-served"),
    (
        "declares-nothing",
        HANDSHAKE,
        "fail tools.capability-declared, fail resources.capability-declared, fail prompts.capability-declared",
    ),
    ("ping-says-ok", HANDSHAKE, "fail ping.empty-result"),
    ("no-set-level", HANDSHAKE, "warn logging.set-level-served"),
    ("no-completion", MODERN, "warn completion.served"),
    ("no-subscribe", HANDSHAKE, "warn subscriptions.subscribe-served"),
    ("pages-overlap", MODERN, "warn pagination.cursor-advances"),
    ("cursor-loops", MODERN, "warn pagination.cursor-advances"),
    ("cursors-work-once", MODERN, "warn pagination.cursor-stable"),
    ("any-cursor-goes", MODERN, "warn pagination.invalid-cursor"),
    ("loses-a-resource", HANDSHAKE, "fail resource.listed-served"),
    ("missing-is-internal", HANDSHAKE, "note resources.not-found-32002"),
    ("missing-is-internal", MODERN, "note resources.not-found-32602"),
    ("missing-has-the-old-code", MODERN, "note resources.not-found-32602"),
    ("missing-is-a-success", MODERN, "fail resources.not-found-32602"),
    ("missing-throws", HANDSHAKE, "warn resources.not-found-32002"),
    ("resources-have-no-handlers", HANDSHAKE, "warn resources.list-served"),
    ("asks-for-roots-regardless", MODERN, "fail mrtr.declared-only"),
    ("asks-for-roots-regardless", HANDSHAKE, "warn roots.capability-checked"),
    ("prompt-has-a-default", MODERN, "note prompts.missing-argument"),
    ("completes-unknown-to-null", HANDSHAKE, "note completion.unknown-prompt"),
    ("missing-is-empty", MODERN, "fail resources.not-found-not-empty"),
    ("reads-any-string", MODERN, "warn resources.uri-validated"),
    ("loses-a-prompt", MODERN, "fail prompt.listed-served"),
    ("prompt-needs-nothing", MODERN, "warn prompts.missing-argument"),
    ("prompt-throws-on-number", MODERN, "warn prompts.arguments-validated"),
    ("invents-prompts", MODERN, "warn prompts.unknown-name"),
    ("invents-tools", MODERN, "warn tools.unknown-tool"),
    ("loses-a-tool", MODERN, "fail tool.listed-served"),
    ("echo-throws", MODERN, "fail tool.no-internal-error"),
    ("validates-nothing", MODERN, "warn tools.inputs-validated"),
    ("invalid-arguments-are-errors", MODERN, "note tools.invalid-args-is-error"),
    ("shares-state", MODERN, "fail server.replies-not-mixed"),
    ("refuses-id-zero", MODERN, "warn jsonrpc.id-any-form"),
    ("unknown-method-succeeds", MODERN, "fail jsonrpc.unknown-method"),
    ("answers-notifications", MODERN, "fail jsonrpc.notification-unanswered"),
    ("answers-cancellations", MODERN, "fail jsonrpc.notification-unanswered"),
    ("nameless-read-is-internal", MODERN, "note jsonrpc.invalid-params"),
    ("nameless-call-succeeds", MODERN, "warn tools.malformed-call"),
    ("invalid-request-is-internal", MODERN, "note jsonrpc.invalid-request"),
    ("no-batches", "2025-03-26", "warn jsonrpc.batch-received"),
    ("silent-on-garbage", MODERN, "warn jsonrpc.parse-error"),
    ("dies-on-garbage", MODERN, "warn server.survives"),
    ("dies-on-long-line", MODERN, "fail server.survives"),
    ("agrees-to-any-version", HANDSHAKE, "fail lifecycle.version-counter-offer"),
    ("offers-oldest", f"2025-06-18,{HANDSHAKE}", "note lifecycle.version-latest"),
    ("never-agrees", TWO_OLD, "fail lifecycle.version-echoed"),
    ("dies-on-unknown-version", HANDSHAKE, "fail server.survives"),
    # The kinds of fault that published servers have had.
    ("dies-on-unknown-method", HANDSHAKE, "fail server.survives"),
    ("dies-on-bad-utf8", HANDSHAKE, "warn server.survives"),
    ("dies-on-cancel", HANDSHAKE, "fail server.survives"),
    ("numeric-ids", HANDSHAKE, "fail jsonrpc.response-id"),
    ("outlives-stdin", HANDSHAKE, "warn stdio.exit-on-eof"),
    ("schemas-lack-type", HANDSHAKE, "fail tools.input-schema-object"),
]
#: Rules with a test of their own below.
APART = {"server.responds", "lifecycle.quiet-until-initialized", "cancel.race-survived", "cancel.invalid-ignored"}


@pytest.mark.parametrize(("fault", "revisions", "expected"), FAULTS, ids=[f"{row[0]} {row[1]}" for row in FAULTS])
def test_a_fault_is_found_under_its_rule_and_no_other(plain, monkeypatch, fault, revisions, expected):
    # No fault here needs these pauses, and they add up.
    monkeypatch.setattr(lifecycle, "_PAUSE", 0)
    monkeypatch.setattr("mcproof.wire.stdio.SPLIT_PAUSE", 0)
    if fault == "outlives-stdin":
        monkeypatch.setattr("mcproof.engine.exits.PATIENCE", 0.5)

    report = plain.check(fault, revisions=revisions)

    found = results(report, "fail", "warn", "error", *(["note"] if expected.startswith("note") else []))
    accused = {f"{result.verdict} {result.id}" for result in found if result.verdict != "note" or result.id in expected}
    assert accused == set(expected.split(", ")), complaints(report)
    assert all(result.message and result.fix and result.spec for result in found)


def test_every_rule_of_a_probe_has_a_fault_here_and_passes_on_the_correct_server(plain):
    # The other topics have tests and servers of their own.
    names = """listings advertised_features pages undeclared_listings invalid_cursors pointless_cancellations
        cancellation_in_flight garbage split_character large_message ping end_of_stdin negotiation overlapping_calls
        listed_prompts unknown_prompt mistyped_prompt_arguments id_forms unknown_method unknown_notification
        invalid_params invalid_requests batch listed_resources missing_resource malformed_uri unknown_tool each_tool"""
    probes = [probe for probe in PROBES if probe.name.replace(" ", "_") in names.split()]
    assert len(probes) == len(names.split())
    judged = {rule.id for probe in probes for rule in probe.rules} - {
        "capability.unadvertised-method",
        "cancel.stdio-silence",
    }
    fired = {entry.split()[1] for _, _, expected in FAULTS for entry in expected.split(", ")}
    reports = plain.check(revisions=BOTH_ERAS), plain.check(revisions="2025-03-26")

    assert judged - fired - APART == set()
    assert judged - {result.id for report in reports for result in results(report, "pass")} == set()


def test_a_rule_that_another_covers_is_reported_where_that_one_is_not_selected(plain):
    server = Server(command=plain.command("answers-cancellations"))

    report = check(server, selection=Selection(only=("cancel.invalid-ignored",)))

    assert [(result.id, result.verdict) for result in report.results] == [("cancel.invalid-ignored", "warn")]


def test_a_request_before_initialized_is_a_warning(plain):
    assert results(plain.check("asks-before-initialized"), "warn", id="lifecycle.quiet-until-initialized")


def test_a_message_too_long_to_be_read_must_still_be_answered(plain):
    (hang,) = results(plain.check("drops-long-line", timeout=2), "fail")

    assert (hang.id, hang.cause) == ("server.responds", "a 1 MB message")


def test_dying_of_a_cancellation_shows_the_call_and_the_cancellation(plain):
    report = plain.check("dies-on-cancel")

    (death,) = results(report, "fail")
    assert [step["method"] for step in death.repro] == ["tools/call", "notifications/cancelled"]
    assert death.repro[1]["params"]["requestId"] == death.repro[0]["id"]
    assert results(report, "inconclusive", id="cancel.race-survived")


def test_a_character_split_across_writes_exposes_a_server_that_decodes_each_read(plain, monkeypatch):
    # Long enough for the server to read the first part alone, also on a loaded machine.
    monkeypatch.setattr("mcproof.wire.stdio.SPLIT_PAUSE", 1.0)

    (garbled,) = results(plain.check("decodes-each-read"), "fail")

    assert garbled.id == "jsonrpc.response-id"
    assert garbled.repro[0]["split_at"] > 0


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_retyped_id_is_found_over_http_too(plain, transport):
    (wrong,) = results(plain.check("numeric-ids", transport=transport), "fail", "warn")

    assert (wrong.id, wrong.repro[0]["id"], wrong.reply["id"]) == ("jsonrpc.response-id", "42", 42)


def test_a_session_that_ends_in_empty_streams_is_one_finding(plain):
    report = plain.check("cancelling-ends-the-session", transport="http")

    assert {(verdict, id) for verdict, id, _ in complaints(report)} == {("warn", "server.survives")}


def test_a_name_that_we_made_up_is_never_a_subject(plain):
    report = plain.check("dies-on-missing-resource", "dies-on-unknown-prompt", "dies-on-unknown-tool")

    assert len(results(report, "fail", "warn", id="server.survives")) == 4
    assert [result for result in report.results if "mcproof" in (result.subject or "")] == []


def test_a_prompt_that_ends_the_server_is_not_said_to_have_refused_us(plain):
    report = plain.check("greet-crashes")

    about = {(result.id, result.verdict) for result in report.results if result.subject == "greet"}
    assert {("server.survives", "fail"), ("prompt.listed-served", "inconclusive")} <= about
    assert [result.message for result in report.results if "refuse" in result.message and result.subject] == []
