"""Decides which tools may be called, and how many calls and seconds may be spent."""

import asyncio
import contextlib
import json
import math
import time
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from mcproof.heuristics.tools import Verb, verb_of
from mcproof.model.catalog import Tool
from mcproof.model.errors import CouldNotRun, NotSent, UsageError
from mcproof.model.results import NOT_READ_ONLY
from mcproof.model.server import Policy, Server
from mcproof.model.text import clip, count, did_you_mean, series
from mcproof.model.values import Json, as_object
from mcproof.schema.nodes import arguments_of, wrapper_of
from mcproof.wire.network import NetworkWatch

REMOTE_CALLS = 200
REMOTE_RATE = 5.0
#: The calls that a tool which may reach the outside world gets, beyond one valid and one invalid call
#: in each further revision.
HANDFUL = 5

NEEDS_NAMING = "possibly destructive with no arguments that pick something out"
NO_HARMLESS_VALUE = "not known to be harmless with any value of {}"
LEFT_OUT = "left out by --tools or --skip-tools"
DISABLED_BY_HOST = "disabled in the host's file, and not named with --tools"
TASK_ONLY = "runs only as a task"


class Budget:
    """The time that `--budget` allows. It runs while any call is under way, so overlapping calls are charged once."""

    def __init__(self, seconds: float = math.inf) -> None:
        self.seconds = seconds
        #: Why calls were refused, once one has been.
        self.refusal = ""
        self._used = self._since = self._reserved = 0.0
        self._running: set[Hashable] = set()

    @property
    def left(self) -> float:
        used = self._used + (time.monotonic() - self._since if self._running else 0)
        return self.seconds * (1 - self._reserved) - used

    @contextlib.contextmanager
    def reserving(self, share: float) -> Iterator[None]:
        """Keep a share of the time for work that is waiting to start."""
        self._reserved = share
        try:
            yield
        finally:
            self._reserved = 0.0

    @contextlib.contextmanager
    def charged(self) -> Iterator[None]:
        """Charge the time of a block. Raises NotSent if none is left."""
        self.refuse_if_spent()
        self.start(work := object())
        try:
            yield
        finally:
            self.stop(work)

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


class MisspeltSkip(UsageError, CouldNotRun):
    """A `--skip-tools` glob matches no tool. This stops a command, and is an error of each test of a suite's server."""


@dataclass(frozen=True, slots=True)
class Access:
    #: Why the tool may not be called. Empty if it may.
    withheld: str = ""
    #: The tool may get any number of calls, and not only a handful.
    sweep: bool = False
    #: The tool may change things.
    writes: bool = True
    #: The tool is withheld for lack of a fresh value, but may still be called on something that this run made.
    takes_own_values: bool = False
    #: The server is in a sandbox, so no value can do harm.
    takes_any_value: bool = False

    @property
    def is_filtered_out(self) -> bool:
        """Whether the user or the host's file leaves the tool out."""
        return self.withheld in (LEFT_OUT, DISABLED_BY_HOST)

    @property
    def needs_fresh_values(self) -> bool:
        return self.writes and not self.takes_any_value


