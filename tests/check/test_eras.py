"""Finding out which revisions a server speaks."""

import sys

import pytest

from mcproof.api import Server
from mcproof.model.protocol import REVISIONS
from mcproof.probes.plan import PROBES

from support.plain import BOTH_ERAS, HANDSHAKE, MODERN, check, complaints, results
from support.plain import plain as plain

#: Longer than a test may take, so a test that waits for it fails without measuring anything.
FOREVER = 3600


def revisions_of(report):
    return [era.revision for era in report.servers]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_that_ignores_discovery_is_neither_waited_for_nor_accused(plain, transport):
    report = plain.check("ignores-discover", transport=transport, start_timeout=FOREVER)

    assert revisions_of(report) == [HANDSHAKE]
    assert complaints(report, "inconclusive") == []


def test_a_modern_server_that_ignores_initialize_costs_no_start_timeout(plain):
    report = plain.check("ignores-initialize", revisions=MODERN, start_timeout=FOREVER, timeout=2)

    assert revisions_of(report) == [MODERN]
    assert complaints(report) == []


@pytest.mark.parametrize(("fault", "status"), [("dies-on-unknown-method", 1), ("exits-on-unknown-method", 0)])
def test_a_server_that_dies_of_discovery_fails_and_is_checked_all_the_same(plain, fault, status):
    report = plain.check(fault)

    deaths = {death.cause: death for death in results(report, "fail")}
    assert deaths.keys() == {"`server/discover`"}
    assert f"status {status}" in deaths["`server/discover`"].message
    assert "gives up" in deaths["`server/discover`"].stderr
    assert report.servers[0].tools_called == 4


def test_a_server_that_discovery_blocks_fails_and_is_checked_all_the_same(plain):
    report = plain.check("blocks-on-discover", start_timeout=2)

    assert [(death.id, death.cause) for death in results(report, "fail")] == [("server.survives", "`server/discover`")]


@pytest.mark.parametrize("mishap", ["crashes-at-first-start", "stalls-at-first-start"])
def test_a_first_start_that_goes_wrong_is_not_blamed_on_discovery(plain, mishap):
    report = plain.check(mishap, revisions=BOTH_ERAS, start_timeout=2)

    assert complaints(report) == []
    assert revisions_of(report) == [MODERN, HANDSHAKE]


@pytest.mark.parametrize("revisions", [HANDSHAKE, MODERN, BOTH_ERAS])
def test_a_slow_start_is_not_mistaken_for_silence(plain, revisions):
    report = plain.check("starts-slowly", revisions=revisions)

    assert sorted(revisions_of(report)) == revisions.split(",")
    assert complaints(report, "inconclusive") == []


def test_a_fault_of_one_era_is_reported_for_that_era(plain):
    report = plain.check("ping-says-ok", revisions=BOTH_ERAS)

    assert [(result.id, result.revision) for result in results(report, "fail")] == [("ping.empty-result", HANDSHAKE)]


@pytest.mark.parametrize("protocol", ["2025-03-26", MODERN])
def test_a_named_revision_is_the_only_one_checked(plain, protocol):
    report = plain.check(revisions=",".join(REVISIONS), protocol=protocol)

    assert revisions_of(report) == [protocol]
    assert complaints(report, "inconclusive") == []
    assert plain.messages("initialize" if protocol == MODERN else "server/discover") == []


@pytest.mark.parametrize(("speaks", "asked"), [(HANDSHAKE, "2025-03-26"), (HANDSHAKE, MODERN), (MODERN, HANDSHAKE)])
def test_naming_a_revision_that_the_server_lacks_says_so(plain, speaks, asked):
    report = plain.check(revisions=speaks, protocol=asked)

    (refusal,) = report.results
    assert report.exit_status() == 3
    assert "--protocol" in refusal.fix


def test_a_result_in_the_old_form_is_right_for_a_request_with_no_version(plain):
    assert complaints(plain.check("old-form-without-version", revisions=BOTH_ERAS, protocol=MODERN)) == []


@pytest.mark.parametrize(("transport", "fuzz_only"), [("stdio", False), ("stdio", True), ("http", False)])
def test_a_server_that_offers_no_handshake_and_demands_one_fails_and_is_called_after_one(plain, transport, fuzz_only):
    if transport == "stdio":
        server = Server(command=plain.command("calls-need-initialize", revisions=BOTH_ERAS))
    else:
        server = Server(url=plain.url("calls-need-initialize", revisions=BOTH_ERAS))

    report = check(server, cases=2, fuzz_only=fuzz_only)

    assert [(r.verdict, r.id, r.revision) for r in results(report, "fail", "warn")] == [
        ("fail", "version.stateless", MODERN)
    ]
    assert report.servers[0].tools_succeeded == 4
    assert report.servers[0].fuzzed["echo"]["succeeded"]


#: Reads both openings before it answers, as a slow start does, and answers the second first.
OPENED_TWICE = """
import json, sys, time
def answer(request, **reply):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
about = {"capabilities": {}, "serverInfo": {"name": "twice", "version": "1"}}
first = json.loads(input())
if first["method"] == "initialize":
    answer(first, result={"protocolVersion": "2025-11-25", **about})
else:
    answer(json.loads(input()), error={"code": 0, "message": "duplicate initialize"})
    time.sleep(0.1)
    answer(first, result={"resultType": "complete", "supportedVersions": ["2026-07-28"], **about})
for request in map(json.loads, sys.stdin):
    if "id" in request:
        answer(request, result={"resultType": "complete"})
"""


def test_the_refusal_of_our_second_opening_is_not_held_against_a_server_that_speaks_both_eras(monkeypatch):
    monkeypatch.setattr("mcproof.features.check.run.PROBES", PROBES[:1])

    report = check(Server(command=(sys.executable, "-c", OPENED_TWICE)))

    assert [server.revision for server in report.servers] == [MODERN, HANDSHAKE]
    assert results(report, "warn", id="version.initialize-names-versions") == []
