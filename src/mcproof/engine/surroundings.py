"""The facts of a step besides its call: notifications, stderr and the stubs' requests."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from mcproof.model.paths import Missing
from mcproof.model.values import Json

if TYPE_CHECKING:
    from mcproof.engine.stubs import Stub

#: These arrive beside the reply and not in it, so they may be a moment late.
LAGGING = frozenset({"notifications", "stderr", "stubs"})


def constant(value: Json) -> Callable[[], Json]:
    return lambda: value


def no_stderr() -> Json:
    raise Missing("there is no `stderr`: mcproof did not start this server")


def facts_of_surroundings(
    notifications: Callable[[], Json], stderr: Callable[[], str], stubs: Mapping[str, "Stub"], since: Mapping[str, int]
) -> dict[str, Callable[[], Json]]:
    return {
        "notifications": notifications,
        "stderr": stderr,
        "stubs": lambda: {name: {"requests": stub.requests[since.get(name, 0) :]} for name, stub in stubs.items()},
    }