class CallPolicy:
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
        #: The first network peer that the server was seen to connect to. Each tool then gets only HANDFUL calls.
        self.upstream = ""
        # A disposable instance may have a database beside it, but what is off this machine is not disposable.
        self.network = NetworkWatch(self._limit_calls, counts_loopback=not policy.allow_writes)
        self._stand_in = stand_in = server.stand_in
        is_isolated = stand_in is not None and stand_in.is_isolated
        self.watches_network = local and not is_isolated and not (policy.allow_writes and policy.max_calls)
        self._revisions: set[str] = set()
        self.sent = 0
        self.calls: Counter[str] = Counter()
        #: Tools that hung. Calling them again would cost another timeout and show nothing new.
        self.stuck: set[str] = set()

    def note_tools(self, names: Collection[str]) -> None:
        """Raises UsageError if the listing shows that `--skip-tools` is misspelt."""
        self.known_tools.update(names)
        try:
            refuse_misspelt_skips(self.policy, self.known_tools)
        except MisspeltSkip as error:
            self.stop(str(error))
            raise

    def _limit_calls(self, upstream: str) -> None:
        self.upstream = upstream
        self._access = {tool: replace(access, sweep=False) for tool, access in self._access.items()}

    def remarks(self, server: str) -> Iterator[str]:
        """Yield sentences for the report on why calls were limited."""
        if self.upstream:
            given = "--max-calls N" if self.policy.allow_writes else "--allow-writes"
            yield (
                f"{server} opened a network connection, to {self.upstream}, so from then on each tool was limited to "
                f"{HANDFUL} calls. If what it connects to is disposable, {given} lifts the limit."
            )
        if self.budget.refusal:
            yield f"Some calls to {server} were not made: {self.budget.refusal}."

    def access(self, tool: Tool) -> Access:
        if tool not in self._access:
            access = self._decide(tool)
            self._access[tool] = replace(access, sweep=False) if self.upstream else access
        return self._access[tool]

    def _decide(self, tool: Tool) -> Access:
        policy = self.policy
        if _matches(tool, policy.skip_tools) or (policy.tools and not _matches(tool, policy.tools)):
            return Access(LEFT_OUT)
        is_enabled = policy.enabled_tools is None or _matches(tool, policy.enabled_tools)
        if (not is_enabled or _matches(tool, policy.disabled_tools)) and tool.name not in policy.tools:
            return Access(DISABLED_BY_HOST)
        if as_object(tool.definition.get("execution")).get("taskSupport") == "required":
            return Access(TASK_ONLY)
        marked = tool.hint("readOnlyHint")
        # `--read-only` covers unmarked tools. It does not overrule a server that says "this one writes".
        vouched = marked is None and tool.hint("destructiveHint") is not True and _matches(tool, policy.read_only)
        # A glob such as `*` may match a `reset` that the user never saw, so it does not count as naming.
        if vouched and tool.name not in policy.read_only and verb_of(tool.name) in (Verb.CHANGE, Verb.DELETE):
            vouched = False
        if self._stand_in is not None and self._stand_in.opens_every_tool:
            return Access(sweep=True, writes=not (marked is True or vouched), takes_any_value=True)
        if marked is True or vouched:
            return Access(sweep=policy.allow_writes or tool.hint("openWorldHint") is False, writes=False)
        return self._decide_on_writes(tool) if policy.allow_writes else Access(NOT_READ_ONLY)

    def _decide_on_writes(self, tool: Tool) -> Access:
        # Imported late: they load jsonschema_rs, and most suites make up no arguments.
        from mcproof.client.arguments import Arguments, NoHarmlessValue
        from mcproof.schema.build import Unbuildable

        source = Arguments(tool, 0, writes=True, scratch=self.policy.scratch)
        is_unconfined = source.builder.restrictions is not None and source.builder.restrictions.is_unconfined
        arguments = {}
        try:
            arguments = source.valid()
        except NoHarmlessValue as lack:
            reason = NO_HARMLESS_VALUE.format(f"`{clip(lack.parameter, 60)}`")
            return Access(reason, sweep=True, takes_own_values=not is_unconfined)
        except Unbuildable:
            pass
        if not is_unconfined or tool.name in self.policy.tools:
            return Access(sweep=True)
        if not arguments:
            return Access(NEEDS_NAMING)
        names = series([f"`{clip(name, 60)}`" for name in arguments])
        return Access(f"{NO_HARMLESS_VALUE.format(names)}, and not named with --tools")

    def given_to(self, tool: Tool) -> dict[str, Json]:
        """Return the user's values for a tool's parameters.

        One that does not name the tool may be meant for another. Outside a sandbox, it goes to a tool that may write
        only if that tool is named as a reader, or as the parent or a property of a new thing.
        """
        given, examples = self.policy.arguments, self.policy.examples.get(tool.name, {})
        if not (given or examples):
            return {}
        from mcproof.client.restrictions import may_name_what_exists

        general = {
            name: value
            for name, value in {**examples, **given}.items()
            if not self.access(tool).needs_fresh_values or may_name_what_exists(tool, name, value)
        }
        values = {
            name: _as_typed(given.get(key, general.get(name)), types)
            for name, types in parameters_of(tool).items()
            if (key := f"{tool.name}.{name}") in given or name in general
        }
        if isinstance(values.get(wrapper := wrapper_of(tool)), dict):
            return {wrapper: values.pop(wrapper) | values}
        return values

    def uses_the_stand_in(self, tool: Tool) -> bool:
        """Whether the tool has been seen to send a request to the stand-in, whose replies are made up."""
        return self._stand_in is not None and tool.name in self._stand_in.tools_with_requests

    def can_spare(self, tool: Tool, calls: int, *, own_values: bool = False) -> bool:
        """Whether a technique may spend this many optional calls on the tool.

        With `own_values`, the technique has ids of things that this run made.
        """
        access = self.access(tool)
        if (access.withheld and not (own_values and access.takes_own_values)) or tool.name in self.stuck:
            return False
        return access.sweep or self.calls[tool.name] + calls <= HANDFUL

    @property
    def is_limited(self) -> bool:
        return self._max_calls is not None or self.rate is not None

    @property
    def messages_left(self) -> float:
        return math.inf if self._max_calls is None else self._max_calls - self.sent

    def admit(self, tool: Tool, revision: str = "") -> None:
        """Raises NotSent if the tool may not be called now."""
        access = self.access(tool)
        if access.withheld and not access.takes_own_values:
            raise NotSent(f"not called: {access.withheld}")
        self._revisions.update([revision] if revision else ())
        if self.upstream and self.calls[tool.name] >= HANDFUL + 2 * max(len(self._revisions) - 1, 0):
            raise NotSent(f"the server opens network connections, so a tool gets only {HANDFUL} calls")

    async def spend(self) -> None:
        """Count one message, and wait as the rate limit requires. Raises NotSent."""
        self.refuse_if_stopped()
        if self._max_calls is not None and self.sent >= self._max_calls:
            raise NotSent(f"the budget of {count(self._max_calls, 'call')} is spent; raise --max-calls")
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


