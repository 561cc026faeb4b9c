"""`audit openapi`: checks that each operation of an API has a tool or an action, and the reverse.

The description is read from local files. Nothing is fetched.
"""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcproof.config.openapi import DescriptionFiles
from mcproof.config.yaml import Map
from mcproof.display.markdown import code, heading, table, words
from mcproof.features.audit.prose import prefixes_of
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.findings import FileCheck, report_of
from mcproof.features.list_files import ListEntry
from mcproof.features.pages.files import Fill, refuse_choices
from mcproof.heuristics.words import singular, split
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import count, did_you_mean
from mcproof.model.upstream import ADDITIONAL_OPERATIONS, operations_of
from mcproof.model.values import JsonObject
from mcproof.schema.nodes import choices_of

LONGEST_NAME = 64
#: Generators cut a long `operationId` down to a name of at least this length.
_SHORTEST_CUT = 48
#: Each suggestion compares a name with all the others.
_MOST_HINTS = 50

_Words = tuple[str, ...]

_FIX = "Pair names that differ in --mapping, and give the reason for what is left out on purpose in --excuses."
HAS_TOOL = FileCheck("openapi.operation-has-tool", "each operation has a tool, an action or an excuse", _FIX)
HAS_OPERATION = FileCheck("openapi.tool-has-operation", "each tool and action has an operation or an excuse", _FIX)
NAME_FITS = FileCheck(
    "openapi.name-fits", f"tools' names fit {LONGEST_NAME} characters", "Shorten names that hosts refuse."
)
CURRENT = FileCheck(
    "openapi.entries-current", "each mapping and excuse still applies", "Remove or correct stale entries."
)
CHECKS = (HAS_TOOL, HAS_OPERATION, NAME_FITS, CURRENT)


class AuditedOperation(NamedTuple):
    #: Such as `GET /pets/{id}`.
    route: str
    #: The `operationId`, or empty.
    id: str
    location: str | None

    def __str__(self) -> str:
        return f"{self.route} ({self.id})" if self.id else self.route


def read_operations(path: Path) -> list[AuditedOperation]:
    """Read the operations, without webhooks and callbacks, which are calls that the API makes. Raises UsageError."""
    files = DescriptionFiles()
    document = files.description(path)
    paths, base_file = files.follow(document.get("paths") or {}, path, "`paths`")
    return [
        operation
        for route, item in paths.items()
        if not route.startswith("x-")
        for operation in _path_operations(
            route.strip(), *files.follow(item or {}, base_file, f"the path {route}"), files
        )
    ]


def _path_operations(
    route: str, item: JsonObject, base_file: Path, files: DescriptionFiles
) -> Iterator[AuditedOperation]:
    if not isinstance(item.get(ADDITIONAL_OPERATIONS) or {}, dict):
        raise UsageError(f"{base_file}: `{ADDITIONAL_OPERATIONS}` of {route} is not a mapping")
    for method, holder in operations_of(item):
        name = f"{method.upper()} {route}"
        id = files.follow(holder[method] or {}, base_file, name)[0].get("operationId")
        location = str(holder.key_place(method)) if isinstance(holder, Map) else None
        yield AuditedOperation(name, "" if id is None else str(id).strip(), location)


class Offer(NamedTuple):
    """A tool, or one of its actions."""

    tool: str
    action: str = ""

    def __str__(self) -> str:
        return f"{self.tool}.{self.action}" if self.action else self.tool


