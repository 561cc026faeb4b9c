"""Notices the network connections that a local server's processes open.

A connection to a nearby service may last under a millisecond, and once it is closed the system no longer says whose it
was. So on Linux the processes' descriptors, which are cheap to list, are polled without a pause while a connection is
likely. psutil's table of connections is slow, and is read only when a new socket shows. Elsewhere there is only the
table, so a connection has to last until the next poll.

A connection too brief even for that still moves the machine's count of connections. It is attributed to the server if
the count moves with one call after another, and stands still in far longer pauses between them.
"""

import asyncio
import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

from mcproof.model.server import is_loopback

#: Seconds between polls while no connection is likely.
_INTERVAL = 0.02
#: How long after the start of a call the polling has no pauses. A longer call has slower connections too.
_CLOSE_WATCH = 0.2
#: For how many calls the watch stays close, once something on the machine has connected during one.
_SUSPECT_CALLS = 5
#: Reading the table takes no more than one part in so many of the time, and may save up for so many seconds.
_TABLE_SHARE, _TABLE_SAVINGS = 10, 5.0
#: A connection to one of our ports may leave no trace if it is reset. More than this many in a row are foreign.
_MOST_UNTRACED = 2
#: So many calls in close succession must move the count, with a quiet pause after each but the first.
_COINCIDENCES = 4
#: A pause is this many times as long as the call, and between these seconds.
_PAUSE_FACTOR, _SHORTEST_PAUSE, _LONGEST_PAUSE = 100, 0.1, 1.0
#: After a pause that was not quiet, so many times its length goes by before the next.
_BACK_OFF = 20
_HAS_PROC = Path("/proc/self/fd").is_dir()
_UNSEEN_PEER = "a peer that was gone too soon to be named"


