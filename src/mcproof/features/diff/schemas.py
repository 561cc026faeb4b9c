"""How two schemas differ. A change is breaking when the validator confirms it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from mcproof.features.diff.changes import (
    BEHAVIOUR,
    INPUT_NARROWED,
    NEWLY_REQUIRED,
    OUTPUT_WIDENED,
    Change,
    compatible,
    reworded,
    rewritten,
    wording_changes,
)
from mcproof.features.diff.gaps import GapKind, Gaps, SchemaGap, at_random
from mcproof.features.fields import fields_of
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.results import Verdict
from mcproof.model.text import QUOTED, compact, series
from mcproof.model.values import Json, JsonObject, as_text, same
from mcproof.schema.nodes import Document, Node
from mcproof.schema.validate import UnusableSchema, Validator
from mcproof.schema.walk import KEYWORDS, resolve, subschemas

#: The reduction to variants ignores these keywords, or only approximates them.
_LOOSE = (
    *("not", "if", "then", "else", "contains", "minContains", "maxContains", "propertyNames", "patternProperties"),
    *("dependentRequired", "dependentSchemas", "dependencies", "unevaluatedItems", "unevaluatedProperties"),
)

_NOT_PROSE = KEYWORDS - {"title", "$comment"}


@dataclass
class _Side:
    schema: JsonObject

    @cached_property
    def root(self) -> Node:
        return Document(self.schema).root

    @cached_property
    def validator(self) -> Validator | None:
        try:
            return Validator(self.schema)
        except UnusableSchema:
            return None

    @cached_property
    def loose(self) -> set[tuple[str, str]]:
        """The keywords in which gaps cannot be found, with their values."""
        nodes = [node for _, node in subschemas(self.schema)]
        dangling = {
            ("$ref", node["$ref"])
            for node in nodes
            if isinstance(node.get("$ref"), str) and resolve(node["$ref"], self.schema) is None
        }
        return dangling | {(key, compact(node[key])) for node in nodes for key in _LOOSE if key in node}

    def accepts(self, value: Json) -> bool | None:
        return self.validator.is_valid(value) if self.validator else None


def compare_schemas(old: JsonObject, new: JsonObject, *, is_input: bool) -> list[Change]:
    if same(old, new):
        return []
    comparison = _Comparison(_Side(old), _Side(new), is_input)
    found = list(comparison.breaking())
    if not any(change.verdict is Verdict.FAIL for change in found):
        found += comparison.unexplained(already_suspect=bool(found))
    found += [*comparison.non_breaking(), *comparison.documentation_changes()]
    return found or [reworded(f"the {comparison.noun} schema is written another way")]


class _Comparison:
    """Compares two schemas.

    An input that allows less than before breaks callers, as does an output that allows more.
    """

    def __init__(self, old: _Side, new: _Side, is_input: bool) -> None:
        self._old, self._new, self._is_input = old, new, is_input
        self._sent, self._received = (old, new) if is_input else (new, old)
        self._check = INPUT_NARROWED if is_input else OUTPUT_WIDENED
        self.noun = "input" if is_input else "output"
        self._breaking = Gaps(a_is_old=is_input).between(self._sent.root, self._received.root)
        self._non_breaking = Gaps(a_is_old=not is_input).between(self._received.root, self._sent.root)

    def _place(self, path: JsonPath) -> str:
        if not path:
            return f"the {self.noun}"
        return f"{'argument' if self._is_input else 'output'} `{show_path(path)}`"

    def _text(self, gap: SchemaGap) -> str:
        is_sentence = gap.text.split()[0] in ("can", "is", "was", "must", "need", "now", "no")
        return f"{self._place(gap.path)}{' ' if is_sentence else ': '}{gap.text}"

    def breaking(self) -> Iterator[Change]:
        loose = self._old.loose | self._new.loose
        for gap in self._breaking:
            check = NEWLY_REQUIRED if gap.kind is GapKind.REQUIRED and self._is_input else self._check
            allowed = [value for value in gap.samples if self._sent.accepts(value)]
            refused = [value for value in allowed if self._received.accepts(value) is False]
            if refused:
                yield Change(check, Verdict.FAIL, self._text(gap), refused[:1])
            elif gap.kind is GapKind.UNNAMED and self._is_input:
                yield Change(check, Verdict.WARN, f"{self._text(gap)}, so a value for it may be ignored")
            elif gap.kind is GapKind.UNNAMED:
                yield compatible(self._text(gap))
            elif not allowed or self._received.validator is None:
                is_plain = gap.kind in (GapKind.REQUIRED, GapKind.SIZE_LIMIT) and not loose
                yield Change(check, Verdict.FAIL if is_plain else Verdict.WARN, self._text(gap))

    def non_breaking(self) -> Iterator[Change]:
        reported = {self._text(gap) for gap in self._breaking}
        required = {gap.path for gap in self._breaking if gap.kind is GapKind.REQUIRED}
        unnamed = {gap.path for gap in self._breaking if gap.kind is GapKind.UNNAMED}
        for gap in self._non_breaking:
            if self._text(gap) in reported or gap.path in (required if gap.kind is GapKind.UNNAMED else unnamed):
                continue
            allowed = [value for value in gap.samples if self._received.accepts(value)]
            if gap.kind is GapKind.UNNAMED and not self._is_input:
                yield Change(self._check, Verdict.WARN, f"{self._text(gap)}, which was optional")
            elif gap.kind is GapKind.UNNAMED or not allowed or not all(map(self._sent.accepts, allowed)):
                yield compatible(self._text(gap))

    def unexplained(self, *, already_suspect: bool) -> Iterator[Change]:
        """Try random values, to find a breaking change that no gap accounts for."""
        # A value made for the other side shows where the members of a `oneOf` have come to overlap.
        values = chain(at_random(self._sent.root, 200), at_random(self._received.root, 50))
        if validator := self._received.validator:
            with suppress(UnusableSchema):
                for value in values:
                    if self._sent.accepts(value) and (why := validator.violations(value, 1)):
                        what = "takes less" if self._is_input else "allows more"
                        text = f"{self._place(())} {what} than before: " + QUOTED.sub(r"\1", str(why[0]))
                        yield Change(self._check, Verdict.FAIL, text, [value])
                        return
        keywords = sorted({f"`{keyword}`" for keyword, _ in self._old.loose ^ self._new.loose})
        if keywords and not already_suspect:
            text = f"the {self.noun} changed in {series(keywords)}, and whether that breaks a caller was not decided"
            yield Change(self._check, Verdict.WARN, text)

    def documentation_changes(self) -> Iterator[Change]:
        before, after = fields_of(self._old.schema), fields_of(self._new.schema)
        for path, old in before.items():
            if (new := after.get(path)) is None:
                continue
            if old.description != new.description:
                yield rewritten(f"the description of {self._place(path)}", old.description, new.description)
            if self._is_input and not new.required and not same(old.defaults, new.defaults):
                was, now = (compact(field.defaults[0]) if field.defaults else "not stated" for field in (old, new))
                text = f"{self._place(path)}: its default was {was}, and is {now}"
                yield (Change(BEHAVIOUR, Verdict.WARN, text) if old.defaults and new.defaults else reworded(text))
        # A model also reads titles, comments and keywords that no dialect defines.
        old_nodes = dict(subschemas(self._old.schema))
        for path, node in subschemas(self._new.schema):
            if path in old_nodes:
                texts = [*node.items(), *old_nodes[path].items()]
                keys = sorted({key for key, text in texts if " " in as_text(text)} - _NOT_PROSE)
                where = f"`{show_path(path)}` of " if path else ""
                yield from wording_changes(old_nodes[path], node, f"{where}the {self.noun} schema: its", *keys)
