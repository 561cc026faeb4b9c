"""A small language for the shapes of messages, in which each part says which rule it belongs to.

Validating against JSON Schema would not say which rule broke, nor which rules a message tested.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeAlias

from mcproof.model.paths import JsonPath
from mcproof.model.rule import Rule
from mcproof.model.text import quote, series
from mcproof.model.values import Json


class Misfit(NamedTuple):
    """A part of a message that does not fit its shape."""

    rule: Rule
    path: JsonPath
    problem: str
    #: Clients accept it, so it is only a warning.
    tolerated: bool = False
    #: It may be correct, so it is only a note.
    harmless: bool = False


@dataclass(slots=True)
class ShapeReport:
    """The result of checking one message: its faults, and the rules that applied to it."""

    misfits: list[Misfit] = field(default_factory=list)
    tested: set[Rule] = field(default_factory=set)


#: Checks the value at a path, and adds any faults to the report under the given rule.
Shape: TypeAlias = Callable[[Json, JsonPath, Rule, ShapeReport], None]


def is_time(text: Json) -> bool:
    try:
        return bool(datetime.fromisoformat(text))
    except (TypeError, ValueError):
        return False


def value(wanted: str, test: Callable[[Json], object], *, tolerated: bool = False, harmless: bool = False) -> Shape:
    """A value that passes the test. `wanted` describes it in messages."""

    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        if not test(found):
            report.misfits.append(
                Misfit(rule, path, f"{quote(found)} is not {wanted}", tolerated or harmless, harmless)
            )

    return check


def one_of(*choices: str) -> Shape:
    return value(series([f'"{choice}"' for choice in choices], 10, "or"), lambda found: found in choices)


def anything(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
    return


OBJECT = value("an object", lambda found: type(found) is dict)


def under(own_rule: Rule, shape: Shape) -> Shape:
    """The same shape, with its faults reported under `own_rule`."""

    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        report.tested.add(own_rule)
        shape(found, path, own_rule, report)

    return check


def each(*shapes: Shape) -> Shape:
    """All of the shapes, stopping at the first that finds fault."""

    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        before = len(report.misfits)
        for shape in shapes:
            shape(found, path, rule, report)
            if len(report.misfits) > before:
                return

    return check


def record(fields: Mapping[str, Shape | None], *, tolerated: bool = False) -> Shape:
    """An object, which may have other members too. A name that ends in `?` is optional.

    A field whose shape is None is one that the revision does not have. `tolerated` covers missing fields.
    """
    shapes = {name.removesuffix("?"): shape for name, shape in fields.items() if shape}
    required = [name for name, shape in fields.items() if shape and not name.endswith("?")]

    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        if type(found) is not dict:
            OBJECT(found, path, rule, report)
            return
        for name in required:
            if name not in found:
                report.misfits.append(Misfit(rule, (*path, name), "missing", tolerated))
        for name, member in found.items():
            if name in shapes:
                shapes[name](member, (*path, name), rule, report)

    return check


def both(*shapes: Shape) -> Shape:
    """All of the shapes, each for its own part of one object."""

    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        for shape in shapes if type(found) is dict else shapes[:1]:
            shape(found, path, rule, report)

    return check


def list_of(shape: Shape) -> Shape:
    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        if type(found) is not list:
            report.misfits.append(Misfit(rule, path, f"{quote(found)} is not an array"))
            return
        for index, item in enumerate(found):
            shape(item, (*path, index), rule, report)

    return check


def map_of(shape: Shape) -> Shape:
    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        for name, member in found.items():
            shape(member, (*path, name), rule, report)

    return each(OBJECT, check)


def by_tag(tag: str, shapes: Mapping[str, Shape | None]) -> Shape:
    """An object whose shape depends on one of its members."""
    known = {name: shape for name, shape in shapes.items() if shape}
    unknown = record({tag: one_of(*known)})

    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        name = found.get(tag) if type(found) is dict else None
        (known.get(name, unknown) if type(name) is str else unknown)(found, path, rule, report)

    return check


def when(test: Callable[[Json], object], shape: Shape, otherwise: Shape = anything) -> Shape:
    def check(found: Json, path: JsonPath, rule: Rule, report: ShapeReport) -> None:
        (shape if test(found) else otherwise)(found, path, rule, report)

    return check