class NetworkWatch:
    """Polls while calls are under way, and reports the first peer that is neither mcproof nor the server itself."""

    def __init__(self, on_connection: Callable[[str], None], *, counts_loopback: bool) -> None:
        self._on_connection = on_connection
        self._counts_loopback = counts_loopback
        self._roots: tuple[int, ...] = ()
        self._calls: set[Hashable] = set()
        self._timer: asyncio.Handle | None = None
        self._close_until = self._next_scan = self._next_table = 0.0
        self._suspect_calls = self._coincidences = 0
        self._started = self._pause = self._next_pause = 0.0
        self._opened = self._opened_at_last_scan = _connections_opened()
        #: The sockets open at the latest poll, and the protocols of new ones that the table has yet to explain.
        self._sockets: set[str] = set()
        self._unexplained: set[str] = set()
        self._own_connections: set[object] = set()
        self._untraced = 0
        self._is_done = False

    @property
    def is_suspicious(self) -> bool:
        """Whether something on the machine has connected during one of the latest calls."""
        return self._suspect_calls > 0

    def start(self, call: Hashable, roots: tuple[int, ...], *, closely: bool) -> None:
        """`roots` are the server's processes, without their descendants."""
        if self._is_done or not roots:
            return
        self._roots = roots
        if not self._calls:
            self._started = time.monotonic()
            if closely or self.is_suspicious:
                self._opened = _connections_opened()
        self._calls.add(call)
        closely |= self.is_suspicious
        self._suspect_calls -= 1
        if closely:
            self._close_until = time.monotonic() + _CLOSE_WATCH
            self._next_scan = 0
        if closely or self._timer is None:
            self._schedule()

    def stop(self, call: Hashable) -> None:
        if call not in self._calls:
            return
        self._calls.remove(call)
        if self._calls:
            return
        if self._timer is not None:
            self._timer.cancel()
        is_close, self._timer, self._close_until = self._close_until > 0, None, 0
        if (opened := _connections_opened()) != self._opened:
            self._coincidences = self._coincidences + 1 if self._suspect_calls >= 0 else 1
            self._opened, self._suspect_calls = opened, _SUSPECT_CALLS
            if self._coincidences > 1:
                self._pause = max((time.monotonic() - self._started) * _PAUSE_FACTOR, _SHORTEST_PAUSE)
        if is_close or time.monotonic() >= self._next_scan:
            self._scan()

    async def rule_out_chance(self) -> None:
        """Before a call: if connections have come with the latest calls, see whether they also come with none."""
        pause, self._pause = self._pause, 0
        if not pause or self._is_done or not self._counts_loopback:
            return
        if self._calls or pause > _LONGEST_PAUSE or time.monotonic() < self._next_pause:
            self._coincidences = 0
            return
        for _ in range(10):
            await asyncio.sleep(pause / 10)
            if _connections_opened() != self._opened:
                self._coincidences, self._next_pause = 0, time.monotonic() + pause * _BACK_OFF
                return
        if self._coincidences >= _COINCIDENCES:
            self._coincidences, self._next_table = 0, 0
            self._unexplained.add("TCP")
            self._scan()
            # If that was not the answer, the server talks to itself or to us, and will go on doing so.
            self._next_pause = math.inf

    def _schedule(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        now, loop = time.monotonic(), asyncio.get_running_loop()
        is_close = _HAS_PROC and now < self._close_until
        self._timer = loop.call_soon(self._poll) if is_close else loop.call_later(_INTERVAL, self._poll)

    def _poll(self) -> None:
        self._scan()
        if sys.platform != "win32":
            # With no core to spare, the server has to get its turn between two polls.
            os.sched_yield()
        if not self._is_done:
            self._schedule()

    def _scan(self) -> None:
        now = time.monotonic()
        self._next_scan = now + _INTERVAL
        if _HAS_PROC:
            known, self._sockets = self._sockets, set()
            for socket, path in (found for pid in process_tree(self._roots) for found in _sockets_of(pid)):
                self._sockets.add(socket)
                if socket not in known and (protocol := _protocol_of(path)):
                    self._unexplained.add(protocol)
        if self._is_done or (_HAS_PROC and not self._unexplained) or now < self._next_table:
            return
        peer = self._peer(saw_tcp="TCP" in self._unexplained)
        self._unexplained.clear()
        self._next_table = max(self._next_table, now - _TABLE_SAVINGS) + (time.monotonic() - now) * _TABLE_SHARE
        if peer:
            self._is_done = True
            self._on_connection(peer)

    def _peer(self, *, saw_tcp: bool) -> str:
        """Returns the other end of a connection of the server's. Empty if it has none that counts."""
        import psutil

        servers = _connections_of(self._roots, with_descendants=True)
        ours = _connections_of((os.getpid(),), with_descendants=False)
        listening = {each.laddr.port for each in (*servers, *ours) if each.status == psutil.CONN_LISTEN}
        for each in (each for each in servers if each.raddr):
            is_here = is_loopback(each.raddr.ip) or each.raddr.ip == each.laddr.ip
            is_own = each.laddr.port in listening or (is_here and each.raddr.port in listening)
            if not is_own and (self._counts_loopback or not is_here):
                return f"{each.raddr.ip}:{each.raddr.port}"
        opened, before = _connections_opened(), self._opened_at_last_scan
        self._opened_at_last_scan = opened
        if not (saw_tcp and self._counts_loopback) or opened == before:
            return ""
        # The socket has closed since it was seen. A new connection to a port of ours, or its remains, would explain it.
        table = psutil.net_connections("tcp") if listening else []
        own = {(c.laddr, c.raddr) for c in table if c.laddr and c.raddr and listening & {c.laddr.port, c.raddr.port}}
        self._untraced = 0 if own - self._own_connections else self._untraced + 1
        self._own_connections = {*own}
        return _UNSEEN_PEER if not listening or self._untraced > _MOST_UNTRACED else ""


def listeners_on(port: int) -> tuple[int, ...]:
    """The processes other than ours that serve a port of this machine, as far as the system reports."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        listening = [each for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
        return tuple(
            {each.pid for each in listening if each.laddr and each.laddr.port == port and each.pid} - {os.getpid()}
        )
    return ()


def _connections_of(roots: tuple[int, ...], *, with_descendants: bool) -> list[Any]:
    import psutil

    found: list[Any] = []
    for root in roots:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(root)
            for process in (parent, *(parent.children(recursive=True) if with_descendants else ())):
                with contextlib.suppress(psutil.Error, OSError):
                    found += process.net_connections("inet")
    return found


def _connections_opened() -> int:
    """How many TCP connections the whole machine has begun. 0 where the system does not say."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        return int(_read("/proc/net/snmp").rpartition(b"\nTcp:")[2].split()[4])
    return 0


def _read(path: str) -> bytes:
    """Reads a file several times faster than `Path.read_bytes`, which matters between two polls."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 65536)
    finally:
        os.close(descriptor)


def process_tree(roots: tuple[int, ...]) -> Iterator[int]:
    """The processes and, on Linux, their descendants."""
    waiting = list(roots)
    while waiting:
        yield (pid := waiting.pop())
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
                waiting += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())


def _sockets_of(pid: int) -> Iterator[tuple[str, str]]:
    """The identity of each socket, and the path of its descriptor."""
    with contextlib.suppress(OSError):
        # The newest descriptor is the likeliest to go first.
        for descriptor in reversed(os.listdir(f"/proc/{pid}/fd")):  # noqa: PTH208
            with contextlib.suppress(OSError):
                if (target := os.readlink(path := f"/proc/{pid}/fd/{descriptor}")).startswith("socket:"):  # noqa: PTH115
                    yield target, path


def _protocol_of(path: str) -> str:
    """`TCP` or `UDP`, and empty for any other socket, or one that is gone."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            name = os.getxattr(path, "system.sockprotoname")[:3].decode()
            return name if name in ("TCP", "UDP") else ""
    return ""
