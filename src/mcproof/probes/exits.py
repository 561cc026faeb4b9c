"""Probes of how a server ends: when its stdin closes, and on a signal.

Each ends a process, and a start is slow. So each is judged in one revision, and on a process that is running anyway.
"""

from dataclasses import dataclass, field

from mcproof.client.client import ProtocolClient
from mcproof.engine import exits
from mcproof.engine.context import TechniqueContext
from mcproof.model.errors import NotSent, StartError
from mcproof.model.rule import Finding
from mcproof.model.text import fence
from mcproof.probes.base import Findings, probe
from mcproof.rules.lifecycle import EXITS_ON_SIGNAL
from mcproof.rules.transports import EXIT_ON_EOF
from mcproof.wire.platform import why_not_signal
from mcproof.wire.process import Child
from mcproof.wire.stdio import StdioWire

SIGNALS = ("SIGTERM", "SIGINT")


@probe(EXIT_ON_EOF, disruptive=True)
async def end_of_stdin(context: TechniqueContext) -> Findings:
    client = context.client
    if revision := client.session.lasting.get(EXIT_ON_EOF.id):
        raise NotSent(f"judged once, in revision {revision}")
    await client.ready()
    wire = client.connection.wire
    assert isinstance(wire, StdioWire)
    client.session.lasting[EXIT_ON_EOF.id] = client.session.revision
    exited = await wire.close_stdin(exits.PATIENCE)
    await client.close()
    if exited:
        yield EXIT_ON_EOF.held
    else:
        yield EXIT_ON_EOF.broken(f"the server was still running {exits.PATIENCE:g} s after its stdin closed")


@dataclass
class _SignalRun:
    """Shared by the protocol generations."""

    clients: list[ProtocolClient] = field(default_factory=list)
    unsent: list[str] = field(default_factory=lambda: list(SIGNALS))


def _run_of(client: ProtocolClient) -> _SignalRun:
    run: _SignalRun = client.session.lasting.setdefault(EXITS_ON_SIGNAL.id, _SignalRun())
    return run


def _refuse_if_unsendable(client: ProtocolClient) -> None:
    for reason in filter(None, (why_not_signal(name, client.server.sandbox) for name in SIGNALS)):
        raise NotSent(reason)


@probe(EXITS_ON_SIGNAL)
async def own_process(context: TechniqueContext) -> Findings:
    """Register the client. All do so before `signals` runs, so that it can tell which is last."""
    client = context.client
    if client.server.url is None or client.process is not None:
        _run_of(client).clients.append(client)
    else:
        yield EXITS_ON_SIGNAL.skipped("mcproof did not start this server")


@probe(EXITS_ON_SIGNAL, disruptive=True, needs=(own_process,))
async def first_signal(context: TechniqueContext) -> Findings:
    """Use a stdio process that the next probe would only close."""
    client, run = context.client, _run_of(context.client)
    if client.server.url is None and not (client.connection.ended_by or client.session.modern):
        _refuse_if_unsendable(client)
        yield await _over_stdio(client, run.unsent.pop(0))


@probe(EXITS_ON_SIGNAL, disruptive=True, needs=(own_process,))
async def signals(context: TechniqueContext) -> Findings:
    client, run = context.client, _run_of(context.client)
    if client not in run.clients:
        return
    _refuse_if_unsendable(client)
    if client is not run.clients[-1]:
        raise NotSent(f"judged once, in revision {run.clients[-1].session.revision}")
    if client.server.url is None:
        for name in run.unsent:
            yield await _over_stdio(client, name)
    else:
        async for finding in _over_http(run.clients):
            yield finding


def _verdict(name: str, gone: bool, child: Child, mark: int) -> Finding:
    if gone:
        return EXITS_ON_SIGNAL.held
    message = f"the server was still running {exits.PATIENCE:g} s after {name}"
    return EXITS_ON_SIGNAL.broken(message, cause=name, stderr=child.stderr_since(mark))


async def _over_stdio(client: ProtocolClient, name: str) -> Finding:
    await client.ready()
    wire = client.connection.wire
    assert isinstance(wire, StdioWire)
    mark = wire.stderr_mark
    with client.findings():
        try:
            wire.expect_exit()
            wire.child.signal(name)
            return _verdict(name, await exits.exits_stdio(client, wire.child), wire.child, mark)
        finally:
            await client.close(at_once=True)


async def _over_http(clients: list[ProtocolClient]) -> Findings:
    server, process = clients[0].server, clients[0].connector.process
    child, used = process.child, False
    if child is None or child.exited.done():
        raise NotSent("the server's command has exited, so its process is not ours to signal")
    # A server may rightly wait for open streams to end.
    for client in clients:
        await client.close()
    for name in SIGNALS:
        if used:
            try:
                child = await process.restart()
            except StartError as error:
                yield EXITS_ON_SIGNAL.undecided(f"it did not start again for {name}: {fence(str(error))}")
                return
        mark, used = child.stderr_mark, True
        child.signal(name)
        yield _verdict(name, await exits.exits_http(server, child), child, mark)
