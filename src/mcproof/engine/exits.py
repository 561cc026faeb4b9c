"""Waits for a server to exit after a signal."""

from mcproof.client.client import ProtocolClient
from mcproof.model import clock
from mcproof.model.exchange import Intent, Phase
from mcproof.model.server import Server
from mcproof.wire.process import Child

#: Seconds that a server gets to exit.
PATIENCE = 5.0
_LIVENESS = Intent(phase=Phase.LIVENESS)
#: Seconds between the signal and the first request after it. Each later pause is twice as long.
_FIRST_PAUSE = 0.1


async def exits_stdio(client: ProtocolClient, child: Child) -> bool:
    """Whether a stdio server exits in time after a signal.

    The Python SDK reads stdin on a thread that no signal interrupts, and exits only on the next line.
    So requests are sent, which also show whether a server has outlived its launcher.
    """
    deadline, pause = clock.now() + PATIENCE, _FIRST_PAUSE
    ends = [child.exited, child.stdout_closed]
    await clock.wait(ends, timeout=pause)
    while not all(end.done() for end in ends):
        if (left := deadline - clock.now()) <= 0:
            return False
        orphaned, pause = child.exited.done(), pause * 2
        request = await client.begin(client.known_request, intent=_LIVENESS)
        if orphaned:
            await client.connection.wait([request], min(left, 1.0))
        await clock.wait(ends, timeout=min(pause, left))
        # A process that holds stdout open and answers nothing is a helper, and not the server.
        if client.give_up(request).reply is None and orphaned:
            break
    return True


async def exits_http(server: Server, child: Child) -> bool:
    """Whether an HTTP server exits in time after a signal. Its launcher may exit and leave it running."""
    from mcproof.wire.http_session import Unreachable, fetch

    deadline = clock.now() + PATIENCE
    await clock.wait([child.exited], timeout=PATIENCE)
    try:
        while child.exited.done() and not child.stdout_closed.done():
            await fetch(server, "OPTIONS", server.url or "", PATIENCE)
            if clock.now() > deadline:
                return False
            await clock.wait([child.stdout_closed], timeout=0.25)
    except Unreachable:
        return True
    return child.exited.done()
