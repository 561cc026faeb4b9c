"""Lets clean-up finish when the run is interrupted."""

import asyncio
from collections.abc import Coroutine
from typing import Any


async def run_uncancellable(work: Coroutine[Any, Any, object]) -> None:
    """Run the work to its end. A cancellation that comes meanwhile is raised after that."""
    task, interrupted = asyncio.ensure_future(work), False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            interrupted = True
    task.result()
    if interrupted:
        raise asyncio.CancelledError
