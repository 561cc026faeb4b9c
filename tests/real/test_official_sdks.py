"""One server, built on each official SDK and reached over each transport that the SDK offers."""

import subprocess
from collections import Counter
from pathlib import Path

import pytest

from mcproof.api import Policy, Report, Server

from support.conformance import conformance as conformance
from support.real import (
    NODE,
    NODE_SERVERS,
    PYTHON,
    PYTHON_SDK1,
    SERVERS,
    check,
    failures,
    http_server,
    needs_node,
    needs_sdk1,
    own_warnings,
)

HANDSHAKE, MODERN = "2025-11-25", "2026-07-28"
COMMANDS = {
    "mcp2": (PYTHON, str(SERVERS / "python_sdk.py"), "mcp2"),
    "fastmcp": (PYTHON, str(SERVERS / "python_sdk.py"), "fastmcp"),
    "mcp1": (PYTHON_SDK1, str(SERVERS / "python_sdk.py"), "mcp1"),
    "typescript": (NODE, str(NODE_SERVERS / "typescript_sdk.mjs")),
    "typescript2": (NODE, str(NODE_SERVERS / "typescript_sdk2.mjs")),
}

NEEDS = {"mcp2": [], "fastmcp": [], "mcp1": [needs_sdk1], "typescript": [needs_node], "typescript2": [needs_node]}
each_sdk = pytest.mark.parametrize("sdk", [pytest.param(sdk, marks=marks) for sdk, marks in NEEDS.items()])
#: Each SDK and each transport is in CI. `make corpus` has the other pairs.
IN_CI = {
    "mcp2": ["http"],
    "fastmcp": ["http-json"],
    "mcp1": ["sse"],
    "typescript": ["stdio", "http"],
    "typescript2": ["stdio"],
}


def check_harbour(sdk: str, transport: str, folder: Path, *flags: str) -> Report:
    command = (*COMMANDS[sdk], transport, *flags)
    env = {"JOURNAL": str(folder / "journal")}
    policy = Policy(scratch=folder)
    if transport == "stdio":
        return check(Server(command=command, env=env, policy=policy))
    with http_server(command, "/sse" if transport == "sse" else "/mcp", env) as url:
        return check(Server(url=url, policy=policy))


def revisions_of(sdk: str, transport: str) -> set[str]:
    return {HANDSHAKE, MODERN} if sdk in ("mcp2", "fastmcp", "typescript2") and transport != "sse" else {HANDSHAKE}


@pytest.mark.parametrize(
    ("sdk", "transport"),
    [
        pytest.param(sdk, transport, marks=marks if transport in IN_CI[sdk] else [*marks, pytest.mark.corpus])
        for sdk, marks in NEEDS.items()
        for transport in ("stdio", "http", "http-json", "sse")
        if (sdk, transport) != ("typescript2", "sse")
    ],
)
def test_a_correct_server_is_exercised_and_blamed_for_nothing(sdk, transport, tmp_path):
    report = check_harbour(sdk, transport, tmp_path)

    assert failures(report) == []
    # Now and then, `mcp` 1.x really does end a session when a cancellation races with its response.
    is_racy = sdk == "mcp1" and transport in ("sse", "http")
    how = "closed its event stream" if transport == "sse" else "stopped answering"
    race = f"{how} after a cancellation that crossed with the response"
    assert [each for each in own_warnings(report) if not (is_racy and race in each)] == []

    revisions = revisions_of(sdk, transport)
    assert {(server.transport, server.revision) for server in report.servers} == {
        (transport.removesuffix("-json"), revision) for revision in revisions
    }
    passed = {(result.id, result.revision) for result in report.results if result.verdict == "pass"}
    exercised = ["tools.structured-conforms", "tool.no-internal-error", "resources.list-served", "prompts.list-served"]
    # A JSON reply has no room for notifications.
    exercised += [] if transport == "http-json" else ["progress.increases"]
    assert {(rule, revision) for rule in exercised for revision in revisions} - passed == set()
    if MODERN in revisions:
        modern = ["mrtr.state-integrity"]
        modern += [] if transport == "stdio" else ["http.param-header-mismatch", "http.param-header-not-expected"]
        assert {(rule, MODERN) for rule in modern} - passed == set()

    journal = Counter((tmp_path / "journal").read_text("utf-8").splitlines())
    assert min(journal["tide"], journal["sound_depth"], journal["find_boat"]) >= len(revisions)
    assert "sink_boat" not in journal
    # With no session, only `input_required` lets a server ask.
    has_sessions = transport != "http-json" and (sdk, transport) != ("typescript2", "http")
    can_ask = revisions if has_sessions else revisions - {HANDSHAKE}
    assert journal["consult: decline, mcproof, 1 root"] >= len(can_ask)


@pytest.mark.parametrize(
    "sdk",
    [
        pytest.param(sdk, marks=[*marks, pytest.mark.corpus] if sdk in ("mcp2", "fastmcp", "typescript2") else marks)
        for sdk, marks in NEEDS.items()
    ],
)
def test_planted_bugs_are_found_and_nothing_else_is(sdk, tmp_path):
    report = check_harbour(sdk, "stdio", tmp_path, "--bugs")

    planted = [
        ("tool.no-internal-error", "owner"),
        ("tools.structured-conforms", "next_tide"),
        ("stdio.stdout-only-mcp", None),
    ]
    found = {(r.id, r.subject, r.revision) for r in report.results if r.verdict in ("fail", "error")}
    assert found == {(*bug, revision) for bug in planted for revision in revisions_of(sdk, "stdio")}, failures(report)
    assert own_warnings(report) == []


#: The official scenarios that need no fixture, and a rule of ours on the same ground.
SHARED_GROUND = {
    HANDSHAKE: {
        "server-initialize": "lifecycle.initialize-result",
        "ping": "ping.empty-result",
        "tools-list": "tools.list-served",
        "prompts-list": "prompts.list-served",
        "resources-list": "resources.list-served",
        "server-session-lifecycle": "http.session-ended-404",
        "server-sse-multiple-streams": "server.replies-not-mixed",
        "dns-rebinding-protection": "http.host-rejected",
    },
    MODERN: {
        "caching": "caching.hints-present",
        "http-header-validation": "http.header-body-mismatch",
        "sep-2164-resource-not-found": "resources.not-found-32602",
    },
}


@pytest.mark.corpus
@each_sdk
def test_the_official_suite_and_check_agree_where_no_fixture_is_needed(conformance, sdk, tmp_path):
    with http_server((*COMMANDS[sdk], "http"), env={"JOURNAL": str(tmp_path / "journal")}) as url:
        ours = {(result.revision, result.id): result.verdict for result in check(Server(url=url)).results}
        for revision in revisions_of(sdk, "http"):
            for scenario, rule in SHARED_GROUND[revision].items():
                if (sdk, scenario) == ("typescript2", "server-session-lifecycle"):
                    # It has no sessions, so neither side judges this.
                    continue
                command = [*conformance, "server", "--url", url, "--scenario", scenario, "--spec-version", revision]
                theirs = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)

                assert (theirs.returncode, ours[revision, rule]) == (0, "pass"), f"{scenario}\n{theirs.stdout}"
