"""Handles stop signals, which would otherwise end pytest with no teardown and could leave servers running."""

import atexit
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import cache

from mcproof.wire.platform import STOP_SIGNALS
from mcproof.wire.process import kill_all

#: Seconds for teardown, in case a test swallows the interruption or a thread never ends.
_GRACE = 60


@cache
def stop_servers_on_signals() -> None:
    """Make stop signals run teardown first, except those that something else handles or ignores."""
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _interrupt)


def _interrupt(number: int, frame: object) -> None:
    """Make pytest tear down as after Ctrl-C, and then exit by the signal. A second signal ends it at once."""
    signal.signal(number, _kill_and_exit)
    atexit.register(_kill_and_exit, number, None)
    timer = threading.Timer(_GRACE, os.kill, [os.getpid(), number])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt


def _kill_and_exit(number: int, frame: object) -> None:
    kill_all()
    with suppress(OSError, ValueError, RuntimeError):
        sys.stdout.flush()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
