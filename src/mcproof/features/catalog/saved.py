"""A catalog to judge, from a file or from a server, and the form in which one is saved."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mcproof.features.catalog.look import Look
from mcproof.features.lint.run import read_catalog, tools_in
from mcproof.model.catalog import LISTINGS, TOOLS, Catalog, Listing, Tool
from mcproof.model.errors import UsageError
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in


@dataclass(frozen=True)
class SavedCatalog:
    """Any form that `lint` reads. A bare `tools/list` result says nothing of resources or prompts."""

    document: Json
    #: Where it came from, for messages.
    label: str

    @classmethod
    def read(cls, path: Path) -> "SavedCatalog":
        """Raises UsageError."""
        return cls(read_catalog(path), str(path))._whole()

    @classmethod
    def of(cls, look: Look) -> "SavedCatalog":
        """Equal to what saving it and reading it back would give. Raises UsageError."""
        return cls(_for_saving(look), look.value["server"]["name"])._whole(look.problem)

    def _whole(self, problem: str = "") -> "SavedCatalog":
        """With part of the tools, the rest would be taken for missing."""
        if as_object(as_object(self.document).get("result", self.document)).get("nextCursor"):
            raise UsageError(f"{self.label} is one page of several. Save them all with `mcproof list --json`.")
        if not self.tells_of(TOOLS):
            raise UsageError(f"{self.label}: {problem or 'its list of tools was incomplete when it was saved'}")
        for number, tool in enumerate(self._catalog.of(TOOLS), 1):
            if not isinstance(tool.get("name"), str):
                raise UsageError(f"{self.label}: tool {number} has no `name`")
        return self

    def part(self, key: str) -> Json:
        return as_object(self.document).get(key)

    def about(self, key: str) -> str:
        """The server's `name`, `version` or `revision`, if it is known."""
        return as_text(as_object(self.part("server")).get(key))

    def tells_of(self, listing: Listing) -> bool:
        listed = listing is TOOLS or isinstance(self.part(listing.key), list)
        return listed and listing.key not in as_list(self.part("incomplete"))

    @cached_property
    def _catalog(self) -> Catalog:
        items = {listing.key: objects_in(self.part(listing.key)) for listing in LISTINGS.values()}
        return Catalog(items | {TOOLS.key: objects_in(tools_in(self.document))})

    def named(self, listing: Listing) -> dict[str, JsonObject]:
        return dict(sorted(self._catalog.named(listing).items()))

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {name: Tool(name, definition) for name, definition in self.named(TOOLS).items()}


def saved_text(look: Look) -> str:
    """Sorted throughout, since some servers list their tools and properties in another order at each start."""
    return json.dumps(_for_saving(look), indent=2) + "\n"


def _for_saving(look: Look) -> JsonObject:
    document = {key: _sorted(value) for key, value in look.value.items()}
    for listing in LISTINGS.values():
        document[listing.key] = _by_identity(document[listing.key], listing.identity)
    if gaps := [listing.key for listing in LISTINGS.values() if f"`{listing.method}`" in look.problem]:
        document["incomplete"] = gaps
    return document


def _by_identity(items: list[JsonObject], key: str) -> list[JsonObject]:
    """Each item starts with its name, so that a change to the file reads well."""
    named = [{key: item[key], **item} if key in item else item for item in items]
    return sorted(named, key=lambda item: as_text(item.get(key)))


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
