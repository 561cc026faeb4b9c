"""Decides which values are harmless for a tool that may change or remove things. An unknown value is not.

A call is *anchored* if a required key of our own making confines it to something that this run made, or to nothing.
Only then may its other parameters vary.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from mcproof.heuristics import selectors, tools
from mcproof.heuristics.languages import is_sql_that_writes
from mcproof.heuristics.parameters import Role, is_a_bare_key, is_a_name, is_id, role_of, wants_a_folder
from mcproof.heuristics.selectors import SelectorUse
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import Tool
from mcproof.model.values import Json, strings_in
from mcproof.schema.nodes import Node, Variant, arguments_of

_DEEPEST = 4
_MOST_PARAMETERS = 2000


class Values(Enum):
    #: Whatever the parameter's role allows: an id, a path or an address is still one of our own making.
    ANY = auto()
    #: A fresh token or a fresh large number, with nothing added to it.
    FRESH = auto()


#: A tuple lists the only harmless values, and is empty if there is none.
Allowed: TypeAlias = Values | tuple[Json, ...]


class _Parameter(NamedTuple):
    name: str
    variant: Variant
    use: SelectorUse
    is_required: bool
    is_in_a_list: bool


class Restrictions:
    def __init__(self, tool: Tool, *, has_real_target: bool = False) -> None:
        """With `has_real_target`, the keys are the user's, and so name things that exist."""
        self._name, self._description = tool.name, tool.description
        self._verb = verb = tools.verb_of(self._name, self._description)
        self._has_real_target = has_real_target
        self._allowed: dict[tuple[Variant, str], Allowed] = {}
        self._parameters_left = _MOST_PARAMETERS
        roots = arguments_of(tool).variants
        forms = [list(self._parameters(root)) for root in roots]
        self._only_adds = tools.only_reads_or_adds(tool)
        #: Whether the tool may change or remove things. If not, nothing is restricted.
        self.apply = not self._only_adds or any(_asks_for_removal(parameter) for form in forms for parameter in form)
        self.optional = {parameter.name for form in forms for parameter in form if not parameter.is_required}
        self._sets_attributes = verb in (Verb.ADD, Verb.PUT, Verb.CHANGE)
        self._is_known_to_change = tools.replaces_or_removes(tool)
        # The one argument of `set_theme(value)` is what replaces the old value, and picks nothing out.
        is_a_setter = tools.sets_a_value(self._name) and any(len(form) == 1 for form in forms)
        if is_a_setter or tools.spares_its_argument(self._name, self._description):
            forms = [[]]
        self._selects = all(any(map(self._is_a_selector, form)) for form in forms)
        self._selects_by_a_list = any(all(p.is_in_a_list for p in form if self._is_a_selector(p)) for form in forms)
        self._is_anchored = all(any(map(self._is_an_anchor, form)) for form in forms)
        self._has_an_id = all(any(self._is_an_anchor(p) and not is_a_name(p.name) for p in form) for form in forms)
        has_a_payload = not self._is_known_to_change and all(any(map(_is_a_payload, form)) for form in forms)
        #: No argument confines a call, so whatever it does, it may do to everything.
        self.is_unconfined = self.apply and not (self._selects or has_a_payload or self._only_adds)

    def _use(self, variant: Variant, name: str) -> SelectorUse:
        return selectors.use_of(name, variant.type, variant.format, variant.description, self._name)

    def _parameters(
        self, owner: Variant, required: bool = True, listed: bool = False, depth: int = 0
    ) -> Iterator[_Parameter]:
        for name, node in owner.properties.items() if depth < _DEEPEST else ():
            is_required = required and name in owner.required
            for outer in node.variants:
                is_a_list = outer.type == "array"
                if (is_a_list or outer.type == "object") and self._use(outer, name) is SelectorUse.RANGE:
                    yield _Parameter(name, outer, SelectorUse.RANGE, is_required, listed)
                    continue
                for form in outer.item(0).variants if is_a_list else [outer]:
                    self._parameters_left -= 1
                    if self._parameters_left < 0:
                        return
                    yield _Parameter(name, form, self._use(form, name), is_required, listed or is_a_list)
                    if form.type == "object":
                        yield from self._parameters(form, is_required, listed or is_a_list, depth + 1)

    def _is_a_selector(self, parameter: _Parameter) -> bool:
        variant = parameter.variant
        if variant.type not in ("string", "integer", "number") or variant.choices is not None:
            return False
        if parameter.is_in_a_list and tools.replaces_the_whole(self._name):
            # The list is what will be left.
            return False
        is_a_name_of_one = parameter.is_required and variant.type == "string" and not tools.acts_on_many(self._name)
        return parameter.use in (SelectorUse.KEY, SelectorUse.PATTERN) or (
            parameter.use is SelectorUse.UNKNOWN and is_a_name_of_one
        )

    def _is_an_anchor(self, parameter: _Parameter) -> bool:
        if not (parameter.is_required and parameter.use is SelectorUse.KEY and self._is_a_selector(parameter)):
            return False
        if self._sets_attributes:
            # In `update_users(name, status)`, the name may be what is written.
            return not (is_a_name(parameter.name) and is_a_bare_key(parameter.name) and tools.acts_on_many(self._name))
        subject = words_of(f"{self._name} {self._description[:200]}")
        return is_a_bare_key(parameter.name) or words_of(parameter.name)[0] in subject

    def allowed(self, variant: Variant, name: str) -> Allowed:
        if not self.apply or variant.type == "null" or (not name and variant.type == "object"):
            return Values.ANY
        if (variant, name) not in self._allowed:
            self._allowed[variant, name] = self._decide(variant, name, self._use(variant, name))
        return self._allowed[variant, name]

    def _decide(self, variant: Variant, name: str, use: SelectorUse) -> Allowed:
        anchored = self._is_anchored and (self._sets_attributes or not self._has_real_target)
        if variant.choices is not None or variant.type == "boolean":
            return self._switch(variant, name, use, anchored)
        if use is SelectorUse.RANGE:
            # In `create_backup(name, keep)`, the name does not confine what is not kept.
            return Values.ANY if anchored and not (self._sets_attributes and tools.asks_for_removal(name)) else ()
        if variant.type == "array":
            return Values.ANY
        if variant.type == "object":
            is_content = use is SelectorUse.CONTENT and not self._is_known_to_change
            return Values.ANY if anchored or is_content or (variant.properties and self._selects) else ()
        if use is SelectorUse.KEY or (anchored and use in (SelectorUse.ATTRIBUTE, SelectorUse.CONTENT)):
            return Values.ANY
        if variant.type != "string":
            is_an_update = anchored and self._has_an_id and self._verb in (Verb.PUT, Verb.CHANGE)
            if is_an_update and not tools.involves_two_things(self._name):
                return Values.ANY
            # It may be a second id. Without an anchor it may be a count, and then a large number is the worst.
            return Values.FRESH if anchored else ()
        if use in (SelectorUse.CONTENT, SelectorUse.REMARK):
            return Values.ANY
        return () if use is SelectorUse.QUERY and self._is_known_to_change and not anchored else Values.FRESH

    def _switch(self, variant: Variant, name: str, use: SelectorUse, anchored: bool) -> Allowed:
        """Return the harmless values of a flag or an enum."""
        choices = variant.choices or [False, True]
        wide = [choice for choice in choices if isinstance(choice, str) and selectors.widens(choice)]
        is_an_attribute = use in (SelectorUse.ATTRIBUTE, SelectorUse.CONTENT) or (
            self._sets_attributes and variant.type != "boolean" and not selectors.is_about_scope(name)
        )
        if anchored and is_an_attribute and not selectors.widens(name):
            return tuple(choice for choice in choices if choice not in wide) if wide else Values.ANY
        if self._has_real_target:
            return ()
        if self.is_unconfined:
            # Such a tool is called only where the user has named it.
            return Values.ANY
        if variant.type == "boolean" and selectors.only_steers_the_call(name):
            return Values.ANY
        if not (self._selects or self._only_adds):
            return ()
        if not self._selects and variant.type != "boolean":
            return tuple(choice for choice in choices if choice not in wide and not tools.asks_for_removal(str(choice)))
        if variant.type == "boolean":
            usual = not selectors.widens(name) and not tools.asks_for_removal(name) and True in variant.defaults
            return tuple(choice for choice in choices if choice is (selectors.is_a_safeguard(name) or usual))
        if self._selects_by_a_list:
            # In `import_items(items, mode)`, "replace" leaves nothing but the list.
            choices = [choice for choice in choices if not tools.replaces_the_whole(str(choice))]
        if len(variant.choices or ()) == 1 and anchored and not wide:
            return tuple(choices)
        return tuple(c for c in choices if isinstance(c, str) and selectors.is_a_narrow_choice(c, self._name))

    def restricts(self, name: str, node: Node, depth: int = 0) -> bool:
        """Whether some value of the property, or of one inside it, may do harm."""
        return self.apply and any(
            self.allowed(variant, name) is not Values.ANY
            or (
                depth < _DEEPEST - 1
                and any(self.restricts(key, inner, depth + 1) for key, inner in _inside(variant, name))
            )
            for variant in node.variants
        )

    def must_give(self, name: str, node: Node, depth: int = 0) -> bool:
        """Whether it may do harm to leave an optional property out, since a default or "all" would stand in."""
        for variant in node.variants if self.apply and not self.is_unconfined and depth < _DEEPEST - 1 else ():
            allowed, use = self.allowed(variant, name), self._use(variant, name)
            if allowed is Values.FRESH and use is SelectorUse.PATTERN:
                return True
            if isinstance(allowed, tuple):
                if not (self._selects or self._only_adds) and use in (SelectorUse.RANGE, SelectorUse.QUERY):
                    return True
                defaults = [value for value in variant.defaults if value not in allowed]
                if any(_is_wide(name, value) for value in defaults):
                    return True
            elif any(self.must_give(key, inner, depth + 1) for key, inner in _inside(variant, name)):
                return True
        return False


