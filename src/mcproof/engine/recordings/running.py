"""`run --record` and `run --replay`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mcproof.engine.recordings.cutting import has_a_verdict, home_of, sections_of
from mcproof.engine.recordings.recorder import RecordingEstate
from mcproof.engine.recordings.reels import name_of
from mcproof.engine.recordings.replayer import Replay, ReplayEstate
from mcproof.engine.suites.options import RunOptions
from mcproof.engine.suites.plan import Suite
from mcproof.engine.suites.runner import run_in
from mcproof.engine.suites.suite_run import SuiteRun
from mcproof.model.errors import UsageError
from mcproof.model.files import locked
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.values import Json, JsonObject
from mcproof.model.words import count
from mcproof.wire.recording.aliases import MASKED, Aliases
from mcproof.wire.recording.file import Section, key_of, read_if_there, read_recording, write_recording


async def run_with_recording(suites: Sequence[Suite], options: RunOptions) -> Report:
    """Raises NothingSelected or UsageError."""
    if options.record is not None and options.replay is not None:
        raise UsageError("A run can record or replay, but not both.")
    if options.record is not None:
        return (await record(suites, options, options.record))[0]
    assert options.replay is not None
    sections = read_recording(options.replay)
    report = await run_in([replaying(suite, options, sections, options.replay) for suite in suites], options)
    report.remarks.append(f"Replayed from {options.replay}: no server was started.")
    return report


def replaying(suite: Suite, options: RunOptions, sections: list[Section], path: Path) -> ReplayEstate:
    return ReplayEstate(suite, options.overrides, sections, name_of(suite, path))


async def record(
    suites: Sequence[Suite], options: RunOptions, path: Path, *, save: bool = True
) -> tuple[Report, list[Section]]:
    """Tests and suites that did not run keep what the file had for them."""
    old = read_if_there(path) if save else []
    estates = [RecordingEstate(suite, options.overrides, name_of(suite, path)) for suite in suites]
    report = await run_in(estates, options)
    recorded = [estate for estate in estates if any(map(has_a_verdict, estate.shots))]
    if report.interrupted or not recorded:
        why = "the run was interrupted" if report.interrupted else "no test got as far as a verdict"
        report.remarks += [f"{path} was not written, since {why}."] if save else []
        return report, []
    homes = {estate: home_of(estate, options.privacy) for estate in recorded}
    for estate, home in homes.items():
        await _rehearse(estate, sections_of(estate, home, old), options)
    sections = _merged(homes, old)
    if save:
        try:
            with locked(path):
                # Another shard may have recorded its tests meanwhile.
                sections = _merged(homes, read_if_there(path))
                write_recording(path, sections)
        except UsageError as error:
            name = "the recording is saved"
            failure = Result(id="recording.written", name=name, verdict=Verdict.ERROR, server=str(path))
            report.results.append(replace(failure, message=str(error)))
        else:
            report.remarks += _remarks(recorded, sections, path)
    return report, sections


def _merged(homes: dict[RecordingEstate, Section], stored: list[Section]) -> list[Section]:
    names = {estate.name for estate in homes}
    sections = [section for section in stored if section.head.get("suite") not in names]
    sections += [section for estate, home in homes.items() for section in sections_of(estate, home, stored)]
    return sorted(sections, key=lambda section: section.head.get("suite", ""))


def _remarks(estates: list[RecordingEstate], sections: list[Section], path: Path) -> Iterator[str]:
    ran = {shot.section.key[:3] for estate in estates for shot in estate.shots if has_a_verdict(shot)}
    yield f"{count(len(ran), 'test')} recorded in {path}"
    for head in (section.head for section in sections if section.key[:3] in ran and "skip" in section.head):
        yield f"A replay will skip `{head['test']}`{' in ' * ('cell' in head)}{head.get('cell', '')}: {head['skip']}"


async def _rehearse(live: RecordingEstate, sections: list[Section], options: RunOptions) -> None:
    """Replay what was just recorded, and mark each test that it would give another verdict."""
    estate = ReplayEstate(live.suite, options.overrides, sections, live.name)
    replayed: dict[tuple[Json, ...], tuple[Replay, Result]] = {}

    def note(head: JsonObject, replay: Replay, result: Result) -> None:
        replayed[key_of(head)] = replay, result

    estate.on_run = note
    quiet = replace(options, update_snapshots=False, in_ci=True, coverage=False, on_progress=lambda _: None)
    run = SuiteRun(live.suite, quiet, estate)
    # A test that was told nothing, such as one of a Python adapter, would only be run a second time.
    shots = [shot for shot in live.shots if has_a_verdict(shot) and shot.was_told]
    try:
        await run.open()
        for test in {id(shot.test): shot.test for shot in shots if shot.test}.values():
            await run.run_test(test)
    finally:
        await run.close()
    by_key = {section.key: section for section in sections}
    for shot in shots:
        replay, result = replayed.get(shot.section.key, (None, None))
        first = by_key.get((*shot.section.key[:3], 1))
        if first is None or "skip" in first.head or shot.result is None:
            continue
        if replay is None or result is None or replay.has_strayed or result.verdict is not shot.result.verdict:
            is_masked = MASKED.search(str(Aliases().reveal(shot.section.lines))) and options.privacy.paths
            cause = "on what --redact masks" if is_masked else "on timing, on chance or on a secret"
            first.head["skip"] = f"the recording does not give the verdict that the server did, which depends {cause}"


@contextmanager
def standing_in(path: Path) -> Iterator[None]:
    """While suites are loaded for a replay, the secrets that they were recorded with need not be set.

    Raises UsageError.
    """
    given = {name: text for section in read_recording(path) for name, text in section.head.get("given", {}).items()}
    missing = {name: str(text) for name, text in given.items() if name.isidentifier() and name not in os.environ}
    os.environ.update({name: Aliases().reveal(text).replace("\0", "") for name, text in missing.items()})
    try:
        yield
    finally:
        for name in missing:
            del os.environ[name]
