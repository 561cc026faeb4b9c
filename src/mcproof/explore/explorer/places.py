"""Lists the places in a call's arguments: its parameters, given or not, and what is inside them."""

from collections.abc import Iterator
from typing import NamedTuple

from mcproof.explore.explorer.operations import Operation
from mcproof.heuristics.refusals import paragraph_about
from mcproof.model.iterators import interleaved
from mcproof.model.paths import JsonPath
from mcproof.model.values import ABSENT, Json, is_number, type_name
from mcproof.schema.nodes import Node, Variant

DEEPEST = 5


class ArgumentPlace(NamedTuple):
    """A parameter, or a member or an item of one."""

    path: JsonPath
    name: str
    node: Node
    variant: Variant
    #: ABSENT for an optional one that was not given.
    value: Json
    is_required: bool

    @property
    def is_a_scalar(self) -> bool:
        """Whether it was given a value, and that is no object or list."""
        return self.value is not ABSENT and not isinstance(self.value, dict | list)


def named_leaves(value: Json, name: str = "") -> Iterator[tuple[str, Json]]:
    """Yield each scalar with the name of the nearest member that holds it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from named_leaves(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from named_leaves(inner, name)
    else:
        yield name, value


def places_in(
    value: Json, node: Node, path: JsonPath = (), name: str = "", required: bool = True
) -> Iterator[ArgumentPlace]:
    """Yield the parameters, given or not, and then what is inside them."""
    forms = [
        form for form in node.variants if form.type == type_name(value) or (form.type == "number" and is_number(value))
    ]
    if isinstance(value, dict):
        forms.sort(key=lambda form: len(set(form.required) - value.keys()) + len(value.keys() - form.properties.keys()))
    if (variant := next(iter(forms or node.variants), None)) is None or len(path) > DEEPEST:
        return
    if path:
        yield ArgumentPlace(path, name, node, variant, value, required)
    if isinstance(value, dict):
        nodes = variant.properties | {key: variant.property(key) for key in value if key not in variant.properties}
        inner = [
            places_in(value.get(k, ABSENT), each, (*path, k), k, k in variant.required) for k, each in nodes.items()
        ]
        yield from interleaved(inner)
    elif isinstance(value, list) and value:
        yield from places_in(value[0], variant.item(0), (*path, 0), name)


def description_of(place: ArgumentPlace, operation: Operation) -> str:
    return f"{place.variant.description} {paragraph_about(place.name, operation.description)}".strip()
