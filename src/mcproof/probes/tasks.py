"""Probes of tasks, both the 2025-11-25 feature and the later extension. The passive rules judge most replies."""

import asyncio
from collections.abc import Iterator

from mcproof.client.client import ProtocolClient
from mcproof.engine.context import TechniqueContext
from mcproof.model import clock, codes
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.protocol import CAPABILITIES_KEY
from mcproof.model.replies import classify
from mcproof.model.values import Json, JsonObject, as_object, as_text, is_number
from mcproof.probes.base import Findings, expect_error, probe, provoke, unjudgeable, violation, working_request
from mcproof.probes.prompts_and_resources import listening
from mcproof.probes.tools import each_tool, params_of, repeatable
from mcproof.rules import tasks
from mcproof.rules import tasks_extension as extension
from mcproof.schema.build import Unbuildable

_UNKNOWN = {"taskId": "mcproof-no-such-task"}
_TASK = {"ttl": 60_000}
#: How long a task is followed before it is cancelled.
_PATIENCE = 5.0
_SHORTEST_PAUSE = 0.02
_MOST_POLLS = 8
_MOST_TOOLS = 3


def _task_tools(context: TechniqueContext) -> Iterator[tuple[Tool, Tool]]:
    """Yield each tool that may run as a task, with a copy that the call policy can judge as an ordinary tool."""
    client = context.client
    for tool in client.session.tools.values():
        if tasks.task_support(tool.definition):
            plain = tool.as_plain()
            if client.call_policy.can_spare(plain, 1):
                yield tool, plain


@probe(tasks.CREATE_RESULT, tasks.RELATED_META, tasks.TERMINAL_FINAL, disruptive=True)
async def tool_as_a_task(context: TechniqueContext) -> Findings:
    client = context.client
    if not tasks.takes_tasks(client.session.capabilities):
        raise NotSent("the server declares no tasks")
    yield tasks.CREATE_RESULT.skipped("no tool that runs as a task may be called")
    for tool, plain in list(_task_tools(context))[:_MOST_TOOLS]:
        try:
            arguments = context.arguments(plain).valid()
        except Unbuildable:
            continue
        params = {"name": tool.name, "arguments": arguments, "task": _TASK}
        if not (first := await _create(client, params)):
            continue
        await _await_result(client, first)
        # A second task shows whether ids repeat, and what cancelling does.
        if client.call_policy.can_spare(plain, 1) and (second := await _create(client, params)):
            await _cancel(client, second)
        return


async def _create(client: ProtocolClient, params: JsonObject) -> JsonObject | None:
    # The policy allowed the plain copy. It withholds a tool that needs a task only from ordinary calls.
    call = await client.request("tools/call", params, Intent("a call as a task", consent=True), progress=True)
    id = as_object(as_object(call.result).get("task")).get("taskId")
    return {"taskId": id} if isinstance(id, str) else None


async def _await_result(client: ProtocolClient, task: JsonObject) -> None:
    await client.request("tasks/get", task)
    # This request blocks until the task ends, so a timeout here is not a hang.
    result = await client.begin("tasks/result", task)
    try:
        await client.connection.wait([result], min(_PATIENCE, client.server.timeout))
    finally:
        client.give_up(result)
    if result.reply is None:
        await _cancel(client, task)
    else:
        await client.request("tasks/get", task)
    await client.request("tasks/get", task)


async def _cancel(client: ProtocolClient, task: JsonObject) -> None:
    if "cancel" in as_object(client.session.capabilities.get("tasks")):
        await client.request("tasks/cancel", task, Intent("the cancelling of a task"))
        await client.request("tasks/get", task)


