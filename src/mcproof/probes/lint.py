"""Runs the lint rules and the host applications' requirements, for `lint`, `check` and `tool_quality`."""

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
from mcproof.probes.base import Findings, probe, under_rules
from mcproof.rules import hosts, lint
from mcproof.rules.monitor import Monitor

_DEFAULT_HOST_RULES = tuple(demand.rule for demand in hosts.demands_of(()))
_ABOUT_TOOLS = ("tools.", "schema.", "icons.")


def lint_tools(
    definitions: list[JsonObject], session: Session, named_hosts: Sequence[str], *, strict: bool = True
) -> Iterator[Finding]:
    """If `strict`, a loose schema warns, an untyped property fails, and the passive rules on tools are judged too."""
    tools = list(session.tools.values())
    if strict:
        tools = [Tool(item["name"], item) for item in definitions if isinstance(item.get("name"), str)]
        yield from _passive_findings(definitions, session)
    for finding in lint.lint(tools):
        if strict and finding.verdict is not Verdict.PASS and finding.rule in (*lint.LOOSENESS, lint.UNTYPED):
            finding = replace(finding, verdict=Verdict.FAIL if finding.rule is lint.UNTYPED else Verdict.WARN)
        yield finding
    yield from hosts.check_demands(tools, as_text(session.server_info.get("name")), named_hosts)


def _passive_findings(definitions: list[JsonObject], session: Session) -> list[Finding]:
    found: list[Finding] = []
    page = Exchange({"id": 1, "method": TOOLS.method}, Intent(), outcome=Outcome.ANSWERED)
    page.reply = {"result": {TOOLS.key: definitions}}
    Monitor(lambda finding, _: found.append(finding)).exchange(page, replace(session, memory={}))
    return [replace(finding, exchange=None) for finding in found if finding.rule.id.startswith(_ABOUT_TOOLS)]


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    """Lint the listed tools. Besides a suite's `hosts`, the settings may turn `strict` off."""
    client = context.client
    definitions = client.catalog.of(TOOLS)
    judged = lint_tools(definitions, client.session, settings["hosts"], strict=settings.get("strict", True))
    findings = [finding for finding in judged if not context.waives(finding.rule)]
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
    for finding in findings:
        yield context.labelled(finding, f"{finding.rule.id}: {finding.subject}" if finding.subject else finding.rule.id)
    if not definitions:
        yield Finding.undecided("the server lists no tools")
    elif client.walks[TOOLS].ending is not Ending.COMPLETE:
        yield Finding.undecided(f"not every tool was judged: {client.catalog_gaps()}")


@probe(*lint.LINT_RULES, *_DEFAULT_HOST_RULES)
async def tool_definitions(context: TechniqueContext) -> Findings:
    page = context.client.walks[TOOLS].pages[0] if context.client.session.tools else None
    async for finding in under_rules(run_block(context, {"hosts": (), "strict": False})):
        yield finding if finding.verdict is Verdict.PASS else replace(finding, exchange=page, seen="")
