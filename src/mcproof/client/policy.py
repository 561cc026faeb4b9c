"""The one place that decides which tools may be called, and how much may be spent."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from mcproof.client.budget import Budget
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent, UsageError
from mcproof.model.records import record
from mcproof.model.server import Policy, Server
from mcproof.model.values import as_object
from mcproof.model.words import did_you_mean
from mcproof.schema.roles import words_of

REMOTE_CALLS = 200
REMOTE_RATE = 5.0
#: The calls that a tool which may reach the outside world gets, beyond one valid and one invalid call
#: in each further revision.
HANDFUL = 5

NOT_READ_ONLY = "not marked read-only"
NEEDS_NAMING = "destructive with no arguments"
LEFT_OUT = "left out by --tools or --skip-tools"
TASK_ONLY = "runs only as a task"

_DESTRUCTIVE_WORDS = frozenset(
    """delete del remove rm drop destroy purge wipe clear clean cleanup reset truncate erase kill terminate
    shutdown shut stop halt quit exit reboot restart flush prune revoke uninstall nuke discard rollback
    revert empty evict forget""".split()  # noqa: SIM905
)


@record(frozen=True, slots=True)
class Access:
    #: Why the tool may not be called. Empty if it may.
    withheld: str = ""
    #: It may get any number of calls, and not only a handful.
    sweep: bool = False
    #: It may change things, so its arguments must name nothing that already exists.
    writes: bool = True


class Gate:
    """Applies the user's policy to one server for one run, across restarts and revisions."""

    def __init__(self, server: Server) -> None:
        self.policy = policy = server.policy
        local = server.is_local
        self.allows_disruptive = local or policy.allow_disruptive
        self._max_calls = REMOTE_CALLS if policy.max_calls is None and not local else policy.max_calls
        self.rate = policy.rate or (None if local else REMOTE_RATE)
        self._next_slot = 0.0
        self._stopped = ""
        self._access: dict[Tool, Access] = {}
        self.budget = Budget()
        #: The tools of every server in the run, as far as they are known. A glob may be meant for another server.
        self.known_tools: set[str] = set()
        self.sent = 0
        self.calls: Counter[str] = Counter()
        #: Tools that hung. Calling them again would cost another timeout and tell nothing new.
        self.stuck: set[str] = set()

    def note_tools(self, names: Collection[str]) -> None:
        """Raises UsageError if the listing shows that `--skip-tools` is misspelt."""
        self.known_tools.update(names)
        refuse_misspelt_skips(self.policy, self.known_tools)

    def remarks(self, server: str) -> Iterator[str]:
        """Sentences for the report on why calls were limited."""
        if self.budget.refusal:
            yield f"Some calls to {server} were not made: {self.budget.refusal}."

    def access(self, tool: Tool) -> Access:
        if tool not in self._access:
            self._access[tool] = self._decide(tool)
        return self._access[tool]

    def _decide(self, tool: Tool) -> Access:
        policy = self.policy
        if _matches(tool, policy.skip_tools) or (policy.tools and not _matches(tool, policy.tools)):
            return Access(LEFT_OUT)
        if as_object(tool.definition.get("execution")).get("taskSupport") == "required":
            return Access(TASK_ONLY)
        marked = tool.hint("readOnlyHint")
        # Vouching covers unmarked tools. It does not overrule a server that says "this one writes".
        vouched = marked is None and tool.hint("destructiveHint") is not True and _matches(tool, policy.read_only)
        if not (marked is True or vouched or policy.allow_writes):
            return Access(NOT_READ_ONLY)
        # A glob such as `*` may take in a `reset` that the user never saw, so it does not count as naming.
        named = tool.name in policy.tools or (vouched and tool.name in policy.read_only)
        if marked is not True and not named and is_destructive(tool) and _needs_no_arguments(tool):
            return Access(NEEDS_NAMING)
        if marked is True or vouched:
            return Access(sweep=policy.allow_writes or tool.hint("openWorldHint") is False, writes=False)
        return Access(sweep=True)

    def can_spare(self, tool: Tool, calls: int) -> bool:
        """Whether a technique may spend this many optional calls on the tool."""
        access = self.access(tool)
        if access.withheld or tool.name in self.stuck:
            return False
        return access.sweep or self.calls[tool.name] + calls <= HANDFUL

    @property
    def is_limited(self) -> bool:
        return self._max_calls is not None or self.rate is not None

    @property
    def messages_left(self) -> float:
        return math.inf if self._max_calls is None else self._max_calls - self.sent

    def admit(self, tool: Tool) -> None:
        if reason := self.access(tool).withheld:
            raise NotSent(f"not called: {reason}")

    async def spend(self) -> None:
        """Account for one message, and wait for its turn."""
        self.refuse_if_stopped()
        if self._max_calls is not None and self.sent >= self._max_calls:
            raise NotSent(f"the budget of {self._max_calls} calls is spent; raise --max-calls")
        self.sent += 1
        if self._next_slot or self.rate:
            now = time.monotonic()
            slot = max(now, self._next_slot)
            self._next_slot = slot + (1 / self.rate if self.rate else 0)
            if slot > now:
                await asyncio.sleep(slot - now)

    def hold_off(self, seconds: float) -> None:
        """Send nothing for a while, as the server asked."""
        self._next_slot = max(self._next_slot, time.monotonic() + seconds)

    def stop(self, reason: str) -> None:
        """Send nothing more."""
        self._stopped = reason

    def refuse_if_stopped(self) -> None:
        if self._stopped:
            raise NotSent(self._stopped)


def _matches(tool: Tool, globs: tuple[str, ...]) -> bool:
    return any(tool.name == glob or fnmatchcase(tool.name, glob) for glob in globs)


def unmatched(globs: Iterable[str], names: Collection[str]) -> list[str]:
    """The globs that match none of the tools. With no tools there is nothing to misspell."""
    return [glob for glob in globs if names and glob not in names and not any(fnmatchcase(n, glob) for n in names)]


def refuse_misspelt_skips(policy: Policy, names: Collection[str]) -> None:
    """With writes allowed, a misspelt glob would expose the very tool that it was meant to protect."""
    for glob in unmatched(policy.skip_tools, names) if policy.allow_writes else ():
        raise UsageError(f"--skip-tools `{glob}` matches no tool, so no tool was called.{did_you_mean(glob, names)}")


def is_destructive(tool: Tool) -> bool:
    marked = tool.hint("destructiveHint")
    if isinstance(marked, bool):
        return marked
    return tool.hint("readOnlyHint") is not True and has_a_destructive_name(tool.name)


def has_a_destructive_name(name: str) -> bool:
    return not _DESTRUCTIVE_WORDS.isdisjoint(words_of(name))


def _needs_no_arguments(tool: Tool) -> bool:
    """True also where the arguments pick nothing out, as in `reset(confirm: boolean)`."""
    from mcproof.schema.nodes import Document

    return any(
        not any(
            form.type not in ("boolean", "null") and form.choices is None
            for name in variant.required
            for form in variant.properties[name].variants
        )
        for variant in Document(tool.input_schema).root.variants
    )
