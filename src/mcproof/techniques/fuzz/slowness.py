"""Tells a tool that was asked for much work, and is doing it, from one that hangs."""

from collections.abc import Awaitable, Callable

from mcproof.model.exchange import Exchange
from mcproof.model.values import JsonObject, is_number
from mcproof.model.words import fence
from mcproof.techniques.fuzz.cases import Cases

#: The share of the work that is timed.
_PART = 20
#: A shorter time may be all noise.
_TELLING = 0.25


async def why_slow(
    arguments: JsonObject, cases: Cases, timeout: float, call: Callable[[JsonObject], Awaitable[Exchange]]
) -> str:
    """Empty unless a part of some amount in the arguments takes so long that all of it must outlast the timeout.

    Only an amount that the schema bounds counts: a tool that takes any amount has not chosen to be slow.
    """
    for name, amount in arguments.items():
        usual = cases.base.get(name, 0)
        if not (is_number(amount) and is_number(usual) and usual + 1 < amount <= _maximum_of(name, cases)):
            continue
        step = max(1, int(amount - usual) // _PART)
        part = await call({**arguments, name: usual + step})
        if part.reply is None:
            break
        taken = part.duration
        if taken > _TELLING and taken * (amount - usual) / step > timeout:
            return f"with `{fence(name)}` at {usual + step} it took {taken:.1f} s, so it may only be slow"
    return ""


def _maximum_of(name: str, cases: Cases) -> float:
    nodes = [variant.properties[name] for variant in cases.source.root.variants if name in variant.properties]
    # Validators give an unbounded integer the bounds of its machine type.
    return max((form.high for node in nodes for form in node.variants if form.high < 2**31 - 1), default=0)
