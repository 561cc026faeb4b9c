"""A catalog that is read from a file or a server, and the format in which it is saved."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mcproof.features.catalog.look import CATALOG_FORMAT, Look
from mcproof.model.catalog import LISTINGS, TOOLS, Catalog, Listing, Tool
from mcproof.model.errors import UsageError
from mcproof.model.files import LARGEST_STORED, read_json, read_text
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in

CATALOG_ROLE = "the catalog"


def tools_in(document: Json) -> list[Json] | None:
    """The list in a catalog, a `tools/list` result, or a whole response; or the bare list."""
    inner = as_object(document).get("result", document)
    tools = inner if isinstance(inner, list) else as_object(inner).get("tools")
    return tools if isinstance(tools, list) else None


def read_catalog(path: Path) -> Json:
    document = read_json(path, role=CATALOG_ROLE)
    tools = tools_in(document)
    if (number := as_object(document).get("format", CATALOG_FORMAT)) != CATALOG_FORMAT:
        raise UsageError(f"{path}: this mcproof reads catalogs of format {CATALOG_FORMAT}, not {compact(number)}")
    if tools is None or not all(isinstance(tool, dict) for tool in tools):
        raise UsageError(f"{path}: expected the output of `mcproof list --json`, or a `tools/list` result")
    return document


def is_plain_json(path: Path) -> bool:
    """Whether a catalog has no comments or trailing commas, which writing it again would drop."""
    try:
        json.loads(read_text(path, CATALOG_ROLE, LARGEST_STORED))
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class SavedCatalog:
    """A catalog in any form that `lint` reads. A bare `tools/list` result says nothing about resources or prompts."""

    document: Json
    #: The catalog's source, for messages.
    label: str

    @classmethod
    def read(cls, path: Path) -> "SavedCatalog":
        """Read a catalog's file. Raises UsageError."""
        return cls(read_catalog(path), str(path))._require_complete()

    @classmethod
    def of(cls, look: Look) -> "SavedCatalog":
        """Return a server's catalog as it would be after saving and reading it. Raises UsageError."""
        return cls(_for_saving(look), look.value["server"]["name"])._require_complete(look.problem)

    def _require_complete(self, problem: str = "") -> "SavedCatalog":
        """Refuse an incomplete list of tools, since the unlisted ones would be reported as missing."""
        if as_object(as_object(self.document).get("result", self.document)).get("nextCursor"):
            raise UsageError(f"{self.label} is one page of several. Save them all with `mcproof list --json`.")
        if not self.has_complete(TOOLS):
            raise UsageError(f"{self.label}: {problem or 'its list of tools was incomplete when it was saved'}")
        for number, tool in enumerate(self._catalog.of(TOOLS), 1):
            if not isinstance(tool.get("name"), str):
                raise UsageError(f"{self.label}: tool {number} has no `name`")
        return self

    def part(self, key: str) -> Json:
        return as_object(self.document).get(key)

    def about(self, key: str) -> str:
        """Return the server's `name`, `version` or `revision`, or an empty string."""
        return as_text(as_object(self.part("server")).get(key))

    def has_complete(self, listing: Listing) -> bool:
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
    """Return the file's text, sorted throughout, since some servers change their order at each start."""
    return json.dumps(_for_saving(look), indent=2) + "\n"


def _for_saving(look: Look) -> JsonObject:
    document = {key: _sorted(value) for key, value in look.value.items()}
    for listing in LISTINGS.values():
        document[listing.key] = _by_identity(document[listing.key], listing.identity)
    if gaps := [listing.key for listing in LISTINGS.values() if f"`{listing.method}`" in look.problem]:
        document["incomplete"] = gaps
    return document


def _by_identity(items: list[JsonObject], key: str) -> list[JsonObject]:
    """Sort the items, and put each one's name first, so that a diff of the file reads well."""
    named = [{key: item[key], **item} if key in item else item for item in items]
    return sorted(named, key=lambda item: as_text(item.get(key)))


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
