"""Counts a run's tokens and dollars. Usage that a provider did not report is unknown, never zero."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

from mcproof.features.agents.models import Model, TokenUsage
from mcproof.model.errors import CouldNotRun
from mcproof.model.values import JsonObject

_SNAPSHOT_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class Price(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    #: A request with more input tokens is billed at other rates.
    up_to: float = math.inf


_OPUS = Price(5, 25, 0.5, 6.25)
#: The vendors' standard list prices, as checked on 2026-12-25.
_PRICES = {
    "claude-fable-5-1": Price(10, 50, 0.25, 12.5),
    "claude-fable-5": Price(10, 50, 1, 12.5),
    "claude-opus-5-5": Price(4, 20, 0.2, 5),
    "claude-opus-5": _OPUS,
    "claude-opus-4-8": _OPUS,
    "claude-opus-4-7": _OPUS,
    "claude-opus-4-6": _OPUS,
    "claude-opus-4-5": _OPUS,
    "claude-sonnet-5": Price(2, 10, 0.2, 2.5),
    "claude-sonnet-4-6": Price(3, 15, 0.3, 3.75),
    "claude-sonnet-4-5": Price(3, 15, 0.3, 3.75, up_to=200_000),
    "claude-haiku-4-5": Price(1, 5, 0.1, 1.25),
    "gpt-5.5": Price(5, 30, 0.5, up_to=272_000),
    "gpt-5.4": Price(2.5, 15, 0.25, up_to=272_000),
    "gpt-5.4-mini": Price(0.75, 4.5, 0.075),
    "gpt-5.4-nano": Price(0.2, 1.25, 0.02),
    "gpt-5.2": Price(1.75, 14, 0.175),
    "gpt-5.1": Price(1.25, 10, 0.125),
    "gpt-5": Price(1.25, 10, 0.125),
    "gpt-5-mini": Price(0.25, 2, 0.025),
    "gpt-5-nano": Price(0.05, 0.4, 0.005),
    "gpt-4.1": Price(2, 8, 0.5),
    "gpt-4.1-mini": Price(0.4, 1.6, 0.1),
    "gpt-4.1-nano": Price(0.1, 0.4, 0.025),
    "gpt-4o": Price(2.5, 10, 1.25),
    "gpt-4o-2024-05-13": Price(5, 15),
    "gpt-4o-mini": Price(0.15, 0.6, 0.075),
    "o4-mini": Price(1.1, 4.4, 0.275),
    "o3-mini": Price(1.1, 4.4, 0.55),
}


def price_of(model: Model) -> Price | None:
    """Return the price, if known. Prefixes do not match, since `gpt-5-pro` costs twelve times `gpt-5`."""
    if model.price is not None:
        return Price(**model.price)
    return _PRICES.get(model.id) or _PRICES.get(_SNAPSHOT_DATE.sub("", model.id))


def cost_of(model: Model, usage: TokenUsage) -> float | None:
    price = price_of(model)
    if price is None or usage["input"] > price.up_to:
        return None
    cached = ((usage["cache_read"], price.cache_read), (usage["cache_write"], price.cache_write))
    fresh = max(usage["input"] - usage["cache_read"] - usage["cache_write"], 0)
    parts = (*cached, (fresh, price.input), (usage["output"], price.output))
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts) / 1e6


class Spending:
    def __init__(self, needed: Collection[str] = ()) -> None:
        """`needed` holds `tokens` or `cost_usd` if the test limits that measure, which then must be known."""
        self._needed = needed
        self.tokens: dict[str, int] | None = {"input": 0, "output": 0, "total": 0}
        self.cost: float | None = 0.0

    def require_price(self, model: Model) -> None:
        """Raise CouldNotRun if the test limits cost and the model has no price. Call this before spending."""
        if "cost_usd" in self._needed and price_of(model) is None:
            raise _unpriced(model)

    def add(self, model: Model, usage: TokenUsage | None) -> None:
        """Count one reply. Raises CouldNotRun if a needed measure is unknown."""
        if usage is None:
            if self._needed:
                raise CouldNotRun(f"the test limits tokens or cost, and the model `{model.name}` reported no usage")
            self.tokens = self.cost = None
            return
        cost = cost_of(model, usage)
        if cost is None and "cost_usd" in self._needed:
            raise _unpriced(model, f" for {usage['input']:,} input tokens")
        self._count({"input": usage["input"], "output": usage["output"]}, cost)

    def include(self, measures: JsonObject) -> None:
        """Add the measures of another run."""
        self._count(measures.get("tokens"), measures.get("cost_usd"))

    def _count(self, tokens: dict[str, int] | None, cost: float | None) -> None:
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        if tokens is None or self.tokens is None:
            self.tokens = None
            return
        sums = {key: self.tokens[key] + tokens[key] for key in ("input", "output")}
        self.tokens = {**sums, "total": sum(sums.values())}

    def measures(self) -> JsonObject:
        return {"tokens": self.tokens, "cost_usd": None if self.cost is None else round(self.cost, 8)}

    def summary(self) -> list[str]:
        tokens = [] if self.tokens is None else [f"{self.tokens['total']:,} tokens"]
        return [*tokens, *([] if self.cost is None else [f"${self.cost:.4f}"])]


def _unpriced(model: Model, where: str = "") -> CouldNotRun:
    advice = "Give it a `price` under `models`"
    return CouldNotRun(f"the test limits cost, and the model `{model.name}` has no known price{where}. {advice}")
