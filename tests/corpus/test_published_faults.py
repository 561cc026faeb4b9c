"""Each fault in faults.toml is found in the release that had it, and not in the one that mended it."""

import asyncio
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from mcproof.api import Policy, Privacy, Report, Result, Server, catalog

from support.installs import installed, without_network
from support.real import NEVER_CALL, NODE, check, described, needs_node, python_in

pytestmark = pytest.mark.corpus

HERE = Path(__file__).parent
#: What the older releases of server-everything call the tools that must never be called.
OLDER_NAMES = ("printEnv", "zip")


@dataclass(frozen=True, kw_only=True)
class Fault:
    registry: str
    broken: list[str]
    fixed: list[str] | None = None
    run: list[str]
    rule: str
    cause: str = ""
    subject: str | None = None
    verdict: str = "fail"
    may_warn: list[str] = field(default_factory=list)
    stderr: str = ""
    allow_writes: bool = False

    def findings(self, report: Report) -> list[Result]:
        return [
            result
            for result in report.results
            if (result.id, result.cause) == (self.rule, self.cause)
            and self.subject in (None, result.subject)
            and result.verdict.is_fail_or_warn
        ]


FAULTS = {name: Fault(**row) for name, row in tomllib.loads((HERE / "faults.toml").read_text("utf-8")).items()}


def cases(faults: dict[str, Fault]) -> list[object]:
    return [
        pytest.param(fault, id=name, marks=[needs_node] if fault.registry == "npm" else [])
        for name, fault in faults.items()
    ]


@pytest.mark.parametrize("fault", cases(FAULTS))
def test_the_fault_is_found_in_the_release_that_had_it(fault, tmp_path):
    report = check_release(fault, fault.broken, tmp_path)

    found = fault.findings(report)
    assert {result.verdict for result in found if result.subject not in fault.may_warn} == {fault.verdict}, described(
        result for result in report.results if result.id == fault.rule
    )
    assert {result.subject for result in found if result.verdict.is_fail_or_warn} >= set(fault.may_warn)
    assert all(fault.stderr in result.stderr for result in found)


@pytest.mark.parametrize("fault", cases({name: fault for name, fault in FAULTS.items() if fault.fixed}))
def test_the_rule_is_quiet_on_the_release_that_mended_it(fault, tmp_path):
    report = check_release(fault, fault.fixed, tmp_path)

    assert described(fault.findings(report)) == []
    # Silence proves nothing if the server never started, or the rule was never tried.
    assert all(server.revision for server in report.servers)
    assert any(result.id == fault.rule and result.verdict in ("pass", "fail", "warn") for result in report.results)


def check_release(fault: Fault, packages: list[str], scratch: Path) -> Report:
    folder = installed(fault.registry, packages)
    program = NODE if fault.registry == "npm" else str(python_in(folder))
    places = {
        "here": HERE,
        "subject": HERE / "subject.py",
        "scratch": scratch,
        "packages": folder / "node_modules" / "@modelcontextprotocol",
    }
    command = (*without_network(), program, *(word.format(**places) for word in fault.run))
    skipped = NEVER_CALL + OLDER_NAMES
    if fault.allow_writes:
        # With writes allowed, a name that the server does not have would be taken for a typo.
        listed = asyncio.run(catalog(Server(command=command, cwd=scratch), Privacy())).value["tools"]
        skipped = tuple(tool["name"] for tool in listed if tool["name"] in skipped)
    policy = Policy(allow_writes=fault.allow_writes, skip_tools=skipped, scratch=scratch)
    report = check(Server(command=command, cwd=scratch, policy=policy))
    # `-rP` shows everything that the release was faulted for.
    print(*described(result for result in report.results if result.verdict.is_fail_or_warn), sep="\n")
    assert described(r for r in report.results if r.verdict == "error" and r.id != "server.starts") == []
    return report
