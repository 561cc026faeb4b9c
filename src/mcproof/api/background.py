"""One event loop in a thread of its own. It runs between a caller's calls too, so servers' pipes never fill up."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

_Value = TypeVar("_Value")
#: How long interrupted work has to clean up. What it leaves running is killed when Python exits.
_CLEAN_UP = 15.0


@cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    """A forked process has none of its parent's threads, and so gets its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mcproof", daemon=True).start()
    return loop


def submit(work: Coroutine[Any, Any, _Value]) -> Future[_Value]:
    """Start the work on the background loop."""
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def run(work: Coroutine[Any, Any, _Value]) -> _Value:
    """Run the work and wait for it. On Ctrl-C or a test's timeout, it is cancelled and cleans up first."""
    __tracebackhide__ = True
    ended = threading.Event()

    async def watched() -> _Value:
        try:
            return await work
        finally:
            ended.set()

    future = submit(watched())
    try:
        # In slices, since Ctrl-C cannot interrupt an endless wait on Windows.
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(0.5)
    except BaseException:
        future.cancel()
        ended.wait(_CLEAN_UP)
        raise
    return future.result()
