"""A suite's `conformance` and `security`: runs `check` on one of its servers, and calls no tool."""

import asyncio
from dataclasses import replace

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.features.check.options import CheckOptions
from mcproof.features.check.run import check
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import count
from mcproof.model.values import JsonObject
from mcproof.rules import RULES
from mcproof.rules.table import Selection

_SCAN = ("description.not-poisoned", "tool.nothing-hidden")


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    client, is_scan = context.client, settings["key"] == "security"
    server = replace(client.server, policy=replace(client.server.policy, skip_tools=("*",), allow_writes=False))
    if server.url:
        # The suite has started it.
        server = replace(server, command=(), sandbox=False, launch_wrappers=(), redirect=None)
    else:
        # Two copies of a server may fight over a port or a file. A later test connects again.
        await client.close()
    selection = Selection(only=_SCAN if is_scan else ())
    report = await check([server], CheckOptions(selection=selection, seed=context.seed, use_sandbox=False))
    if report.interrupted:
        raise asyncio.CancelledError
    results = [each for each in report.results if each.id not in RULES or not context.waives(RULES[each.id])]
    failing = (Verdict.FAIL, Verdict.ERROR, *([Verdict.WARN] if is_scan else []))
    labelled = ((": ".join(filter(None, (each.id, each.subject, each.message))), each) for each in results)
    for message in dict.fromkeys(message for message, each in labelled if each.verdict in failing):
        yield Finding.failed(message)
    if not any(each.verdict in (Verdict.PASS, *failing) for each in results):
        yield Finding.undecided("no rule could be judged")
    if not is_scan and (warned := {each.id for each in results if each.verdict is Verdict.WARN}):
        yield BlockOutcome(remarks=[f"{count(len(warned), 'rule')} warned, which `mcproof check` shows"])
