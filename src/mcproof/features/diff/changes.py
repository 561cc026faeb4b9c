"""The kinds of change, and how two catalogs differ, item by item and schema by schema.

A `fail` is breaking, a `warn` may be, and a `note` is compatible or only wording. A schema change is breaking when the
validator confirms it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.diff.gaps import GapKind, Gaps, SchemaGap, at_random
from mcproof.features.fields import fields_of
from mcproof.features.findings import FileCheck, report_of
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Listing, Tool
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import QUOTED, compact, series
from mcproof.model.values import Json, JsonObject, as_object, as_text, objects_in, same
from mcproof.rules.poisoning import judge_descriptions
from mcproof.schema.nodes import Document, Node, as_arguments
from mcproof.schema.validate import UnusableSchema, Validator
from mcproof.schema.walk import KEYWORDS, resolve, subschemas

_DEPRECATE = "Keep it beside its successor for a release, and say in its description that it is deprecated."

REMOVED = FileCheck("diff.removed", "no tool or prompt is removed", _DEPRECATE)
RESOURCE_REMOVED = FileCheck("diff.resource-removed", "no resource or template is removed", _DEPRECATE)
NEWLY_REQUIRED = FileCheck("diff.newly-required", "no argument is newly required", "Make it optional, with a default.")
INPUT_NARROWED = FileCheck("diff.input-narrowed", "what was a valid input still is", "Go on taking the old values.")
OUTPUT_WIDENED = FileCheck("diff.output-widened", "outputs keep to the old schema", "Give the new shape a new tool.")
NOT_READ_ONLY = FileCheck(
    "diff.no-longer-read-only",
    "a read-only tool stays so",
    "Hosts may call it without asking. Put what writes in a new tool.",
)
BEHAVIOUR = FileCheck(
    "diff.behaviour", "hints, defaults and capabilities promise no less", "Say so in the release notes."
)
POISONED = FileCheck(
    "diff.newly-poisoned",
    "no new sentence instructs the model against its user",
    "Read the sentence before you give this release to a model.",
)
COMPATIBLE = FileCheck("diff.compatible", "a change that breaks no caller")
WORDING = FileCheck("diff.wording", "a change in what a model reads")

GATES = (REMOVED, RESOURCE_REMOVED, NEWLY_REQUIRED, INPUT_NARROWED, OUTPUT_WIDENED, NOT_READ_ONLY, BEHAVIOUR, POISONED)
CHECKS = (*GATES, COMPATIBLE, WORDING)

#: The reduction to variants ignores these keywords, or only approximates them.
_LOOSE = (
    *("not", "if", "then", "else", "contains", "minContains", "maxContains", "propertyNames", "patternProperties"),
    *("dependentRequired", "dependentSchemas", "dependencies", "unevaluatedItems", "unevaluatedProperties"),
)

#: The hints that matter only for a tool that writes, each with its default and the value that promises less.
_WRITE_HINTS = {"destructiveHint": (True, True), "idempotentHint": (False, False)}
_NOT_PROSE = KEYWORDS - {"title", "$comment"}
_VARIABLE = re.compile(r"\{([+#./;]?)[^?&{}]*\}")


@dataclass(frozen=True)
class Change:
    check: FileCheck
    verdict: Verdict
    text: str
    #: At most one: an input that passed and is refused now, or an output that the old schema refuses.
    examples: Sequence[Json] = ()
    #: The old wording and the new.
    texts: tuple[str, str] | None = None


def compatible(text: str) -> Change:
    return Change(COMPATIBLE, Verdict.NOTE, text)


def reworded(text: str) -> Change:
    return Change(WORDING, Verdict.NOTE, text)


def rewritten(what: str, old: str, new: str) -> Change:
    how = "changed" if old and new else "was added" if new else "was removed"
    return Change(WORDING, Verdict.NOTE, f"{what} {how}", texts=(old, new))


@dataclass
class _Side:
    schema: JsonObject

    @cached_property
    def root(self) -> Node:
        return Document(self.schema).root

    @cached_property
    def validator(self) -> Validator | None:
        try:
            return Validator(self.schema)
        except UnusableSchema:
            return None

    @cached_property
    def loose(self) -> set[tuple[str, str]]:
        """The keywords in which gaps cannot be found, with their values."""
        nodes = [node for _, node in subschemas(self.schema)]
        dangling = {
            ("$ref", node["$ref"])
            for node in nodes
            if isinstance(node.get("$ref"), str) and resolve(node["$ref"], self.schema) is None
        }
        return dangling | {(key, compact(node[key])) for node in nodes for key in _LOOSE if key in node}

    def accepts(self, value: Json) -> bool | None:
        return self.validator.is_valid(value) if self.validator else None


def compare_schemas(old: JsonObject, new: JsonObject, *, is_input: bool) -> list[Change]:
    if same(old, new):
        return []
    comparison = _Comparison(_Side(old), _Side(new), is_input)
    found = list(comparison.breaking())
    if not any(change.verdict is Verdict.FAIL for change in found):
        found += comparison.unexplained(already_suspect=bool(found))
    found += [*comparison.non_breaking(), *comparison.documentation_changes()]
    return found or [reworded(f"the {comparison.noun} schema is written another way")]


class _Comparison:
    """Compares two schemas.

    An input that allows less than before breaks callers, as does an output that allows more.
    """

    def __init__(self, old: _Side, new: _Side, is_input: bool) -> None:
        self._old, self._new, self._is_input = old, new, is_input
        self._sent, self._received = (old, new) if is_input else (new, old)
        self._check = INPUT_NARROWED if is_input else OUTPUT_WIDENED
        self.noun = "input" if is_input else "output"
        self._breaking = Gaps(a_is_old=is_input).between(self._sent.root, self._received.root)
        self._non_breaking = Gaps(a_is_old=not is_input).between(self._received.root, self._sent.root)

    def _place(self, path: JsonPath) -> str:
        if not path:
            return f"the {self.noun}"
        return f"{'argument' if self._is_input else 'output'} `{show_path(path)}`"

    def _text(self, gap: SchemaGap) -> str:
        is_sentence = gap.text.split()[0] in ("can", "is", "was", "must", "need", "now", "no")
        return f"{self._place(gap.path)}{' ' if is_sentence else ': '}{gap.text}"

    def breaking(self) -> Iterator[Change]:
        loose = self._old.loose | self._new.loose
        for gap in self._breaking:
            check = NEWLY_REQUIRED if gap.kind is GapKind.REQUIRED and self._is_input else self._check
            allowed = [value for value in gap.samples if self._sent.accepts(value)]
            refused = [value for value in allowed if self._received.accepts(value) is False]
            if refused:
                yield Change(check, Verdict.FAIL, self._text(gap), refused[:1])
            elif gap.kind is GapKind.UNNAMED and self._is_input:
                yield Change(check, Verdict.WARN, f"{self._text(gap)}, so a value for it may be ignored")
            elif gap.kind is GapKind.UNNAMED:
                yield compatible(self._text(gap))
            elif not allowed or self._received.validator is None:
                is_plain = gap.kind in (GapKind.REQUIRED, GapKind.SIZE_LIMIT) and not loose
                yield Change(check, Verdict.FAIL if is_plain else Verdict.WARN, self._text(gap))

    def non_breaking(self) -> Iterator[Change]:
        reported = {self._text(gap) for gap in self._breaking}
        required = {gap.path for gap in self._breaking if gap.kind is GapKind.REQUIRED}
        unnamed = {gap.path for gap in self._breaking if gap.kind is GapKind.UNNAMED}
        for gap in self._non_breaking:
            if self._text(gap) in reported or gap.path in (required if gap.kind is GapKind.UNNAMED else unnamed):
                continue
            allowed = [value for value in gap.samples if self._received.accepts(value)]
            if gap.kind is GapKind.UNNAMED and not self._is_input:
                yield Change(self._check, Verdict.WARN, f"{self._text(gap)}, which was optional")
            elif gap.kind is GapKind.UNNAMED or not allowed or not all(map(self._sent.accepts, allowed)):
                yield compatible(self._text(gap))

    def unexplained(self, *, already_suspect: bool) -> Iterator[Change]:
        """Try random values, to find a breaking change that no gap accounts for."""
        # A value made for the other side shows where the members of a `oneOf` have come to overlap.
        values = chain(at_random(self._sent.root, 200), at_random(self._received.root, 50))
        if validator := self._received.validator:
            with suppress(UnusableSchema):
                for value in values:
                    if self._sent.accepts(value) and (why := validator.violations(value, 1)):
                        what = "takes less" if self._is_input else "allows more"
                        text = f"{self._place(())} {what} than before: " + QUOTED.sub(r"\1", str(why[0]))
                        yield Change(self._check, Verdict.FAIL, text, [value])
                        return
        keywords = sorted({f"`{keyword}`" for keyword, _ in self._old.loose ^ self._new.loose})
        if keywords and not already_suspect:
            text = f"the {self.noun} changed in {series(keywords)}, and whether that breaks a caller was not decided"
            yield Change(self._check, Verdict.WARN, text)

    def documentation_changes(self) -> Iterator[Change]:
        before, after = fields_of(self._old.schema), fields_of(self._new.schema)
        for path, old in before.items():
            if (new := after.get(path)) is None:
                continue
            if old.description != new.description:
                yield rewritten(f"the description of {self._place(path)}", old.description, new.description)
            if self._is_input and not new.required and not same(old.defaults, new.defaults):
                was, now = (compact(field.defaults[0]) if field.defaults else "not stated" for field in (old, new))
                text = f"{self._place(path)}: its default was {was}, and is {now}"
                yield (Change(BEHAVIOUR, Verdict.WARN, text) if old.defaults and new.defaults else reworded(text))
        # A model also reads titles, comments and keywords that no dialect defines.
        old_nodes = dict(subschemas(self._old.schema))
        for path, node in subschemas(self._new.schema):
            if path in old_nodes:
                texts = [*node.items(), *old_nodes[path].items()]
                keys = sorted({key for key, text in texts if " " in as_text(text)} - _NOT_PROSE)
                where = f"`{show_path(path)}` of " if path else ""
                yield from _wording_changes(old_nodes[path], node, f"{where}the {self.noun} schema: its", *keys)


_Compare = Callable[[JsonObject, JsonObject], Iterator[Change]]


def diff(old: SavedCatalog, new: SavedCatalog) -> Report:
    results = [_result(change, None, None) for change in _server_changes(old, new)]
    remarks, tested = [], set(GATES)
    for listing, (noun, compare) in _KINDS.items():
        if old.has_complete(listing) and new.has_complete(listing):
            results += _listing_results(old, new, listing, noun, compare)
        elif old.named(listing) or new.named(listing):
            incomplete = new if old.has_complete(listing) else old
            remarks.append(f"{noun.capitalize()}s were not compared, as {incomplete.label} has no whole list of them.")
    results += _newly_poisoned(old, new)
    if not (old.has_complete(RESOURCES) and new.has_complete(RESOURCES)):
        tested.remove(RESOURCE_REMOVED)
        results.append(RESOURCE_REMOVED.found(Verdict.SKIP, None, "a catalog has no list of resources"))
    label = " to ".join(f"{catalog.label} {catalog.about('version')}".strip() for catalog in (old, new))
    return report_of(label, [check for check in GATES if check in tested], results, remarks)


def _newly_poisoned(old: SavedCatalog, new: SavedCatalog) -> Iterator[Result]:
    before, after = (
        {
            (finding.subject, finding.cause): finding
            for finding in judge_descriptions(
                [*c.named(TOOLS).values()], [*c.named(PROMPTS).values()], as_text(c.part("instructions"))
            )
            if finding.verdict is not Verdict.PASS
        }
        for c in (old, new)
    )
    for (subject, cause), finding in after.items():
        if (subject, cause) not in before:
            message = QUOTED.sub("", finding.message).removesuffix(": ")
            result = POISONED.result(Verdict.WARN, message, subject=subject or None, cause=cause)
            result.measures = {"old": "", "new": as_object(finding.seen)["sentence"]}
            yield result


def _result(change: Change, listing: Listing | None, subject: str | None) -> Result:
    result = change.check.found(change.verdict, subject, change.text)
    for example in change.examples:
        if change.check is OUTPUT_WIDENED:
            result.reply = {"structuredContent": example}
        else:
            method = "tools/call" if listing is TOOLS else "prompts/get"
            result.repro = [{"method": method, "params": {"name": subject, "arguments": example}}]
    if change.texts:
        result.measures = dict(zip(("old", "new"), change.texts, strict=True))
    return result


def _listing_results(
    old: SavedCatalog, new: SavedCatalog, listing: Listing, noun: str, compare: _Compare
) -> Iterator[Result]:
    # Renaming a template's variables changes none of its URIs.
    before, after = (
        {
            _VARIABLE.sub(r"{\1}", name) if listing is TEMPLATES else name: item
            for name, item in c.named(listing).items()
        }
        for c in (old, new)
    )
    added = {key: item for key, item in after.items() if key not in before}
    for key in sorted({*before, *after}):
        name = (after.get(key) or before[key])[listing.identity]
        if key in added:
            found = [compatible(f"the {noun} was added")]
        elif key in after:
            found = [] if same(before[key], after[key]) else [*compare(before[key], after[key])]
            found += _wording_changes(before[key], after[key], f"the {noun}'s", "title", "description")
        elif listing is RESOURCES and (template := _template_for(name, new)):
            found = [compatible(f"the resource is no longer listed, and fits the template {template}")]
        else:
            check = REMOVED if listing in (TOOLS, PROMPTS) else RESOURCE_REMOVED
            found = [Change(check, Verdict.FAIL, f"the {noun} was removed{_rename_hint(before[key], added)}")]
        yield from (_result(change, listing, name) for change in found)


def _template_for(uri: str, catalog: SavedCatalog) -> str | None:
    for template in catalog.named(TEMPLATES):
        parts = re.split(r"\{([^{}]*)\}", template)
        pattern = "".join(
            (".*" if part[:1] in "+#/?&" else "[^/]+") if index % 2 else re.escape(part)
            for index, part in enumerate(parts)
        )
        if len(parts) < 12 and re.fullmatch(pattern, uri):
            return template
    return None


def _rename_hint(item: JsonObject, added: dict[str, JsonObject]) -> str:
    alike = [
        name for name, new in added.items() if item.get("description") and new.get("description") == item["description"]
    ]
    return f"; it may now be `{alike[0]}`" if len(alike) == 1 else ""


def _wording_changes(old: JsonObject, new: JsonObject, whose: str, *keys: str) -> Iterator[Change]:
    for key in keys:
        if (before := as_text(old.get(key))) != (after := as_text(new.get(key))):
            yield rewritten(f"{whose} {key}", before, after)


def _tool_changes(before: JsonObject, after: JsonObject) -> Iterator[Change]:
    old, new = Tool("", before), Tool("", after)
    yield from compare_schemas(as_arguments(old.input_schema), as_arguments(new.input_schema), is_input=True)
    if old.output_schema is not None and new.output_schema is not None:
        yield from compare_schemas(old.output_schema, new.output_schema, is_input=False)
    elif old.output_schema is not None:
        yield Change(OUTPUT_WIDENED, Verdict.FAIL, "the output schema was removed")
    elif new.output_schema is not None:
        yield compatible("an output schema was added")
    yield from _hint_changes(old, new)
    if old.is_for_model != new.is_for_model:
        hidden = Change(BEHAVIOUR, Verdict.WARN, "its `visibility` now hides it from the model")
        yield hidden if old.is_for_model else compatible("the model now sees it")
    yield from _wording_changes(
        as_object(before.get("annotations")), as_object(after.get("annotations")), "the annotated", "title"
    )
    was, now = (as_object(tool.get("execution")).get("taskSupport") or "forbidden" for tool in (before, after))
    if was != now:
        text = f"taskSupport was {compact(was)}, and is {compact(now)}"
        yield compatible(text) if now == "optional" else Change(BEHAVIOUR, Verdict.FAIL, text)


def _hint_changes(old: Tool, new: Tool) -> Iterator[Change]:
    was_read_only, is_read_only = (tool.hint("readOnlyHint") is True for tool in (old, new))
    if was_read_only and not is_read_only:
        yield Change(NOT_READ_ONLY, Verdict.FAIL, "the tool is no longer marked read-only")
    elif is_read_only and not was_read_only:
        yield compatible("the tool is now marked read-only")
    hints = {"openWorldHint": (True, True), **({} if was_read_only or is_read_only else _WRITE_HINTS)}
    for hint, (default, weaker) in hints.items():
        was, now = (tool.hint(hint) if isinstance(tool.hint(hint), bool) else default for tool in (old, new))
        if was != now:
            text = f"{hint} was {compact(was)}, and is {compact(now)}"
            yield Change(BEHAVIOUR, Verdict.WARN, text) if now == weaker else compatible(text)


def _prompt_changes(old: JsonObject, new: JsonObject) -> Iterator[Change]:
    before, after = ({as_text(a.get("name")): a for a in objects_in(p.get("arguments"))} for p in (old, new))
    minimal_arguments = {name: "text" for name, argument in before.items() if argument.get("required")}
    for name in sorted({*before, *after}):
        required, place = bool(after.get(name, {}).get("required")), f"the prompt's argument `{name}`"
        if required and name not in minimal_arguments:
            text = f"{place} {'is now required' if name in before else 'was added, and is required'}"
            yield Change(NEWLY_REQUIRED, Verdict.FAIL, text, [minimal_arguments])
        elif name not in after:
            yield Change(INPUT_NARROWED, Verdict.WARN, f"{place} was removed, so a value for it may be ignored")
        elif name not in before:
            yield compatible(f"{place} was added")
        elif name in minimal_arguments and not required:
            yield compatible(f"{place} is no longer required")
        if name in before and name in after:
            yield from _wording_changes(before[name], after[name], f"{place}: its", "title", "description")


def _resource_changes(old: JsonObject, new: JsonObject) -> Iterator[Change]:
    was, now = old.get("mimeType"), new.get("mimeType")
    if was != now:
        text = f"mimeType was {was or 'not stated'}, and is {now or 'not stated'}"
        yield Change(BEHAVIOUR, Verdict.WARN, text) if was and now else compatible(text)
    yield from _wording_changes(old, new, "its", "name", "uriTemplate")


def _server_changes(old: SavedCatalog, new: SavedCatalog) -> Iterator[Change]:
    if not (old.about("revision") and new.about("revision")):
        return
    yield from _wording_changes(old.document, new.document, "the server's", "instructions")
    # Revisions name their capabilities differently, and a server may well speak both.
    if old.about("revision") != new.about("revision"):
        yield compatible(f"it was listed in {old.about('revision')}, and now in {new.about('revision')}")
        return
    before, after = _capabilities(old), _capabilities(new)
    for name in sorted(before - after):
        yield Change(BEHAVIOUR, Verdict.WARN, f"the capability `{name}` was removed")
    yield from (compatible(f"the capability `{name}` was added") for name in sorted(after - before))


def _capabilities(catalog: SavedCatalog) -> set[str]:
    declared = as_object(catalog.part("capabilities"))
    # SDKs declare an empty `experimental` by default.
    names = {name for name in declared if name not in ("experimental", "extensions")}
    return names | {
        f"{name}.{key}" for name in declared for key, on in as_object(declared[name]).items() if on is not False
    }


_KINDS: dict[Listing, tuple[str, _Compare]] = {
    TOOLS: ("tool", _tool_changes),
    RESOURCES: ("resource", _resource_changes),
    TEMPLATES: ("resource template", _resource_changes),
    PROMPTS: ("prompt", _prompt_changes),
}