def audit_openapi(
    spec: Path,
    operations: Sequence[AuditedOperation],
    catalog: SavedCatalog,
    mapping: Mapping[str, ListEntry],
    excuses: Mapping[str, ListEntry],
    action_argument: str,
) -> tuple[Report, Fill]:
    """Pair operations with tools. Return a report of the unpaired, and a page of all. Raises NothingSelected."""
    if not operations:
        raise NothingSelected(f"{spec} describes no operation.")
    actions = {name: choices_of(tool.input_schema, action_argument) for name, tool in catalog.tools.items()}
    pairing = _Pairing(operations, actions)
    results = [result for key, entry in mapping.items() for result in pairing.by_mapping(key, entry)]
    pairing.by_name()
    unpaired_operations = [operation for operation in operations if operation not in pairing.operations]
    unpaired_offers = list(pairing.unpaired_offers())
    excused: dict[AuditedOperation | Offer, str] = {}
    for key, (reason, place) in excuses.items():
        named: list[AuditedOperation | Offer] = [
            *_operations_named(key, unpaired_operations),
            *_offers_named(key, unpaired_offers),
        ]
        excused |= dict.fromkeys(named, reason)
        results += [
            (HAS_OPERATION if isinstance(item, Offer) else HAS_TOOL).found(Verdict.SKIP, str(item), reason)
            for item in named
        ]
        if not named:
            exists = _operations_named(key, operations) or _offers_named(key, pairing.offers)
            problem = "needs no excuse any more" if exists else "is no operation, tool or action"
            results.append(CURRENT.broken(key, f"`{key}` {problem}", str(place)))
    missing = [operation for operation in unpaired_operations if operation not in excused]
    extra = [offer for offer in unpaired_offers if offer not in excused]
    for number, operation in enumerate(missing):
        hint = did_you_mean(operation.id, map(str, extra)) if number < _MOST_HINTS else ""
        text = f"{operation} has no tool or action" + (f".{hint}" if hint else "")
        results.append(HAS_TOOL.broken(operation.route, text, operation.location))
    for offer in extra:
        results.append(
            HAS_OPERATION.broken(str(offer), f"this {'action' if offer.action else 'tool'} has no operation")
        )
    for name in actions:
        if len(name) > LONGEST_NAME:
            results.append(NAME_FITS.broken(name, f"it has {len(name)} characters, and hosts take {LONGEST_NAME}"))
    remark = (
        f"{count(len(operations), 'operation')}: {len(operations) - len(unpaired_operations):,} with a tool or action, "
        f"{len(unpaired_operations) - len(missing):,} excused, {len(missing):,} with neither."
    )
    tested = [check for check in CHECKS if check is not CURRENT or mapping or excuses]
    page = partial(
        _page, remark, {each: pairing.operations.get(each, set()) for each in operations}, unpaired_offers, excused
    )
    return report_of(spec.as_posix(), tested, results, [remark]), page


def _page(
    summary: str,
    pairs: Mapping[AuditedOperation, set[Offer]],
    unpaired: Sequence[Offer],
    excused: Mapping[AuditedOperation | Offer, str],
    choices: Sequence[str],
    level: int,
) -> str:
    """Everything is sorted, so that the order of the description and of the listing does not matter."""

    def lack(item: AuditedOperation | Offer) -> str:
        return f"Excused: {words(excused[item])}" if item in excused else "**None**"

    refuse_choices(choices)
    rows = [
        [code(o.route), code(o.id) if o.id else "", ", ".join(code(str(each)) for each in sorted(pairs[o])) or lack(o)]
        for o in sorted(pairs, key=lambda operation: operation.route.split(" ", 1)[::-1])
    ]
    parts = [summary, table(("Operation", "Id", "Tool or action"), rows)]
    if unpaired:
        rows = [[code(str(offer)), lack(offer)] for offer in sorted(unpaired)]
        parts += [heading(level, "Tools with no operation"), table(("Tool or action", "Operation"), rows)]
    return "\n\n".join(parts) + "\n"


def _fits(name: str, key: str) -> bool:
    return name == key or ("*" in key and fnmatchcase(name, key))


def _operations_named(key: str, operations: Sequence[AuditedOperation]) -> list[AuditedOperation]:
    method, space, path = key.partition(" ")
    route = f"{method.upper()} {path}" if space else key
    return [o for o in operations if _fits(o.route, route) or (o.id and _fits(o.id, key))]


def _offers_named(key: str, offers: Sequence[Offer]) -> list[Offer]:
    """Return the matches of a key: a tool's name for all its actions, `tool.action`, or an action's own name."""
    exact = [offer for offer in offers if _fits(str(offer), key) or offer.tool == key]
    return exact or [offer for offer in offers if offer.action and _fits(offer.action, key)]


