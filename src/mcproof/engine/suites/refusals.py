"""Tests that a server refuses to start."""

import asyncio
import contextlib
from functools import partial
from urllib.parse import urlsplit

from mcproof.client.envelope import CLIENT_INFO
from mcproof.engine.suites.commands import Output
from mcproof.engine.suites.facts import constant
from mcproof.engine.suites.plan import Refusal
from mcproof.expect.assertions import Context, Shortfall, check_all, judge_all
from mcproof.model import clock
from mcproof.model.exchange import Kind
from mcproof.model.lookup import parsed
from mcproof.model.revisions import NEWEST_HANDSHAKE
from mcproof.model.server import Server
from mcproof.model.source import Place
from mcproof.model.templates import fill_text
from mcproof.model.values import JsonObject
from mcproof.model.words import quote
from mcproof.wire.codec import decode, encode
from mcproof.wire.platform import describe_exit
from mcproof.wire.process import Child

_GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": NEWEST_HANDSHAKE, "capabilities": {}, "clientInfo": CLIENT_INFO},
}


async def check_refusal(
    server: Server, refusal: Refusal, place: Place, context: Context
) -> tuple[list[Shortfall], str]:
    """The shortfalls, and the server's stderr. Raises Missing, or StartError if there is no such program."""
    seen = await context.outside("refusal", {"server": server.name}, partial(_try_to_start, server))
    stdout, stderr = seen["stdout"], seen["stderr"]
    if "problem" in seen:
        return [Shortfall(place, seen["problem"])], stderr
    status, shortfalls = seen["exit_code"], []
    if status <= 0 if refusal.exit_code is None else status != refusal.exit_code:
        wanted = "a status above 0" if refusal.exit_code is None else f"status {refusal.exit_code}"
        shortfalls.append(Shortfall(place, f"the server {describe_exit(status)}; expected {wanted}"))
    if refusal.message is not None:
        message = fill_text(refusal.message, context.variables)
        if message not in stderr and message not in stdout:
            shortfalls.append(Shortfall(place, f"{quote(message)} is not in what the server printed"))
    facts = {name: constant(value) for name, value in {**seen, "json": parsed(stdout)}.items()}
    shortfalls += check_all(refusal.expect, facts, context)
    return shortfalls or await judge_all(refusal.expect, facts, context), stderr


async def _try_to_start(server: Server) -> JsonObject:
    """What it printed, and its `exit_code` or else the `problem`."""
    stdout = Output()
    child = await Child.start(server.command, server.env, server.cwd, stdout)
    try:
        if server.url is None:
            child.write(encode(_GREETING) + b"\n")
        problem = await _still_there(child, stdout, server)
        await child.last_words(0 if problem else 0.5)
    finally:
        await child.stop(0)
    end = {"problem": problem} if problem else {"exit_code": child.exited.result()}
    return {**end, "stdout": stdout.text, "stderr": child.stderr_since(0)}


async def _still_there(child: Child, stdout: Output, server: Server) -> str:
    """Wait for the server to exit, and say what it did instead if it does not."""
    with contextlib.suppress(TimeoutError):
        async with clock.timeout(server.start_timeout):
            while True:
                await clock.wait([child.exited], timeout=0.05)
                if await _is_serving(stdout, server):
                    return "the server started, and should have refused to"
                if child.exited.done():
                    return ""
    return f"the server was still running after {server.start_timeout:g} s"


async def _is_serving(stdout: Output, server: Server) -> bool:
    if server.url is None:
        return any(decode(line.encode()).kind is Kind.RESPONSE for line in stdout.text.split("\n")[-100:])
    parts = urlsplit(server.url)
    try:
        _, writer = await asyncio.open_connection(
            parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        )
    except OSError:
        return False
    writer.close()
    return True
