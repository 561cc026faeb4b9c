"""Compares what a refusal objects to with the call and its schema."""

from collections.abc import Iterator
from typing import NamedTuple

from mcproof.explore.explorer.calls import Explorer, MadeCall
from mcproof.explore.explorer.known_values import marks_in
from mcproof.explore.explorer.operations import Operation
from mcproof.explore.explorer.places import ArgumentPlace, description_of
from mcproof.explore.explorer.search import refusal_in
from mcproof.heuristics.error_text import is_about_the_result
from mcproof.heuristics.failure_reports import Evidence
from mcproof.heuristics.languages import mentioned_in
from mcproof.heuristics.objections import (
    Ground,
    Objection,
    objections_in,
    states_a_condition,
)
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.words import is_plural, words_of
from mcproof.model.paths import JsonPath, general_path, parsed
from mcproof.model.text import fence, quote
from mcproof.model.values import ABSENT, as_list, as_object, strings_in, type_name
from mcproof.rules import reply_errors
from mcproof.rules.refusals import is_from_a_validator
from mcproof.schema.walk import subschemas


class Suspicion(NamedTuple):
    #: The start of the finding's cause.
    kind: str
    name: str
    #: A clause that says how the refusal contradicts the schema.
    message: str
    objection: Objection
    #: None for an argument that the schema does not declare.
    place: ArgumentPlace | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.name


