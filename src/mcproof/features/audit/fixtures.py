"""`audit fixtures`: compares local copies with their canonical source, byte for byte and in both directions."""

import json
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mcproof.features.findings import FileCheck, report_of
from mcproof.features.pages.files import judge_staging
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import claim_input, claim_output, write_atomically
from mcproof.model.results import Report, Result
from mcproof.model.text import count
from mcproof.model.values import same

DRIFT = FileCheck(
    "fixtures.drift",
    "each canonical file has an identical copy",
    "--sync copies the canonical files. To change one, change it at its source.",
)
EXTRA = FileCheck(
    "fixtures.extra", "each copy has a canonical source", "Remove extra files by hand: --sync never deletes."
)
CHECKS = (DRIFT, EXTRA)


def audit_fixtures(
    pairs: Sequence[tuple[Path, Path]],
    include: Sequence[str],
    exclude: Sequence[str],
    *,
    sync: bool,
    staged: bool,
) -> Report:
    """Compare each pair of a local and a canonical path. Raises UsageError or NothingSelected before any copying."""
    found: list[tuple[Path, Path]] = []
    copies: list[Path] = []
    for local, canonical in pairs:
        _require_apart(local, canonical)
        if not canonical.is_dir():
            found.append((local / canonical.name if local.is_dir() else local, canonical))
            continue
        if not (names := list(_files_in(canonical, include, exclude))):
            raise NothingSelected(
                f"{canonical} has no file to compare{' that the globs leave' if include or exclude else ''}."
            )
        found += [(local / name, canonical / name) for name in names]
        copies += [local / name for name in _files_in(local, include, exclude)] if local.exists() else []
    compared = [(copy, source, _difference(copy, source)) for copy, source in dict.fromkeys(found)]
    for copy, source, difference in compared:
        claim_input(source, "a canonical file")
        (claim_output if sync and difference else claim_input)(copy, f"the copy of {source.as_posix()}")
    sources = dict(found)
    results: list[Result] = []
    remarks = []
    for copy, source, difference in compared:
        if difference and sync and not copy.is_dir():
            write_atomically(copy, _read(source))
            remarks.append(f"Copied {source.as_posix()} to {copy.as_posix()}")
        elif difference:
            results.append(DRIFT.broken(copy.as_posix(), difference))
    results += [EXTRA.broken(copy.as_posix(), "has no canonical source") for copy in copies if copy not in sources]
    remarks.append(f"{count(len(compared), 'canonical file')} compared.")
    report = report_of(", ".join(local.as_posix() for local, _ in pairs), CHECKS, results, remarks)
    judge_staging(report, list(sources) if staged else [])
    return report


def _require_apart(local: Path, canonical: Path) -> None:
    if not canonical.exists():
        raise UsageError(f"{canonical}: no such file or folder")
    if canonical.is_dir() and local.is_file():
        raise UsageError(f"{local} is a file and {canonical} is a folder. Name two folders, or two files.")
    one, other = (Path(os.path.realpath(path)) for path in (local, canonical))
    if one in (other, other.parent) and (one == other or not canonical.is_dir()):
        raise UsageError(f"{local} and {canonical} are the same, so nothing could differ.")
    if canonical.is_dir() and (one.is_relative_to(other) or other.is_relative_to(one)):
        raise UsageError(f"One of {local} and {canonical} is inside the other.")


def _files_in(folder: Path, include: Sequence[str], exclude: Sequence[str]) -> Iterator[Path]:
    """Yield the files that the globs select. Hidden files belong to git and file managers, and are skipped."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename}: {error.strerror}")

    def fits(path: Path, globs: Sequence[str]) -> bool:
        names = [path.name, *(part.as_posix() for part in (path, *path.parents[:-1]))]
        return any(fnmatchcase(name, glob.rstrip("/")) for name in names for glob in globs)

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name).relative_to(folder) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if fits(path, include or ["*"]) and not fits(path, exclude))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _difference(copy: Path, source: Path) -> str:
    original = _read(source)
    if not copy.is_file():
        return f"is {'a folder' if copy.is_dir() else 'missing'}; its source is {source.as_posix()}"
    if (local := _read(copy)) == original:
        return ""
    differs = f"differs from {source.as_posix()}"
    if local.replace(b"\r\n", b"\n") == original.replace(b"\r\n", b"\n"):
        return f"{differs} only in its line ends"
    try:
        if same(json.loads(local), json.loads(original)):
            return f"{differs} only in how its JSON is laid out"
    except (ValueError, RecursionError):
        pass
    lines = zip(local.split(b"\n"), original.split(b"\n"), strict=False)
    first = next((number for number, (left, right) in enumerate(lines, 1) if left != right), None)
    return f"{differs}, first on line {first}" if first and b"\0" not in original else differs
