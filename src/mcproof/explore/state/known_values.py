"""Extracts the ids, names, paths, URIs and cursors of a reply, and builds a later step's arguments from them.

Each parameter gets the known value that fits it best, or else a fresh one. A tool that may write gets only values that
this run created. An id as short as 3 must also be of the kind that the parameter asks for, since our note 3 is
somebody's user 3.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from random import Random

from mcproof.client.arguments import WAITS, SafeBuilder
from mcproof.client.restrictions import Values
from mcproof.explore.state.operations import ON_THE_WEB, PlannedCall, Style
from mcproof.heuristics import parameters
from mcproof.heuristics.parameters import (
    Role,
    is_a_cursor,
    is_a_name,
    is_a_search,
    is_id,
    is_prose,
    is_the_new_value,
    is_the_old_value,
    kind_under,
    role_of,
)
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.paths import JsonPath, general_path, parsed, show_path
from mcproof.model.replies import payload
from mcproof.model.values import Json, JsonObject, as_object, objects_in, strings_in
from mcproof.schema.build import TOKEN, numbers_near
from mcproof.schema.nodes import Node, Variant

_MOST_VALUES = 60
_DEEPEST = 6
#: Stands for a name that has no letter or digit.
UNNAMED = ("unnamed",)
_ITEMS_READ = 3
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
#: Patterns for an id in prose, the most reliable first. A pattern's group is the id.
_IDS_IN_PROSE = (
    r"""(?i)(?:\b|_)id\b["']?[\s:=#*]{1,5}["'`]?((?=[\w-]*\d)[\w-]+)""",
    rf"({_UUID})",
    r"#(\d+)\b",
    r"(?i)\b(?:created|added|saved|stored) (?:[a-z]+ ){0,2}((?:[a-z]+[-_]?)?\d+)(?=[.:]|\s*$)",
    r"(?i)^[a-z]+ ((?:[a-z]+[-_]?)?\d+) (?:was )?(?:created|added|saved)",
    r"^((?=[\w-]*\d)[\w-]+)$",
)
_URI_IN_PROSE = r"\b([a-z][a-z0-9+.-]*://[\w./%-]*\w)"


@dataclass(frozen=True, eq=False)
class KnownValue:
    #: The words of the key or the parameter that held it.
    name: tuple[str, ...]
    #: The nouns of the entity that it belongs to.
    kind: tuple[str, ...]
    value: str | int
    role: Role
    #: It names something that this run made, or nothing at all. Only such values go to a tool that may write.
    ours: bool = False
    #: How a suite would capture it. None for a value that we gave.
    capture: JsonObject | None = None
    #: Where in a reply it was, with `*` for each index.
    place: str = ""
    #: The marks of ours in the record that held it. None if it was in no record but the reply as a whole.
    beside: frozenset[str] | None = None

    @property
    def owner(self) -> tuple[str, ...]:
        """The kind of entity that it names: a `user_id` names a user, wherever it is."""
        return self.name[:-1] if self.name[:-1] not in ((), ("new",)) else self.kind

    @property
    def is_unique(self) -> bool:
        """Whether it cannot also be the id of an entity of another kind, as 3 can."""
        return len(str(self.value)) >= 20 or bool(TOKEN.search(str(self.value)))


def marks_in(value: Json) -> set[str]:
    """Return the marks in the value's keys and texts, in any letter case."""
    return set(TOKEN.findall(str(value).lower()))


def returned(exchange: Exchange, kind: tuple[str, ...], marks: set[str]) -> list[KnownValue]:
    """Return the known values of a reply. `kind` holds the tool's nouns, and `marks` are those new in the call."""
    root, body = payload(exchange.result)
    values = list(_in_prose(body, kind) if isinstance(body, str) else _in_data(body, root, len(root), kind, marks))
    for at, block in enumerate(objects_in(as_object(exchange.result).get("content"))[:_ITEMS_READ]):
        if root != ("result",) and block.get("type") == "resource_link" and isinstance(block.get("uri"), str):
            capture = {"target": f"result.content[{at}].uri"}
            values.append(KnownValue(("uri",), kind, block["uri"], Role.URL, capture=capture, place="link"))
    if not values and not isinstance(body, str):
        values += _in_prose("\n".join(exchange.texts), kind) if root != ("json",) else ()
    return values[:_MOST_VALUES]


