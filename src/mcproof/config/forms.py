"""The forms that values in a file may take. One description both reads a file and makes its JSON Schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mcproof.config.variables import BAD, Scope, has_bad
from mcproof.config.yaml import List, Map, read_yaml
from mcproof.model.files import read_text
from mcproof.model.source import BadFiles, Place, Problem, Source
from mcproof.model.templates import Template, escaped, is_fixed
from mcproof.model.text import clip, compact, did_you_mean, series
from mcproof.model.values import Json, JsonObject

VARIABLE: JsonObject = {"type": "string", "pattern": r"\$\{"}
_Plan = TypeVar("_Plan")


class Form(ABC):
    #: The words that follow "expected" in an error.
    wanted: str

    @abstractmethod
    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        """Return the converted value, or BAD after adding each of its problems to the scope."""

    @abstractmethod
    def schema(self, definitions: JsonObject) -> JsonObject: ...

    def takes(self, value: Json) -> bool:
        """Whether the value is meant as this form, when there are others that it could be."""
        return not isinstance(value, dict | list)

    @property
    def wants_text(self) -> bool:
        return False

    def refuse_resolved(self, value: Json, place: Place, scope: Scope) -> Any:
        """Like `refuse`, but if a variable was written, the error shows its value."""
        value = scope.resolve(value, place) if isinstance(value, str) else value
        return BAD if value is BAD else self.refuse(value, place, scope)

    def refuse(self, value: Json, place: Place, scope: Scope) -> Any:
        if isinstance(value, Template):
            return scope.complain(place, "this must be known before the run, and the variable is not")
        got = "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else compact(value)
        return scope.complain(place, f"expected {self.wanted}, not {'nothing' if value is None else clip(got, 60)}")


def member(form: Form, parent: Map | List, key: Any, scope: Scope) -> Any:
    """Read one member of a mapping or list. A form that wants text gets a number as it was spelt."""
    value = parent.spellings[key] if key in parent.spellings and form.wants_text else parent[key]
    return form.read(value, parent.places[key], scope)


def expanded(value: Json, place: Place, scope: Scope) -> Json:
    """Resolve a variable that holds a whole list or mapping. Any other value is left as written."""
    if not (isinstance(value, str) and value.startswith("${")):
        return value
    whole = scope.resolve(value, place)
    return placed(whole, place) if isinstance(whole, dict | list) else value


def placed(value: Json, place: Place) -> Json:
    """Convert plain JSON to YAML values, all located at one place."""
    if isinstance(value, dict):
        return Map.at(place, {key: placed(item, place) for key, item in value.items()})
    if isinstance(value, list):
        return List.at(place, [placed(item, place) for item in value])
    return escaped(value) if isinstance(value, str) else value


@dataclass
class ListOf(Form):
    item: Form
    #: One item may be written without the list around it.
    or_one: bool = False
    may_be_empty: bool = True
    wanted = "a list"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, List) and not isinstance(value := expanded(value, place, scope), List):
            if not self.or_one:
                return self.refuse_resolved(value, place, scope)
            item = self.item.read(value, place, scope)
            return BAD if item is BAD else [item]
        if not value and not self.may_be_empty:
            return scope.complain(place, "this list cannot be empty")
        items = [member(self.item, value, index, scope) for index in range(len(value))]
        return BAD if has_bad(items) else items

    def takes(self, value: Json) -> bool:
        return isinstance(value, list)

    def schema(self, definitions: JsonObject) -> JsonObject:
        item = self.item.schema(definitions)
        listed = {"type": "array", "items": item, **({} if self.may_be_empty else {"minItems": 1})}
        return {"anyOf": [listed, item if self.or_one else VARIABLE]}


@dataclass
class MapOf(Form):
    item: Form
    wanted = "a mapping"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value := expanded(value, place, scope), Map):
            return self.refuse_resolved(value, place, scope)
        members = {key: member(self.item, value, key, scope) for key in value}
        return BAD if has_bad(members.values()) else members

    def takes(self, value: Json) -> bool:
        return isinstance(value, dict)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"anyOf": [{"type": "object", "additionalProperties": self.item.schema(definitions)}, VARIABLE]}


class Either(Form):
    """The first of the forms that the value is meant as."""

    def __init__(self, *forms: Form) -> None:
        self._forms = forms
        self.wanted = series([form.wanted for form in forms], last="or")

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        value = expanded(value, place, scope)
        form = next((form for form in self._forms if form.takes(value)), None)
        return self.refuse(value, place, scope) if form is None or value is None else form.read(value, place, scope)

    def takes(self, value: Json) -> bool:
        return any(form.takes(value) for form in self._forms)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"anyOf": [form.schema(definitions) for form in self._forms]}


@dataclass
class Then(Form):
    """A form, and a function of its value and place that checks or converts it, and may raise ValueError."""

    form: Form
    convert: Callable[[Any, Place], Any]
    #: Do not convert a value that has variables which only the run can fill in.
    fixed_only: bool = False

    def __post_init__(self) -> None:
        self.wanted = self.form.wanted

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        value = self.form.read(value, place, scope)
        if value is BAD or (self.fixed_only and not is_fixed(value)):
            return value
        try:
            return self.convert(value, place)
        except ValueError as error:
            return scope.complain(place, str(error))

    def takes(self, value: Json) -> bool:
        return self.form.takes(value)

    @property
    def wants_text(self) -> bool:
        return self.form.wants_text

    def schema(self, definitions: JsonObject) -> JsonObject:
        return self.form.schema(definitions)


@dataclass(frozen=True)
class Field:
    form: Form
    #: Shown by editors, and in docs/reference/keys.md.
    help: str
    required: bool = False
    #: In words, what applies where the key is left out.
    default: str = ""

    @property
    def description(self) -> str:
        return f"{self.help} Default: {self.default}." if self.default else self.help


#: Checks how the keys of a mapping combine. Yields the offending key (None for the whole mapping) and a message.
KeyRule = Callable[[Map], Iterable[tuple[str | None, str]]]


class Record(Form):
    """A mapping with known keys. It reads as a dict of the keys that are present."""

    wanted = "a mapping"

    def __init__(
        self,
        name: str,
        fields: Mapping[str, Field],
        *,
        one_of: Sequence[str] = (),
        unsupported: Mapping[str, str] | None = None,
        rule: KeyRule | None = None,
        sections: bool = False,
    ) -> None:
        """Exactly one of the keys in `one_of` is needed. `unsupported` says why a key is not taken.

        With `sections`, a key with nothing under it counts as absent, as when all its lines are commented out.
        """
        self.name = name
        self.fields = dict(fields)
        self._one_of = one_of
        self._rule = rule
        self._sections = sections
        self.unsupported = dict(unsupported or {})
        self._required = [key for key, field in fields.items() if field.required]

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, Map) and not isinstance(value := expanded(value, place, scope), Map):
            return self.refuse_resolved(value, place, scope)
        found, meant, valid = {}, [], True
        for key, written in value.items():
            if key not in self.fields:
                valid = False
                meant.append(self._unknown(key, value.key_place(key), scope))
            elif written is not None or not self._sections:
                found[key] = member(self.fields[key].form, value, key, self.scope_for(key, value, scope))
                valid = valid and found[key] is not BAD
        for at, message in self._key_problems(value, [*filter(None, meant)]):
            valid = False
            scope.complain(value.key_place(at) if at else place, message)
        return found if valid else BAD

    def _key_problems(self, value: Map, meant: list[str]) -> Iterable[tuple[str | None, str]]:
        # A misspelt key is one mistake, not two, so the keys that were `meant` are not missed.
        for key in self._required:
            if key not in value and key not in meant:
                yield None, f"{self.name} needs `{key}`"
        if self._one_of and len(value.keys() & self._one_of) != 1 and set(meant).isdisjoint(self._one_of):
            yield None, f"{self.name} needs exactly one of {series([f'`{key}`' for key in self._one_of], last='or')}"
        if self._rule and not meant:
            yield from self._rule(value)

    def scope_for(self, key: str, value: Map, scope: Scope) -> Scope:
        """The scope in which to read one key. A subclass adds the variables that only that key may use."""
        return scope

    def _unknown(self, key: str, place: Place, scope: Scope) -> str:
        """Note the problem, and return the key that was probably meant."""
        if key in self.unsupported:
            scope.complain(place, f"`{key}` {self.unsupported[key]}")
            return ""
        hint = did_you_mean(key.lower(), self.fields)
        known = series([f"`{name}`" for name in self.fields], 30)
        scope.complain(place, f"unknown key `{key}` in {self.name}.{hint or f' It takes {known}.'}")
        return hint.partition("`")[2].partition("`")[0]

    def takes(self, value: Json) -> bool:
        return isinstance(value, dict)

    def schema(self, definitions: JsonObject) -> JsonObject:
        key = re.sub(r"\W+", "-", re.sub(r"^(?:an?|the) ", "", self.name)).strip("-")
        if key not in definitions:
            described = definitions[key] = {
                "title": self.name,
                "type": ["object", "string"],
                "pattern": VARIABLE["pattern"],
            }
            described["additionalProperties"] = False
            schemas = {name: field.form.schema(definitions) for name, field in self.fields.items()}
            if self._sections:
                schemas = {name: {"anyOf": [schema, {"type": "null"}]} for name, schema in schemas.items()}
            described["properties"] = {
                name: {"description": field.description, **schemas[name]} for name, field in self.fields.items()
            }
            if self._required:
                described["required"] = self._required
            if self._one_of:
                described["oneOf"] = [VARIABLE, *({"type": "object", "required": [name]} for name in self._one_of)]
        return {"$ref": f"#/$defs/{key}"}


class Written(NamedTuple):
    """The keys that a Record read, and where."""

    found: dict[str, Any]
    place: Place


def as_tuple(form: ListOf) -> Form:
    return Then(form, lambda items, _: tuple(items))


def construct(plan: type[_Plan], found: Mapping[str, Any], **converted: Any) -> _Plan:
    """Build a dataclass from what a Record read. Each key fills the field of its name, unless that is `converted`."""
    names = vars(plan)["__dataclass_fields__"]
    return plan(**{key: value for key, value in found.items() if key in names} | converted)


def json_schema(form: Form, title: str) -> JsonObject:
    definitions: JsonObject = {}
    root = form.schema(definitions)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **root, "$defs": definitions}


def read_literal_file(path: Path, form: Record) -> Any:
    """Read a YAML file that has no variables, and may be empty. Raises UsageError."""
    problems: list[Problem] = []
    document, place = read_yaml(Source(path, read_text(path)), problems)
    found = {} if document is None else form.read(document, place, Scope(problems, literal=True))
    if problems or found is BAD:
        raise BadFiles(problems)
    return found
