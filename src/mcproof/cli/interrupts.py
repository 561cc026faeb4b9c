"""Runs a command's work so that Ctrl-C, SIGHUP or SIGTERM leaves no server behind."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from mcproof.cli.output import show_progress
from mcproof.model.results import ExitStatus
from mcproof.wire.platform import STOP_SIGNALS
from mcproof.wire.process import kill_all

_Result = TypeVar("_Result")


@contextmanager
def _handling_stop_signals(handler: Callable[..., object]) -> Iterator[None]:
    # Under nohup SIGHUP is ignored, and should stay so.
    handled = [n for n in STOP_SIGNALS if n == signal.SIGINT or signal.getsignal(n) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in handled}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def run(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run the work. The first signal cancels it, so that it cleans up. A second kills the servers and exits."""

    async def supervise() -> _Result:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        signals = 0

        def stop(*_: object) -> None:
            nonlocal signals
            signals += 1
            if signals > 1:
                kill_all()
                os._exit(ExitStatus.INTERRUPTED)
            loop.call_soon_threadsafe(task.cancel)

        with _handling_stop_signals(stop):
            return await work

    try:
        # Unlike `asyncio.run`, this sets no handler of its own, whose removal makes a repr of the whole result.
        with asyncio.Runner() as runner:
            return runner.get_loop().run_until_complete(supervise())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        kill_all()
        show_progress("")
