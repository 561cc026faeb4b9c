"""The time that `--budget` allows for calls."""

import math
import time
from collections.abc import Hashable

from mcproof.model.errors import NotSent

#: The requests that run a server's own code, and so count as calls.
BUDGETED = frozenset({"tools/call", "resources/read", "prompts/get"})


class Budget:
    """A clock that runs while any call is under way. Calls that overlap are charged once."""

    def __init__(self, seconds: float = math.inf) -> None:
        self.seconds = seconds
        #: Why calls were refused, once one has been.
        self.refusal = ""
        self._used = self._since = 0.0
        self._running: set[Hashable] = set()

    @property
    def left(self) -> float:
        return self.seconds - self._used - (time.monotonic() - self._since if self._running else 0)

    def start(self, work: Hashable) -> None:
        if not self._running:
            self._since = time.monotonic()
        self._running.add(work)

    def stop(self, work: Hashable) -> None:
        if self._running == {work}:
            self._used += time.monotonic() - self._since
        self._running.discard(work)

    def refuse_if_spent(self) -> None:
        if self.left <= 0:
            self.refusal = f"the budget of {self.seconds:g} s is spent; raise --budget"
            raise NotSent(self.refusal)
