"""`run --record` and `run --replay`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mcproof.engine.options import RunOptions
from mcproof.engine.plan import Suite
from mcproof.engine.suite_run import SuiteRun
from mcproof.features.recording.format import (
    Section,
    key_of,
    read_if_there,
    read_recording,
    write_recording,
)
from mcproof.features.recording.masking import MASKED, Aliases
from mcproof.features.recording.observations import name_of
from mcproof.features.recording.recorder import RecordingEnvironment
from mcproof.features.recording.replayer import Replay, ReplayEnvironment
from mcproof.features.recording.sections import has_a_verdict, sections_of, suite_section_of
from mcproof.features.suites import run_in
from mcproof.model.errors import UsageError
from mcproof.model.files import locked
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import count
from mcproof.model.values import Json, JsonObject


async def run_with_recording(suites: Sequence[Suite], options: RunOptions) -> Report:
    """Record or replay the suites, as the options ask. Raises NothingSelected or UsageError."""
    if options.record is not None and options.replay is not None:
        raise UsageError("A run can record or replay, but not both.")
    if options.record is not None:
        return (await record(suites, options, options.record))[0]
    assert options.replay is not None
    sections = read_recording(options.replay)
    report = await run_in([replaying(suite, options, sections, options.replay) for suite in suites], options)
    report.remarks.append(f"Replayed from {options.replay}: no server was started.")
    return report


def replaying(suite: Suite, options: RunOptions, sections: list[Section], path: Path) -> ReplayEnvironment:
    return ReplayEnvironment(suite, options.overrides, sections, name_of(suite, path))


async def record(
    suites: Sequence[Suite], options: RunOptions, path: Path, *, save: bool = True
) -> tuple[Report, list[Section]]:
    """Run the suites and record them. Tests and suites that did not run keep what the file had for them."""
    old = read_if_there(path) if save else []
    suite_envs = [RecordingEnvironment(suite, options.overrides, name_of(suite, path)) for suite in suites]
    report = await run_in(suite_envs, options)
    recorded = [suite_env for suite_env in suite_envs if any(map(has_a_verdict, suite_env.test_records))]
    if report.interrupted or not recorded:
        why = "the run was interrupted" if report.interrupted else "no test got as far as a verdict"
        report.remarks += [f"{path} was not written, since {why}."] if save else []
        return report, []
    suite_sections = {suite_env: suite_section_of(suite_env, options.privacy) for suite_env in recorded}
    for suite_env, suite_section in suite_sections.items():
        await _verify_replay(suite_env, sections_of(suite_env, suite_section, old), options)
    sections = _merged(suite_sections, old)
    if save:
        try:
            with locked(path):
                # Another shard may have recorded its tests meanwhile.
                sections = _merged(suite_sections, read_if_there(path))
                write_recording(path, sections)
        except UsageError as error:
            name = "the recording is saved"
            failure = Result(id="recording.written", name=name, verdict=Verdict.ERROR, server=str(path))
            report.results.append(replace(failure, message=str(error)))
        else:
            report.remarks += _remarks(recorded, sections, path)
    return report, sections


def _merged(suite_sections: dict[RecordingEnvironment, Section], stored: list[Section]) -> list[Section]:
    names = {suite_env.name for suite_env in suite_sections}
    sections = [section for section in stored if section.head.get("suite") not in names]
    sections += [
        section
        for suite_env, suite_section in suite_sections.items()
        for section in sections_of(suite_env, suite_section, stored)
    ]
    return sorted(sections, key=lambda section: section.head.get("suite", ""))


def _remarks(suite_envs: list[RecordingEnvironment], sections: list[Section], path: Path) -> Iterator[str]:
    ran = {
        test_record.section.key[:3]
        for suite_env in suite_envs
        for test_record in suite_env.test_records
        if has_a_verdict(test_record)
    }
    yield f"{count(len(ran), 'test')} recorded in {path}"
    for head in (section.head for section in sections if section.key[:3] in ran and "skip" in section.head):
        yield f"A replay will skip `{head['test']}`{' in ' * ('cell' in head)}{head.get('cell', '')}: {head['skip']}"


async def _verify_replay(live: RecordingEnvironment, sections: list[Section], options: RunOptions) -> None:
    """Replay what was just recorded, and mark each test that it would give another verdict."""
    suite_env = ReplayEnvironment(live.suite, options.overrides, sections, live.name)
    replayed: dict[tuple[Json, ...], tuple[Replay, Result]] = {}

    def note(head: JsonObject, replay: Replay, result: Result) -> None:
        replayed[key_of(head)] = replay, result

    suite_env.on_run = note
    quiet = replace(options, update_snapshots=False, in_ci=True, coverage=False, on_progress=lambda _: None)
    run = SuiteRun(live.suite, quiet, suite_env)
    # A test with no traffic, such as one of a Python adapter, would only be run a second time.
    test_records = [
        test_record for test_record in live.test_records if has_a_verdict(test_record) and test_record.has_traffic
    ]
    try:
        await run.open()
        for test in {
            id(test_record.test): test_record.test for test_record in test_records if test_record.test
        }.values():
            await run.run_test(test)
    finally:
        await run.close()
    by_key = {section.key: section for section in sections}
    for test_record in test_records:
        replay, result = replayed.get(test_record.section.key, (None, None))
        first = by_key.get((*test_record.section.key[:3], 1))
        if first is None or "skip" in first.head or test_record.result is None:
            continue
        if replay is None or result is None or replay.has_strayed or result.verdict is not test_record.result.verdict:
            is_masked = MASKED.search(str(Aliases().reveal(test_record.section.lines))) and options.privacy.paths
            cause = "on what --redact masks" if is_masked else "on timing, on chance or on a secret"
            first.head["skip"] = f"the recording does not give the verdict that the server did, which depends {cause}"


@contextmanager
def placeholder_secrets(path: Path) -> Iterator[None]:
    """Set placeholders for a recording's unset secret variables, so that its suites can be loaded for a replay.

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
