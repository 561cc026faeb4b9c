"""The keys that all kinds of test share, and how `cases` turns one written test into many."""

import glob
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcproof.config.forms import Either, Field, Form, ListOf, Record, Then, member
from mcproof.config.scalars import FLAG, FLAG_OR_TEXT, TEXT, Value, whole_number
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.plan import Trials
from mcproof.engine.technique import Block
from mcproof.model.errors import UsageError
from mcproof.model.files import claim_input, read_json
from mcproof.model.paths import Missing, look_up, parse_path
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject, as_object, is_number
from mcproof.suite.matrix import TEST_MATRIX
from mcproof.suite.servers import SETTINGS, WAIVE
from mcproof.suite.steps import SERVER_KEYS, STUBS_KEYS, Written, captured_by

# How `cases` turns one written test into many.


#: A mistake in the test shows in every row, so a few rows say all that there is to say.
_MOST_BAD_ROWS = 20
_ROLE = "a file of cases"


def _rows_from(found: JsonObject, place: Place) -> list[JsonObject]:
    pattern = found["from"]
    folder = place.source.path.parent
    # So that --watch knows a new file that matches.
    claim_input(folder / pattern, _ROLE)
    names = sorted(glob.glob(pattern, root_dir=folder, recursive=True)) or [pattern]  # noqa: PTH207
    rows: list[Json] = []
    for path in (folder / name for name in names):
        try:
            value = look_up(read_json(path, role=_ROLE), found.get("path", ()))
        except (UsageError, Missing) as error:
            raise ValueError(f"{path}: " * isinstance(error, Missing) + str(error)) from None
        rows += (
            value if isinstance(value, list) else [{"name": Path(path).stem, **value} if as_object(value) else value]
        )
    return _rows(rows, place)


def _rows(rows: Json, place: Place) -> list[JsonObject]:
    if not isinstance(rows, list) or not rows:
        raise ValueError("there are no cases, so the test would never run")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise ValueError(f"case {number} is not a mapping of variables")
    return rows


CASES = Either(
    Then(Value(list), _rows),
    Then(TEXT, lambda file, place: _rows_from({"from": file}, place)),
    Then(
        Record(
            "`cases`",
            {
                "from": Field(TEXT, "A JSON file, or a glob of them. Each holds a case or a list.", required=True),
                "path": Field(Then(TEXT, lambda text, _: parse_path(text)), "Where in each file the cases are."),
            },
        ),
        _rows_from,
    ),
)


class TestRecord(Record):
    """It reads as a list of Written: one for each case, or just one."""

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, Map) or "cases" not in value:
            found = super().read(value, place, scope)
            return BAD if found is BAD else [Written(place, found)]
        rows = member(CASES, value, "cases", scope)
        rest = value.only(key for key in value if key != "cases")
        if rows is BAD:
            # Without the rows their variables are unknown, but any other mistake still shows.
            super().read(rest, place, replace(scope, complete=False))
            return BAD
        scope.spend(rest, place, times=len(rows))
        tests, bad = [], 0
        for row in rows:
            tests.append(super().read(rest, place, scope.knowing({"case": row, **row})))
            if (bad := bad + (tests[-1] is BAD)) == _MOST_BAD_ROWS:
                break
        if bad:
            return BAD
        for test, name in zip(tests, _case_names(tests, rows, "${" in str(value["name"])), strict=True):
            test["name"] = name
        return [Written(place, test) for test in tests]

    def scope_for(self, key: str, value: Map, scope: Scope) -> Scope:
        return scope.expecting(captured_by(value.get("steps"))) if key == "cleanup" else scope


def _case_names(tests: list[JsonObject], rows: list[JsonObject], own_names: bool) -> list[str]:
    """A case is named by the test's own variables, else by its `name`, else by its number."""
    names = [test["name"] for test in tests]
    if not own_names or len(set(names)) < len(names):
        labels = [row.get("name") for row in rows]
        usable = all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels)
        names = [f"{name} [{labels[i] if usable else i + 1}]" for i, name in enumerate(names)]
    return names


# The keys that all kinds of test share, and how a section of tests is put together from keys.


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