def _inside(variant: Variant, name: str) -> list[tuple[str, Node]]:
    return [(name, variant.item(0))] if variant.type == "array" else list(variant.properties.items())


def _is_wide(name: str, value: Json) -> bool:
    if isinstance(value, bool):
        return value and (selectors.widens(name) or tools.asks_for_removal(name))
    return isinstance(value, str) and bool(value) and (selectors.widens(value) or tools.replaces_the_whole(value))


def _is_a_payload(parameter: _Parameter) -> bool:
    is_text = parameter.variant.type == "string" and parameter.variant.choices is None
    return (
        is_text
        and parameter.is_required
        and parameter.use not in (SelectorUse.RANGE, SelectorUse.REMARK, SelectorUse.ATTRIBUTE)
    )


def _asks_for_removal(parameter: _Parameter) -> bool:
    if parameter.variant.choices is not None and selectors.is_about_scope(parameter.name):
        return any(isinstance(choice, str) and tools.asks_for_removal(choice) for choice in parameter.variant.choices)
    return parameter.variant.type != "string" and tools.asks_for_removal(parameter.name)


restrictions_of = lru_cache(maxsize=4096)(Restrictions)


@lru_cache(maxsize=1024)
def creates_a_new_thing(tool: Tool) -> bool:
    """Whether a call with fresh names makes a thing of its own, and so may name an existing one as its parent."""
    if _verb_of(tool) is not Verb.ADD or restrictions_of(tool).apply:
        return False
    roots = arguments_of(tool).variants
    is_named = all(
        any(is_a_name(name) and _names_its_subject(tool.name, name) for name in root.required) for root in roots
    )
    return tools.adds_a_separate_thing(tool.name, is_named=is_named)


def _names_its_subject(tool: str, parameter: str) -> bool:
    """Whether the parameter names the tool's own kind of thing, as `title` and `note_id` do for `add_user_note`."""
    words = words_of(parameter)
    nouns = words[:-1] if is_id(parameter) or is_a_name(parameter) else words
    return nouns[-1:] in ((), ("new",), tools.kind_of(tool)[-1:])


def may_name_what_exists(tool: Tool, parameter: str, value: Json) -> bool:
    """Whether a tool that may write leaves alone whatever this value of the parameter names."""
    if restrictions_of(tool).apply or any(map(is_sql_that_writes, strings_in(value))):
        return False
    if _verb_of(tool) in (Verb.READ, Verb.COMPUTE):
        return True
    is_a_file = role_of(parameter, "string", "", "", tool.name) is Role.PATH and not wants_a_folder(parameter)
    # A record may hold an id of its own.
    is_a_record = "{" in str(value)
    is_a_target = is_a_file or is_a_record or _names_its_subject(tool.name, parameter)
    return creates_a_new_thing(tool) and not (is_a_target or tools.asks_for_removal(parameter))


def _verb_of(tool: Tool) -> Verb:
    return tools.verb_of(tool.name, tool.description)
