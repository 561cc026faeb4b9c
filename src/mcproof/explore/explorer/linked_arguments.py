"""Builds a step's arguments from the values that earlier calls made known.

Each parameter gets the known value that fits it best, or else a fresh one. Outside a sandbox, a tool that may write
gets only values that this run created, or the parent of what it creates. An id as short as 3 must also be of the kind
that the parameter asks for, since our note 3 is somebody's user 3.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from random import Random

from mcproof.client.arguments import (
    WAITS,
    SafeBuilder,
    looks_like_an_address,
)
from mcproof.client.restrictions import Values, creates_a_new_thing, may_name_what_exists
from mcproof.explore.explorer.known_values import UNNAMED, KnownValue
from mcproof.explore.explorer.operations import ON_THE_WEB, Choice, Fed, Fresh, Made, PlannedCall, Style
from mcproof.explore.explorer.places import named_leaves
from mcproof.explore.explorer.samples import kinds_for
from mcproof.heuristics import parameters
from mcproof.heuristics.languages import LANGUAGES, MARK, TABLE, is_sql_that_writes, languages_of, samples_for
from mcproof.heuristics.parameters import (
    Role,
    is_a_name,
    is_a_position,
    is_a_search,
    is_a_version,
    is_id,
    is_prose,
    is_the_new_value,
    is_the_old_value,
)
from mcproof.heuristics.selectors import SelectorUse, use_of, widens
from mcproof.heuristics.tools import Verb, involves_two_things
from mcproof.heuristics.words import WordList, words_of
from mcproof.heuristics.writes import adds_to_its_target
from mcproof.model.paths import JsonPath, parsed, set_at
from mcproof.model.text import compact
from mcproof.model.values import ABSENT, Json, JsonObject, is_number, strings_in
from mcproof.schema.build import TOKEN, Unbuildable, numbers_near
from mcproof.schema.nodes import Node, Variant

#: Things that have lines, rows or pages in them.
_CONTAINERS = WordList("document doc note sheet worksheet workbook table notebook presentation deck list board")
_DESTINATIONS = WordList("target destination dest dst other")


class LinkedArguments(SafeBuilder):
    """The arguments of one step. Fresh values come from `entropy`, so that no earlier run has used it."""

    def __init__(
        self, step: PlannedCall, available: Sequence[KnownValue], entropy: Random, scratch: Path | None
    ) -> None:
        operation = self._operation = step.operation
        tool, self._is_isolated = operation.tool, operation.takes_any_value
        super().__init__(tool, Random(step.seed), writes=operation.may_write, scratch=scratch, given=operation.given)
        self._step = step
        self._fresh = SafeBuilder(tool, entropy, writes=True, scratch=scratch)
        if self._is_isolated:
            self.restrictions = self._fresh.restrictions = None
        takes_found_values = not self.writes or creates_a_new_thing(tool)
        self._available = [
            known
            for known in available
            if known.ours or self._is_isolated or (takes_found_values and self._is_safe_to_read(known))
        ]
        #: Each parameter that was given a known value, with that value and how well it fits.
        self.fed: list[tuple[str, KnownValue, float]] = []
        #: The fresh values, and the parameters among them that take any text.
        self.made: list[KnownValue] = []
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
        self.fed, self.made, self.prose = [], [], []
        self.varied |= self._step.seed is not None
        return super().build(node, name, depth)

    def role(self, variant: Variant, name: str) -> Role:
        role = super().role(variant, name)
        # In `replace_content(content)` the parameter has the tool's noun, and still names nothing.
        writes_text = self._operation.verb in (Verb.PUT, Verb.CHANGE) or (
            self._operation.verb is Verb.ADD and adds_to_its_target(self._operation.name)
        )
        is_the_text = role is Role.ID and parameters.is_the_whole_text(name) and writes_text
        return Role.PLAIN if is_the_text and variant.type == "string" and not variant.format else role

    def token(self) -> str:
        return self._fresh.token()

    def needs(self, name: str, node: Node) -> bool:
        is_lean = Style.LEAN in self._step.style and name not in self.given
        if is_lean and not self._can_feed(name, node) and (self._is_isolated or self._may_leave_out(name, node)):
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
        if Style.LEAN in self._step.style and name != self._wrapper and super().needs(name, node):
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
        if known is None or known.role is Role.PLAIN:
            yield from self._in_its_language(variant, name)
        if known is not None:
            self.fed.append((name, known, fit))
            yield self._as_wanted(known, variant, name)
        elif self._operation.verb is Verb.READ and Style.FULL in self._step.style and self._enriches(variant, name):
            yield from [True] if variant.type == "boolean" else numbers_near(100, variant)
        for value in self._own(variant, name, role):
            is_small = is_number(value) and self._is_isolated
            if variant.admits(value) and (
                TOKEN.search(str(value)) or (self.writes and role is Role.ID and not is_small)
            ):
                self._note_made(name, value, role)
                self.prose += [name] if self._takes_any_text(variant, name) else []
            yield value

    def _note_made(self, name: str, value: Json, role: Role) -> None:
        kind = tuple(word for word in words_of(name)[:-1] if not is_the_new_value(word)) or self._operation.kind
        self.made.append(KnownValue(words_of(name) or UNNAMED, kind, value, role, ours=True))

    def _in_its_language(self, variant: Variant, name: str) -> Iterator[Json]:
        """Yield a sample, if the parameter's name says what it is written in and no marked text could be."""
        tool = self._operation
        is_plain = variant.type == "string" and not variant.format and self._step.text is None
        for language in (
            languages_of(name, "", f"{tool.name} {tool.description} {variant.description}") if is_plain else ()
        ):
            for sample in samples_for(name, language, tool.name):
                # With no table to go on, a query of one would only fail.
                if self.may_take(variant, name, sample) and (
                    TABLE not in sample or "CREATE" in sample or self._table()
                ):
                    yield self._filled(sample, name)

    def _table(self) -> KnownValue | None:
        tables = [known for known in self._available if known.owner[-1:] == ("table",) and known.is_a_key]
        # Even an INSERT may replace a row.
        tables = [known for known in tables if known.ours or self._is_isolated or not self.writes]
        return next((known for known in tables if re.fullmatch(r"[A-Za-z_]\w*", str(known.value))), None)

    def _filled(self, value: Json, name: str) -> Json:
        """Fill in the placeholders of a sample, and give new tokens to text that was copied from another call."""
        if isinstance(value, dict):
            return {key: self._filled(item, key) for key, item in value.items()}
        if not isinstance(value, str):
            return [self._filled(item, name) for item in value] if isinstance(value, list) else value
        if TABLE in value:
            table = None if "CREATE" in value else self._table()
            if table is None:
                table = KnownValue(("name",), ("table",), self.token().replace("-", "_"), Role.ID, ours=True)
                self.made.append(table)
            else:
                self.fed.append((name, table, 2.0))
            value = value.replace(TABLE, str(table.value))
        return re.sub(re.escape(MARK), lambda _: self.token(), value)

    def may_take(self, variant: Variant, name: str, value: Json) -> bool:
        """Whether a value that is neither fresh nor known is harmless here."""
        role, allowed = self.role(variant, name), self.allowed(variant, name)
        if self._is_isolated:
            return role not in WAITS
        if role not in (Role.PLAIN, Role.ID) or any(map(looks_like_an_address, strings_in(value))):
            return False
        if not self.writes:
            return not any(map(is_sql_that_writes, strings_in(value)))
        if isinstance(allowed, tuple):
            return role is Role.PLAIN and value in allowed
        if isinstance(data := parsed(value) if isinstance(value, str) else value, dict | list):
            is_data = isinstance(value, str) or not self.restrictions
            takes_data = is_data and role is Role.PLAIN and allowed is Values.ANY
            return takes_data and all(self._names_nothing(leaf, key) for key, leaf in named_leaves(data, name))
        if self._is_inside_ours(name):
            return True
        if any(each.is_harmless and each.names.ends(name) and value in each.samples for each in LANGUAGES):
            # A tool that changes things may use a query to select them.
            return self._operation.verb not in (Verb.CHANGE, Verb.DELETE)
        if role is not Role.PLAIN or allowed is not Values.ANY:
            return False
        return not isinstance(value, str) or value in (variant.choices or ()) or self._may_take_text(name, value)

    def _may_take_text(self, name: str, text: str) -> bool:
        """Text that the server suggests may name one of its things, or be a command."""
        if MARK in text:
            return True
        operation, is_a_sample = self._operation, any(text in language.samples for language in LANGUAGES)
        # The last word tells `new_status` from `new_owner`.
        use = use_of("".join(words_of(name)[-1:]), "string", "", "", operation.name)
        if not (is_a_sample or len(text.split()) <= (2 if use is SelectorUse.ATTRIBUTE else 1)):
            return False
        if not self.restrictions and may_name_what_exists(operation.tool, name, text):
            return True
        is_on_ours = any(known.ours for _, known, _ in self.fed) or any(
            known.role in (Role.ID, Role.PATH) for known in self.made
        )
        is_a_property = is_a_sample or use in (SelectorUse.ATTRIBUTE, SelectorUse.RANGE, SelectorUse.REMARK)
        return is_on_ours and is_a_property and not widens(text)

    def _names_nothing(self, value: Json, name: str) -> bool:
        """Whether a scalar is no id, name or path, or else is fresh, as those of a description's example are not."""
        if MARK in str(value) or TOKEN.search(str(value)) or value is None or isinstance(value, bool):
            return True
        role = parameters.role_of(name, "number" if is_number(value) else "string", "", "", self._operation.name)
        return role is Role.PLAIN and (is_number(value) or self._may_take_text(name, value))

    def _is_inside_ours(self, name: str) -> bool:
        """Whether the parameter is a position in a file or a document that this run made."""
        if not is_a_position(name) or is_id(name) or _DESTINATIONS.occurs_in(name) or self.given:
            return False
        tool = self._operation.name
        optional = self.restrictions.optional if self.restrictions else ()
        # In `update_row(row, name)`, a name of ours is only what is written.
        return not involves_two_things(tool) and any(
            known.ours
            and known.is_unique
            and fit >= 1
            and fed not in optional
            and use_of(fed, "string", "", "", tool) is not SelectorUse.CONTENT
            and (known.role is Role.PATH or _CONTAINERS.starts(fed) or self._is_the_subject(fed, name))
            for fed, known, fit in self.fed
        )

    def _is_the_subject(self, key: str, position: str) -> bool:
        """Whether the key names the tool's own thing, and the position does not: `trim_song(song_id, start)`."""
        noun = words_of(key)[0]
        return noun in self._operation.kind and words_of(position)[0] not in ("index", "idx", *self._operation.kind[:1])

    def with_choices(self, arguments: JsonObject, root: Node) -> JsonObject:
        """Put in what the search has learnt. Raises Unbuildable for a choice that is not known to be harmless."""
        self.varied = False
        for path, choice in self._step.choices:
            name = next(step for step in reversed(path) if isinstance(step, str))
            variant = _variant_at(root, path, choice)
            if variant is None or not self.given.keys().isdisjoint(path[: self.depth_of_parameters]):
                raise Unbuildable(f"`{name}` cannot be chosen")
            self.fed = [each for each in self.fed if each[0] != name]
            arguments = set_at(arguments, path, self._chosen(variant, name, choice, len(path)))
        versions = [
            fed for fed, known, _ in self.fed if is_a_version(known.name[-1]) and not TOKEN.search(str(known.value))
        ]
        if self.writes and not self._is_isolated and versions and len(versions) == len(self.fed):
            # Beside a thing of ours, a hash proves that we have seen it. Alone, it may name a thing that others share.
            raise Unbuildable(f"no such value for `{versions[0]}` is known to be harmless")
        sent = compact(arguments)
        self.made = [known for known in self.made if compact(known.value).strip('"') in sent]
        return arguments

    def _chosen(self, variant: Variant, name: str, choice: Choice, depth: int) -> Json:
        if isinstance(choice, Made) and choice.suffix:
            self.made.append(KnownValue(words_of(name), (), self.unused_path() + choice.suffix, Role.PATH, ours=True))
            return self.made[-1].value
        if isinstance(choice, Made):
            return self.fresh(variant, name, depth)
        if isinstance(choice, Fresh):
            value, role = self._fresh.fresh(variant, name, depth), self.role(variant, name)
            for text in filter(TOKEN.search, strings_in(value)):
                self._note_made(name, text, role)
            return value
        if isinstance(choice, Fed):
            usable = [
                known
                for known in self._available
                if (not self.writes or self._is_isolated or (known.ours and known.is_unique))
                and (self._is_isolated or self.allowed(variant, name) != ())
                and variant.admits(self._as_wanted(known, variant, name))
                and known.role is not Role.PATH
            ]
            role = self.role(variant, name)
            usable.sort(key=lambda known: (self._fit(known, variant, name), known.role is role), reverse=True)
            for known in list({known.value: known for known in usable}.values())[choice.rank :][:1]:
                self.fed.append((name, known, 0.5))
                return self._as_wanted(known, variant, name)
        elif choice is ABSENT or self.may_take(variant, name, choice):
            return self._filled(choice, name)
        raise Unbuildable(f"no such value for `{name}` is known to be harmless")

    def _own(self, variant: Variant, name: str, role: Role) -> Iterator[Json]:
        text, style = self._step.text, self._step.style
        if text and text.parameter == name and self._takes_any_text(variant, name):
            if not text.is_bare:
                yield f"{self.token()} {text.middle} {self.token()}"
            elif role is Role.PLAIN and is_prose(name) and self.allowed(variant, name) is Values.ANY:
                yield self._filled(text.middle, name)
        replaced = [known for fed, known, _ in self.fed if is_the_old_value(fed)]
        if replaced and is_the_new_value(name) and role is Role.PLAIN:
            # The old text stays, so that any number of such edits can be made to one entity.
            yield f"{replaced[0].value} {self.token()}"
        if role is Role.PATH and self.writes:
            yield (self.token() if Style.RELATIVE in style else self.unused_path()) + self._step.suffix
        if self._is_isolated and variant.type in ("integer", "number"):
            # An unused id does no harm here, but nor does it find anything, and as a count it would never end.
            yield from numbers_near(0 if words_of(name)[-1:] in (("index",), ("idx",)) else 1, variant)
        is_an_id = self.writes and (role is Role.ID or self.allowed(variant, name) is Values.FRESH)
        yield from self._fresh.candidates(variant, name) if is_an_id else super().candidates(variant, name)

    def _as_wanted(self, known: KnownValue, variant: Variant, name: str) -> Json:
        text = str(known.value)
        if variant.type != "string":
            return int(text) if text.isascii() and text.isdigit() else None
        if Style.RELATIVE in self._step.style and self.scratch and PurePath(text).is_relative_to(self.scratch):
            return PurePath(text).relative_to(self.scratch).as_posix()
        mark = TOKEN.search(text)
        is_sought = self._operation.verb is Verb.READ and is_a_search(name)
        is_replaced = self.writes and is_the_old_value(name) and known.role is Role.PLAIN
        return mark[0] if mark and (is_sought or is_replaced) else text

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
        records = {known.record for known in used if known.record}
        fits.sort(key=lambda pair: (pair[1], pair[0].record in records, pair[0] not in used), reverse=True)
        alike = [pair for pair in fits if pair[1] == fits[0][1] and pair[0].place == fits[0][0].place]
        return next(iter(alike[0 if records else self._step.item :]), (None, 0))

    def _fit(self, known: KnownValue, variant: Variant, name: str) -> float:
        operation, words, role = self._operation, words_of(name), self.role(variant, name)
        if not words or (self.writes and is_the_new_value(name)):
            return 0
        is_ours = known.ours and (not known.is_inner or any(fed.role is Role.PATH for _, fed, _ in self.fed))
        if self.writes and not (is_ours or self._is_isolated or self._names_a_parent(known, name)):
            return 0
        if is_a_version(name) or is_a_version(known.name[-1]):
            return (3.0 + (known.name == words)) * (is_a_version(name) and is_a_version(known.name[-1]))
        if operation.verb is Verb.READ and is_a_search(name) and role is Role.PLAIN:
            return float(known.capture is None and known.role is not Role.PATH and bool(TOKEN.search(str(known.value))))
        if is_the_old_value(name) and role is Role.PLAIN:
            return 2.0 * (known.role is Role.PLAIN and known.ours)
        if parameters.is_a_cursor(name):
            return 3.0 * (known.name[-1] == words[-1] and known.kind == operation.kind and not known.ours)
        if Role.PATH in (role, known.role) or Role.URL in (role, known.role):
            # Of two paths of one tool, each says what kind of file it is for.
            wanted = kinds_for(f"{name} {variant.description[:100]}")[:-1] if role is Role.PATH else []
            is_of_its_kind = any(str(known.value).endswith(ending) for ending in wanted[:1])
            return (2.0 + (known.name == words) + 1.5 * is_of_its_kind) * (role is known.role)
        qualifier = parameters.qualifier_of(name)
        names_itself = words == operation.kind or (
            (is_a_name(name) or is_id(name)) and words[:-1] in ((), operation.kind)
        )
        if operation.verb is Verb.ADD and names_itself:
            return 0
        if role is Role.PLAIN and operation.verb is not Verb.READ and (is_prose(name) or operation.verb is Verb.ADD):
            return _by_description(known, variant) or 1.5 * (words == known.kind and known.is_a_key and known.is_unique)
        return self._fit_by_name(known, words, qualifier) or _by_description(known, variant)

    def _names_a_parent(self, known: KnownValue, name: str) -> bool:
        """Whether the parameter asks for this kind of thing, and that is not the kind that the tool creates."""
        words = words_of(name)
        wanted = words[:-1] if is_id(name) or is_a_name(name) else words
        is_its_kind = bool(wanted) and known.owner[-len(wanted) :] == wanted
        return is_its_kind and may_name_what_exists(self._operation.tool, name, known.value)

    def _fit_by_name(self, known: KnownValue, words: tuple[str, ...], qualifier: tuple[str, ...]) -> float:
        kind = known.owner
        same_kind = kind[-len(qualifier) :] == qualifier if qualifier else kind == self._operation.kind
        if words[-1] == known.name[-1] or parameters.are_the_same_id(words[-1], known.name[-1]):
            if same_kind:
                return 3 + (words == known.name) / 2
            return 2.0 * (not qualifier and (known.is_unique or not self.writes))
        is_sure = known.is_unique or is_id(known.name[-1]) or known.is_inner or not known.ours
        if words == kind[-len(words) :] and known.is_a_key and is_sure:
            # As in `delete_user(user)`.
            return 2.5 if is_id(known.name[-1]) else 2.4
        return 0.5 * (is_id(words[-1]) and same_kind and known.is_a_key and known.is_unique)


def _by_description(known: KnownValue, variant: Variant) -> float:
    """Return the fit by description, as for `from`: "the name of the entity where the relation starts"."""
    words = set(words_of(variant.description[:100]))
    return 1.5 * (known.is_a_key and known.is_unique and bool(known.kind) and {known.name[-1], known.kind[-1]} <= words)


def _variant_at(node: Node, path: JsonPath, choice: Choice) -> Variant | None:
    """Return the form of the place that suits the choice."""
    for step in path:
        holders = [form for form in node.variants if form.type == ("array" if isinstance(step, int) else "object")]
        if (holder := max(holders, key=lambda form: step in form.properties, default=None)) is None:
            return None
        node = holder.item(step) if isinstance(step, int) else holder.property(str(step))
    return max(node.variants, key=lambda form: form.admits(choice), default=None)
