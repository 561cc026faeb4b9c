"""Makes arguments for a tool that are harmless as well as valid.

Hosts are under `.invalid`. Paths are inside the scratch folder, or else relative and unused. A tool that
may write gets only fresh names and ids: never a default, an example, or a gap that a default would fill.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random

from mcproof.client.policy import has_a_destructive_name
from mcproof.model.catalog import Tool
from mcproof.model.values import Json, JsonObject, type_name
from mcproof.schema.build import TOKEN, Builder, Unbuildable, numbers_near
from mcproof.schema.formats import plain_value
from mcproof.schema.nodes import Document, Node, Variant
from mcproof.schema.patterns import sample
from mcproof.schema.roles import Role, role_of, words_of
from mcproof.schema.validate import UnusableSchema, Validator, validator_of

_ATTEMPTS = 40
_OUTSIDE = (Role.PATH, Role.URL, Role.HOST, Role.EMAIL)
WAITS = (Role.SECONDS, Role.MILLISECONDS)
_FOLDER_WORDS = frozenset({"dir", "directory", "folder", "tree", "list", "search", "repo", "root"})
_EXAMPLE = re.compile(r"""(?:e\.g\.|such as|for example|example|like)[:,]? *\(?["'`]([^"'`]{1,60})["'`]""", re.I)
_REACHES_OUT = re.compile(
    r"://|^[~/\\]|^[A-Za-z]:[\\/]|\.\.|[\w-]\.[a-z]{2,}(?:$|[/:])"
    r"|localhost|\d(?:\.\d{1,3}){3}|^\[?[\da-f:]*::[\da-f:]*(?:\]|$)|^[a-z][\w-]*:\d{2,5}$",
    re.I,
)
_LAYOUTS = {"ISO 8601": "2024-01-15T12:30:00Z", "YYYY-MM-DD": "2024-01-15", "HH:MM:SS": "12:30:00", "HH:MM": "12:30"}
_LEAST_FRESH_ID = 1_000_000
_WRONG_TYPES: tuple[Json, ...] = ({"mcproof": True}, ["mcproof"], "mcproof")


class SafeBuilder(Builder):
    def __init__(self, owner: str, rng: Random, *, writes: bool, scratch: Path | None) -> None:
        super().__init__(rng)
        self._owner = owner
        self.writes = writes
        self._destroys = writes and has_a_destructive_name(owner)
        self._picks_out: dict[tuple[str, Node], bool] = {}
        self._roles: dict[tuple[Variant, str], Role] = {}
        self._waits: dict[tuple[str, Node], bool] = {}
        # The server may run in another folder than we do.
        self.scratch = scratch and scratch.absolute()
        #: Whether to use the values that the schema suggests, which are likelier to reach real logic.
        self.hinted = not writes

    def role(self, variant: Variant, name: str) -> Role:
        role = self._roles.get((variant, name))
        if role is None:
            role = self._roles[variant, name] = self._guess_role(variant, name)
        return role

    def _guess_role(self, variant: Variant, name: str) -> Role:
        role = role_of(name, variant.type, variant.format, variant.description, self._owner)
        # In `delete_matching(pattern)`, any text picks something out.
        return (
            Role.ID
            if self._destroys and role is Role.PLAIN and variant.type == "string" and not variant.choices
            else role
        )

    def picks_something_out(self, name: str, node: Node, depth: int = 0) -> bool:
        """Whether the property is, or holds, an id, a path or an address."""
        for variant in node.variants if depth < 3 else ():
            if self.role(variant, name) in (*_OUTSIDE, Role.ID):
                return True
            inner = [(name, variant.item(0))] if variant.type == "array" else variant.properties.items()
            if any(self.picks_something_out(key, child, depth + 1) for key, child in inner):
                return True
        return False

    def is_guarded(self, variant: Variant, name: str) -> bool:
        """Whether only a value of our own making may go here."""
        role = self.role(variant, name)
        return role in (*_OUTSIDE, *WAITS) or (self.writes and role is Role.ID)

    def guards_something(self, name: str, node: Node) -> bool:
        forms = [form for v in node.variants for form in (v.item(0).variants if v.type == "array" else [v])]
        return self.needs(name, node) or any(self.is_guarded(form, name) for form in forms)

    def unused_path(self) -> str:
        return str(self.scratch / self.token()) if self.scratch else self.token()

    def hints(self, variant: Variant) -> Iterator[Json]:
        """What the schema and its description suggest, less whatever might name something outside."""
        hints = [*variant.hints, *(_described(variant.description) if variant.type == "string" else ())]
        return (hint for hint in hints if not (isinstance(hint, str) and _REACHES_OUT.search(hint)))

    def needs(self, name: str, node: Node) -> bool:
        if self.writes and (name, node) not in self._picks_out:
            self._picks_out[name, node] = self.picks_something_out(name, node)
        return self.writes and self._picks_out[name, node]

    def includes(self, name: str, node: Node) -> bool:
        # Left to its default, a wait may outlast the timeout and pass for a hang.
        return self.is_a_wait(name, node) or super().includes(name, node)

    def is_a_wait(self, name: str, node: Node) -> bool:
        if (name, node) not in self._waits:
            self._waits[name, node] = any(self.role(variant, name) in WAITS for variant in node.variants)
        return self._waits[name, node]

    def order(self, variants: list[Variant], depth: int) -> list[Variant]:
        ordered = super().order(variants, depth)
        # To a tool that writes, null or an empty list may mean "the default" or "all of them".
        return [variant for variant in ordered if variant.type != "null"] or ordered if self.writes else ordered

    def may_be_empty(self, variant: Variant) -> bool:
        return not self.writes

    def size(self, variant: Variant, depth: int) -> int:
        return max(super().size(variant, depth), self.writes and depth < 6)

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        role = self.role(variant, name)
        if variant.choices is not None:
            if (self.writes and role in (*_OUTSIDE, Role.ID)) or role in (Role.URL, Role.HOST):
                raise Unbuildable(f"every value allowed for `{name}` names something real")
            yield from super().candidates(variant, name)
        elif role in _OUTSIDE:
            yield from self._addresses(variant, role, name)
            raise Unbuildable(f"no harmless value fits `{name}`")
        elif role is Role.ID and self.writes:
            yield from self._fresh_ids(variant)
            raise Unbuildable(f"no value for `{name}` is sure to be unused")
        elif role in WAITS:
            # Long enough to be cancelled in flight, and no longer.
            yield from numbers_near(200 if role is Role.MILLISECONDS else 0.2, variant)
        else:
            yield from self.plain(variant, name)

    def plain(self, variant: Variant, name: str) -> Iterator[Json]:
        """Scalars for a parameter that names nothing in particular."""
        if self.hinted and not self.varied:
            yield from self.hints(variant)
        if formatted := plain_value(variant.format, self.rng):
            yield formatted
        for value in super().candidates(variant, name):
            if not (isinstance(value, str) and variant.patterns and re.search(r"://|^[~/]|\.\./", value)):
                yield value

    def _addresses(self, variant: Variant, role: Role, name: str) -> Iterator[str]:
        token = self.token()
        if role is Role.URL:
            yield from (f"{scheme}://{token}.invalid/" for scheme in ("https", "http"))
        elif role is Role.HOST:
            yield plain_value(variant.format, self.rng) or f"{token}.invalid"
        elif role is Role.EMAIL:
            yield f"{token}@mcproof.invalid"
        else:
            wants_folder = not _FOLDER_WORDS.isdisjoint((*words_of(name), *words_of(self._owner)))
            if self.scratch and wants_folder and self.hinted and not self.varied:
                yield str(self.scratch)
            suffixes = ["", *(f".{s}" for p in variant.patterns for s in re.findall(r"[a-z0-9]{2,5}", p))]
            for file in (token + suffix for suffix in suffixes):
                if self.scratch:
                    yield str(self.scratch / file)
                yield file

    def _fresh_ids(self, variant: Variant) -> Iterator[Json]:
        if variant.type != "string":
            wish = self.rng.randint(1_900_000_000, 2_100_000_000)
            yield from (number for number in numbers_near(wish, variant) if number >= _LEAST_FRESH_ID)
        elif formatted := plain_value(variant.format, self.rng):
            # The other formats have one fixed value, such as a date, which may well be in use.
            if variant.format == "uuid":
                yield formatted
        else:
            roomy = all(map(_is_roomy, variant.patterns))
            for text in self.strings(variant):
                if TOKEN.match(text) or (roomy and len(text) >= 8 and "/" not in text):
                    yield text


@lru_cache(maxsize=1024)
def _described(description: str) -> list[str]:
    """Values that a description gives as examples, or spells out the layout of."""
    laid_out = [value for layout, value in _LAYOUTS.items() if layout in description.upper()]
    return [*_EXAMPLE.findall(description), *laid_out]


@lru_cache(maxsize=256)
def _is_roomy(pattern: str) -> bool:
    """Whether so many strings fit that one drawn at random is unused. `^(staging|production)$` has two."""
    rng = Random(0)
    drawn = [text for _ in range(200) if (text := sample(pattern, rng, 12)) is not None and len(text) >= 8]
    return len(set(drawn)) == len(drawn)


class Arguments:
    """The arguments for one tool. The same seed gives the same ones."""

    def __init__(
        self, tool: Tool, seed: object, *, writes: bool, scratch: Path | None, builder: type[SafeBuilder] = SafeBuilder
    ) -> None:
        self.root = Document({**tool.input_schema, "type": "object"}).root
        rng = Random(f"{seed}/{tool.name}".encode(errors="backslashreplace"))
        self.builder = builder(tool.name, rng, writes=writes, scratch=scratch)
        try:
            self.validator: Validator | None = validator_of(tool.input_schema)
        except UnusableSchema:
            self.validator = None

    def valid(self, *, hinted: bool = True) -> JsonObject:
        """The plainest valid arguments. Raises Unbuildable."""
        builder = self.builder
        builder.hinted = hinted and not builder.writes
        failure = Unbuildable("no arguments were found that fit its schema")
        for attempt in range(_ATTEMPTS):
            builder.varied = attempt > 0
            try:
                arguments: JsonObject = builder.build(self.root)
            except Unbuildable as error:
                failure = error
                continue
            if self.validator is None or self.validator.is_valid(arguments):
                return arguments
        raise failure

    def leaves_a_gap(self, arguments: JsonObject, like: JsonObject) -> bool:
        """Whether the tool might fall back on a default that we must not let it use, where for `like` it would not.

        That is an id or a path of a tool that writes, or any tool's time to wait.
        """
        if any(name in like and arguments.get(name) is None for name in self.waits):
            return True
        return (
            self.builder.writes and self._has_gap(arguments, self.root, "") and not self._has_gap(like, self.root, "")
        )

    @cached_property
    def waits(self) -> list[str]:
        """The optional parameters that are a time to wait."""
        return [
            name
            for variant in self.root.variants
            for name, node in variant.properties.items()
            if name not in variant.required and self.builder.is_a_wait(name, node)
        ]

    def _has_gap(self, value: Json, node: Node, name: str) -> bool:
        if name and not self.builder.needs(name, node):
            return False
        forms = [variant for variant in node.variants if variant.type == type_name(value)]
        if isinstance(value, dict) and forms:
            return all(
                any(
                    self._has_gap(value[key], inner, key) if key in value else self.builder.needs(key, inner)
                    for key, inner in variant.properties.items()
                )
                for variant in forms
            )
        if isinstance(value, list) and value and forms:
            return any(self._has_gap(item, forms[0].item(index), name) for index, item in enumerate(value))
        return value is None or value in ("", [], {})

    def is_as_harmless(self, candidate: JsonObject, original: JsonObject) -> bool:
        """Whether arguments made by cutting others down still have only guarded values that those had."""
        allowed = list(self._guarded(original, [self.root], ""))
        kept = all(value in allowed for value in self._guarded(candidate, [self.root], ""))
        return kept and not self.leaves_a_gap(candidate, original)

    def _guarded(self, value: Json, nodes: list[Node], name: str) -> Iterator[Json]:
        forms = [variant for node in nodes for variant in node.variants]
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._guarded(item, [v.property(key) for v in forms if v.type == "object"] or nodes, key)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._guarded(item, [v.item(index) for v in forms if v.type == "array"] or nodes, name)
        elif any(self.builder.is_guarded(variant, name) for variant in forms):
            yield value

    def invalid(self, valid: JsonObject) -> tuple[str, JsonObject] | None:
        """The arguments with one plain mistake, and what it is. None if the schema forbids nothing.

        A wrong type is one that no SDK coerces, so accepting it means that nothing was checked.
        """
        if self.validator is None:
            return None
        mistakes: list[tuple[str, JsonObject]] = []
        properties = {key: node for variant in self.root.variants for key, node in variant.properties.items()}
        for name in valid:
            if not (name in properties and self.builder.needs(name, properties[name])):
                mistakes.append((f"`{name}` left out", {k: v for k, v in valid.items() if k != name}))
        for name in (*valid, *properties):
            mistakes += [(f"`{name}` of the wrong type", {**valid, name: wrong}) for wrong in _WRONG_TYPES]
        return next((mistake for mistake in mistakes if not self.validator.is_valid(mistake[1])), None)