def _in_prose(text: str, kind: tuple[str, ...]) -> Iterator[KnownValue]:
    for name, role, patterns in (("id", Role.ID, _IDS_IN_PROSE), ("uri", Role.URL, (_URI_IN_PROSE,))):
        for pattern in patterns:
            if (found := re.search(pattern, text[:2000])) and not TOKEN.fullmatch(found[1]):
                yield KnownValue(
                    (name,), kind, found[1], role, capture={"target": "text", "regex": pattern}, place=pattern
                )
                break


def _in_data(value: Json, path: JsonPath, top: int, kind: tuple[str, ...], marks: set[str]) -> Iterator[KnownValue]:
    if len(path) - top > _DEEPEST:
        return
    if isinstance(value, list):
        # A tool that adds to a list may answer with all of it, and then the new item is mostly the last.
        marked = [at for at, item in enumerate(value[-1000:], max(len(value) - 1000, 0)) if marks & marks_in(item)]
        # The first comes last: it is the one that a plain call has hit already.
        for at in marked[:_ITEMS_READ] or reversed(range(min(len(value), _ITEMS_READ))):
            step = -1 if marked and at and at == len(value) - 1 else at
            yield from _in_data(value[at], (*path, step), top, kind, marks)
            if (key := path[-1]) and isinstance(key, str):
                yield from _from_member(key if len(path) > top else "", value[at], (*path, step), kind, frozenset())
    elif isinstance(value, dict):
        flat = [item for item in value.values() if isinstance(item, str)]
        beside = None if len(path) == top else frozenset(marks_in(flat))
        for key, item in list(value.items())[:200]:
            yield from _from_member(key, item, (*path, key), kind, beside)
        for key, item in list(value.items())[:200]:
            yield from _in_data(item, (*path, key), top, kind_under(key) or kind, marks)


def _from_member(
    key: str, value: Json, path: JsonPath, kind: tuple[str, ...], beside: frozenset[str] | None
) -> Iterator[KnownValue]:
    if type(value) not in (str, int) or not 0 < len(str(value)) <= 500 or "\n" in str(value):
        return
    name, role = words_of(key), role_of(key, "string", "", "", "")
    if role is Role.PLAIN and not is_a_cursor(key):
        # In a list of bare strings, as of `list_projects`, each is a name.
        if not (isinstance(path[-1], int) and isinstance(value, str)):
            return
        name, kind, role = ("name",), kind_under(key) or kind, Role.ID
    capture = {"target": show_path(path)}
    yield KnownValue(name or UNNAMED, kind, value, role, capture=capture, place=general_path(path), beside=beside)


def readings(exchange: Exchange) -> list[str]:
    """Return each text in a reply, with JSON text replaced by the texts inside it."""
    found, todo = [], list(strings_in(exchange.result))
    while todo:
        text = todo.pop(0)
        if (inner := parsed(text)) is text:
            found.append(text)
        else:
            todo += strings_in(inner)
    return found


