"""The tools that an agent is offered, and what it is shown of their results."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mcproof.client.client import ProtocolClient
from mcproof.client.paging import Ending
from mcproof.client.policy import LEFT_OUT, TASK_ONLY
from mcproof.engine.context import TechniqueContext
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.replies import classify
from mcproof.model.text import QUOTED, compact
from mcproof.model.values import MAX_STORED_DEPTH, JsonObject, as_object, as_text, objects_in
from mcproof.redaction.secrets import Secrets, map_texts

#: About 25,000 tokens, so that one reply cannot spend a whole budget.
_LONGEST_RESULT = 100_000

_LONGEST_NAME = 64
_TASK_SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What to do, with all that it needs to know."}},
    "required": ["task"],
}


def text_of(call: Exchange, secrets: Secrets) -> str:
    """Return a tool call's result as text for the model, with secrets masked."""
    result = call.result
    if result is None or call.needs_input:
        text = (call.error and call.complaint) or QUOTED.sub(r"\1", classify(call).reason)
    else:
        blocks = objects_in(result.get("content"))
        parts = [_text_of_block(block) for block in blocks]
        if "structuredContent" in result and not any(call.texts):
            parts.append(compact(result["structuredContent"]))
        text = "\n".join(filter(None, parts))
    text = secrets.mask_stably(text)
    if len(text) > _LONGEST_RESULT:
        return f"{text[:_LONGEST_RESULT]}\n[cut short: {len(text) - _LONGEST_RESULT:,} more characters]"
    return text if text.strip() else "(no content)"


def _text_of_block(block: JsonObject) -> str:
    inner = as_object(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    details = (as_text(block.get("type")), *(as_text(inner.get(key)) for key in ("mimeType", "name", "uri")))
    return f"[{' '.join(filter(None, details))}]"


class ServerTool(NamedTuple):
    server: str
    tool: Tool
    secrets: Secrets


class Toolbox:
    """The tools and delegations that one agent is offered, under names that every provider accepts."""

    def __init__(self, context: TechniqueContext, servers: list[str], delegates: dict[str, str]) -> None:
        """`delegates` are the agents that this one may hand a task to, with their descriptions."""
        self._context = context
        self._servers = list(dict.fromkeys(servers))
        self._delegates = delegates
        self._loaded: set[str] = set()
        #: Keyed by the name that the model sees. A string value is the name of an agent.
        self.offered: dict[str, ServerTool | str] = {}
        #: The tools that a server lists and its call policy withholds.
        self.withheld: list[ServerTool] = []
        #: The servers' `instructions` for models.
        self.instructions: list[str] = []
        #: The secrets that the servers were given, which no provider may see. Others are not masked by their shape,
        #: since the model may need a token that a tool returns.
        self.secrets = Secrets(by_shape=False)

    async def refresh(self) -> None:
        """Reload the tools before a turn, since a call may have changed them. Raises StartError or Undecided."""
        tools: list[ServerTool] = []
        self.withheld, self.instructions = [], []
        for server in self._servers:
            client = await self._context.test.reach(server, self._context.identity)
            for tool in await self._tools_of(server, client):
                is_withheld = client.call_policy.access(tool).withheld in (LEFT_OUT, TASK_ONLY)
                (self.withheld if is_withheld else tools).append(ServerTool(server, tool, self.secrets))
            self.secrets.update(client.session.secrets)
            self.instructions += filter(None, [self.secrets.mask_stably(client.session.instructions)])
        wanted = [(each.server, each.tool.name) for each in tools]
        wanted += [("", f"delegate_to_{name}") for name in self._delegates]
        self.offered = dict(zip(safe_names(wanted), [*tools, *self._delegates], strict=True))

    async def _tools_of(self, server: str, client: ProtocolClient) -> list[Tool]:
        if client.session.offers("tools") and (server not in self._loaded or client.connection.tools_changed):
            if (await client.load(TOOLS)).ending is not Ending.COMPLETE:
                raise Undecided(f"not every tool of `{server}` is known: {client.catalog_gaps()}")
            self._loaded.add(server)
        return [client.session.tools[name] for name in client.catalog.named(TOOLS)]

    def definitions(self) -> list[JsonObject]:
        return [self._definition(name, each) for name, each in self.offered.items()]

    def _definition(self, name: str, each: ServerTool | str) -> JsonObject:
        if isinstance(each, str):
            description = f"Hand a task to the agent `{each}`, and get its answer. {self._delegates[each]}"
            return {"name": name, "description": description.strip(), "schema": _TASK_SCHEMA}
        description = as_text(each.tool.definition.get("description")) or as_text(each.tool.definition.get("title"))
        texts = {"description": description, "schema": each.tool.input_schema}
        return {"name": name, **map_texts(texts, self.secrets.mask_stably, MAX_STORED_DEPTH)}


def safe_names(tools: Iterable[tuple[str, str]]) -> list[str]:
    """Return a distinct, valid name for each pair of server and tool. A tool keeps its own name where it can."""
    tools = list(tools)
    owners = Counter(name for _, name in tools)
    kept = {name for name, times in owners.items() if times == 1 and _safe(name) == name}
    names: list[str] = []
    taken = set(kept)
    for server, name in tools:
        if name in kept:
            names.append(name)
            continue
        safe, salt = _safe(f"{server}__{name}" if owners[name] > 1 and server else name), f"{server}/{name}"
        while safe in taken:
            salt = hashlib.sha256(salt.encode(errors="backslashreplace")).hexdigest()[:6]
            safe = f"{safe[: _LONGEST_NAME - 7]}_{salt}"
        taken.add(safe)
        names.append(safe)
    return names


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME] or "_"
