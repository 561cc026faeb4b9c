"""Turns what a run noted into the sections of its recording: masked, in a fixed order, and without repeats."""

from collections.abc import Iterable

from mcproof.engine.recordings.masking import Masker
from mcproof.engine.recordings.recorder import RecordingEstate, Shot
from mcproof.engine.recordings.reels import aliases_of
from mcproof.engine.suites.plan import RUN_VARIABLES
from mcproof.model.results import Verdict
from mcproof.model.values import Json, JsonObject, same
from mcproof.model.words import compact
from mcproof.redaction.results import Privacy
from mcproof.wire.recording.file import Section, key_of
from mcproof.wire.recording.lines import Line, outcome_of


def home_of(estate: RecordingEstate, privacy: Privacy) -> Section:
    """The suite's own section. Its lines are taken out of the tests' sections, which are masked along with it."""
    shots = [shot for shot in estate.shots if shot.result is not None]
    home = Section({"suite": estate.name, **_variables(estate)})
    _gather_routine(home, [*shots, estate.rest])
    _mask([home, *(shot.section for shot in shots)], estate, privacy)
    return home


def sections_of(estate: RecordingEstate, home: Section, stored: list[Section]) -> list[Section]:
    """The suite's own section, then its tests'. A test that got no verdict this time keeps its `stored` ones."""
    shots = [shot for shot in estate.shots if shot.result is not None]
    home = Section(home.head, list(home.lines))
    old = [section for section in stored if section.head.get("suite") == estate.name]
    old_home = next((section for section in old if "test" not in section.head), Section({}))
    earlier, runs = _by_test(old), _by_test(shot.section for shot in shots)
    failed_to_run = {shot.section.key[:3]: shot for shot in shots if not has_a_verdict(shot)}
    sections, keeps_some = [home], False
    for key in dict.fromkeys(key_of(estate.heads.of(test))[:3] for test in estate.suite.tests):
        if key in runs and key not in failed_to_run:
            sections += runs[key]
        elif key in earlier:
            sections += [_carried_over(section, old_home, home) for section in earlier[key]]
            keeps_some = True
        elif (shot := failed_to_run.get(key)) and shot.result:
            reason = (
                f"it {'was skipped' if shot.result.verdict is Verdict.SKIP else 'could not run'} when it was recorded"
            )
            sections.append(Section({**runs[key][0].head, "skip": f"{reason}: {shot.result.message}"}))
    if keeps_some:
        known = set(map(_asked, home.lines))
        home.lines += [line for line in old_home.lines if _asked(line) not in known]
    home.lines.sort(key=lambda line: (line["server"], line.get("as", ""), "revision" not in line, line["method"]))
    return sections


def has_a_verdict(shot: Shot) -> bool:
    return shot.result is not None and shot.result.verdict not in (Verdict.ERROR, Verdict.SKIP)


def _by_test(sections: Iterable[Section]) -> dict[tuple[Json, ...], list[Section]]:
    found: dict[tuple[Json, ...], list[Section]] = {}
    for section in sections:
        found.setdefault(section.key[:3], []).append(section)
    return found


def _variables(estate: RecordingEstate) -> JsonObject:
    suite, secrets = estate.suite, estate.secrets()
    variables = {name: value for name, value in estate.variables.items() if name not in RUN_VARIABLES}
    # It would make every recording differ from the last.
    if any("started_at" in source.text for source in {test.place.source for test in suite.tests}):
        variables["started_at"] = estate.variables["started_at"]
    given = {name: text for name, text in sorted(suite.given.items()) if secrets.find(text, "secret")}
    return {key: value for key, value in (("given", given), ("variables", variables)) if value}


def _asked(line: Line) -> str:
    return compact([line.get("server"), line.get("as"), "revision" in line or [line.get("method"), line.get("params")]])


def _gather_routine(home: Section, shots: list[Shot]) -> None:
    """A shared server's opening and first listings go home. Later ones stay only where they say something new."""
    latest: dict[str, Line] = {}
    for shot in shots:
        kept, of_fresh = [], dict[str, Line]()
        for line in shot.section.lines:
            if not line.get("routine") and "revision" not in line:
                kept.append(line)
                continue
            is_fresh = line.get("as", "").endswith("fresh")
            known = of_fresh if is_fresh else latest
            before, is_news = known.get(_asked(line)), "findings" in line or "closed" in line
            if line.get("notification"):
                kept += [line] if is_news else []
            elif before is None and not is_fresh and outcome_of(line):
                home.lines.append(line)
            elif before is None or ("revision" not in line and (is_news or not same(before, line))):
                kept.append(line)
            if before is not None or outcome_of(line):
                known[_asked(line)] = line
        shot.section.lines = kept


def _mask(sections: list[Section], estate: RecordingEstate, privacy: Privacy) -> None:
    aliases = aliases_of(estate, estate.secrets().names | estate.captured_secrets)
    for port in estate.ports:
        aliases.steady(f":{port}", ":0")
    masked = iter(Masker(aliases, privacy.paths).lines(x for each in sections for x in (each.head, *each.lines)))
    for section in sections:
        section.head, section.lines = next(masked), [next(masked) for _ in section.lines]


def _carried_over(section: Section, old_home: Section, home: Section) -> Section:
    """Its calls were made with what set-up captured at the time."""
    variables = section.head.get("variables", old_home.head.get("variables", {}))
    head = {key: value for key, value in section.head.items() if key != "variables"}
    differ = variables and not same(variables, home.head.get("variables", {}))
    return Section({**head, "variables": variables} if differ else head, section.lines)
