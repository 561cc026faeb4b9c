"""The ids that reports hold besides those of rules and tests, for `mcproof explain`."""

from typing import NamedTuple

from mcproof.contract.audits import docs, fixtures, openapi
from mcproof.contract.coverage import gate
from mcproof.contract.diff import changes
from mcproof.contract.findings import Check
from mcproof.report.explain import render_rows
from mcproof.report.terminal import View


class Other(NamedTuple):
    check: Check
    command: str
    #: Under docs/.
    page: str


def _of(command: str, page: str, *checks: Check) -> dict[str, Other]:
    return {check.id: Other(check, command, page) for check in checks}


OTHERS = {
    **_of("diff", "diff.md", *changes.CHECKS),
    **_of("audit docs", "audit.md", *docs.CHECKS),
    **_of("audit openapi", "audit.md", *openapi.CHECKS),
    **_of("audit fixtures", "audit.md", *fixtures.CHECKS),
    **_of(
        "coverage",
        "coverage.md",
        *(Check(id, name) for id, name in gate.CHECKS.items()),
        Check("coverage.listed", "each server's catalog can be listed, to hold the tests against"),
    ),
    **_of(
        "load",
        "load.md",
        Check("load.calls", "calls succeed under load, within the limits set by --expect"),
        Check("load.left-out", "a tool is put under load", "Name it with --call, or vouch for it with --read-only."),
        Check("load.rate-limit", "past its allowance a client gets 429, another does not, and service resumes"),
    ),
    **_of(
        "run",
        "servers.md",
        Check("suite.setup", "the suite's stubs start, and its `setup` commands succeed"),
        Check("suite.teardown", "the suite's `teardown` commands succeed"),
    ),
    **_of(
        "run",
        "assertions.md",
        Check("snapshot.written", "the snapshots can be saved"),
        Check("snapshot.used", "some test uses each stored snapshot", "Drop the others with --update-snapshots."),
    ),
    **_of("run --record", "recordings.md", Check("recording.written", "the recording can be saved")),
    **_of("proxy", "recordings.md", Check("proxy.follows", "the proxy can follow all the traffic that it passes on")),
    **_of("report", "reports.md", Check("report.shards-complete", "each shard's report is there, once")),
    **_of(
        "run --reporter junit",
        "reports.md",
        Check("run.complete", "the run came to its end, and tested enough"),
    ),
}


def render_other(other: Other, view: View) -> str:
    rows = {
        "about": other.check.name,
        "comes from": f"mcproof {other.command}",
        "fix": other.check.fix or "",
        "see": f"docs/{other.page}",
    }
    return render_rows(other.check.id, rows, view)
