"""Turns what a run recorded into the sections of its file: masked, in a fixed order, and without repeats."""

from collections.abc import Iterable

from mcproof.engine.plan import RUN_VARIABLES
from mcproof.features.recording.format import (
    Line,
    Section,
    key_of,
    outcome_of,
)
from mcproof.features.recording.masking import Masker
from mcproof.features.recording.observations import aliases_of
from mcproof.features.recording.recorder import RecordedTest, RecordingEnvironment
from mcproof.model.results import Verdict
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, same
from mcproof.redaction.results import Privacy


def suite_section_of(suite_env: RecordingEnvironment, privacy: Privacy) -> Section:
    """Return the suite's section. Its lines are taken out of the tests' sections, which are masked along with it."""
    test_records = [test_record for test_record in suite_env.test_records if test_record.result is not None]
    suite_section = Section({"suite": suite_env.name, **_variables(suite_env)})
    _gather_routine(suite_section, [*test_records, suite_env.outside_tests])
    _mask([suite_section, *(test_record.section for test_record in test_records)], suite_env, privacy)
    return suite_section


def sections_of(suite_env: RecordingEnvironment, suite_section: Section, stored: list[Section]) -> list[Section]:
    """Return the suite's section, then its tests'. A test that got no verdict this time keeps its `stored` ones."""
    test_records = [test_record for test_record in suite_env.test_records if test_record.result is not None]
    suite_section = Section(suite_section.head, list(suite_section.lines))
    old = [section for section in stored if section.head.get("suite") == suite_env.name]
    old_suite_section = next((section for section in old if "test" not in section.head), Section({}))
    earlier, runs = _by_test(old), _by_test(test_record.section for test_record in test_records)
    failed_to_run = {
        test_record.section.key[:3]: test_record for test_record in test_records if not has_a_verdict(test_record)
    }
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


def has_a_verdict(test_record: RecordedTest) -> bool:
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
    if any("started_at" in source.text for source in {test.place.source for test in suite.tests}):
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
        aliases.steady(f":{port}", ":0")
    masked = iter(Masker(aliases, privacy.paths).lines(x for each in sections for x in (each.head, *each.lines)))
    for section in sections:
        section.head, section.lines = next(masked), [next(masked) for _ in section.lines]


def _carried_over(section: Section, old_suite_section: Section, suite_section: Section) -> Section:
    """Return an earlier section with the variables that set-up captured when it was recorded."""
    variables = section.head.get("variables", old_suite_section.head.get("variables", {}))
    head = {key: value for key, value in section.head.items() if key != "variables"}
    differ = variables and not same(variables, suite_section.head.get("variables", {}))
    return Section({**head, "variables": variables} if differ else head, section.lines)