def parameters_of(tool: Tool) -> dict[str, set[str]]:
    """Return the types of each of a tool's parameters, including those inside a wrapper."""
    roots, wrapper = arguments_of(tool).variants, wrapper_of(tool)
    inner = [form for root in roots if wrapper in root.properties for form in root.properties[wrapper].variants]
    roots = [*inner, *roots]
    return {name: {form.type for form in node.variants} for root in roots for name, node in root.properties.items()}


def _as_typed(value: Json, types: set[str]) -> Json:
    if isinstance(value, str) and "string" not in types:
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    return [value] if types - {"null"} == {"array"} and not isinstance(value, list) else value


def _matches(tool: Tool, globs: tuple[str, ...]) -> bool:
    return any(_covers(glob, tool.name) for glob in globs)


def _covers(glob: str, name: str) -> bool:
    return name == glob or fnmatchcase(name, glob)


def unmatched(globs: Iterable[str], names: Collection[str]) -> list[str]:
    """Return the globs that match none of the tools. With no tools there is nothing to misspell."""
    return [glob for glob in globs if names and not any(_covers(glob, name) for name in names)]


def refuse_misspelt_skips(policy: Policy, names: Collection[str]) -> None:
    """Raises MisspeltSkip. With writes allowed, a misspelt glob would expose the tool that it was meant to protect."""
    for glob in unmatched(policy.skip_tools, names) if policy.allow_writes else ():
        raise MisspeltSkip(f"--skip-tools `{glob}` matches no tool, so no tool was called.{did_you_mean(glob, names)}")
