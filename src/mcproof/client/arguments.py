"""Makes arguments for a tool that are harmless as well as valid.

Hosts are under `.invalid`. Paths are inside the scratch folder, or else relative and unused. A tool that
may write gets only fresh names and ids: never a default, an example, or a gap that a default would fill.
One that may change or remove things is held to its `Restrictions` as well.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random

from mcproof.client.restrictions import Allowed, Values, restrictions_of
from mcproof.heuristics.languages import is_sql_that_writes
from mcproof.heuristics.parameters import Role, role_of, wants_a_folder
from mcproof.heuristics.selectors import SelectorUse, use_of
from mcproof.heuristics.tools import Verb, verb_of
from mcproof.model.catalog import Tool
from mcproof.model.paths import JsonPath as Place
from mcproof.model.values import Json, JsonObject, same, strings_in, type_name
from mcproof.schema.build import TOKEN, Builder, Unbuildable, numbers_near, plain_value
from mcproof.schema.nodes import Node, Variant, arguments_of, wrapper_of
from mcproof.schema.patterns import sample
from mcproof.schema.validate import UnusableSchema, Validator, validator_of

_ATTEMPTS = 40
ADDRESS_ROLES = (Role.PATH, Role.URL, Role.HOST, Role.EMAIL)
WAITS = (Role.SECONDS, Role.MILLISECONDS)
_EXAMPLE = re.compile(r"""(?:e\.g\.|such as|for example|example|like)[:,]? *\(?["'`]([^"'`]{1,60})["'`]""", re.I)
_LOOKS_LIKE_AN_ADDRESS = re.compile(
    r"://|^[~/\\]|^[A-Za-z]:[\\/]|\.\.|[\w-]\.[a-z]{2,}(?:$|[/:])"
    r"|localhost|\d(?:\.\d{1,3}){3}|^\[?[\da-f:]{0,40}::[\da-f:]{0,40}(?:\]|$)|^[a-z][\w-]*:\d{2,5}$",
    re.I,
)
_LAYOUTS = {"ISO 8601": "2024-01-15T12:30:00Z", "YYYY-MM-DD": "2024-01-15", "HH:MM:SS": "12:30:00", "HH:MM": "12:30"}
_LEAST_FRESH_ID = 1_000_000


class NoHarmlessValue(Unbuildable):
    def __init__(self, parameter: str) -> None:
        super().__init__(f"no value for `{parameter}` is known to be harmless")
        self.parameter = parameter


class SafeBuilder(Builder):
    """Builds values from a schema, choosing for each parameter only those that are known to be harmless."""

    def __init__(
        self,
        tool: Tool,
        rng: Random,
        *,
        writes: bool,
        scratch: Path | None,
        has_real_target: bool = False,
        given: Mapping[str, Json] | None = None,
    ) -> None:
        """`given` holds the user's values for some parameters, which may name things that exist."""
        super().__init__(rng)
        self.given = given or {}
        has_real_target |= bool(given)
        self._owner = tool.name
        self._wrapper = wrapper_of(tool)
        #: How deep in the arguments a name in `given` may be.
        self.depth_of_parameters = 2 if self._wrapper else 1
        self.writes = writes
        restrictions = restrictions_of(tool, has_real_target=has_real_target) if writes else None
        #: None unless the tool may change or remove things.
        self.restrictions = restrictions if restrictions and restrictions.apply else None
        self._destroys = writes and verb_of(tool.name) is Verb.DELETE
        self._restricted: dict[tuple[str, Node], bool] = {}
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
        if role is not Role.PLAIN or variant.type != "string" or variant.choices:
            return role
        # In `delete_matching(pattern)`, any text picks something out.
        is_a_key = self._destroys or (self.restrictions is not None and self.use(variant, name) is SelectorUse.KEY)
        return Role.ID if is_a_key else role

    def use(self, variant: Variant, name: str) -> SelectorUse:
        return use_of(name, variant.type, variant.format, variant.description, self._owner)

    def allowed(self, variant: Variant, name: str) -> Allowed:
        return self.restrictions.allowed(variant, name) if self.restrictions else Values.ANY

    def restricts(self, name: str, node: Node) -> bool:
        if self.restrictions and (name, node) not in self._restricted:
            self._restricted[name, node] = self.restrictions.restricts(name, node)
        return self._restricted.get((name, node), False)

    def picks_something_out(self, name: str, node: Node, depth: int = 0) -> bool:
        """Whether the property is, or holds, an id, a path or an address."""
        for variant in node.variants if depth < 3 else ():
            if self.allowed(variant, name) == () and variant.choices is None:
                continue
            if self.role(variant, name) in (*ADDRESS_ROLES, Role.ID):
                return True
            inner = [(name, variant.item(0))] if variant.type == "array" else variant.properties.items()
            if any(self.picks_something_out(key, child, depth + 1) for key, child in inner):
                return True
        return False

    def is_guarded(self, variant: Variant, name: str) -> bool:
        """Whether only a value of our own making may go here."""
        role = self.role(variant, name)
        is_restricted = self.allowed(variant, name) is not Values.ANY
        return is_restricted or role in (*ADDRESS_ROLES, *WAITS) or (self.writes and role is Role.ID)

    def guards_something(self, name: str, node: Node) -> bool:
        forms = [form for v in node.variants for form in (v.item(0).variants if v.type == "array" else [v])]
        return self.needs(name, node) or any(self.is_guarded(form, name) for form in forms)

    def unused_path(self) -> str:
        return str(self.scratch / self.token()) if self.scratch else self.token()

    def hints(self, variant: Variant) -> Iterator[Json]:
        """Return the values that the schema and its description suggest, except any that might name an address."""
        hints = [*variant.hints, *(_described(variant.description) if variant.type == "string" else ())]
        return (hint for hint in hints if not (isinstance(hint, str) and looks_like_an_address(hint)))

    def _value(self, node: Node, name: str, depth: int) -> Json:
        is_given = name in self.given and 0 < depth <= self.depth_of_parameters
        return self.given[name] if is_given else super()._value(node, name, depth)

    def needs(self, name: str, node: Node) -> bool:
        if name in self.given:
            return True
        if self.writes and (name, node) not in self._picks_out:
            has_a_harmful_default = self.restrictions is not None and self.restrictions.must_give(name, node)
            self._picks_out[name, node] = has_a_harmful_default or self.picks_something_out(name, node)
        return self.writes and self._picks_out[name, node]

    def includes(self, name: str, node: Node) -> bool:
        # Left to its default, a wait may outlast the timeout and pass for a hang.
        return name == self._wrapper or self.is_a_wait(name, node) or super().includes(name, node)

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

    def of_variant(self, variant: Variant, name: str, depth: int) -> Json:
        allowed = self.allowed(variant, name)
        if not isinstance(allowed, tuple):
            return super().of_variant(variant, name, depth)
        names_something = variant.choices is not None and self.role(variant, name) in (*ADDRESS_ROLES, Role.ID)
        if not allowed or names_something:
            raise NoHarmlessValue(name)
        return self.rng.choice(allowed) if self.varied else allowed[0]

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        role = self.role(variant, name)
        if variant.choices is not None:
            if (self.writes and role in (*ADDRESS_ROLES, Role.ID)) or role in (Role.URL, Role.HOST):
                raise NoHarmlessValue(name)
            yield from super().candidates(variant, name)
        elif role in ADDRESS_ROLES:
            yield from self._addresses(variant, role, name)
            raise NoHarmlessValue(name)
        elif (role is Role.ID and self.writes) or self.allowed(variant, name) is Values.FRESH:
            yield from self._fresh_ids(variant)
            raise NoHarmlessValue(name)
        elif role in WAITS:
            # Long enough to be cancelled in flight, and no longer.
            yield from numbers_near(200 if role is Role.MILLISECONDS else 0.2, variant)
        else:
            yield from self.plain(variant, name)

    def plain(self, variant: Variant, name: str) -> Iterator[Json]:
        """Yield scalars for a parameter that names nothing in particular."""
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
            if self.scratch and wants_a_folder(f"{name} {self._owner}") and self.hinted and not self.varied:
                yield str(self.scratch)
            suffixes = ["", *(f".{s}" for p in variant.patterns for s in re.findall(r"[a-z0-9]{2,5}", p))]
            for file in (token + suffix for suffix in suffixes):
                if self.scratch:
                    yield str(self.scratch / file)
                yield file

    def _fresh_ids(self, variant: Variant) -> Iterator[Json]:
        if variant.type != "string":
            target = self.rng.randint(1_900_000_000, 2_100_000_000)
            yield from (number for number in numbers_near(target, variant) if number >= _LEAST_FRESH_ID)
        elif formatted := plain_value(variant.format, self.rng):
            # The other formats have one fixed value, such as a date, which may well be in use.
            if variant.format == "uuid":
                yield formatted
        else:
            has_many_matches = all(map(_has_many_matches, variant.patterns))
            for text in self.strings(variant):
                if TOKEN.match(text) or (has_many_matches and len(text) >= 8 and "/" not in text):
                    yield text


def looks_like_an_address(text: str) -> bool:
    return bool(_LOOKS_LIKE_AN_ADDRESS.search(text))


@lru_cache(maxsize=1024)
def _described(description: str) -> list[str]:
    """Return a description's example values, and one for each date or time layout that it names."""
    laid_out = [value for layout, value in _LAYOUTS.items() if layout in description.upper()]
    return [*_EXAMPLE.findall(description), *laid_out]


@lru_cache(maxsize=256)
def _has_many_matches(pattern: str) -> bool:
    """Whether so many strings fit that one drawn at random is unused. `^(staging|production)$` has two."""
    rng = Random(0)
    samples = [text for _ in range(200) if (text := sample(pattern, rng, 12)) is not None and len(text) >= 8]
    return len(set(samples)) == len(samples)


class Arguments:
    """The arguments for one tool. The same seed gives the same ones."""

    def __init__(
        self,
        tool: Tool,
        seed: object,
        *,
        writes: bool,
        scratch: Path | None,
        builder: type[SafeBuilder] = SafeBuilder,
        has_real_target: bool = False,
        given: Mapping[str, Json] | None = None,
    ) -> None:
        """With `has_real_target`, the arguments will be mixed with the user's own, which may name things that exist."""
        self.root = arguments_of(tool)
        rng = Random(f"{seed}/{tool.name}".encode(errors="backslashreplace"))
        self.builder = builder(tool, rng, writes=writes, scratch=scratch, has_real_target=has_real_target, given=given)
        try:
            self.validator: Validator | None = validator_of(tool.input_schema)
        except UnusableSchema:
            self.validator = None

    def valid(self, *, hinted: bool = True) -> JsonObject:
        """Return the plainest valid arguments. Raises Unbuildable."""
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

        That is an id, a path or a restricted value of a tool that writes, or any tool's time to wait.
        """
        if any(name in like and arguments.get(name) is None for name in self.waits):
            return True
        return self.builder.writes and not set(self._gaps(arguments, self.root)) <= set(self._gaps(like, self.root))

    @cached_property
    def waits(self) -> list[str]:
        """The optional parameters that are a time to wait."""
        return [
            name
            for variant in self.root.variants
            for name, node in variant.properties.items()
            if name not in variant.required and self.builder.is_a_wait(name, node)
        ]

    def _gaps(self, value: Json, node: Node, place: Place = ()) -> Iterator[Place]:
        """Yield the path, without indexes, of each needed or restricted value that is absent, null or empty."""
        name = str(place[-1]) if place else ""
        if place and not (self.builder.needs(name, node) or self.builder.restricts(name, node)):
            return
        forms = [variant for variant in node.variants if variant.type == type_name(value)]
        if isinstance(value, dict) and forms and (value or not place):
            gaps = [
                [
                    gap
                    for key, inner in form.properties.items()
                    for gap in self._gaps(value.get(key), inner, (*place, key))
                ]
                for form in forms
            ]
            yield from min(gaps, key=len)
        elif isinstance(value, list) and value and forms:
            for index, item in enumerate(value):
                yield from self._gaps(item, forms[0].item(index), place)
        elif value is None or value in ("", [], {}):
            yield place

    def is_harmless(self, candidate: JsonObject, like: JsonObject) -> bool:
        """Whether generated arguments leave no gap, and differ from `like` only in values that are allowed."""
        if self.leaves_a_gap(candidate, like):
            return False
        trusted = list(self._guarded(like, [self.root], "")) if self.builder.restrictions else []
        for name, value, forms in self._guarded(candidate, [self.root], "") if self.builder.restrictions else ():
            fitting = [form for form in forms if form.admits(value)] or forms
            allowed = [self.builder.allowed(form, name) for form in fitting]
            listed = [choice for each in allowed if isinstance(each, tuple) for choice in each]
            listed += [other for key, other, _ in trusted if key == name]
            if all(isinstance(each, tuple) for each in allowed) and not any(same(value, other) for other in listed):
                return False
        return True

    def is_as_harmless(self, candidate: JsonObject, original: JsonObject) -> bool:
        """Whether arguments made by changing others still have only guarded values that those had."""
        texts = set(strings_in(original))
        if any(map(is_sql_that_writes, texts)) and not texts.issuperset(strings_in(candidate)):
            # A shorter statement may have lost its WHERE.
            return False
        had = list(self._guarded(original, [self.root], ""))
        return not self.leaves_a_gap(candidate, original) and all(
            any(name == key and same(value, other) for key, other, _ in had)
            for name, value, _ in self._guarded(candidate, [self.root], "")
        )

    def _guarded(self, value: Json, nodes: list[Node], name: str) -> Iterator[tuple[str, Json, list[Variant]]]:
        forms = [variant for node in nodes for variant in node.variants if variant.type != "null"]
        if forms and all(isinstance(self.builder.allowed(form, name), tuple) for form in forms):
            yield name, value, forms
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from self._guarded(item, [v.property(key) for v in forms if v.type == "object"] or nodes, key)
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._guarded(item, [v.item(index) for v in forms if v.type == "array"] or nodes, name)
        elif any(self.builder.is_guarded(variant, name) for variant in forms):
            yield name, value, forms
