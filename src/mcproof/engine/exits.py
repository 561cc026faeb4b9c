"""Waits for a server to exit after a signal."""

from mcproof.client.client import ProtocolClient
from mcproof.model import clock
from mcproof.model.exchange import Intent, Phase
from mcproof.model.server import Server
from mcproof.wire.process import Child

#: Seconds that a server gets to exit.
PATIENCE = 5.0
_STILL_THERE = Intent(phase=Phase.LIVENESS)
#: Seconds between the signal and the first request after it. Each later pause is twice as long.
_FIRST_PAUSE = 0.1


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


async def leaves_http(server: Server, child: Child) -> bool:
    """Whether a server that has had a signal is gone in time. Its launcher may go without it."""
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
