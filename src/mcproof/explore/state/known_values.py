"""The values that earlier calls sent or returned, and which of them fits a parameter best.

A tool that may write is fed only what is ours. An id as short as 3 must also be of the kind that the parameter
asks for, since our note 3 is somebody's user 3.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from random import Random

from mcproof.client.arguments import WAITS, SafeBuilder
from mcproof.client.restrictions import Values
from mcproof.explore.state.actions import ON_THE_WEB, PlannedCall, Style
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

# The values that a call was given or gave back, which later calls can be fed.


_MOST_FACTS = 60
_DEEPEST = 6
#: Stands for a name that has no letter or digit.
UNNAMED = ("unnamed",)
_ITEMS_READ = 3
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
#: How prose gives an id, surest first. A pattern's group is the id.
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
    #: The nouns of the thing that it belongs to.
    kind: tuple[str, ...]
    value: str | int
    role: Role
    #: It names something that this run made, or nothing at all. Only such values go to a tool that may write.
    ours: bool = False
    #: How a suite would capture it. None for a value that we gave.
    capture: JsonObject | None = None
    #: Where in a reply it was, with indexes blurred.
    place: str = ""
    #: The marks of ours in the record that held it. None if it was in no record but the reply as a whole.
    beside: frozenset[str] | None = None

    @property
    def owner(self) -> tuple[str, ...]:
        """The kind of thing that it names: a `user_id` names a user, wherever it is."""
        return self.name[:-1] if self.name[:-1] not in ((), ("new",)) else self.kind

    @property
    def is_unique(self) -> bool:
        """Whether it cannot also be the id of a thing of another kind, as 3 can."""
        return len(str(self.value)) >= 20 or bool(TOKEN.search(str(self.value)))


def marks_in(value: Json) -> set[str]:
    """Our tokens, also in keys, and in whichever letter case."""
    return set(TOKEN.findall(str(value).lower()))


def returned(exchange: Exchange, kind: tuple[str, ...], marks: set[str]) -> list[KnownValue]:
    """The ids, names, paths, URIs and cursors of a reply. `kind` is what the tool is about, and `marks` are what
    the call brought that is new."""
    root, body = payload(exchange.result)
    facts = list(_in_prose(body, kind) if isinstance(body, str) else _in_data(body, root, len(root), kind, marks))
    for at, block in enumerate(objects_in(as_object(exchange.result).get("content"))[:_ITEMS_READ]):
        if root != ("result",) and block.get("type") == "resource_link" and isinstance(block.get("uri"), str):
            capture = {"target": f"result.content[{at}].uri"}
            facts.append(KnownValue(("uri",), kind, block["uri"], Role.URL, capture=capture, place="link"))
    if not facts and not isinstance(body, str):
        facts += _in_prose("\n".join(exchange.texts), kind) if root != ("json",) else ()
    return facts[:_MOST_FACTS]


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
                yield from _fact(key if len(path) > top else "", value[at], (*path, step), kind, frozenset())
    elif isinstance(value, dict):
        flat = [item for item in value.values() if isinstance(item, str)]
        beside = None if len(path) == top else frozenset(marks_in(flat))
        for key, item in list(value.items())[:200]:
            yield from _fact(key, item, (*path, key), kind, beside)
        for key, item in list(value.items())[:200]:
            yield from _in_data(item, (*path, key), top, kind_under(key) or kind, marks)


def _fact(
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
    """Each text in a reply, with those inside JSON text taken out of it."""
    found, todo = [], list(strings_in(exchange.result))
    while todo:
        text = todo.pop(0)
        if (inner := parsed(text)) is text:
            found.append(text)
        else:
            todo += strings_in(inner)
    return found


# Gives each parameter the known value that fits it best, and else a fresh one.


class LinkedArguments(SafeBuilder):
    """The arguments of one step. What is fresh comes from `entropy`, so that no earlier run has used it."""

    def __init__(self, step: PlannedCall, known: Sequence[KnownValue], entropy: Random, scratch: Path | None) -> None:
        action = self._action = step.action
        super().__init__(action.tool, Random(step.seed), writes=action.may_write, scratch=scratch)
        self._step = step
        self._fresh = SafeBuilder(action.tool, entropy, writes=True, scratch=scratch)
        self._known = [fact for fact in known if fact.ours or (not self.writes and self._is_nearby(fact))]
        #: Each parameter that was fed, with what and how well it fits.
        self.fed: list[tuple[str, KnownValue, float]] = []
        #: The fresh values, and the parameters among them that take any text.
        self.given: list[KnownValue] = []
        self.prose: list[str] = []

    def _is_nearby(self, fact: KnownValue) -> bool:
        """A value found on the server may name anything, and even a reader is kept off the web and the disk."""
        text = str(fact.value)
        if fact.role in (Role.HOST, Role.EMAIL) or ON_THE_WEB.match(text) or ".." in text:
            return False
        if re.match(r"[~/\\]|[A-Za-z]:[\\/]|file:", text):
            return self.scratch is not None and PurePath(text).is_relative_to(self.scratch)
        return fact.role is not Role.URL or not self._action.is_tool

    def build(self, node: Node, name: str = "", depth: int = 0) -> Json:
        self.fed, self.given, self.prose = [], [], []
        self.varied |= self._step.seed is not None
        return super().build(node, name, depth)

    def role(self, variant: Variant, name: str) -> Role:
        role = super().role(variant, name)
        # In `replace_content(content)` the parameter has the tool's noun, and still names nothing.
        is_the_text = (
            role is Role.ID and parameters.is_the_whole_text(name) and self._action.verb in (Verb.PUT, Verb.CHANGE)
        )
        return Role.PLAIN if is_the_text and variant.type == "string" and not variant.format else role

    def token(self) -> str:
        return self._fresh.token()

    def needs(self, name: str, node: Node) -> bool:
        if Style.LEAN in self._step.style and not self._can_feed(name, node) and self._may_leave_out(name, node):
            return False
        return super().needs(name, node)

    def _may_leave_out(self, name: str, node: Node) -> bool:
        """Only where the tool makes something new, and nothing suggests that a default would stand in."""
        action = self._action
        creates = action.verb is Verb.ADD or (
            action.verb is Verb.PUT and "create" in words_of(action.description[:200])
        )
        names_itself = any(map(is_a_name, words_of(name))) and words_of(name)[:-1] in ((), action.kind)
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
        if self._action.verb is not Verb.READ:
            is_wanted = Style.EVERY in self._step.style or is_prose(name)
            return is_wanted and self._takes_any_text(variant, name)
        if variant.type == "boolean":
            return parameters.asks_for_more(name)
        return variant.type in ("integer", "number") and parameters.is_a_page_size(name)

    def _takes_any_text(self, variant: Variant, name: str) -> bool:
        shaped = variant.choices is not None or variant.patterns or variant.format
        role, action = self.role(variant, name), self._action
        # A new thing's title, or the `note` of `add_note`, is text too. It still starts with a fresh mark.
        is_a_title = (
            action.verb is Verb.ADD and role is Role.ID and words_of(name) in (("title",), ("name",), action.kind)
        )
        return variant.type == "string" and not shaped and (role is Role.PLAIN or is_a_title)

    def candidates(self, variant: Variant, name: str) -> Iterator[Json]:
        role = self.role(variant, name)
        if variant.choices is not None or role in WAITS:
            yield from super().candidates(variant, name)
            return
        fact, fit = self._best(variant, name)
        if fact is not None:
            self.fed.append((name, fact, fit))
            yield self._as_wanted(fact, variant, name)
        elif self._action.verb is Verb.READ and Style.FULL in self._step.style and self._enriches(variant, name):
            yield from [True] if variant.type == "boolean" else numbers_near(100, variant)
        for value in self._own(variant, name, role):
            if variant.admits(value) and (TOKEN.search(str(value)) or (self.writes and role is Role.ID)):
                kind = tuple(word for word in words_of(name)[:-1] if not is_the_new_value(word)) or self._action.kind
                self.given.append(KnownValue(words_of(name) or UNNAMED, kind, value, role, ours=True))
                self.prose += [name] if self._takes_any_text(variant, name) else []
            yield value

    def _own(self, variant: Variant, name: str, role: Role) -> Iterator[Json]:
        text, style = self._step.text, self._step.style
        if text and text.parameter == name and self._takes_any_text(variant, name):
            yield f"{self.token()} {text.middle} {self.token()}"
        replaced = [fact for fed, fact, _ in self.fed if is_the_old_value(fed)]
        if replaced and is_the_new_value(name) and role is Role.PLAIN:
            # The old text stays, so that any number of such edits can be made to one thing.
            yield f"{replaced[0].value} {self.token()}"
        if role is Role.PATH and self.writes:
            bare = Style.BARE in style and words_of(name)[-1:] in (("name",), ("filename",))
            yield (self.token() if bare else self.unused_path()) + self._step.suffix
        is_an_id = self.writes and (role is Role.ID or self.allowed(variant, name) is Values.FRESH)
        yield from self._fresh.candidates(variant, name) if is_an_id else super().candidates(variant, name)

    def _as_wanted(self, fact: KnownValue, variant: Variant, name: str) -> Json:
        text = str(fact.value)
        if variant.type != "string":
            return int(text) if text.isascii() and text.isdigit() else None
        mark = TOKEN.search(text)
        return mark[0] if mark and self._action.verb is Verb.READ and is_a_search(name) else text

    def _best(self, variant: Variant, name: str) -> tuple[KnownValue | None, float]:
        """Of facts that fit alike, one not yet used, and then the nearest."""
        if variant.type not in ("string", "integer", "number") or variant.choices is not None:
            return None, 0
        used = [fact for _, fact, _ in self.fed]
        fits = [
            (fact, fit)
            for fact in self._known
            if (fit := self._fit(fact, variant, name)) and variant.admits(self._as_wanted(fact, variant, name))
        ]
        return max(fits, key=lambda pair: (pair[1], pair[0] not in used), default=(None, 0))

    def _fit(self, fact: KnownValue, variant: Variant, name: str) -> float:
        action, said, role = self._action, words_of(name), self.role(variant, name)
        if not said or (self.writes and is_the_new_value(name)):
            return 0
        if action.verb is Verb.READ and is_a_search(name) and role is Role.PLAIN:
            return float(fact.capture is None and fact.role is not Role.PATH and bool(TOKEN.search(str(fact.value))))
        if is_the_old_value(name) and role is Role.PLAIN:
            return 2.0 * (fact.role is Role.PLAIN and fact.ours)
        if parameters.is_a_cursor(name):
            return 3.0 * (fact.name[-1] == said[-1] and fact.kind == action.kind and not fact.ours)
        if Role.PATH in (role, fact.role) or Role.URL in (role, fact.role):
            return (2.0 + (fact.name == said)) * (role is fact.role)
        qualifier = parameters.qualifier_of(name)
        names_itself = said == action.kind or ((is_a_name(name) or is_id(name)) and said[:-1] in ((), action.kind))
        if action.verb is Verb.ADD and names_itself:
            return 0
        if role is Role.PLAIN and action.verb is not Verb.READ and (is_prose(name) or action.verb is Verb.ADD):
            return _by_description(fact, variant) or 1.5 * (said == fact.kind and _is_a_key(fact) and fact.is_unique)
        return self._fit_by_name(fact, said, qualifier) or _by_description(fact, variant)

    def _fit_by_name(self, fact: KnownValue, said: tuple[str, ...], qualifier: tuple[str, ...]) -> float:
        kind = fact.owner
        same_kind = kind[-len(qualifier) :] == qualifier if qualifier else kind == self._action.kind
        if said[-1] == fact.name[-1] or parameters.are_the_same_id(said[-1], fact.name[-1]):
            if same_kind:
                return 3 + (said == fact.name) / 2
            return 2.0 * (not qualifier and (fact.is_unique or not self.writes))
        if said == kind[-len(said) :] and _is_a_key(fact) and (fact.is_unique or is_id(fact.name[-1])):
            # As in `delete_user(user)`.
            return 2.5 if is_id(fact.name[-1]) else 2.4
        return 0.5 * (is_id(said[-1]) and same_kind and _is_a_key(fact) and fact.is_unique)


def _is_a_key(fact: KnownValue) -> bool:
    return is_id(fact.name[-1]) or is_a_name(fact.name[-1])


def _by_description(fact: KnownValue, variant: Variant) -> float:
    """As in `from`, "the name of the entity where the relation starts"."""
    said = set(words_of(variant.description[:100]))
    return 1.5 * (_is_a_key(fact) and fact.is_unique and bool(fact.kind) and {fact.name[-1], fact.kind[-1]} <= said)
