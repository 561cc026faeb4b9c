"""A server's catalog: the tools, resources, templates and prompts that it lists."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcproof.model.values import Json, JsonObject, as_object, as_text

#: The model APIs, editors and directories whose requirements `rules/hosts.py` checks.
HOSTS = (
    *("openai", "openai-strict", "anthropic", "anthropic-strict", "gemini", "vscode", "cursor"),
    *("claude-directory", "chatgpt-directory"),
)


class Listing(NamedTuple):
    """One of the four list methods."""

    method: str
    #: The member of the result that holds the items.
    key: str
    capability: str
    #: The field that identifies an item.
    identity: str


TOOLS = Listing("tools/list", "tools", "tools", "name")
RESOURCES = Listing("resources/list", "resources", "resources", "uri")
TEMPLATES = Listing("resources/templates/list", "resourceTemplates", "resources", "uriTemplate")
PROMPTS = Listing("prompts/list", "prompts", "prompts", "name")
LISTINGS = {listing.method: listing for listing in (TOOLS, RESOURCES, TEMPLATES, PROMPTS)}


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    definition: JsonObject

    @property
    def description(self) -> str:
        return as_text(self.definition.get("description"))

    @property
    def input_schema(self) -> JsonObject:
        return as_object(self.definition.get("inputSchema"))

    @property
    def output_schema(self) -> JsonObject | None:
        schema = self.definition.get("outputSchema")
        return schema if isinstance(schema, dict) else None

    @property
    def is_for_model(self) -> bool:
        """False if its MCP Apps `visibility` leaves out the model, in which case a host must not offer it to one."""
        visibility = as_object(as_object(self.definition.get("_meta")).get("ui")).get("visibility")
        return not isinstance(visibility, list) or "model" in visibility

    def as_plain(self) -> "Tool":
        """Return the same tool without its task settings, for the call policy to judge like any other."""
        return replace(self, definition={**self.definition, "execution": None})

    def hint(self, name: str) -> Json:
        return as_object(self.definition.get("annotations")).get(name)


@dataclass
class Catalog:
    """The listed items exactly as they came, by the key of their listing."""

    items: dict[str, list[JsonObject]] = field(default_factory=dict)
    _indexes: dict[str, tuple[list[JsonObject], dict[str, JsonObject]]] = field(default_factory=dict, repr=False)

    def of(self, listing: Listing) -> list[JsonObject]:
        return self.items.get(listing.key, [])

    def named(self, listing: Listing) -> dict[str, JsonObject]:
        """Map each item's name or URI to the item, leaving out those that have none."""
        items, key = self.of(listing), listing.identity
        if self._indexes.get(listing.key, (None,))[0] is not items:
            self._indexes[listing.key] = items, {item[key]: item for item in items if isinstance(item.get(key), str)}
        return self._indexes[listing.key][1]
