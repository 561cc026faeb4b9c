"""Servers run in sessions of their own, so a signal that ends pytest on the spot would leave them running."""

import os
import signal
import threading
from functools import cache

from mcproof.wire.platform import STOP_SIGNALS
from mcproof.wire.spawn import kill_all


@cache
def take_servers_along() -> None:
    """It leaves alone any signal that something else handles or ignores."""
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _leave)


def _leave(number: int, frame: object) -> None:
    kill_all()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
