"""What a tool's input schema says of its arguments as a whole."""

from mcproof.model.values import Json, JsonObject, as_object
from mcproof.schema.nodes import Document


def as_arguments(schema: Json) -> JsonObject:
    """Arguments are an object, whether or not their schema says so."""
    return {**as_object(schema), "type": "object"}


def choices_of(schema: Json, argument: str) -> list[str]:
    """The words of one argument's enum, such as that with which a tool offers several actions."""
    root = Document(as_arguments(schema)).root
    nodes = [variant.properties[argument] for variant in root.variants if argument in variant.properties]
    values = (value for node in nodes for variant in node.variants for value in variant.choices or ())
    return list(dict.fromkeys(value for value in values if isinstance(value, str)))
