"""Gives each parameter the known value that fits it best, and else a fresh one.

A tool that may write is fed only what is ours. An id as short as 3 must also be of the kind that the parameter
asks for, since our note 3 is somebody's user 3.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from random import Random

from mcproof.client.arguments import WAITS, SafeBuilder
from mcproof.client.restrictions import Values
from mcproof.heuristics import parameters
from mcproof.heuristics.parameters import (
    Role,
    is_a_name,
    is_a_search,
    is_id,
    is_prose,
    is_the_new_value,
    is_the_old_value,
)
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.values import Json
from mcproof.schema.build import TOKEN, numbers_near
from mcproof.schema.nodes import Node, Variant
from mcproof.techniques.state.actions import ON_THE_WEB, Step, Style
from mcproof.techniques.state.facts import UNNAMED, Fact


class Feeder(SafeBuilder):
    """The arguments of one step. What is fresh comes from `entropy`, so that no earlier run has used it."""

    def __init__(self, step: Step, known: Sequence[Fact], entropy: Random, scratch: Path | None) -> None:
        action = self._action = step.action
        super().__init__(action.tool, Random(step.seed), writes=action.may_write, scratch=scratch)
        self._step = step
        self._fresh = SafeBuilder(action.tool, entropy, writes=True, scratch=scratch)
        self._known = [fact for fact in known if fact.ours or (not self.writes and self._is_nearby(fact))]
        #: Each parameter that was fed, with what and how well it fits.
        self.fed: list[tuple[str, Fact, float]] = []
        #: The fresh values, and the parameters among them that take any text.
        self.given: list[Fact] = []
        self.prose: list[str] = []

    def _is_nearby(self, fact: Fact) -> bool:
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
                self.given.append(Fact(words_of(name) or UNNAMED, kind, value, role, ours=True))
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

    def _as_wanted(self, fact: Fact, variant: Variant, name: str) -> Json:
        text = str(fact.value)
        if variant.type != "string":
            return int(text) if text.isascii() and text.isdigit() else None
        mark = TOKEN.search(text)
        return mark[0] if mark and self._action.verb is Verb.READ and is_a_search(name) else text

    def _best(self, variant: Variant, name: str) -> tuple[Fact | None, float]:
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

    def _fit(self, fact: Fact, variant: Variant, name: str) -> float:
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

    def _fit_by_name(self, fact: Fact, said: tuple[str, ...], qualifier: tuple[str, ...]) -> float:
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


def _is_a_key(fact: Fact) -> bool:
    return is_id(fact.name[-1]) or is_a_name(fact.name[-1])


def _by_description(fact: Fact, variant: Variant) -> float:
    """As in `from`, "the name of the entity where the relation starts"."""
    said = set(words_of(variant.description[:100]))
    return 1.5 * (_is_a_key(fact) and fact.is_unique and bool(fact.kind) and {fact.name[-1], fact.kind[-1]} <= said)
