"""Signals, for a server whose process is ours."""

from dataclasses import dataclass, field

from mcproof.client.client import ProtocolClient
from mcproof.model import clock
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Intent, Phase
from mcproof.model.rule import Finding
from mcproof.model.server import Server
from mcproof.model.text import fence
from mcproof.probes.base import Findings, Probing, probe
from mcproof.rules.lifecycle import EXITS_ON_SIGNAL
from mcproof.rules.monitor import Monitor
from mcproof.wire.platform import why_not_signal
from mcproof.wire.process import Child, OwnServer
from mcproof.wire.stdio import StdioWire

SIGNALS = ("SIGTERM", "SIGINT")
PATIENCE = 5.0
_STILL_THERE = Intent(phase=Phase.LIVENESS)
#: Seconds between the signal and the first request after it. Each later pause is twice as long.
_FIRST_PAUSE = 0.1


@dataclass
class _SignalRun:
    """What the eras share. Each signal costs a start of the server, and the answer is the same in each era."""

    clients: list[ProtocolClient] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def _run_of(client: ProtocolClient) -> _SignalRun:
    run: _SignalRun = client.session.lasting.setdefault(EXITS_ON_SIGNAL.id, _SignalRun())
    return run


@probe(EXITS_ON_SIGNAL)
async def own_process(probing: Probing) -> Findings:
    """Over HTTP every era has come by here before any is signalled, so the last one knows that it is the last."""
    client = probing.client
    if client.server.url is None or isinstance(client.server, OwnServer):
        _run_of(client).clients.append(client)
    else:
        yield EXITS_ON_SIGNAL.skipped("mcproof did not start this server")


@probe(EXITS_ON_SIGNAL, disruptive=True, needs=(own_process,))
async def signals(probing: Probing) -> Findings:
    client, run = probing.client, _run_of(probing.client)
    if client not in run.clients:
        return
    for reason in filter(None, map(why_not_signal, SIGNALS)):
        raise NotSent(reason)
    if client is not run.clients[-1]:
        raise NotSent(f"judged once, in revision {run.clients[-1].session.revision}")
    if not run.findings:
        over_stdio = not isinstance(client.server, OwnServer)
        run.findings = [finding async for finding in (_over_stdio(client) if over_stdio else _over_http(run.clients))]
    for finding in run.findings:
        yield finding


def _verdict(name: str, gone: bool, child: Child, mark: int) -> Finding:
    if gone:
        return EXITS_ON_SIGNAL.held
    message = f"the server was still running {PATIENCE:g} s after {name}"
    return EXITS_ON_SIGNAL.broken(message, cause=name, stderr=child.stderr_since(mark))


async def _over_stdio(client: ProtocolClient) -> Findings:
    monitor = client.connector.observer
    assert isinstance(monitor, Monitor)
    for name in SIGNALS:
        await client.ready()
        wire = client.connection.wire
        assert isinstance(wire, StdioWire)
        mark = wire.stderr_mark
        with monitor.diverted():
            try:
                wire.expect_exit()
                wire.child.signal(name)
                finding = _verdict(name, await leaves_stdio(client, wire.child), wire.child, mark)
            finally:
                await client.close(at_once=True)
        yield finding


async def leaves_stdio(client: ProtocolClient, child: Child) -> bool:
    """Whether a server that has had a signal is gone in time.

    The Python SDK reads stdin on a thread that no signal interrupts, and leaves only when a line comes.
    The same requests show whether a server has outlived its launcher.
    """
    deadline, pause = clock.now() + PATIENCE, _FIRST_PAUSE
    ends = [child.exited, child.stdout_closed]
    await clock.wait(ends, timeout=pause)
    while not all(end.done() for end in ends):
        if (left := deadline - clock.now()) <= 0:
            return False
        orphaned, pause = child.exited.done(), pause * 2
        request = await client.begin(client.known_request, intent=_STILL_THERE)
        if orphaned:
            await client.connection.wait([request], min(left, 1.0))
        await clock.wait(ends, timeout=min(pause, left))
        # What holds stdout open and answers nothing is some helper, and not the server.
        if client.give_up(request).reply is None and orphaned:
            break
    return True


async def _over_http(clients: list[ProtocolClient]) -> Findings:
    server = clients[0].server
    assert isinstance(server, OwnServer)
    child, used = server.child, False
    if child.exited.done():
        raise NotSent("the server's command has exited, so its process is not ours to signal")
    # A server may rightly wait for open streams to end.
    for client in clients:
        await client.close()
    for name in SIGNALS:
        if used:
            await child.stop(0)
            try:
                child = await server.start_again()
            except StartError as error:
                yield EXITS_ON_SIGNAL.undecided(f"it did not start again for {name}: {fence(str(error))}")
                return
        mark, used = child.stderr_mark, True
        child.signal(name)
        yield _verdict(name, await leaves_http(server, child), child, mark)


async def leaves_http(server: Server, child: Child) -> bool:
    """Whether a server that has had a signal is gone in time. Its launcher may go without it."""
    from mcproof.wire.http_session import PlainHttp, Unreachable

    deadline = clock.now() + PATIENCE
    await clock.wait([child.exited], timeout=PATIENCE)
    http = PlainHttp(server)
    try:
        while child.exited.done() and not child.stdout_closed.done():
            await http.request("OPTIONS", server.url or "", PATIENCE)
            if clock.now() > deadline:
                return False
            await clock.wait([child.stdout_closed], timeout=0.25)
    except Unreachable:
        return True
    finally:
        await http.aclose()
    return child.exited.done()
