"""How two catalogs differ, item by item."""

import re
from collections.abc import Callable, Iterator

from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.diff.changes import (
    BEHAVIOUR,
    GATES,
    INPUT_NARROWED,
    NEWLY_REQUIRED,
    NOT_READ_ONLY,
    OUTPUT_WIDENED,
    POISONED,
    REMOVED,
    RESOURCE_REMOVED,
    Change,
    compatible,
    wording_changes,
)
from mcproof.features.diff.schemas import compare_schemas
from mcproof.features.findings import report_of
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Listing, Tool
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import QUOTED, compact
from mcproof.model.values import JsonObject, as_object, as_text, objects_in, same
from mcproof.rules.poisoning import judge_descriptions
from mcproof.schema.nodes import as_arguments

#: The hints that matter only for a tool that writes, each with its default and the value that promises less.
_WRITE_HINTS = {"destructiveHint": (True, True), "idempotentHint": (False, False)}
_VARIABLE = re.compile(r"\{([+#./;]?)[^?&{}]*\}")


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
            found += wording_changes(before[key], after[key], f"the {noun}'s", "title", "description")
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
    yield from wording_changes(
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
            yield from wording_changes(before[name], after[name], f"{place}: its", "title", "description")


def _resource_changes(old: JsonObject, new: JsonObject) -> Iterator[Change]:
    was, now = old.get("mimeType"), new.get("mimeType")
    if was != now:
        text = f"mimeType was {was or 'not stated'}, and is {now or 'not stated'}"
        yield Change(BEHAVIOUR, Verdict.WARN, text) if was and now else compatible(text)
    yield from wording_changes(old, new, "its", "name", "uriTemplate")


def _server_changes(old: SavedCatalog, new: SavedCatalog) -> Iterator[Change]:
    if not (old.about("revision") and new.about("revision")):
        return
    yield from wording_changes(old.document, new.document, "the server's", "instructions")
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
