"""The top level of a suite file."""

from mcproof.config.forms import Field, ListOf, MapOf, Record, Then
from mcproof.config.scalars import FLAG, POSITIVE, TEXT, Choice, Value, whole_number
from mcproof.model.source import Place
from mcproof.suite import agents
from mcproof.suite.estate import COMMAND, IDENTITY, SERVER, STUB, WAIVE
from mcproof.suite.matrix import MATRIX
from mcproof.suite.steps import Sequence, Written
from mcproof.suite.tests import SECTIONS

IMPORTS = ListOf(Then(TEXT, lambda name, place: (name, place)), or_one=True)


def _confidence(percent: float, place: Place) -> float:
    if not 50 <= percent < 100:
        raise ValueError("expected a percentage from 50 to below 100, such as 95")
    return percent


_PERFORMANCE = Record("`performance`", {"default_timeout_ms": Field(POSITIVE, "For a server with no `timeout`.")})
_INCONCLUSIVE = Record(
    "`inconclusive`",
    {
        "on": Field(FLAG, "Whether a test that is run several times may end undecided."),
        "min_trials": Field(whole_number(1, 1000), "The fewest runs to decide by."),
        "confidence_pct": Field(Then(POSITIVE, _confidence), "How sure a decision must be. The default is 95."),
        "treat_as": Field(Choice("neutral", "fail"), "Whether an inconclusive test fails the run."),
    },
)
_RUN_OPTIONS = Record("`run_options`", {"inconclusive": Field(_INCONCLUSIVE, "The third verdict.")})


DOCUMENT = Record(
    "a suite",
    {
        "imports": Field(IMPORTS, "Files to merge into this one."),
        # They are resolved where they are used, so that one which --var replaces need not be resolvable.
        "variables": Field(MapOf(Value(literal=True)), "Values for ${name}."),
        "servers": Field(MapOf(Then(SERVER, lambda found, place: Written(place, found))), "The servers, by name."),
        "identities": Field(MapOf(IDENTITY), "Who may call, by name, each with credentials of its own."),
        "matrix": Field(MATRIX, "Run each test across versions, transports, revisions and surfaces."),
        "stubs": Field(MapOf(STUB), "Stand-ins for HTTP APIs, by name. Each is at ${stubs.NAME.url}."),
        "setup": Field(Sequence(COMMAND), "Commands to run before any server starts."),
        "teardown": Field(Sequence(COMMAND), "Commands to run at the end, whatever happened."),
        "waive": WAIVE,
        **SECTIONS,
        **agents.SETTINGS,
        "performance": Field(_PERFORMANCE, "Timeouts."),
        "run_options": Field(_RUN_OPTIONS, "How tests are run."),
    },
    sections=True,
)