class RefusalReader:
    """Reads the refusals of one tool. It makes no calls."""

    def __init__(self, explorer: Explorer, operation: Operation) -> None:
        self._explorer, self._operation = explorer, operation
        schemas = (schema for _, schema in subschemas(operation.tool.input_schema))
        names = (
            name for each in schemas for name in (*as_object(each.get("properties")), *as_list(each.get("required")))
        )
        self._declared = {words_of(str(name)) for name in names}

    def demanded(self, call: MadeCall) -> list[JsonPath]:
        """Return the optional places that the call left out, and the refusal asks for."""
        places = [place for place in self._explorer.places_of(call) if place.value is ABSENT]
        missing = (each for each in objections_in(refusal_in(call.exchange)) if each.ground is Ground.MISSING)
        paths = (path for each in missing for path in (each.paths[:1] if each.is_a_choice else each.paths))
        return list(dict.fromkeys(place.path for path in paths for place in _places_named(path, places)))

    def suspicions(self, call: MadeCall) -> Iterator[Suspicion]:
        exchange = call.exchange
        if call.worked or not (exchange.refused or reply_errors.evidence_of_failure(exchange) >= Evidence.OPENING):
            return
        if exchange.refused and (is_from_a_validator(exchange) or reply_errors.unhandled_exception(exchange)):
            return
        places, refusal = self._explorer.places_of(call), refusal_in(exchange)
        if is_about_the_result(refusal):
            return
        sent = {words_of(text) for text in strings_in(call.arguments)}
        for objection in objections_in(refusal):
            # In "unknown field: colour", the name may be a value of ours.
            if not any(words_of(general_path(path)) in sent or marks_in(path) for path in objection.paths):
                yield from self._suspicion(objection, call, places, refusal)

    def _suspicion(
        self, objection: Objection, call: MadeCall, places: list[ArgumentPlace], refusal: str
    ) -> Iterator[Suspicion]:
        ground = objection.ground
        named = [place for path in objection.paths for place in _places_named(path, places)]
        given = [place for place in named if place.value is not ABSENT]
        if ground is Ground.OTHER_NAMES:
            given = [place for place in places if len(place.path) == 1 and place.value is not ABSENT]
            spelt = {path[-1] for path in objection.paths}
            is_of_the_top = not any(isinstance(place.value, dict | list) for place in given)
            given = [place for place in given if place.name not in spelt and is_of_the_top]
        for place in given[:1]:
            name, kind = general_path(place.path), type_name(place.value).replace("integer", "number")
            if ground in (Ground.UNKNOWN_NAME, Ground.OTHER_NAMES):
                message = f"`{fence(name)}` is in the schema, but the tool does not know it"
                yield Suspicion("unknown", name, message, objection, place)
            elif ground is Ground.UNKNOWN_VALUE:
                if place.variant.choices and not states_a_condition(refusal) and len(given) == 1:
                    message = f"the schema lists {quote(place.value)} for `{fence(name)}`, but the tool refuses it"
                    yield Suspicion("value", name, message, objection, place)
            elif ground is Ground.WRONG_TYPE and objection.type != kind:
                # Of a list `labels`, "label must be an object" is about an item.
                is_of_an_item = kind == "array" and is_plural(place.name) and not is_plural(str(objection.paths[0][-1]))
                is_allowed = is_of_an_item and self._allows((*place.path, 0), objection.type)
                if len(given) == 1 and not (is_allowed or self._allows(place.path, objection.type)):
                    message = f"the schema gives `{fence(name)}` the type {place.variant.type}, but the tool refuses it"
                    yield Suspicion("type", name, message, objection, place)
            elif self._is_all_given(objection, named, places) and not self.may_hold_fields(call):
                # A refusal that quotes the value has found it.
                is_quoted = any(text in refusal for text in strings_in(place.value) if len(text) > 3)
                if not (is_quoted or objection.has_another_reason):
                    message = f"`{fence(name)}` was given, but the tool does not find it"
                    yield Suspicion("given", name, message, objection, place)
        if ground in (Ground.MISSING, Ground.WRONG_TYPE) and len(given) == len(named):
            names = [str(path[-1]) for path in objection.paths if not self._is_declared(path, places)]
            if names and (not objection.is_a_choice or len(names) == len(objection.paths)):
                message = f"the tool asks for `{fence(names[0])}`, which its schema does not declare"
                yield Suspicion("undeclared", names[0], message, objection)

    def _is_declared(self, path: JsonPath, places: list[ArgumentPlace]) -> bool:
        """Whether the schema has the name, or it is no name of an argument at all."""
        name = str(path[-1])
        is_free_form = any(place.name in path[:-1] and not place.variant.properties for place in places)
        is_a_tool = name in self._explorer.client.session.tools
        # "Give an id" may well mean the `project_id` that was left out.
        absent = (f"{place.name} {place.variant.description}" for place in places if place.value is ABSENT)
        is_left_out = len(words_of(name)) == 1 and any(words_of(name)[0] in words_of(text) for text in absent)
        is_a_name = name.replace("-", "_").isidentifier() and not is_a_tool
        return not is_a_name or is_free_form or is_left_out or words_of(name) in self._declared

    def _is_all_given(self, objection: Objection, named: list[ArgumentPlace], places: list[ArgumentPlace]) -> bool:
        absent = {place.name for place in places if place.value is ABSENT}
        if any(not absent.isdisjoint(path[:-1]) for path in objection.paths):
            return False
        # "Both names are required" may well mean the `new_name` that was left out.
        if any(set(words_of(place.name)) < set(words_of(name)) for place in named for name in absent):
            return False
        has_each = all(_places_named(path, places) for path in objection.paths) or objection.is_a_choice
        return has_each and all(place.value not in (ABSENT, None, "", [], {}) for place in named)

    def _allows(self, path: JsonPath, wanted: str) -> bool:
        forms = self._explorer.source_for(self._operation).root.variants
        for step in path:
            holders = [form for form in forms if form.type == ("array" if isinstance(step, int) else "object")]
            nodes = [form.item(step) if isinstance(step, int) else form.property(str(step)) for form in holders]
            forms = [form for node in nodes for form in node.variants]
        return any(form.type.replace("integer", "number") == wanted for form in forms)

    def may_hold_fields(self, call: MadeCall, *, with_files: bool = False) -> bool:
        """Whether the call has a value with fields that the schema leaves open, where the missing one may belong."""
        role = self._explorer.source_for(self._operation).builder.role
        for place in self._explorer.places_of(call):
            if place.variant.type == "object" and not place.variant.properties:
                return True
            if isinstance(place.value, str) and (
                parsed(place.value) is not place.value
                or any(
                    each.has_fields for each in mentioned_in(f"{place.name} {description_of(place, self._operation)}")
                )
                or (with_files and role(place.variant, place.name) is Role.PATH)
            ):
                return True
        return False


def _places_named(path: JsonPath, places: list[ArgumentPlace]) -> list[ArgumentPlace]:
    """Return the places whose paths end as this one does, for as many steps as any."""

    def steps_shared(place: ArgumentPlace) -> int:
        pairs = zip(reversed(path), reversed(place.path), strict=False)
        alike = [isinstance(a, int) if isinstance(b, int) else words_of(str(a)) == words_of(str(b)) for a, b in pairs]
        shared = [*alike, False].index(False)
        return shared if any(isinstance(step, str) for step in path[len(path) - shared :]) else 0

    most = max(map(steps_shared, places), default=0)
    return [place for place in places if most and steps_shared(place) == most]
