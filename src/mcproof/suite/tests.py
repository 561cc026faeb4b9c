"""The keys that all kinds of test share, how `cases` multiplies a test, and the Test that its keys become."""

import glob
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mcproof.config.forms import Either, Field, Form, ListOf, Record, Then, Written, as_tuple, construct, member
from mcproof.config.scalars import FLAG, FLAG_OR_TEXT, TEXT, Value, whole_number
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.plan import Step, Test, Trials
from mcproof.engine.technique import Block
from mcproof.model.errors import UsageError
from mcproof.model.files import claim_input, read_json
from mcproof.model.paths import Missing, look_up, parse_path
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject, as_object, is_number
from mcproof.suite.matrix import TEST_MATRIX
from mcproof.suite.servers import SETTINGS, WAIVE
from mcproof.suite.steps import SERVER_KEYS, STUBS_KEYS, captured_by, step_of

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
                "path": Field(
                    Then(TEXT, lambda text, _: parse_path(text)),
                    "Where in each file the cases are, such as `groups[0].tests`.",
                ),
            },
        ),
        _rows_from,
    ),
)


class TestRecord(Record):
    """Reads as a list of Written: one for each case, or a single one for a test without `cases`."""

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, Map) or "cases" not in value:
            found = super().read(value, place, scope)
            return BAD if found is BAD else [Written(found, place)]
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
        return [Written(test, place) for test in tests]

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


def _rate(value: Json, place: Place) -> float:
    if not is_number(value) or not 0 < value <= 1:
        raise ValueError("expected a share above 0 and up to 1, such as 0.8")
    return float(value)


_RUNS = whole_number(1, 1000)
_TRIALS = Record(
    "`trials`",
    {
        "runs": Field(_RUNS, "The most times to run the test.", required=True),
        "pass_rate": Field(Then(Value(), _rate), "The share of the runs that must pass, from 0 to 1.", default="1"),
    },
)
_SKIP = Then(
    replace(FLAG_OR_TEXT, wanted="true, false or a reason"),
    lambda skip, _: "the suite says to skip it" if skip is True else skip or "",
)


def _xfail(reason: str, place: Place) -> str:
    if reason.lower() == "true":
        raise ValueError("give the reason that it fails, in place of `true`")
    return "" if reason.lower() == "false" else reason.strip()


COMMON_KEYS = {
    "name": Field(TEXT, "The test's name, which is unique in the suite.", required=True),
    "description": Field(TEXT, "A remark for readers."),
    **SERVER_KEYS,
    "tags": Field(as_tuple(ListOf(TEXT, or_one=True)), "Labels for --tag and --skip-tag."),
    "skip": Field(_SKIP, "Do not run the test: `true`, or the reason."),
    "xfail": Field(
        Then(replace(TEXT, wanted="a reason"), _xfail),
        "The reason that the test is expected to fail. An empty reason or `false` expects a pass.",
    ),
    "cases": Field(CASES, "Run the test for each row, with its keys as variables. Text is a glob of JSON files."),
    "matrix": Field(
        TEST_MATRIX, "Run only in these cells of the matrix. With `false`, run once on the server as written."
    ),
    "trials": Field(
        Either(Then(_RUNS, lambda runs, _: Trials(runs)), Then(_TRIALS, lambda found, _: Trials(**found))),
        "Run the test several times. A number alone demands that all runs pass.",
    ),
    **STUBS_KEYS,
}
#: For a test that talks to a server.
LIVE_KEYS = {
    **COMMON_KEYS,
    "fresh": Field(
        Either(FLAG, SETTINGS),
        "Give the test a process of its own. `env` and `headers` are merged, and the rest replaced.",
    ),
    "waive": WAIVE,
    "enforce": replace(WAIVE, help="Passive rules whose warnings fail the test too. A note does only for an exact id."),
}


class UnboundTest(NamedTuple):
    """A test as its section reads it. The loader adds its id, the suite's default server and its matrix cells."""

    test: Test
    #: The test's own `matrix` key.
    matrix: bool | JsonObject | None
    #: False if its step has no server, since its block needs none or reaches several by itself.
    connects: bool


def section(
    name: str, fields: Mapping[str, Field], needs: tuple[str, ...], unsupported: Mapping[str, str] | None = None
) -> Form:
    """A list of tests, each of which has exactly one of the keys in `needs`."""
    fields = {key: replace(field, required=True) if (key,) == needs else field for key, field in fields.items()}
    record = TestRecord(name, fields, one_of=needs if len(needs) > 1 else (), unsupported=unsupported)
    return section_of(record, lambda found, _: [found])


def section_of(record: TestRecord, expand: Callable[[dict[str, Any], Place], list[dict[str, Any]]]) -> Form:
    """A list of tests. `expand` turns the keys of each into those of one or more tests, and may raise ValueError."""

    def tests(cases: list[Written], place: Place) -> list[UnboundTest]:
        return [unbound_test(found, place) for case in cases for found in expand(case.found, place)]

    return ListOf(Then(record, tests))


def block_test(found: Mapping[str, Any], block: Block, *, connects: bool = True) -> dict[str, Any]:
    """The keys of a test that makes no call of its own, and only runs a block. See `UnboundTest.connects`."""
    kept = {key: value for key, value in found.items() if key in LIVE_KEYS or key in ("expect", "as")}
    return {**kept, "block": block, "connects": connects}


def unbound_test(found: Mapping[str, Any], place: Place) -> UnboundTest:
    """Build a test from its keys. One that is named like a field of Test needs no code here."""
    server, identity, connects = found.get("server", ""), found.get("as", ""), found.get("connects", True)
    if "steps" in found:
        first = found["steps"][0]
        server = server or first.server or (first.together[0].server if first.together else "")
        steps = _numbered(found["steps"], server, identity)
    elif "refuses" in found:
        steps = ()
    else:
        # The name and the stubs belong to the test, and not to its one step.
        steps = (step_of({**found, "name": "", "stubs": {}, "server": server if connects else ""}, place),)
    fresh = found.get("with", found.get("fresh", False))
    test = construct(
        Test,
        found,
        id="",
        place=place,
        server=server,
        steps=steps,
        cleanup=_numbered(found.get("cleanup", ()), server, identity),
        fresh=None if fresh is False else {} if fresh is True else fresh,
        refusal=found.get("refuses"),
    )
    return UnboundTest(test, found.get("matrix"), connects)


def _numbered(steps: Sequence[Step], server: str, identity: str, prefix: str = "") -> tuple[Step, ...]:
    """Copy steps, with their numbers in their names. Each inherits the server and identity unless it has its own."""
    copies = []
    for number, step in enumerate(steps, 1):
        name = f"step {prefix}{number}" + (f" ({step.name})" if step.name else "")
        copy = replace(step, name=name, server=step.server or server, identity=step.identity or identity)
        copy.together = _numbered(step.together, copy.server, copy.identity, f"{prefix}{number}.")
        copies.append(copy)
    return tuple(copies)
