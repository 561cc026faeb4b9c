"""The plan of a suite. A field of type Json may hold Templates, which the run fills in."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from mcproof.engine.technique import Block
from mcproof.expect.assertions import Assertion, Capture
from mcproof.expect.targets import Target
from mcproof.model.paths import JsonPath as ValuePath
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.source import Place
from mcproof.model.text import matches_any
from mcproof.model.values import Json, JsonObject

#: The variables that a run sets. A server's block also has `port`.
RUN_VARIABLES = ("scratch", "started_at", "run_id", "stubs", "cell")
#: The value of `${cell}` outside a matrix.
NO_CELL = {"name": "default", "version": "", "transport": "", "revision": "", "surface": ""}


@dataclass(frozen=True, kw_only=True)
class Readiness:
    place: Place
    timeout: float
    #: A health URL. With none, a server is ready once it accepts a connection.
    url: Json = None
    expect: tuple[Assertion, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ServerPlan:
    """A suite's server. With both a command and a URL, the command starts the server that the URL reaches."""

    name: str
    place: Place
    #: The keys of the server's block, with its paths made absolute.
    settings: JsonObject
    readiness: Readiness | None = None
    waive: tuple[str, ...] = ()
    #: Variables that only its settings see.
    variables: JsonObject = field(default_factory=dict)
    #: It is the one at `--url`, which was up already and uses none of the suite's stubs.
    is_other_instance: bool = False


def merged_settings(*layers: Mapping[str, Json]) -> JsonObject:
    """Merge a server's settings. Later ones replace earlier ones, but `env` and `headers` add up."""
    added = {key: {k: v for layer in layers for k, v in layer.get(key, {}).items()} for key in ("env", "headers")}
    return {**{key: value for layer in layers for key, value in layer.items()}, **added}


class Surface(NamedTuple):
    """How an action becomes a tool call. The templates may use `action`, `domain`, `verb` and `args`."""

    name: str
    tool: Json
    args: Json = None
    #: The call that lists the actions, and where in its reply they are. With none, they come from the tools' schemas.
    listing: tuple[JsonObject, Target] | None = None
    #: Globs for tools that fit the templates and are no actions.
    other_tools: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    """One way to run a server: a version, a transport, a revision and a surface, as far as the matrix has them."""

    names: Mapping[str, str]
    server: ServerPlan
    surface: Surface | None = None

    @property
    def label(self) -> str:
        return " ".join(f"{dimension}={name}" for dimension, name in self.names.items())


class Trials(NamedTuple):
    runs: int
    pass_rate: float = 1.0


class ThirdVerdict(NamedTuple):
    """The settings of `run_options.inconclusive`."""

    on: bool = True
    min_trials: int = 1
    confidence_pct: float = 95.0
    treat_as: str = "neutral"


@dataclass(frozen=True, kw_only=True)
class Command:
    place: Place
    #: A list of words, or one line for the shell.
    run: Json
    cwd: Json = None
    env: JsonObject = field(default_factory=dict)
    timeout: float = 300.0
    capture: Mapping[str, Capture] = field(default_factory=dict)


class Action(Enum):
    TOOL = "tool"
    #: A logical action, which the cell's surface turns into a tool call.
    ACTION = "action"
    RESOURCE = "resource"
    PROMPT = "prompt"
    METHOD = "method"
    HTTP = "http"
    PINS_HOST = "pins_host"
    RESTART = "restart"
    #: A command, which is the step's subject.
    RUN = "run"
    #: No call: the step only asserts on what has happened so far.
    WATCH = "watch"
    PARALLEL = "parallel"

    @property
    def is_an_mcp_call(self) -> bool:
        return self in (Action.TOOL, Action.ACTION, Action.RESOURCE, Action.PROMPT, Action.METHOD)


@dataclass(frozen=True, kw_only=True)
class Poll:
    timeout: float = 10.0
    every: float = 0.2


@dataclass(frozen=True, kw_only=True)
class Shutdown:
    #: A signal's name, or `stdin` for its end.
    by: str
    #: How long the call has been in flight by then.
    after: float = 0.2


