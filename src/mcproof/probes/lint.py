"""Runs the lint rules and the host applications' requirements, as a probe, a command and a suite block."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcproof.client.paging import Ending
from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.exchange import Exchange, Intent, Outcome, Session
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import JsonObject, as_text
from mcproof.probes.base import Findings, probe
from mcproof.rules import hosts, lint
from mcproof.rules.monitor import Monitor

_DEFAULT_HOST_RULES = tuple(demand.rule for demand in hosts.demands_of(()))
_ABOUT_TOOLS = ("tools.", "schema.", "icons.")


@probe(*lint.LINT_RULES, *_DEFAULT_HOST_RULES)
async def tool_definitions(context: TechniqueContext) -> Findings:
    session = context.client.session
    tools = list(session.tools.values())
    page = context.client.walks[TOOLS].pages[0] if tools else None
    for finding in (*lint.lint(tools), *hosts.check_demands(tools, as_text(session.server_info.get("name")))):
        yield finding if finding.verdict is Verdict.PASS else replace(finding, exchange=page, seen="")


def strict_lint(definitions: list[JsonObject], session: Session, named_hosts: Sequence[str]) -> Iterator[Finding]:
    """Lint more strictly than `check` does: a loose schema warns, and an untyped property fails."""
    found: list[Finding] = []
    page = Exchange({"id": 1, "method": TOOLS.method}, Intent(), outcome=Outcome.ANSWERED)
    page.reply = {"result": {TOOLS.key: definitions}}
    Monitor(lambda finding, _: found.append(finding)).exchange(page, replace(session, memory={}))
    tools = [Tool(item["name"], item) for item in definitions if isinstance(item.get("name"), str)]
    yield from (replace(finding, exchange=None) for finding in found if finding.rule.id.startswith(_ABOUT_TOOLS))
    for finding in lint.lint(tools):
        if finding.verdict is not Verdict.PASS and finding.rule in (*lint.LOOSENESS, lint.UNTYPED):
            finding = replace(finding, verdict=Verdict.FAIL if finding.rule is lint.UNTYPED else Verdict.WARN)
        yield finding
    yield from hosts.check_demands(tools, as_text(session.server_info.get("name")), named_hosts)


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    client = context.client
    definitions = client.catalog.of(TOOLS)
    findings = [f for f in strict_lint(definitions, client.session, settings["hosts"]) if not context.waives(f.rule)]
    criticals = [finding for finding in findings if finding.verdict is Verdict.FAIL]
    warnings = [finding for finding in findings if finding.verdict is Verdict.WARN]
    tokens = {name: lint.tokens_of(tool) for name, tool in client.session.tools.items()}
    yield BlockOutcome(
        {
            "schema_criticals": len(criticals),
            "schema_warnings": len(warnings),
            "schema_findings": [{"id": f.rule.id, "tool": f.subject} for f in (*criticals, *warnings)],
            "tool_tokens": tokens,
            "total_tokens": sum(tokens.values()),
        }
    )
    for finding in (*criticals, *warnings):
        yield finding.prefixed(f"{finding.rule.id}: {finding.subject}: " if finding.subject else f"{finding.rule.id}: ")
    if not definitions:
        yield Finding.undecided("the server lists no tools")
    elif client.walks[TOOLS].ending is not Ending.COMPLETE:
        yield Finding.undecided(f"not every tool was judged: {client.catalog_gaps()}")