def _inflections(noun: _Words) -> list[_Words]:
    """Return the noun as given, in the singular and in each possible plural."""
    stem = singular(noun[-1])
    return [(*noun[:-1], last) for last in (noun[-1], stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")]


def _verb_first(noun: _Words, action: _Words) -> Iterator[_Words]:
    for form in _inflections(noun):
        yield from ((*action[:1], *form, *action[1:]), (*action, *form))


class _Pairing:
    def __init__(self, operations: Sequence[AuditedOperation], actions: Mapping[str, list[str]]) -> None:
        self._all, self._actions = operations, actions
        self.offers = [Offer(tool, action) for tool, names in actions.items() for action in names or [""]]
        #: The operations that are paired, and with what.
        self.operations: dict[AuditedOperation, set[Offer]] = {}
        self._paired: set[Offer] = set()
        self._prefixes = prefixes_of(actions)
        self._by_name: dict[str, list[AuditedOperation]] = {}
        for operation in operations:
            self._by_name.setdefault("".join(split(operation.id or operation.route)), []).append(operation)

    def by_mapping(self, key: str, entry: ListEntry) -> Iterator[Result]:
        operations = _operations_named(key, self._all)
        if not operations:
            hint = did_you_mean(key, (name for operation in self._all for name in (operation.id, operation.route)))
            yield CURRENT.broken(key, f"`{key}` is no operation.{hint}", str(entry.place))
        for name in entry.value:
            if not (offers := _offers_named(name, self.offers)):
                hint = did_you_mean(name, map(str, self.offers))
                yield CURRENT.broken(key, f"`{name}` is no tool or action.{hint}", str(entry.place))
            elif operations:
                self._pair(offers, operations)

    def _pair(self, offers: Sequence[Offer], operations: Sequence[AuditedOperation]) -> None:
        self._paired.update(offers)
        for operation in operations:
            self.operations.setdefault(operation, set()).update(offers)

    def by_name(self) -> None:
        for tool, actions in self._actions.items():
            offers = [Offer(tool, action) for action in actions or [""]]
            found = {offer: self._first(self._spellings(offer)) for offer in offers if offer.action}
            # An operation may itself take an `action`, and its tool is then one offer, not several.
            if not any(found.values()) and (whole := self._first(self._names(tool)) or self._cut_to(tool)):
                self._pair(offers, whole)
            for offer, operations in found.items():
                self._pair([offer] if operations else [], operations)

        # Servers often put the verb last: `pet_list` for `listPets`. That is a guess, so it pairs only leftovers.
        for offer in [offer for offer in self.unpaired_offers() if not offer.action]:
            words = [*self._names(offer.tool)][-1]
            reordered = (way for cut in range(1, len(words)) for way in _verb_first(words[:cut], words[cut:]))
            if (operations := self._first(reordered)) and self.operations.keys().isdisjoint(operations):
                self._pair([offer], operations)

    def unpaired_offers(self) -> Iterator[Offer]:
        return (offer for offer in self.offers if offer not in self._paired)

    def _first(self, spellings: Iterator[_Words]) -> list[AuditedOperation]:
        return next((self._by_name[key] for words in spellings if (key := "".join(words)) in self._by_name), [])

    def _names(self, tool: str) -> Iterator[_Words]:
        """Yield the words of the tool's name, with and without the server's prefix."""
        yield (words := split(tool))
        if len(words) > 1 and words[0] in self._prefixes:
            yield words[1:]

    def _spellings(self, offer: Offer) -> Iterator[_Words]:
        """Yield possible names: `pets` with `get_photo` gives `pets_get_photo`, `getPetPhoto`, `getPhoto` and so on."""
        action = split(offer.action)
        for noun in filter(None, self._names(offer.tool)):
            yield from ((*form, *action) for form in _inflections(noun))
            yield from _verb_first(noun, action)
        yield action

    def _cut_to(self, tool: str) -> list[AuditedOperation]:
        """Find the operation whose name was cut to the tool's, for length or at a `__`, as FastMCP does."""
        starts = ["".join(words) for words in self._names(tool)]
        found = [operations for key, operations in self._by_name.items() if key.startswith(tuple(starts))]
        if len(tool) >= _SHORTEST_CUT and len(found) == 1:
            return found[0]
        return [o for same in found for o in same if "__" in o.id and "".join(split(o.id.split("__")[0])) in starts]
