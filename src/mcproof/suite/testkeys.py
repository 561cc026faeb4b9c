"""The keys that all kinds of test share, and how a section of tests is put together from keys."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from mcproof.config.forms import Either, Field, Form, ListOf, Record, Then
from mcproof.config.scalars import FLAG, FLAG_OR_TEXT, TEXT, Value, whole_number
from mcproof.engine.suites.plan import Trials
from mcproof.model.source import Place
from mcproof.model.values import Json, is_number
from mcproof.suite.cases import CASES, TestRecord
from mcproof.suite.estate import SETTINGS, WAIVE
from mcproof.suite.matrix import TEST_MATRIX
from mcproof.suite.steps import SERVER_KEYS, STUBS_KEYS, Written
from mcproof.techniques.blocks import Block


def _rate(value: Json, place: Place) -> float:
    if not is_number(value) or not 0 < value <= 1:
        raise ValueError("expected a share above 0 and up to 1, such as 0.8")
    return float(value)


_RUNS = whole_number(1, 1000)
_TRIALS = Record(
    "`trials`",
    {
        "runs": Field(_RUNS, "The most times to run it.", required=True),
        "pass_rate": Field(Then(Value(), _rate), "The share that must pass. The default is 1."),
    },
)
_SKIP = replace(FLAG_OR_TEXT, wanted="true, false or a reason")

COMMON_KEYS = {
    "name": Field(TEXT, "What the report calls it. It is unique in the suite.", required=True),
    "description": Field(TEXT, "A remark for readers."),
    **SERVER_KEYS,
    "tags": Field(ListOf(TEXT, or_one=True), "Labels to select it by."),
    "skip": Field(_SKIP, "Do not run it, for this reason."),
    "cases": Field(CASES, "Run it once for each row, with the row's keys as variables."),
    "matrix": Field(TEST_MATRIX, "Only these cells of the matrix; or false, for once on the server as written."),
    "trials": Field(
        Either(Then(_RUNS, lambda runs, _: Trials(runs)), Then(_TRIALS, lambda found, _: Trials(**found))),
        "Run it several times, against a pass rate.",
    ),
    **STUBS_KEYS,
}
#: For a test that talks to a server.
LIVE_KEYS = {
    **COMMON_KEYS,
    "fresh": Field(Either(FLAG, SETTINGS), "Start a server of its own, with these settings changed."),
    "waive": WAIVE,
    "enforce": replace(WAIVE, help="Passive rules whose warnings fail the test too."),
}


def section(name: str, fields: Mapping[str, Field], needs: tuple[str, ...] = ()) -> Form:
    """A list of tests, each of which has exactly one of the keys that it `needs`."""
    fields = {key: replace(field, required=True) if (key,) == needs else field for key, field in fields.items()}
    return ListOf(TestRecord(name, fields, one_of=needs if len(needs) > 1 else ()))


def block_section(record: TestRecord, convert: Callable[[dict[str, Any], Place], list[dict[str, Any]]]) -> Form:
    """A list of tests that make no call of their own. `convert` makes each into one or more by `block_test`.

    It may raise ValueError.
    """
    return ListOf(
        Then(record, lambda cases, place: [Written(place, t) for case in cases for t in convert(case.found, place)])
    )


def block_test(found: Mapping[str, Any], block: Block, *, connects: bool = True) -> dict[str, Any]:
    """A test whose work is the block's. Unless it `connects`, it needs no server, and its block may reach any."""
    kept = {key: value for key, value in found.items() if key in LIVE_KEYS or key in ("expect", "as")}
    return {**kept, "block": block, "connects": connects}
