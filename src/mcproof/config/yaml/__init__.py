"""Reads YAML 1.2 as JSON values that remember where they were written."""

from mcproof.config.yaml.quick import read_quickly
from mcproof.config.yaml.values import List, Map, plain_scalar
from mcproof.model.source import Place, Problem, Source
from mcproof.model.values import Json

__all__ = ["List", "Map", "plain_scalar", "read_yaml"]


def read_yaml(source: Source, problems: list[Problem]) -> tuple[Json, Place]:
    """The document and its place. Raises BadFiles for what stops the reading, and appends the rest."""
    if (found := read_quickly(source)) is not None:
        return found
    from mcproof.config.yaml.full import read_fully

    return read_fully(source, problems)