@probe(tasks.UNKNOWN_ID, tasks.INVALID_CURSOR)
async def unknown_task(context: TechniqueContext) -> Findings:
    client = context.client
    if not tasks.takes_tasks(client.session.capabilities):
        raise NotSent("the server declares no tasks")
    declared = as_object(client.session.capabilities.get("tasks"))
    for method in ("tasks/get", "tasks/result", *(["tasks/cancel"] if "cancel" in declared else [])):
        exchange = await client.request(method, _UNKNOWN, Intent(f"`{method}` of an unknown task"))
        yield expect_error(tasks.UNKNOWN_ID, exchange, codes.INVALID_PARAMS)
    if "list" not in declared or not (await client.request("tasks/list")).succeeded:
        raise NotSent("the server lists no tasks")
    intent = Intent("a made-up cursor for `tasks/list`")
    exchange = await client.request("tasks/list", {"cursor": "mcproof-invalid"}, intent)
    yield expect_error(tasks.INVALID_CURSOR, exchange, codes.INVALID_PARAMS)


@probe(tasks.UNDECLARED_IGNORED, disruptive=True, needs=(each_tool,))
async def undeclared_task(context: TechniqueContext) -> Findings:
    client, rule = context.client, tasks.UNDECLARED_IGNORED
    calls = [] if tasks.takes_tasks(client.session.capabilities) else repeatable(context)
    if call := next((call for call in calls if call.succeeded and not call.messages), None):
        message = client.message("tools/call", params_of(call, task=_TASK))
    else:
        message = client.message((await working_request(client)).method, {"task": _TASK})
    intent = Intent("a request with an undeclared `task`", violates_protocol=True)
    (exchange,) = await provoke(client, [Exchange(message, intent)], min(1.0, client.server.timeout))
    if exchange.succeeded and "task" not in as_object(exchange.result):
        yield rule.held
    elif exchange.reply is None or (exchange.refused and "task" not in exchange.complaint.lower()):
        # A tool may fail the second time for reasons of its own.
        yield rule.undecided(f"{intent.label} got {classify(exchange).summary}", exchange, "")
    else:
        outcome = "a task" if exchange.succeeded else classify(exchange).summary
        # The TypeScript SDK refuses such a request before the server's own code sees it.
        broken = rule.broken(f"{intent.label} got {outcome}", exchange, subject="", sdk=exchange.refused)
        yield unjudgeable(rule, exchange) or broken


def _extension_meta(client: ProtocolClient) -> JsonObject:
    """Return a `_meta` that declares the tasks extension. Raises NotSent if the server does not declare it."""
    if not extension.has_extension(client.session.capabilities):
        raise NotSent("the server does not declare the tasks extension")
    capabilities = {**client.session.client_capabilities, "extensions": {extension.EXTENSION: {}}}
    return {CAPABILITIES_KEY: capabilities}


@probe(extension.DECLARED_ONLY, extension.STATUS_PAYLOAD, extension.DURABLE_FIRST, disruptive=True, needs=(each_tool,))
async def tool_with_the_task_extension(context: TechniqueContext) -> Findings:
    client = context.client
    meta = _extension_meta(client)
    for rule in (extension.DECLARED_ONLY, extension.DURABLE_FIRST):
        yield rule.skipped("no tool that may be called made a task")
    # The server chooses which calls become tasks: most likely those that it refused without, then the slow.
    calls = [
        call
        for tool, call in context.valid_calls.items()
        if client.call_policy.can_spare(tool, 1) and (call.refused or not client.call_policy.access(tool).writes)
    ]
    calls.sort(key=lambda call: (call.code != codes.MISSING_CAPABILITY, -call.duration))
    for call in calls[:_MOST_TOOLS]:
        made = await client.request("tools/call", params_of(call, _meta=meta), Intent("a call that allows a task"))
        handle = as_object(made.result)
        if handle.get("resultType") == "task" and isinstance(handle.get("taskId"), str):
            task = {"taskId": handle["taskId"], "_meta": meta}
            watched = {"notifications": {"taskIds": [handle["taskId"]]}, "_meta": meta}
            async with listening(client, watched, Intent("a subscription to a task"), 0):
                first = await client.request("tasks/get", task)
                await _poll(client, task, first)
            ttl = handle.get("ttlMs")
            if first.succeeded:
                yield extension.DURABLE_FIRST.held
            elif first.code == codes.INVALID_PARAMS and not (is_number(ttl) and ttl <= made.age * 1000):
                first.after = (made,)
                yield extension.DURABLE_FIRST.broken("the first poll of a new task got -32602", first, subject="")
            return


