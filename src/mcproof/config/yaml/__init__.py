"""Reads YAML 1.2 as JSON values that remember where they were written."""

from mcproof.config.yaml.reading import read_yaml
from mcproof.config.yaml.values import List, Map, plain_scalar

__all__ = ["List", "Map", "plain_scalar", "read_yaml"]
