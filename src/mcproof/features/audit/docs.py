"""`audit docs`: checks the names and counts in documents, and in a server's descriptions, against its catalog."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from mcproof.features.audit.prose import CatalogNames, is_conditional, lines_of, wrong_counts
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.findings import FileCheck, report_of
from mcproof.features.list_files import ListEntry
from mcproof.model.catalog import LISTINGS, PROMPTS, RESOURCES, TEMPLATES
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import read_text
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import count
from mcproof.model.values import as_text, objects_in
from mcproof.schema.walk import subschemas

_FIX = "Correct the text. If it is about something else, name it with --allow, or with its reason in --allowlist."
NAME_EXISTS = FileCheck("docs.name-exists", "each tool that a text names is in the catalog", _FIX)
COUNT_RIGHT = FileCheck("docs.count-right", "each hand-written count is the catalog's", _FIX)
ALLOWLIST_USED = FileCheck("docs.allowlist-used", "each entry of the allowlist is needed")
CHECKS = (NAME_EXISTS, COUNT_RIGHT, ALLOWLIST_USED)

_SUFFIXES = (".md", ".mdx", ".markdown")


def read_documents(paths: Sequence[Path]) -> dict[str, str]:
    """Return the text of each file, and of the Markdown files in each folder. Raises UsageError."""
    files: list[Path] = []
    for path in paths:
        found = [] if os.path.isdir(path) else [path]  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
            found += [Path(parent, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES)]
        if not found:
            raise UsageError(f"{path} has no Markdown file")
        files += found
    return {file.as_posix(): read_text(file) for file in files}


def audit_docs(
    documents: Mapping[str, str],
    catalog: SavedCatalog,
    allowed: Sequence[str],
    allowlist: Mapping[str, ListEntry],
    action_argument: str,
) -> Report:
    """Report unknown tool names and wrong counts. Raises NothingSelected if the catalog has no tools."""
    if not catalog.tools:
        raise NothingSelected(f"{catalog.label} lists no tools to hold the documents to.")
    vocabulary = CatalogNames(catalog, action_argument)
    totals = {"tool": len(catalog.tools), **({"action": len(vocabulary.actions)} if vocabulary.actions else {})}
    totals |= {"prompt": len(catalog.named(PROMPTS))} if catalog.has_complete(PROMPTS) else {}
    # With templates, there is no one way to count resources.
    if catalog.named(RESOURCES) and not catalog.named(TEMPLATES):
        totals["resource"] = len(catalog.named(RESOURCES))
    descriptions = list(dict.fromkeys(_descriptions(catalog)))
    found = [result for file, text in documents.items() for result in _problems_in(file, text, vocabulary, totals)]
    for name, text in descriptions:
        found += _problems_in(name, text, vocabulary, totals, is_description=True)
    # A name that one sentence calls conditional is treated as conditional everywhere.
    conditional = {words for words, result in found if result.verdict is Verdict.INCONCLUSIVE}
    results, used = [], set()
    for words, result in found:
        globs = [glob for glob in (*allowed, *allowlist) if fnmatchcase(words, glob)]
        used.update(globs)
        if not globs and (words not in conditional or result.verdict is Verdict.INCONCLUSIVE):
            results.append(result)
    results += [
        ALLOWLIST_USED.found(Verdict.NOTE, key, f"these files did not need `{key}` to be allowed", str(entry.place))
        for key, entry in allowlist.items()
        if key not in used
    ]
    remark = f"{count(len(documents), 'file')} and {count(len(descriptions), 'description')} read."
    return report_of(catalog.label, (NAME_EXISTS, COUNT_RIGHT), results, [remark])


def _problems_in(
    where: str, text: str, vocabulary: CatalogNames, totals: Mapping[str, int], *, is_description: bool = False
) -> Iterator[tuple[str, Result]]:
    """Yield each problem in order, with the text that an allowlist would name."""
    lines = list(lines_of(text, is_description=is_description))
    found: list[tuple[int, int, str, Result]] = []
    for line, mention, nearest in vocabulary.unknown(lines):
        verdict, problem = Verdict.FAIL, f"`{mention.name}` is not in the catalog"
        if is_conditional(line):
            verdict, problem = Verdict.INCONCLUSIVE, f"{problem}, and may be listed only on some condition."
        else:
            problem += f". Did you mean `{nearest}`?" if nearest else "."
        found.append((line.number, mention.start, mention.name, NAME_EXISTS.found(verdict, mention.name, problem)))
    for stated in wrong_counts(lines, totals, only_whole=is_description):
        problem = f'"{stated.text}" is wrong: the catalog has {count(totals[stated.noun], stated.noun)}.'
        found.append((stated.line.number, stated.start, stated.text, COUNT_RIGHT.broken(stated.text, problem)))
    for number, start, words, result in sorted(found, key=lambda problem: problem[:2]):
        if is_description:
            yield words, replace(result, subject=where, message=f"In the server's own words: {result.message}")
        else:
            yield words, replace(result, location=f"{where}:{number}:{start + 1}")


def _descriptions(catalog: SavedCatalog) -> Iterator[tuple[str, str]]:
    """Yield each text that a model reads, after the name of the item that it describes."""
    texts = [("instructions", catalog.part("instructions"))]
    for listing in LISTINGS.values():
        for name, item in catalog.named(listing).items():
            inner = [node for key in ("inputSchema", "outputSchema") for _, node in subschemas(item.get(key))]
            texts += [(name, part.get("description")) for part in (item, *inner, *objects_in(item.get("arguments")))]
    return ((name, text) for name, text in texts if as_text(text).strip())