class LinkedArguments(SafeBuilder):
    """The arguments of one step. Fresh values come from `entropy`, so that no earlier run has used it."""

    def __init__(
        self, step: PlannedCall, available: Sequence[KnownValue], entropy: Random, scratch: Path | None
    ) -> None:
        operation = self._operation = step.operation
        super().__init__(operation.tool, Random(step.seed), writes=operation.may_write, scratch=scratch)
        self._step = step
        self._fresh = SafeBuilder(operation.tool, entropy, writes=True, scratch=scratch)
        self._available = [
            known for known in available if known.ours or (not self.writes and self._is_safe_to_read(known))
        ]
        #: Each parameter that was given a known value, with that value and how well it fits.
        self.fed: list[tuple[str, KnownValue, float]] = []
        #: The fresh values, and the parameters among them that take any text.
        self.given: list[KnownValue] = []
        self.prose: list[str] = []

    def _is_safe_to_read(self, known: KnownValue) -> bool:
        """A value found on the server may name anything, and even a reader is kept off the web and the disk."""
        text = str(known.value)
        if known.role in (Role.HOST, Role.EMAIL) or ON_THE_WEB.match(text) or ".." in text:
            return False
        if re.match(r"[~/\\]|[A-Za-z]:[\\/]|file:", text):
            return self.scratch is not None and PurePath(text).is_relative_to(self.scratch)
        return known.role is not Role.URL or not self._operation.is_tool

    def build(self, node: Node, name: str = "", depth: int = 0) -> Json:
        self.fed, self.given, self.prose = [], [], []
        self.varied |= self._step.seed is not None
        return super().build(node, name, depth)

    def role(self, variant: Variant, name: str) -> Role:
        role = super().role(variant, name)
        # In `replace_content(content)` the parameter has the tool's noun, and still names nothing.
        is_the_text = (
            role is Role.ID and parameters.is_the_whole_text(name) and self._operation.verb in (Verb.PUT, Verb.CHANGE)
        )
        return Role.PLAIN if is_the_text and variant.type == "string" and not variant.format else role

    def token(self) -> str:
        return self._fresh.token()

    def needs(self, name: str, node: Node) -> bool:
        if Style.LEAN in self._step.style and not self._can_feed(name, node) and self._may_leave_out(name, node):
            return False
        return super().needs(name, node)

    def _may_leave_out(self, name: str, node: Node) -> bool:
        """Whether the id may be omitted: the tool creates something, and nothing suggests a default for the id."""
        operation = self._operation
        creates = operation.verb is Verb.ADD or (
            operation.verb is Verb.PUT and "create" in words_of(operation.description[:200])
        )
        names_itself = any(map(is_a_name, words_of(name))) and words_of(name)[:-1] in ((), operation.kind)
        return (
            creates
            and not names_itself
            and all(
                form.type == "null"
                or (
                    self.role(form, name) is Role.ID
                    and not form.defaults
                    and not parameters.hints_at_a_default(form.description)
                )
                for form in node.variants
            )
        )

    def _can_feed(self, name: str, node: Node) -> bool:
        return any(self._best(form, name)[1] >= 2 for form in node.variants)

    def includes(self, name: str, node: Node) -> bool:
        if Style.LEAN in self._step.style and super().needs(name, node):
            return False
        if Style.FULL in self._step.style and any(self._enriches(form, name) for form in node.variants):
            return True
        return (not is_a_search(name) and self._can_feed(name, node)) or super().includes(name, node)

    def _enriches(self, variant: Variant, name: str) -> bool:
        if self._operation.verb is not Verb.READ:
            is_wanted = Style.EVERY in self._step.style or is_prose(name)
            return is_wanted and self._takes_any_text(variant, name)
        if variant.type == "boolean":
            return parameters.asks_for_more(name)
        return variant.type in ("integer", "number") and parameters.is_a_page_size(name)

    def _takes_any_text(self, variant: Variant, name: str) -> bool:
        shaped = variant.choices is not None or variant.patterns or variant.format
        role, operation = self.role(variant, name), self._operation
        # A new entity's title, or the `note` of `add_note`, is text too. It still starts with a fresh mark.
        is_a_title = (
            operation.verb is Verb.ADD and role is Role.ID and words_of(name) in (("title",), ("name",), operation.kind)
        )
        return variant.type == "string" and not shaped and (role is Role.PLAIN or is_a_title)

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        role = self.role(variant, name)
        if variant.choices is not None or role in WAITS:
            yield from super().candidates(variant, name)
            return
        known, fit = self._best(variant, name)
        if known is not None:
            self.fed.append((name, known, fit))
            yield self._as_wanted(known, variant, name)
        elif self._operation.verb is Verb.READ and Style.FULL in self._step.style and self._enriches(variant, name):
            yield from [True] if variant.type == "boolean" else numbers_near(100, variant)
        for value in self._own(variant, name, role):
            if variant.admits(value) and (TOKEN.search(str(value)) or (self.writes and role is Role.ID)):
                kind = tuple(word for word in words_of(name)[:-1] if not is_the_new_value(word)) or self._operation.kind
                self.given.append(KnownValue(words_of(name) or UNNAMED, kind, value, role, ours=True))
                self.prose += [name] if self._takes_any_text(variant, name) else []
            yield value

    def _own(self, variant: Variant, name: str, role: Role) -> Iterator[Json]:
        text, style = self._step.text, self._step.style
        if text and text.parameter == name and self._takes_any_text(variant, name):
            yield f"{self.token()} {text.middle} {self.token()}"
        replaced = [known for fed, known, _ in self.fed if is_the_old_value(fed)]
        if replaced and is_the_new_value(name) and role is Role.PLAIN:
            # The old text stays, so that any number of such edits can be made to one entity.
            yield f"{replaced[0].value} {self.token()}"
        if role is Role.PATH and self.writes:
            bare = Style.BARE in style and words_of(name)[-1:] in (("name",), ("filename",))
            yield (self.token() if bare else self.unused_path()) + self._step.suffix
        is_an_id = self.writes and (role is Role.ID or self.allowed(variant, name) is Values.FRESH)
        yield from self._fresh.candidates(variant, name) if is_an_id else super().candidates(variant, name)

    def _as_wanted(self, known: KnownValue, variant: Variant, name: str) -> Json:
        text = str(known.value)
        if variant.type != "string":
            return int(text) if text.isascii() and text.isdigit() else None
        mark = TOKEN.search(text)
        return mark[0] if mark and self._operation.verb is Verb.READ and is_a_search(name) else text

    def _best(self, variant: Variant, name: str) -> tuple[KnownValue | None, float]:
        """Return the best known value and its fit. Ties go to an unused value, and then to the nearest."""
        if variant.type not in ("string", "integer", "number") or variant.choices is not None:
            return None, 0
        used = [known for _, known, _ in self.fed]
        fits = [
            (known, fit)
            for known in self._available
            if (fit := self._fit(known, variant, name)) and variant.admits(self._as_wanted(known, variant, name))
        ]
        return max(fits, key=lambda pair: (pair[1], pair[0] not in used), default=(None, 0))

    def _fit(self, known: KnownValue, variant: Variant, name: str) -> float:
        operation, words, role = self._operation, words_of(name), self.role(variant, name)
        if not words or (self.writes and is_the_new_value(name)):
            return 0
        if operation.verb is Verb.READ and is_a_search(name) and role is Role.PLAIN:
            return float(known.capture is None and known.role is not Role.PATH and bool(TOKEN.search(str(known.value))))
        if is_the_old_value(name) and role is Role.PLAIN:
            return 2.0 * (known.role is Role.PLAIN and known.ours)
        if parameters.is_a_cursor(name):
            return 3.0 * (known.name[-1] == words[-1] and known.kind == operation.kind and not known.ours)
        if Role.PATH in (role, known.role) or Role.URL in (role, known.role):
            return (2.0 + (known.name == words)) * (role is known.role)
        qualifier = parameters.qualifier_of(name)
        names_itself = words == operation.kind or (
            (is_a_name(name) or is_id(name)) and words[:-1] in ((), operation.kind)
        )
        if operation.verb is Verb.ADD and names_itself:
            return 0
        if role is Role.PLAIN and operation.verb is not Verb.READ and (is_prose(name) or operation.verb is Verb.ADD):
            return _by_description(known, variant) or 1.5 * (
                words == known.kind and _is_a_key(known) and known.is_unique
            )
        return self._fit_by_name(known, words, qualifier) or _by_description(known, variant)

    def _fit_by_name(self, known: KnownValue, words: tuple[str, ...], qualifier: tuple[str, ...]) -> float:
        kind = known.owner
        same_kind = kind[-len(qualifier) :] == qualifier if qualifier else kind == self._operation.kind
        if words[-1] == known.name[-1] or parameters.are_the_same_id(words[-1], known.name[-1]):
            if same_kind:
                return 3 + (words == known.name) / 2
            return 2.0 * (not qualifier and (known.is_unique or not self.writes))
        if words == kind[-len(words) :] and _is_a_key(known) and (known.is_unique or is_id(known.name[-1])):
            # As in `delete_user(user)`.
            return 2.5 if is_id(known.name[-1]) else 2.4
        return 0.5 * (is_id(words[-1]) and same_kind and _is_a_key(known) and known.is_unique)


def _is_a_key(known: KnownValue) -> bool:
    return is_id(known.name[-1]) or is_a_name(known.name[-1])


def _by_description(known: KnownValue, variant: Variant) -> float:
    """Return the fit by description, as for `from`: "the name of the entity where the relation starts"."""
    words = set(words_of(variant.description[:100]))
    return 1.5 * (
        _is_a_key(known) and known.is_unique and bool(known.kind) and {known.name[-1], known.kind[-1]} <= words
    )
