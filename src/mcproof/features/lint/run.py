"""`lint`: what can be seen of a server's tools, or of a saved list of them, without calling any."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from mcproof.engine.results import ResultBuilder, by_rule, result_of
from mcproof.features.catalog.look import catalog
from mcproof.features.catalog.saved import tools_in
from mcproof.model.catalog import Tool
from mcproof.model.errors import UsageError
from mcproof.model.exchange import Session
from mcproof.model.files import DEEPEST
from mcproof.model.protocol import NEWEST_HANDSHAKE, REVISIONS
from mcproof.model.results import Report, ServerSummary
from mcproof.model.server import Server, Transport
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object, as_text, nests_deeper, objects_in
from mcproof.probes.lint import lint_tools
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules.lint import place_of, tokens_of
from mcproof.rules.poisoning import NAMES_UNSHARED, shared_names
from mcproof.rules.table import Selection
from mcproof.schema.tighten import tighten


async def fetch_catalog(server: Server, privacy: Privacy) -> tuple[Json, Report]:
    """The server's catalog; or None, and a report that says why not."""
    look = await catalog(server, privacy)
    if look.value is not None and not look.value["tools"] and look.problem:
        raise UsageError(look.problem)
    if nests_deeper(look.value, DEEPEST):
        # Masking has cut it short, and what is left would be faulted for the cut.
        raise UsageError(f"The server's catalog is nested more than {DEEPEST} deep, which is too deep to lint.")
    if look.value is not None and look.problem:
        look.report.remarks.append(f"The catalog is incomplete: {look.problem}")
    return look.value, look.report


def lint(document: Json, label: str, hosts: Sequence[str], selection: Selection, privacy: Privacy) -> Report:
    started, rules = time.monotonic(), selection.rules()
    definitions, about = objects_in(tools_in(document)), as_object(as_object(document).get("server"))
    name = as_text(about.get("name")) or label
    revision = about["revision"] if about.get("revision") in REVISIONS else NEWEST_HANDSHAKE
    session = Session(revision, Transport.STDIO, {}, server_info={"name": as_text(about.get("name"))})
    session.instructions = as_text(as_object(document).get("instructions"))
    result_builder = ResultBuilder()
    for finding in lint_tools(definitions, session, hosts, objects_in(as_object(document).get("prompts"))):
        result_builder.add(finding, session)
    summary = ServerSummary(name=name, transport=as_text(about.get("transport")) or "file", revision=revision)
    summary.version, summary.tools = as_text(about.get("version")), len(definitions)
    summary.tokens = {as_text(item.get("name")): tokens_of(Tool("", item)) for item in definitions}
    report = Report(command="lint", servers=[summary], remarks=selection.misspellings())
    if not definitions:
        report.untested = "There are no tools, so nothing was judged. Check that this is the right server or catalog."
    report.results += result_builder.results(name, revision, rules, None)
    if definitions and not report.results:
        report.untested = "None of the selected rules judges a catalog. Widen --only, or use `mcproof check`."
    report.seconds = time.monotonic() - started
    return Redactor(privacy).report(report)


async def lint_together(
    servers: Sequence[Server], hosts: Sequence[str], selection: Selection, privacy: Privacy
) -> Report:
    """Lint each server of one host, and compare their tools' names."""
    started, report = time.monotonic(), Report(command="lint")
    for server in servers:
        document, part = await fetch_catalog(server, privacy)
        if document is not None:
            report.remarks += part.remarks
            part = lint(document, "", hosts, selection, privacy)
        by_rule(report, part)
    listed = {each.name: each for each in report.servers if each.tokens is not None}
    found = shared_names({name: each.tokens or {} for name, each in listed.items()})
    if selection.has(NAMES_UNSHARED.id):
        compared = Report(results=[result_of(finding, name, listed[name].revision) for name, finding in found])
        by_rule(report, Redactor(privacy).report(compared))
    if report.results and any(each.tools for each in listed.values()):
        # One server of a host may well have no tools.
        report.untested = ""
    report.remarks, report.seconds = list(dict.fromkeys(report.remarks)), time.monotonic() - started
    return report


@dataclass
class Tightened:
    document: Json
    #: Each change, and what it would refuse that passed before, if anything.
    changes: list[tuple[str, str]] = field(default_factory=list)


def tightened(document: Json) -> Tightened:
    """The document, in whichever form it came, with each tool's input schema tightened."""
    result = Tightened(copy.deepcopy(document))
    tool: JsonObject
    for tool in objects_in(tools_in(result.document)):
        if isinstance(tool.get("inputSchema"), dict):
            tool["inputSchema"], gaps = tighten(tool["inputSchema"])
            result.changes += [
                (f"{tool.get('name')}: {place_of(gap.path)}: {gap.keyword} = {compact(gap.value)}", gap.refuses)
                for gap in gaps
            ]
    return result
