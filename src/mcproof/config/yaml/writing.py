"""Writes values as YAML that reads back the same."""

import json
import re

from mcproof.config.yaml.values import plain_scalar
from mcproof.model.values import Json

_PLAIN = re.compile(r"(?:[A-Za-z_/]|--?[A-Za-z])[\w./-]*(?: [\w./-]+)*", re.ASCII)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def flow(value: Json) -> str:
    """JSON as one line of YAML, with no more quotes than it needs."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and plain_scalar(value) == value:
        return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _key(key: str) -> str:
    """YAML looks no further than 1,024 characters for the colon of a key that is not announced."""
    written = flow(key)
    return written if len(written) < 250 else f"? {written} "
