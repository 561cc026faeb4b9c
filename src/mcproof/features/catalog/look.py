"""Looking at a server by hand: its catalog, one call, or what a check would call."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

from mcproof.client.client import ProtocolClient
from mcproof.client.policy import TASK_ONLY
from mcproof.engine.context import TechniqueContext
from mcproof.engine.handle import ServerHandle, confirm_survival
from mcproof.engine.runner import Runner, ServerTask
from mcproof.model.catalog import LISTINGS, TOOLS
from mcproof.model.errors import NotSent, UsageError
from mcproof.model.exchange import Intent, Phase
from mcproof.model.replies import classify
from mcproof.model.results import Report, Verdict
from mcproof.model.server import Server
from mcproof.model.text import did_you_mean, fence, series
from mcproof.model.upstream import OVER_LIMIT
from mcproof.model.values import Json, JsonObject
from mcproof.redaction.results import Privacy
from mcproof.rules import RULES
from mcproof.schema.build import Unbuildable

CATALOG_FORMAT = 1


@dataclass
class Look:
    #: The requested data, with secrets masked. None if it could not be fetched.
    value: Json = None
    #: Why it is missing or incomplete, where the report does not say.
    problem: str = ""
    #: The findings of the passive rules, or why the server did not start.
    report: Report = field(default_factory=Report)


class _LookTask(ServerTask):
    def __init__(self, runner: Runner, server: Server, work: Callable[[ServerHandle, Look], Awaitable[None]]) -> None:
        super().__init__(runner, server)
        self.look = Look()
        self._work = work
        self.verdicts = {Verdict.FAIL, Verdict.ERROR}

    async def run(self) -> None:
        try:
            await super().run()
        except NotSent as reason:
            self.look.problem = str(reason)

    async def work(self) -> None:
        await self._work(self.handle, self.look)

    def report(self) -> Report:
        look, redactor = self.look, self.handle.redactor
        look.value = redactor.value(redactor.without_paths(look.value), whole=True)
        look.problem = redactor.prose(look.problem)
        found = [r for r in self.handle.results(RULES.values(), None) if r.verdict in self.verdicts]
        return Report(servers=list(self.handle.summaries()), results=found)


async def look_at(
    server: Server, runner: Runner, work: Callable[[ServerHandle, Look], Awaitable[None]], *, notes: bool = False
) -> Look:
    """Let `work` connect and fill in a Look. Return that Look masked, with the rules that failed meanwhile."""
    task = _LookTask(runner, server, work)
    task.verdicts |= {Verdict.WARN, Verdict.NOTE} if notes else set()
    task.look.report = await runner.complete(task)
    return task.look


async def catalog(server: Server, privacy: Privacy) -> Look:
    async def work(handle: ServerHandle, look: Look) -> None:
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

    return await look_at(server, Runner(privacy), work)


async def call(server: Server, name: str, arguments: JsonObject, privacy: Privacy, *, notes: bool = False) -> Look:
    """Naming the tool is consent to call it. Raises UsageError if the server does not list it.

    The report has the rules that failed, and with `notes` also the warnings and notes.
    """

    async def work(handle: ServerHandle, look: Look) -> None:
        client = await handle.connect()
        await client.load(TOOLS)
        _require_tool(client, name)
        intent = Intent("the call", consent=True, phase=Phase.TEST)
        exchange = await client.call_tool(name, arguments, intent, progress=True)
        await confirm_survival(client)
        look.value = exchange.reply
        if exchange.reply is None:
            refusal = exchange.http if exchange.http_refused else None
            look.problem = f"HTTP {refusal.status}, and no answer" if refusal else classify(exchange).reason
            if OVER_LIMIT in exchange.stderr:
                limit = exchange.stderr.rpartition(OVER_LIMIT)[2].partition("\n")[0]
                look.problem = f"the sandbox ended the server for using more than{fence(limit)}"
        elif exchange.needs_input:
            look.problem = "the call never came to an end: the server kept asking for input"

    return await look_at(server, Runner(privacy), work, notes=notes)


def _require_tool(client: ProtocolClient, name: str) -> None:
    tools = client.session.tools
    if name not in tools and not client.catalog_gaps():
        hint = did_you_mean(name, tools) or (f" It has {series(list(tools), 12)}." if tools else "")
        raise UsageError(f"The server has no tool `{name}`.{hint}")


async def rehearsal(server: Server, seed: int, privacy: Privacy, known_tools: Collection[str] = ()) -> Look:
    """For each tool, the first call that a check would make, or why it would make none."""

    async def work(handle: ServerHandle, look: Look) -> None:
        handle.known_tools = known_tools
        client = await handle.connect()
        await client.load_catalog()
        context, calls = TechniqueContext(client, seed), []
        for tool in client.session.tools.values():
            access = client.call_policy.access(tool)
            if access.withheld == TASK_ONLY:
                # The task probes may still run it, and a rehearsal must never promise less than is sent.
                access = client.call_policy.access(tool.as_plain())
            entry: JsonObject = {"tool": tool.name, "called": False, "reason": access.withheld}
            try:
                if not access.withheld:
                    entry = {"tool": tool.name, "called": True, "arguments": context.arguments(tool).valid()}
                    entry |= {"writes": access.writes, "sweep": access.sweep}
            except Unbuildable as reason:
                entry["reason"] = str(reason)
            calls.append(entry)
        look.value = {"server": handle.name, "tools": calls}
        look.problem = client.catalog_gaps()

    return await look_at(server, Runner(privacy), work)
