"""Where an assertion looks: a plain path, or a JSONPath query if it starts with `$`."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, TypeAlias

from mcproof.model.lookup import Missing, look_up, parsed
from mcproof.model.paths import EVERY, Path, Step, parse_path, rewrite
from mcproof.model.sizes import MAX_DEPTH_IN_TEXT, MAX_STORED_DEPTH
from mcproof.model.values import Json

#: What there is to look at, by name. Each is worked out only if it is asked for, and may raise Missing.
Facts: TypeAlias = Mapping[str, Callable[[], Json]]

_TEXTS: tuple[Path, ...] = (("result", "content", EVERY, "text"), ("result", "contents", EVERY, "text"))
_IN_A_REPLY = {"text": _TEXTS, "json": (*_TEXTS, ("result", "structuredContent"))}


class Target:
    """Raises ValueError for text that is neither kind of path."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._query: Any = _compile_query(text) if text.startswith("$") else None
        self.path: Path = () if self._query else _header_in_lower_case(parse_path(text))
        #: The plain steps that it starts with, which must lead somewhere.
        self._start = _start_of(self._query) if self._query else self.path
        self.root = str(self._start[0]) if self._start else "$"
        #: It gives a list of whatever matches, which may be nothing.
        self.is_plural = not self._query.singular_query() if self._query else EVERY in self.path

    def find(self, facts: Facts, *, in_each: bool = False) -> Json:
        """With `in_each`, every item under a `*` must have the rest of the path. Raises Missing."""
        if self.root not in facts:
            known = _everything(facts)
        else:
            known = _everything(facts) if self._query else {}
            known[self.root] = facts[self.root]()
        if self._query is not None:
            # A query finds nothing under a misspelt name, and that would let a negative assertion pass.
            start = look_up(known, self._start)
            if not self.is_plural:
                return start
            return self._query.find(_opened(known, self._start)).values()
        root = known.get(self.root)
        # The protocol gives it a default, and many servers leave it out.
        if self.path == ("result", "isError") and isinstance(root, dict):
            return root.get("isError", False)
        return look_up(known, self.path, in_each=in_each)


target_of = lru_cache(maxsize=4096)(Target)


def paths_in_reply(paths: Iterable[Path]) -> list[Path]:
    """Where `text` and `json` lie in a reply. Structured content repeats the JSON, so it goes along."""
    return [(*root, *path[1:]) for path in paths for root in _IN_A_REPLY.get(str(path[0]), [path[:1]])]


def _everything(facts: Facts) -> dict[str, Json]:
    found = {}
    for name, fact in facts.items():
        try:
            found[name] = fact()
        except Missing:
            continue
    return found


def _start_of(query: Any) -> Path:
    from jsonpath_rfc9535.segments import JSONPathChildSegment
    from jsonpath_rfc9535.selectors import IndexSelector, NameSelector

    steps: list[Step] = []
    for segment in query.segments:
        selector, *others = segment.selectors
        if others or not isinstance(segment, JSONPathChildSegment):
            break
        if not isinstance(selector, NameSelector | IndexSelector):
            break
        steps.append(selector.name if isinstance(selector, NameSelector) else selector.index)
    return tuple(steps)


def _opened(value: Json, path: Path) -> Json:
    """A copy in which the JSON text along the path is parsed, so that a query can go on into it."""
    value = parsed(value) if isinstance(value, str) else value
    return rewrite(value, path[:1], lambda inner: _opened(inner, path[1:])) if path else value


def _header_in_lower_case(path: Path) -> Path:
    if path[0] in ("http", "stubs") and len(path) > 2 and path[-2] == "headers" and isinstance(path[-1], str):
        return (*path[:-1], path[-1].lower())
    return path


@cache
def _queries() -> Any:
    from jsonpath_rfc9535 import JSONPathEnvironment

    environment = JSONPathEnvironment()
    # `..` must reach the bottom of whatever was read.
    environment.max_recursion_depth = MAX_STORED_DEPTH + MAX_DEPTH_IN_TEXT
    return environment


def _compile_query(text: str) -> Any:
    import jsonpath_rfc9535

    try:
        return _queries().compile(text)
    except jsonpath_rfc9535.JSONPathError as error:
        raise ValueError(f"`{text}` is not valid JSONPath: {error}") from None
