"""The settings of `check` and `fuzz`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mcproof.model.results import DEFAULT_SEED, Result, Shard
from mcproof.model.server import LaunchWrapper
from mcproof.redaction.results import Privacy
from mcproof.rules.table import Selection
from mcproof.sandbox import is_the_default

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    selection: Selection = field(default_factory=Selection)
    privacy: Privacy = field(default_factory=Privacy)
    seed: int = DEFAULT_SEED
    #: How many generated cases each tool gets. None is the systematic pass, and a few at random.
    cases: int | None = None
    #: The seconds that all calls to one server may take together.
    budget: float = 60.0
    #: Only fuzz, in the server's newest revision. With no `cases`, until the budget is spent.
    fuzz_only: bool = False
    #: How many tools must have a successful call, as a number or as `"80%"`. None asks for one, unless the
    #: selection has `only`.
    min_succeeded: int | str | None = None
    #: Where there is a sandbox, start a command again inside it, to test what was withheld and the upstream rules.
    #: The variable MCPROOF_NO_SANDBOX turns the default off.
    use_sandbox: bool = field(default_factory=is_the_default)
    #: Point the server at the stand-in through its proxy settings, with no sandbox.
    stand_in: bool = False
    #: An OpenAPI description of the API behind the server, for the stand-in.
    openapi: Path | None = None
    #: Do only this share of the work.
    shard: Shard | None = None
    #: How many servers to check side by side.
    jobs: int = 1
    #: One host uses all the servers, so their tools' names should not collide.
    share_a_host: bool = False
    #: For every server. See `Server.launch_wrappers`.
    launch_wrappers: tuple[LaunchWrapper, ...] = ()
    #: Called with a few words on the current activity, each time that changes.
    on_progress: Callable[[str], None] = lambda _: None
    #: Called at once with the first fail or warning of each rule, masked. Its replay may still lower or drop it.
    on_finding: Callable[[Result], None] = lambda _: None