async def _poll(client: ProtocolClient, task: JsonObject, first: Exchange) -> None:
    deadline, answered = clock.now() + min(_PATIENCE, client.server.timeout), set[str]()
    for polls in range(_MOST_POLLS):
        state = (await client.request("tasks/get", task) if polls else first).result
        if state is None or state.get("status") in tasks.TERMINAL:
            return
        answers = {
            key: client.connector.answers.to(as_text(as_object(request).get("method"))) or {}
            for key, request in as_object(state.get("inputRequests")).items()
            if key not in answered
        }
        if answers:
            answered.update(answers)
            await client.request("tasks/update", {**task, "inputResponses": answers})
        asked: Json = state.get("pollIntervalMs")
        pause = max(asked / 1000 if is_number(asked) else 0, _SHORTEST_PAUSE * 2**polls)
        if clock.now() + pause > deadline:
            break
        await asyncio.sleep(pause)
    await client.request("tasks/cancel", task, Intent("the cancelling of a task"))


@probe(extension.GET_UNKNOWN_ID, extension.WRITE_UNKNOWN_ID, extension.METHODS_GATED, disruptive=True)
async def unknown_extension_task(context: TechniqueContext) -> Findings:
    client, gated = context.client, extension.METHODS_GATED
    meta = _extension_meta(client)
    for method, rule, params in (
        ("tasks/get", extension.GET_UNKNOWN_ID, _UNKNOWN),
        ("tasks/update", extension.WRITE_UNKNOWN_ID, {**_UNKNOWN, "inputResponses": {}}),
        ("tasks/cancel", extension.WRITE_UNKNOWN_ID, _UNKNOWN),
    ):
        exchange = await client.request(method, {**params, "_meta": meta}, Intent(f"`{method}` of an unknown task"))
        yield expect_error(rule, exchange, codes.INVALID_PARAMS)
        # Only the error code distinguishes this refusal from that of the unknown id.
        exchange = await client.request(method, params, Intent(f"`{method}` without the extension"))
        yield expect_error(gated, exchange, codes.MISSING_CAPABILITY)
    intent = Intent("a subscription to tasks without the extension", violates_protocol=True)
    watched = {"notifications": {"taskIds": [_UNKNOWN["taskId"]]}}
    async with listening(client, watched, intent, min(1.0, client.server.timeout)) as listen:
        granted = any(as_object(message.get("params")).get("notifications") for message in listen.messages)
    # A server need not have notices of tasks at all, and then refuses the method or grants nothing.
    if granted:
        yield gated.broken(f"{intent.label} was granted", listen, cause="listen")


@probe(extension.LEGACY_SURFACE_GONE, disruptive=True, needs=(each_tool,))
async def old_tasks(context: TechniqueContext) -> Findings:
    client, rule = context.client, extension.LEGACY_SURFACE_GONE
    meta = _extension_meta(client)
    if "tasks" in client.session.capabilities:
        seen = {"capabilities": client.session.capabilities}
        yield rule.broken("it still declares the `tasks` capability", cause="capability", seen=seen)
    messages = {"`tasks/result`": client.message("tasks/result", {**_UNKNOWN, "_meta": meta})}
    if call := next((call for call in repeatable(context) if call.succeeded and not call.after), None):
        messages["a call with `task`"] = client.message("tools/call", params_of(call, task=_TASK))
    removed, *calls = await provoke(client, (violation(message, label) for label, message in messages.items()))
    yield expect_error(rule, removed, codes.METHOD_NOT_FOUND)
    for exchange in calls:
        if as_object(exchange.result).keys() & {"task", "taskId"} or exchange.code == codes.MISSING_CAPABILITY:
            yield rule.broken("`task` in a call is not ignored", exchange, cause="task", subject="")
