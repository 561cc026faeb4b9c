"""What a server writes with no newline as it leaves, once we have hung up."""

import asyncio
import sys

import pytest

from mcproof.model.server import Server
from mcproof.wire.stdio import StdioWire

LEAVES = "import sys; sys.stdin.read(); sys.stdout.write(sys.argv[1])"


class Heard(list):
    def received(self, frame):
        self.append(frame.raw.decode())


def heard_after_hanging_up(text):
    async def handle():
        wire, heard = StdioWire(Server(command=(sys.executable, "-S", "-c", LEAVES, text))), Heard()
        await wire.open(heard)
        assert await wire.close_stdin(30)
        await wire.close()
        return heard

    return asyncio.run(handle())


@pytest.mark.parametrize("text", ["{", '{"', "{ ", '{ "json', '{\n  "jsonrpc"', "[", "[{", '[{"jsonrpc":"2.0"'])
def test_the_start_of_a_message_is_not_taken_for_stray_text(text):
    assert heard_after_hanging_up(text) == []


@pytest.mark.parametrize("text", ["Bye", "[info] done", "{'closed': True}"])
def test_other_text_is_still_heard(text):
    assert heard_after_hanging_up(text) == [text]
