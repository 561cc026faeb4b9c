"""Sees whether a server outlives its latest reply. A death is reported through the client's observer."""

import asyncio
import contextlib

from mcproof.client.client import Client
from mcproof.model.errors import NotSent

#: Seconds after a reply in which work that the call left running may still end the server.
GRACE = 0.1


async def confirm_survival(client: Client, grace: float = GRACE) -> None:
    """Wait until `grace` seconds after the latest reply, and then send a request that is known to work."""
    connection = client.connection
    if connection.latest is None or client.dialer.replays or client.gate.messages_left < 1:
        return
    while not connection.ended_by and (left := grace - (connection.latest.age - connection.latest.elapsed)) > 0:
        await asyncio.sleep(min(left, 0.02))
    with contextlib.suppress(NotSent):
        await client.confirm_alive(again=grace > 0)
