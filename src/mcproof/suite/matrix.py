"""The suite's `matrix`, its cells, and the copies of each test that run in them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from mcproof.config.forms import Either, Field, ListOf, MapOf, Record, Then, Written
from mcproof.config.scalars import FLAG, LATE_TEXT, TEXT, Choice, Value
from mcproof.config.variables import Scope
from mcproof.config.yaml import Map
from mcproof.engine.plan import NO_CELL, Cell, ServerPlan, Suite, Surface, Test, merged_settings
from mcproof.model.protocol import REVISIONS
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean
from mcproof.model.values import JsonObject
from mcproof.suite.assertions import IGNORE, TARGET
from mcproof.suite.servers import SETTINGS, Declared

#: The keys of `matrix`, each with what one of its members is called.
_DIMENSIONS = {"versions": "version", "transports": "transport", "revisions": "revision", "surfaces": "surface"}
_MOST_CELLS = 200


class _SurfaceRecord(Record):
    def scope_for(self, key: str, value: Map, scope: Scope) -> Scope:
        return scope.expecting(("action", "domain", "verb", "args")) if key in ("tool", "args") else scope


def _surface(found: JsonObject, place: Place) -> JsonObject:
    from mcproof.engine.calls import PARTS, references

    naming = references([found["tool"], found.get("args")])
    if naming.isdisjoint(PARTS):
        raise ValueError("`tool` or `args` must say which action is meant, with ${action}, or ${domain} and ${verb}")
    if references(found["tool"]) - set(PARTS):
        raise ValueError("a surface's `tool` can use only ${action}, ${domain} and ${verb}")
    return found


_LIST = Record(
    "a surface's `list`",
    {
        "tool": Field(LATE_TEXT, "The tool that lists the actions."),
        "args": Field(Value(dict), "The tool's arguments."),
        "resource": Field(LATE_TEXT, "The resource that lists the actions."),
        "target": Field(TARGET, "Where the list is. Each item is a name, or an object with `name`.", required=True),
    },
    one_of=("tool", "resource"),
)
_SURFACE = _SurfaceRecord(
    "a surface",
    {
        "tool": Field(
            LATE_TEXT,
            "The tool to call, from ${action} (tasks.add), or ${domain} (tasks) and ${verb} (add).",
            required=True,
        ),
        "args": Field(Value(dict), "The surface's own arguments. The action's go beside them, or where ${args} is."),
        "list": Field(_LIST, "How to list the actions, where the tools' names and enums do not tell."),
        "other_tools": Field(ListOf(TEXT, or_one=True), "Globs for tools that look like actions and are none."),
        "with": Field(SETTINGS, "The settings that make the server offer this surface."),
    },
)
_SAME_RESULT = Field(
    Either(
        Then(FLAG, lambda flag, _: () if flag else None),
        Then(Record("`same_result`", {"ignore": IGNORE}), lambda found, _: tuple(found.get("ignore", ()))),
    ),
    "Each test must get the same replies in every cell, apart from times, UUIDs and refusals' words.",
)


def _has_a_dimension(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written.keys() & _DIMENSIONS:
        yield None, "a matrix needs `transports`, `revisions`, `surfaces` or `versions`"
    yield from ((key, f"`{key}` is empty, so no test would run") for key in _DIMENSIONS if written.get(key) in ({}, []))


_MATRIX = Record(
    "`matrix`",
    {
        "server": Field(
            Declared("server"), "The server to vary. Tests of the others run once.", default="the suite's only server"
        ),
        "versions": Field(MapOf(SETTINGS), "Builds of the server, by name, each as changes to its settings."),
        "transports": Field(MapOf(SETTINGS), "Ways to reach the server, by name, each as changes to its settings."),
        "revisions": Field(ListOf(Choice(*REVISIONS), or_one=True), "The revisions to speak."),
        "surfaces": Field(MapOf(Then(_SURFACE, _surface)), "Ways that an `action` becomes a call, by name."),
        "same_result": _SAME_RESULT,
    },
    rule=_has_a_dimension,
)
MATRIX = Then(_MATRIX, Written)
TEST_MATRIX = Either(
    FLAG,
    Record(
        "a test's `matrix`",
        {
            **{
                key: Field(ListOf(TEXT, or_one=True, may_be_empty=False), "Run only in the cells with these names.")
                for key in _DIMENSIONS
            },
            "same_result": _SAME_RESULT,
        },
    ),
)


def cells_of(matrix: Written, suite: Suite, scope: Scope) -> list[Cell]:
    found = matrix.found
    name = found.get("server") or (next(iter(suite.servers)) if len(suite.servers) == 1 else None)
    if name is None:
        scope.complain(matrix.place, "the matrix needs `server`, to say which one it varies")
        return []
    keys = [key for key in _DIMENSIONS if key in found]
    choices = list(product(*(dict.fromkeys(found[key]) for key in keys)))
    if len(choices) > _MOST_CELLS:
        scope.complain(matrix.place, f"the matrix has {len(choices)} cells, and the limit is {_MOST_CELLS}")
        return []
    return [_cell(suite.servers[name], found, dict(zip(keys, choice, strict=True))) for choice in choices]


def _cell(base: ServerPlan, matrix: dict[str, Any], chosen: dict[str, str]) -> Cell:
    settings, surface = base.settings, None
    for key, name in chosen.items():
        changes: JsonObject = {"protocol": name} if key == "revisions" else matrix[key][name]
        if key == "surfaces":
            listing = (changes["list"], changes["list"]["target"]) if "list" in changes else None
            surface = Surface(
                name, changes["tool"], changes.get("args"), listing, tuple(changes.get("other_tools", ()))
            )
            changes = changes.get("with", {})
        # Each dimension may add arguments, but those of one program mean nothing to another.
        args = [*(() if "command" in changes else settings.get("args", ())), *changes.get("args", ())]
        settings = merged_settings(settings, changes, {"args": args})
    names = {_DIMENSIONS[key]: name for key, name in chosen.items()}
    known = {**NO_CELL, **names, "name": re.sub(r"[^\w.-]", "_", "-".join(names.values()))}
    return Cell(names=names, server=replace(base, settings=settings, variables={"cell": known}), surface=surface)


def spread(tests: list[tuple[Test, Any]], matrix: Written | None, cells: list[Cell], scope: Scope) -> list[Test]:
    """Copy each test, given with its own `matrix` key, into each of its cells. The tests of one cell stay together."""
    varied = cells[0].server.name if cells else None
    alone, inside = [], []
    for test, own in tests:
        if own is not False and test.server == varied:
            inside.append((test, own if isinstance(own, dict) else {}))
            _check_names(test, inside[-1][1], cells, scope)
            continue
        alone.append(test)
        if own not in (None, False) and (cells or matrix is None):
            scope.complain(test.place, "this test has `matrix`, but the suite has none for its server")
    suite_paths = matrix.found.get("same_result") if matrix else None
    return alone + [
        replace(test, cell=cell, same_but_for=_same_but_for(suite_paths, own))
        for cell in cells
        for test, own in inside
        if all(cell.names.get(_DIMENSIONS[key]) in own[key] for key in own.keys() & _DIMENSIONS)
    ]


def _same_but_for(suite_paths: Any, own: JsonObject) -> Any:
    test_paths = own.get("same_result", suite_paths)
    return test_paths if test_paths is None or test_paths is suite_paths else (*(suite_paths or ()), *test_paths)


def _check_names(test: Test, own: JsonObject, cells: list[Cell], scope: Scope) -> None:
    for key in own.keys() & _DIMENSIONS:
        names = {cell.names.get(_DIMENSIONS[key], "") for cell in cells}
        for name in (name for name in own[key] if name not in names):
            scope.complain(test.place, f"the matrix has no {_DIMENSIONS[key]} `{name}`.{did_you_mean(name, names)}")
