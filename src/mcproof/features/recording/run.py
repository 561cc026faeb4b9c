"""`run --record` and `run --replay`.

What a run recorded becomes the sections of its file: masked, in a fixed order, and without repeats.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mcproof.engine.options import RunOptions
from mcproof.engine.plan import RUN_VARIABLES, Suite
from mcproof.engine.results import Check
from mcproof.engine.suite_run import SuiteRun
from mcproof.features.recording.format import (
    Line,
    Section,
    key_of,
    outcome_of,
    read_if_there,
    read_recording,
    write_recording,
)
from mcproof.features.recording.masking import MASKED, Aliases, Masker
from mcproof.features.recording.observations import aliases_of, name_of, text_of_suite
from mcproof.features.recording.recorder import RecordedTest, RecordingEnvironment
from mcproof.features.recording.replayer import ReplayedTest, ReplayEnvironment
from mcproof.features.suites import run_in
from mcproof.model.errors import UsageError
from mcproof.model.files import locked
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import compact, count
from mcproof.model.values import Json, JsonObject, same
from mcproof.redaction.results import Privacy

_WRITTEN = Check("recording.written", "the recording is saved")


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


def quiet_run(suite_env: ReplayEnvironment, options: RunOptions) -> SuiteRun:
    """Return a run of our own, which shows no progress and stores no snapshot."""
    quiet = replace(options, update_snapshots=False, in_ci=True, coverage=False, on_progress=lambda _: None)
    return SuiteRun(suite_env.suite, quiet, suite_env)


async def record(
    suites: Sequence[Suite], options: RunOptions, path: Path, *, save: bool = True
) -> tuple[Report, list[Section]]:
    """Run the suites and record them. Tests and suites that did not run keep what the file had for them."""
    old = read_if_there(path) if save else []
    suite_envs = [RecordingEnvironment(suite, options.overrides, name_of(suite, path)) for suite in suites]
    report = await run_in(suite_envs, options)
    recorded = [suite_env for suite_env in suite_envs if any(map(_has_a_verdict, suite_env.test_records))]
    if report.interrupted or not recorded:
        why = "the run was interrupted" if report.interrupted else "no test got as far as a verdict"
        report.remarks += [f"{path} was not written, since {why}."] if save else []
        return report, []
    suite_sections = {suite_env: _suite_section_of(suite_env, options.privacy) for suite_env in recorded}
    for suite_env, suite_section in suite_sections.items():
        await _verify_replay(suite_env, _sections_of(suite_env, suite_section, old), options)
    sections = _merged(suite_sections, old)
    if save:
        try:
            with locked(path):
                # Another shard may have recorded its tests meanwhile.
                sections = _merged(suite_sections, read_if_there(path))
                write_recording(path, sections)
        except UsageError as error:
            report.results.append(_WRITTEN.result(Verdict.ERROR, str(error), server=str(path)))
        else:
            report.remarks += _remarks(recorded, sections, path)
    return report, sections


def _merged(suite_sections: dict[RecordingEnvironment, Section], stored: list[Section]) -> list[Section]:
    names = {suite_env.name for suite_env in suite_sections}
    sections = [section for section in stored if section.head.get("suite") not in names]
    sections += [
        section
        for suite_env, suite_section in suite_sections.items()
        for section in _sections_of(suite_env, suite_section, stored)
    ]
    return sorted(sections, key=lambda section: section.head.get("suite", ""))


def _remarks(suite_envs: list[RecordingEnvironment], sections: list[Section], path: Path) -> Iterator[str]:
    ran = {each.section.key[:3] for suite_env in suite_envs for each in suite_env.test_records if _has_a_verdict(each)}
    yield f"{count(len(ran), 'test')} recorded in {path}"
    for head in (section.head for section in sections if section.key[:3] in ran and "skip" in section.head):
        yield f"A replay will skip `{head['test']}`{' in ' * ('cell' in head)}{head.get('cell', '')}: {head['skip']}"


async def _verify_replay(live: RecordingEnvironment, sections: list[Section], options: RunOptions) -> None:
    """Replay what was just recorded, and mark each test that it would give another verdict."""
    suite_env = ReplayEnvironment(live.suite, options.overrides, sections, live.name)
    replayed: dict[tuple[Json, ...], tuple[ReplayedTest, Result]] = {}

    def note(head: JsonObject, replay: ReplayedTest, result: Result) -> None:
        replayed[key_of(head)] = replay, result

    suite_env.on_run = note
    run = quiet_run(suite_env, options)
    # A test with no traffic, such as one of a Python adapter, would only be run a second time.
    test_records = [each for each in live.test_records if _has_a_verdict(each) and each.has_traffic]
    try:
        await run.open()
        for test in {id(each.test): each.test for each in test_records if each.test}.values():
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


def _suite_section_of(suite_env: RecordingEnvironment, privacy: Privacy) -> Section:
    """Return the suite's section. Its lines are taken out of the tests' sections, which are masked along with it."""
    test_records = [each for each in suite_env.test_records if each.result is not None]
    suite_section = Section({"suite": suite_env.name, **_variables(suite_env)})
    _gather_routine(suite_section, [*test_records, suite_env.outside_tests])
    _mask([suite_section, *(each.section for each in test_records)], suite_env, privacy)
    return suite_section


def _sections_of(suite_env: RecordingEnvironment, suite_section: Section, stored: list[Section]) -> list[Section]:
    """Return the suite's section, then its tests'. A test that got no verdict this time keeps its `stored` ones."""
    test_records = [each for each in suite_env.test_records if each.result is not None]
    suite_section = Section(suite_section.head, list(suite_section.lines))
    old = [section for section in stored if section.head.get("suite") == suite_env.name]
    old_suite_section = next((section for section in old if "test" not in section.head), Section({}))
    earlier, runs = _by_test(old), _by_test(each.section for each in test_records)
    failed_to_run = {each.section.key[:3]: each for each in test_records if not _has_a_verdict(each)}
    sections, keeps_some = [suite_section], False
    for key in dict.fromkeys(key_of(suite_env.heads.of(test))[:3] for test in suite_env.suite.tests):
        if key in runs and key not in failed_to_run:
            sections += runs[key]
        elif key in earlier:
            sections += [_carried_over(section, old_suite_section, suite_section) for section in earlier[key]]
            keeps_some = True
        elif (test_record := failed_to_run.get(key)) and test_record.result:
            what = "was skipped" if test_record.result.verdict is Verdict.SKIP else "could not run"
            reason = f"it {what} when it was recorded"
            sections.append(Section({**runs[key][0].head, "skip": f"{reason}: {test_record.result.message}"}))
    if keeps_some:
        known = set(map(_request_key, suite_section.lines))
        suite_section.lines += [line for line in old_suite_section.lines if _request_key(line) not in known]
    suite_section.lines.sort(
        key=lambda line: (line["server"], line.get("as", ""), "revision" not in line, line["method"])
    )
    return sections


def _has_a_verdict(test_record: RecordedTest) -> bool:
    return test_record.result is not None and test_record.result.verdict not in (Verdict.ERROR, Verdict.SKIP)


def _by_test(sections: Iterable[Section]) -> dict[tuple[Json, ...], list[Section]]:
    found: dict[tuple[Json, ...], list[Section]] = {}
    for section in sections:
        found.setdefault(section.key[:3], []).append(section)
    return found


def _variables(suite_env: RecordingEnvironment) -> JsonObject:
    suite, secrets = suite_env.suite, suite_env.secrets()
    variables = {name: value for name, value in suite_env.variables.items() if name not in RUN_VARIABLES}
    # It would make every recording differ from the last.
    if "started_at" in text_of_suite(suite):
        variables["started_at"] = suite_env.variables["started_at"]
    given = {name: text for name, text in sorted(suite.given.items()) if secrets.find(text, "secret")}
    return {key: value for key, value in (("given", given), ("variables", variables)) if value}


def _request_key(line: Line) -> str:
    return compact([line.get("server"), line.get("as"), "revision" in line or [line.get("method"), line.get("params")]])


def _gather_routine(suite_section: Section, test_records: list[RecordedTest]) -> None:
    """Move a shared server's opening and first listings to the suite's section. Later ones stay if they differ."""
    latest: dict[str, Line] = {}
    for test_record in test_records:
        kept, of_fresh = [], dict[str, Line]()
        for line in test_record.section.lines:
            if not line.get("routine") and "revision" not in line:
                kept.append(line)
                continue
            is_fresh = line.get("as", "").endswith("fresh")
            known = of_fresh if is_fresh else latest
            before, is_notable = known.get(_request_key(line)), "findings" in line or "closed" in line
            if line.get("notification"):
                kept += [line] if is_notable else []
            elif before is None and not is_fresh and outcome_of(line):
                suite_section.lines.append(line)
            elif before is None or ("revision" not in line and (is_notable or not same(before, line))):
                kept.append(line)
            if before is not None or outcome_of(line):
                known[_request_key(line)] = line
        test_record.section.lines = kept


def _mask(sections: list[Section], suite_env: RecordingEnvironment, privacy: Privacy) -> None:
    aliases = aliases_of(suite_env, suite_env.secrets().names | suite_env.captured_secrets)
    for port in suite_env.ports:
        aliases.replace_for_good(f":{port}", ":0")
    masked = iter(Masker(aliases, privacy.paths).lines(x for each in sections for x in (each.head, *each.lines)))
    for section in sections:
        section.head, section.lines = next(masked), [next(masked) for _ in section.lines]


def _carried_over(section: Section, old_suite_section: Section, suite_section: Section) -> Section:
    """Return an earlier section with the variables that set-up captured when it was recorded."""
    variables = section.head.get("variables", old_suite_section.head.get("variables", {}))
    head = {key: value for key, value in section.head.items() if key != "variables"}
    differ = variables and not same(variables, suite_section.head.get("variables", {}))
    return Section({**head, "variables": variables} if differ else head, section.lines)
