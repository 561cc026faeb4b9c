"""The names that a suite declares."""

from dataclasses import dataclass
from typing import Any

from mcproof.config.forms import Form
from mcproof.config.scalars import TEXT
from mcproof.config.variables import BAD, Scope
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject

#: Each kind of name, with the top-level key that declares them.
KINDS = {"server": "servers", "stub": "stubs", "identity": "identities", "model": "models"}


@dataclass
class Declared(Form):
    """The name of a server, a stub, an identity or a model."""

    kind: str
    wanted = "a name"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        name = TEXT.read(value, place, scope)
        return BAD if name is BAD else scope.declared_name(self.kind, name, place)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"type": "string"}
