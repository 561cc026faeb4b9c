"""Lists the tools as a host that renders MCP Apps, and reads each app that they name."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from mcproof.client.client import ProtocolClient
from mcproof.client.paging import Ending, walk
from mcproof.client.policy import Budget
from mcproof.engine.context import TechniqueContext
from mcproof.model.catalog import RESOURCES, TOOLS
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Exchange
from mcproof.model.replies import classify
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings, most_items, probe, require_served, unjudgeable
from mcproof.rules import apps, reply_errors

#: Under this key, a run remembers the revision in which a host of apps was offered none.
_HAS_NO_APPS = "no apps"


@probe(*apps.RULES)
async def app_resources(context: TechniqueContext) -> Findings:
    if not _needs_a_new_process(context.client):
        async for finding in _as_a_host_of_apps(context.client):
            yield finding


@probe(*apps.RULES, needs=(app_resources,))
async def apps_on_a_new_process(context: TechniqueContext) -> Findings:
    if _needs_a_new_process(client := context.client):
        if revision := client.session.lasting.get(_HAS_NO_APPS):
            raise NotSent(f"no tool has an app in revision {revision}")
        async for finding in _as_a_host_of_apps(client):
            yield finding


def _needs_a_new_process(client: ProtocolClient) -> bool:
    return client.session.transport is Transport.STDIO and not client.session.modern


async def _as_a_host_of_apps(client: ProtocolClient) -> Findings:
    require_served(client, TOOLS)
    # Declaring the extension may take a restart, which is spared a server that has no resources to serve an app from.
    if not client.session.offers("resources") and not any(apps.judge_tools(client.catalog.of(TOOLS))):
        raise NotSent("no tool has an app, and the server declares no resources")
    try:
        async with _with_extension(client) as host:
            async for finding in _judge_apps(host):
                yield finding
    except StartError as error:
        for rule in apps.RULES:
            yield rule.undecided(f"a connection that declares the extension could not be opened: {error}")


@asynccontextmanager
async def _with_extension(client: ProtocolClient) -> AsyncIterator[ProtocolClient]:
    """Yield a client that declares the extension. That takes a new handshake, if there is one. Raises StartError."""
    connector, session, usual = client.connector, client.session, client.connector.capabilities
    declared = {**usual, "extensions": {apps.EXTENSION: {"mimeTypes": [apps.MIME_TYPE]}}}
    async with AsyncExitStack() as stack:
        # Tool calls may have spent the budget, and these few reads should not depend on that.
        stack.callback(setattr, client.call_policy, "budget", client.call_policy.budget)
        client.call_policy.budget = Budget(client.call_policy.budget.seconds)
        connector.capabilities = declared
        stack.callback(setattr, connector, "capabilities", usual)
        if session.modern:
            session.client_capabilities = declared
            stack.callback(lambda: setattr(client.session, "client_capabilities", usual))
            yield client
            return
        if _needs_a_new_process(client):
            # Two copies of one server may fight over a port or a lock file.
            await client.close()
            client.adopt(await connector.open(session.revision, patience=connector.restart_patience))
            yield client
            return
        host = ProtocolClient(connector, await connector.open(session.revision, patience=connector.restart_patience))
        stack.push_async_callback(host.close)
        yield host


async def _judge_apps(client: ProtocolClient) -> Findings:
    tools = await walk(client.request, TOOLS, local=client.server.is_local)
    for rule in apps.RULES:
        if tools.ending is Ending.COMPLETE:
            yield rule.skipped("no tool has an app that could be read")
        else:
            yield rule.undecided("with the extension declared, `tools/list` did not reach its end", tools.pages[-1])
    for finding in apps.judge_tools(tools.items):
        yield finding if finding.verdict is Verdict.PASS else replace(finding, exchange=tools.pages[0])
    users: dict[str, list[JsonObject]] = {}
    for tool in tools.items:
        if uri := apps.resource_uri(tool):
            users.setdefault(uri, []).append(tool)
    if tools.ending is Ending.COMPLETE and not users:
        client.session.lasting[_HAS_NO_APPS] = client.session.revision
    listed: list[JsonObject] = []
    if users and client.session.offers("resources"):
        listed = (await walk(client.request, RESOURCES, local=client.server.is_local)).items
    if len(users) > (most := most_items(client)):
        yield apps.RESOURCE_SERVED.skipped(f"only {most} of {len(users)} apps were read", "(the rest)")
    for uri, named_by in list(users.items())[:most]:
        read = await client.request("resources/read", {"uri": uri})
        entry = next((item for item in listed if item.get("uri") == uri), {})
        for finding in apps.judge_resource(read, entry, named_by) if read.succeeded else [_unread(read, named_by[0])]:
            yield finding


def _unread(read: Exchange, tool: JsonObject) -> Finding:
    rule, uri = apps.RESOURCE_SERVED, read.params["uri"]
    message = f"the tool {quote(tool.get('name'))} names it, but reading it got {classify(read).summary}"
    if not read.refused or reply_errors.blames_upstream(read):
        return rule.undecided(message, read, uri)
    return unjudgeable(rule, read, uri) or rule.broken(message, read, subject=uri, cause="unread")