@dataclass(slots=True, kw_only=True)
class Step:
    place: Place
    #: Empty if it needs none, or if its block reaches servers by itself.
    server: str
    action: Action = Action.WATCH
    identity: str = ""
    #: The tool's or the prompt's name, the URI, the method, or a plain HTTP request.
    subject: Json = None
    args: Json = None
    name: str = ""
    expect: tuple[Assertion, ...] = ()
    capture: Mapping[str, Capture] = field(default_factory=dict)
    poll: Poll | None = None
    #: Results to give when the server asks, by method.
    answers: JsonObject = field(default_factory=dict)
    #: How stubs behave from this step on, by their names.
    stubs: JsonObject = field(default_factory=dict)
    timeout: float | None = None
    log_level: str | None = None
    #: Techniques to apply once the call has been answered.
    blocks: tuple[Block, ...] = ()
    #: The tool or prompt is deliberately not one that the server lists.
    unlisted: bool = False
    #: Tell the server to stop while the call is in flight.
    shutdown: Shutdown | None = None
    #: The path that the `file` target reads.
    file: Json = None
    #: For `run`.
    cwd: Json = None
    env: JsonObject = field(default_factory=dict)
    #: The steps that a parallel one sends together.
    together: tuple["Step", ...] = ()

    def file_members(self) -> list[str]:
        """The members of `file` that it looks at. A matcher on the whole of `file` gets its text."""
        looking = [
            each.target for each in self.expect if each.matcher or each.snapshot or each.judge or each.target.start[1:]
        ]
        looking += [each.target for each in self.capture.values()]
        return sorted({str((*target.start, "text")[1]) for target in looking if target.root == "file"})


def flattened(steps: Iterable[Step]) -> Iterator[Step]:
    return (inner for step in steps for inner in step.together or (step,))


@dataclass(frozen=True, kw_only=True)
class StartupRefusal:
    """How a server must refuse to start."""

    exit_code: int | None = None
    message: Json = None
    expect: tuple[Assertion, ...] = ()


@dataclass(slots=True, kw_only=True)
class Test:
    id: str
    name: str
    place: Place
    server: str
    steps: tuple[Step, ...] = ()
    cleanup: tuple[Step, ...] = ()
    tags: tuple[str, ...] = ()
    #: Why it is not run. Empty if it is.
    skip: str = ""
    #: Why it is expected to fail. Empty if it is not.
    xfail: str = ""
    waive: tuple[str, ...] = ()
    #: Passive rules whose warnings fail it too.
    enforce: tuple[str, ...] = ()
    #: Settings for a server of the test's own. None shares the suite's.
    fresh: JsonObject | None = None
    stubs: JsonObject = field(default_factory=dict)
    refusal: StartupRefusal | None = None
    cell: Cell | None = None
    #: Its replies must be the same in every cell, but for these paths. None does not compare them.
    same_but_for: tuple[ValuePath, ...] | None = None
    trials: Trials | None = None

    def all_steps(self) -> list[Step]:
        """The test's steps and clean-up steps, with each parallel step replaced by its members."""
        return list(flattened(self.steps + self.cleanup))

    def enforces(self, finding: Finding) -> bool:
        """Whether `enforce` makes the finding fail the test. A note is only advice, so no glob covers it."""
        if finding.verdict is Verdict.NOTE:
            return finding.rule.id in self.enforce
        return finding.verdict.is_fail_or_warn and matches_any(finding.rule.id, self.enforce)

    def key_for_files(self) -> str | None:
        """Return the first key with which the test looks at what a server wrote, which a sandbox throws away."""
        keys = (step.action.value if step.file is None else "file" for step in self.all_steps())
        return next((key for key in keys if key in ("restart", "run", "file")), None)

    def assertions(self) -> Iterator[Assertion]:
        for step in self.all_steps():
            yield from step.expect
        yield from self.refusal.expect if self.refusal else ()


@dataclass(kw_only=True)
class Suite:
    path: Path
    servers: dict[str, ServerPlan] = field(default_factory=dict)
    stubs: JsonObject = field(default_factory=dict)
    setup: list[Command] = field(default_factory=list)
    teardown: list[Command] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    waive: list[str] = field(default_factory=list)
    #: The credentials and other settings of each identity, by its name.
    identities: JsonObject = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    third_verdict: ThirdVerdict = field(default_factory=ThirdVerdict)
    #: The percentage of tools that the tests must cover, and a budget for the 95th percentile of their durations.
    tool_floor: float | None = None
    p95_ms: float | None = None
    #: The top-level keys that belong to a technique.
    settings: JsonObject = field(default_factory=dict)
    #: The variables that `.env` adds to the environment of everything that the suite starts.
    environment: dict[str, str] = field(default_factory=dict)
    #: Variables that came from outside the file, some of which are secrets.
    given: dict[str, str] = field(default_factory=dict)

    @property
    def server_plans(self) -> list[ServerPlan]:
        """Each server as the suite defines it, and as each cell of its matrix changes it."""
        return [*self.servers.values(), *(cell.server for cell in self.cells)]
