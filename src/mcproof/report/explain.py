"""The text of `mcproof explain`, for rules and for the other ids that reports hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mcproof.display.terminal import View, labelled
from mcproof.engine.results import Check
from mcproof.features.audit import docs, fixtures, openapi
from mcproof.features.coverage import gate
from mcproof.features.diff import changes
from mcproof.features.findings import PAGE_CURRENT
from mcproof.features.pages.files import STAGED
from mcproof.model.protocol import REVISIONS
from mcproof.model.rule import Rule
from mcproof.model.server import Transport

_PREFACE = """\
# Rules

`make docs` writes this page from the rule table. `mcproof explain RULE` shows one rule, with its fix.

A rule's id links to its source. "If broken" is the gravest [verdict](reports.md#verdicts) that it can give, in any \
command but `verify`. A `fail` becomes a `warn` where it is an \
[SDK's habit](../explanation/conformance.md#habits-of-the-sdks), \
or shows only after the client broke the protocol, unless the rule says otherwise. \
"Where" is empty for a rule of every revision and transport.
"""


class Other(NamedTuple):
    """An id in reports that is neither a rule's nor a test's."""

    check: Check
    command: str
    #: Under docs/.
    page: str


def _of(command: str, page: str, *checks: Check) -> dict[str, Other]:
    return {check.id: Other(check, command, page) for check in checks}


OTHERS = {
    **_of("diff", "how-to/drift.md", *changes.CHECKS),
    **_of("audit docs", "how-to/drift.md", *docs.CHECKS),
    **_of("audit openapi", "how-to/drift.md", *openapi.CHECKS),
    **_of("audit fixtures", "how-to/drift.md", *fixtures.CHECKS),
    **_of("coverage or audit openapi", "how-to/drift.md", PAGE_CURRENT),
    **_of("docs, guarantees, coverage or audit", "how-to/drift.md", STAGED),
    **_of(
        "coverage",
        "how-to/coverage.md",
        *gate.CHECKS,
        Check("coverage.listed", "each server's catalog can be listed, to hold the tests against"),
    ),
    **_of(
        "load",
        "how-to/load.md",
        Check("load.calls", "calls succeed under load, within the limits set by --expect"),
        Check("load.left-out", "a tool is put under load", "Name it with --call, or vouch for it with --read-only."),
        Check("load.rate-limit", "past its allowance a client gets 429, another does not, and service resumes"),
    ),
    **_of(
        "run",
        "reference/suites.md",
        Check("suite.setup", "the suite's stubs start, and its `setup` commands succeed"),
        Check("suite.teardown", "the suite's `teardown` commands succeed"),
    ),
    **_of(
        "run",
        "reference/assertions.md",
        Check("snapshot.written", "the snapshots can be saved"),
        Check("snapshot.used", "some test uses each stored snapshot", "Drop the others with --update-snapshots."),
    ),
    **_of("run --record-upstream", "how-to/api-wrappers.md", Check("cassette.written", "the cassette can be saved")),
    **_of("run --record", "how-to/recordings.md", Check("recording.written", "the recording can be saved")),
    **_of(
        "proxy",
        "how-to/recordings.md",
        Check("proxy.follows", "the proxy can follow all the traffic that it passes on"),
    ),
    **_of("report", "how-to/ci.md", Check("report.shards-complete", "each shard's report is there, once")),
    **_of(
        "run --reporter junit",
        "reference/reports.md",
        Check("run.complete", "the run came to its end, and tested enough"),
    ),
}


def _revisions_of(rule: Rule) -> str:
    first, last = rule.revisions[0], rule.revisions[-1]
    return "all" if rule.revisions == REVISIONS else first if first == last else f"{first} to {last}"


def _verdict_of(rule: Rule) -> str:
    return rule.level.value + (f" (warn before {rule.binding_from})" if rule.binding_from else "")


def _transports_of(rule: Rule) -> str:
    return "" if len(rule.transports) == len(Transport) else ", ".join(rule.transports)


def render_rule(rule: Rule, view: View) -> str:
    rows = {
        "holds when": rule.name,
        "if broken": _verdict_of(rule),
        "revisions": _revisions_of(rule) if rule.transports else "",
        "transports": _transports_of(rule),
        "judging": rule.detail,
        "covered by": f"{rule.covered_by.id}, where both are broken" if rule.covered_by else "",
        "fix": rule.fix,
        "source": rule.url(),
    }
    return _render_rows(rule.id, rows, view)


def _render_rows(id: str, rows: dict[str, str], view: View) -> str:
    wrapped = {label: view.wrap(text, 14) for label, text in rows.items()}
    return "\n".join([view.paint(id, "bold"), *labelled(wrapped, view, 2, 12)]) + "\n"


def render_rules(rules: Sequence[Rule]) -> str:
    width = max(len(rule.id) for rule in rules)
    return "".join(f"{rule.id:<{width}}  {rule.level.value:<4}  {rule.name}\n" for rule in rules)


def render_markdown(rules: Sequence[Rule]) -> str:
    """A table for each topic, which is the first word of an id."""
    topics: dict[str, list[Rule]] = {}
    for rule in sorted(rules, key=lambda rule: rule.id.lower()):
        topics.setdefault(re.split(r"[.-]", rule.id)[0], []).append(rule)
    lines = [_PREFACE, ", ".join(f"[{topic}](#{topic.lower()}) ({len(topics[topic])})" for topic in topics)]
    for topic, members in topics.items():
        lines += ["", f"## {topic}", "", "| Rule | Holds when | If broken | Where |", "|---|---|---|---|"]
        lines += map(_row, members)
    return "\n".join(lines) + "\n"


def _row(rule: Rule) -> str:
    where = [_transports_of(rule), "" if rule.revisions == REVISIONS else _revisions_of(rule)]
    holds = f"{rule.name}. {rule.detail}" if rule.detail else rule.name
    if rule.covered_by:
        holds = f"{holds.removesuffix('.')}. It is left to `{rule.covered_by.id}` where both are broken."
    cells = [f"[`{rule.id}`]({rule.url()})", _escaped(holds), _verdict_of(rule), "; ".join(filter(None, where))]
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    """Code stays code, and nothing else is read as mark-up. A bar would end the cell even in code."""
    marks = re.sub(r"(`[^`]*`)|([*<\[]|\b_|_\b)", lambda match: match[1] or f"\\{match[2]}", " ".join(text.split()))
    return marks.replace("|", "\\|")


def render_other(other: Other, view: View) -> str:
    rows = {
        "about": other.check.name,
        "comes from": f"mcproof {other.command}",
        "fix": other.check.fix or "",
        "see": f"docs/{other.page}",
    }
    return _render_rows(other.check.id, rows, view)
