"""Looking at a server by hand: its catalog, one call, or what a check would call."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from mcproof.client.client import ProtocolClient
from mcproof.client.policy import TASK_ONLY
from mcproof.engine.handle import ServerHandle, confirm_survival
from mcproof.expect.facts import failure_of
from mcproof.model.catalog import LISTINGS, TOOLS
from mcproof.model.errors import NotSent, StartError, UsageError
from mcproof.model.exchange import Intent, Phase
from mcproof.model.results import Report, Verdict
from mcproof.model.server import Server
from mcproof.model.text import did_you_mean, series
from mcproof.model.values import Json, JsonObject
from mcproof.probes.base import Probing
from mcproof.redaction.results import Privacy, Redactor
from mcproof.rules import RULES
from mcproof.schema.build import Unbuildable

CATALOG_FORMAT = 1


@dataclass
class Look:
    #: What was asked for, with secrets masked. None if it could not be had.
    value: Json = None
    #: Why it is missing or incomplete, where the report does not say.
    problem: str = ""
    #: What the passive rules found meanwhile, or why the server did not start.
    report: Report = field(default_factory=Report)


@asynccontextmanager
async def looking(server: Server, privacy: Privacy, look: Look) -> AsyncIterator[ServerHandle]:
    """A visit that fills in `look` as it ends: its value masked, and what went wrong meanwhile."""
    handle = ServerHandle(server, Redactor(privacy))
    try:
        async with handle:
            yield handle
    except NotSent as reason:
        look.problem = str(reason)
    except StartError:
        pass
    look.value = handle.redactor.value(handle.redactor.without_paths(look.value), whole=True)
    look.problem = handle.redactor.prose(look.problem)
    look.report.servers += handle.summaries()
    results = handle.results(list(RULES.values()), None)
    look.report.results += [r for r in results if r.verdict in (Verdict.FAIL, Verdict.ERROR)]
    handle.redactor.report(look.report)


async def catalog(server: Server, privacy: Privacy) -> Look:
    look = Look()
    async with looking(server, privacy, look) as handle:
        client = await handle.connect()
        found = await client.load_catalog()
        session, summary = client.session, next(handle.summaries())
        look.value = {
            "format": CATALOG_FORMAT,
            "server": {key: getattr(summary, key) for key in ("name", "version", "transport", "revision")},
            "capabilities": session.capabilities,
            "instructions": session.instructions,
            **{listing.key: found.of(listing) for listing in LISTINGS.values()},
        }
        look.problem = client.catalog_gaps()
    return look


async def call(server: Server, name: str, arguments: JsonObject, privacy: Privacy) -> Look:
    """Naming the tool is consent to call it. Raises UsageError if the server does not list it."""
    look = Look()
    async with looking(server, privacy, look) as handle:
        client = await handle.connect()
        await client.load(TOOLS)
        _require_tool(client, name)
        intent = Intent("the call", consent=True, phase=Phase.TEST)
        exchange = await client.call_tool(name, arguments, intent, progress=True)
        await confirm_survival(client)
        look.value = exchange.reply
        if exchange.reply is None:
            refusal = exchange.http if exchange.http_refused else None
            look.problem = f"HTTP {refusal.status}, and no answer" if refusal else failure_of(exchange)
        elif exchange.needs_input:
            look.problem = "the call never came to an end: the server kept asking for input"
    return look


def _require_tool(client: ProtocolClient, name: str) -> None:
    tools = client.session.tools
    if name not in tools and not client.catalog_gaps():
        hint = did_you_mean(name, tools) or (f" It has {series(list(tools), 12)}." if tools else "")
        raise UsageError(f"The server has no tool `{name}`.{hint}")


async def rehearsal(server: Server, seed: int, privacy: Privacy, known_tools: Collection[str] = ()) -> Look:
    """For each tool, the first call that a check would make, or why it would make none."""
    look = Look()
    async with looking(server, privacy, look) as handle:
        client = await handle.connect()
        client.call_policy.known_tools.update(known_tools)
        await client.load_catalog()
        probing, calls = Probing(client, seed), []
        for tool in client.session.tools.values():
            access = client.call_policy.access(tool)
            if access.withheld == TASK_ONLY:
                # The task probes may still run it, and a rehearsal must never promise less than is sent.
                access = client.call_policy.access(tool.as_plain())
            entry: JsonObject = {"tool": tool.name, "called": False, "reason": access.withheld}
            try:
                if not access.withheld:
                    entry = {"tool": tool.name, "called": True, "arguments": probing.arguments(tool).valid()}
                    entry |= {"writes": access.writes, "sweep": access.sweep}
            except Unbuildable as reason:
                entry["reason"] = str(reason)
            calls.append(entry)
        look.value = {"server": handle.name, "tools": calls}
        look.problem = client.catalog_gaps()
    return look
