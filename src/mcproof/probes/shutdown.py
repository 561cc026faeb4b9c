"""Probes whether a server that we started exits on a signal."""

from dataclasses import dataclass, field

from mcproof.client.client import ProtocolClient
from mcproof.engine import exits
from mcproof.engine.context import TechniqueContext
from mcproof.model.errors import NotSent, StartError
from mcproof.model.rule import Finding
from mcproof.model.text import fence
from mcproof.probes.base import Findings, probe
from mcproof.rules.lifecycle import EXITS_ON_SIGNAL
from mcproof.wire.platform import why_not_signal
from mcproof.wire.process import Child
from mcproof.wire.stdio import StdioWire

SIGNALS = ("SIGTERM", "SIGINT")


@dataclass
class _SignalRun:
    """Shared by the protocol generations, since each signal costs a restart and the answer is the same in each."""

    clients: list[ProtocolClient] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def _run_of(client: ProtocolClient) -> _SignalRun:
    run: _SignalRun = client.session.lasting.setdefault(EXITS_ON_SIGNAL.id, _SignalRun())
    return run


@probe(EXITS_ON_SIGNAL)
async def own_process(context: TechniqueContext) -> Findings:
    """Register the client. Over HTTP all do so before any signal is sent, so `signals` can tell which is last."""
    client = context.client
    if client.server.url is None or client.process is not None:
        _run_of(client).clients.append(client)
    else:
        yield EXITS_ON_SIGNAL.skipped("mcproof did not start this server")


@probe(EXITS_ON_SIGNAL, disruptive=True, needs=(own_process,))
async def signals(context: TechniqueContext) -> Findings:
    client, run = context.client, _run_of(context.client)
    if client not in run.clients:
        return
    for reason in filter(None, map(why_not_signal, SIGNALS)):
        raise NotSent(reason)
    if client is not run.clients[-1]:
        raise NotSent(f"judged once, in revision {run.clients[-1].session.revision}")
    if not run.findings:
        over_stdio = client.server.url is None
        run.findings = [finding async for finding in (_over_stdio(client) if over_stdio else _over_http(run.clients))]
    for finding in run.findings:
        yield finding


def _verdict(name: str, gone: bool, child: Child, mark: int) -> Finding:
    if gone:
        return EXITS_ON_SIGNAL.held
    message = f"the server was still running {exits.PATIENCE:g} s after {name}"
    return EXITS_ON_SIGNAL.broken(message, cause=name, stderr=child.stderr_since(mark))


async def _over_stdio(client: ProtocolClient) -> Findings:
    for name in SIGNALS:
        await client.ready()
        wire = client.connection.wire
        assert isinstance(wire, StdioWire)
        mark = wire.stderr_mark
        with client.findings():
            try:
                wire.expect_exit()
                wire.child.signal(name)
                finding = _verdict(name, await exits.exits_stdio(client, wire.child), wire.child, mark)
            finally:
                await client.close(at_once=True)
        yield finding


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
