"""Collects garbage by size. Python counts objects, so a few large ones in a reference cycle start no collection."""

import asyncio
import gc

_BYTES_BETWEEN_COLLECTIONS = 24 * 2**20
_noted = 0


def note_garbage(size: int) -> None:
    """Count bytes that a connection may leave behind when it ends."""
    global _noted
    _noted += size
    if _noted > _BYTES_BETWEEN_COLLECTIONS:
        _noted = 0
        asyncio.get_running_loop().call_soon(gc.collect)
