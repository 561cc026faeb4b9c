"""`run --record-upstream` and `run --replay-upstream`."""

import os
from collections.abc import Sequence
from pathlib import Path

from mcproof.engine.options import RunOptions
from mcproof.engine.plan import Suite
from mcproof.engine.results import Check
from mcproof.features.cassettes.environments import CassettePlayer, CassetteRecorder, LiveInteraction
from mcproof.features.cassettes.format import Cassette, Interaction, read_cassette, write_cassette, written
from mcproof.features.cassettes.placeholders import Concealer, redacted, secrets_in
from mcproof.features.recording.observations import aliases_of, text_of_suite
from mcproof.features.suites import run_in
from mcproof.model.errors import UsageError
from mcproof.model.files import locked
from mcproof.model.results import Report, Verdict
from mcproof.model.text import compact, count
from mcproof.sandbox.canary import why_no_sandbox

_WRITTEN = Check("cassette.written", "the cassette is saved")
_AT_A_STUB = "A stub answers at its own URL and for its routes, so give the server the API's real URL."


async def run_with_cassette(suites: Sequence[Suite], options: RunOptions) -> Report:
    """Raises NothingSelected or UsageError."""
    paths = (options.record, options.replay, options.record_upstream, options.replay_upstream)
    if sum(path is not None for path in paths) > 1:
        raise UsageError("Give only one of --record, --replay, --record-upstream and --replay-upstream.")
    path = options.replay_upstream or options.record_upstream
    assert path is not None
    # A file that is no cassette is refused before any request is sent.
    cassette = read_cassette(path) if options.replay_upstream else _stored(path)
    if reason := await why_no_sandbox():
        raise UsageError(f"A cassette needs a sandbox, to catch every request, and there is none: {reason}")
    if options.record_upstream:
        return await _record(suites, options, path)
    report = await run_in([CassettePlayer(suite, options.overrides, path, cassette) for suite in suites], options)
    report.remarks.append(f"The APIs were replayed from {path}, with no network.")
    return report


def _stored(path: Path) -> Cassette:
    return read_cassette(path) if os.path.isfile(path) else {}  # noqa: PTH113 - this never raises


async def _record(suites: Sequence[Suite], options: RunOptions, path: Path) -> Report:
    suite_envs = [CassetteRecorder(suite, options.overrides, path) for suite in suites]
    report = await run_in(suite_envs, options)
    recorded = {suite_env: sections for suite_env in suite_envs if (sections := _sections_of(suite_env, options))}
    if report.interrupted or not recorded:
        why = "the run was interrupted" if report.interrupted else "no test passed"
        report.remarks.append(f"{path} was not written, since {why}.")
        return report
    try:
        with locked(path):
            # Another shard may have recorded its tests meanwhile.
            cassette = _stored(path)
            for suite_env, sections in recorded.items():
                cassette = _merged(cassette, sections, suite_env)
            if not any(cassette.values()):
                report.untested = f"{path} was not written, since no request reached a real API. {_AT_A_STUB}"
                return report
            write_cassette(path, cassette)
    except UsageError as error:
        report.results.append(_WRITTEN.result(Verdict.ERROR, str(error), server=str(path)))
        return report
    new = {key: section for sections in recorded.values() for key, section in sections.items()}
    tests, requests = sum(bool(key[1]) for key in new), sum(map(len, new.values()))
    report.remarks.append(f"{count(requests, 'request')} of {count(tests, 'test')} recorded in {path}")
    return report


def _sections_of(suite_env: CassetteRecorder, options: RunOptions) -> Cassette:
    """Return what tests caused that passed, or failed as expected. Another failure may be due to an expired key."""
    passed = {
        suite_env.key_of(run.test): interactions
        for run, result, interactions in suite_env.runs
        if result.verdict is Verdict.PASS
        or (
            result.verdict is Verdict.FAIL
            and run.test.xfail
            and not run.is_beyond_xfail
            and not _was_refused(interactions)
        )
    }
    if not passed:
        return {}
    passed[suite_env.key_of(None)] = suite_env.at_start_up
    aliases, paths = aliases_of(suite_env, suite_env.secrets().names), options.privacy.paths
    for each in (*suite_env.at_start_up, *(each for *_, interactions in suite_env.runs for each in interactions)):
        redacted(each.interaction, paths, aliases)
        # One at a time, so that their numbers follow the order of the requests.
        for secret, name in secrets_in(each.interaction, each.request_headers):
            aliases.add_secrets({secret: name})
    suite_text = text_of_suite(suite_env.suite)
    sections: Cassette = {}
    for key, interactions in passed.items():
        concealer = Concealer(aliases, suite_text)
        sections[key] = [
            concealer.concealed(redacted(each.interaction, paths, aliases), each.local_host) for each in interactions
        ]
    return sections


def _was_refused(interactions: list[LiveInteraction]) -> bool:
    return any(each.interaction.response["status"] in (401, 429) for each in interactions[-1:])


def _merged(stored: Cassette, new: Cassette, suite_env: CassetteRecorder) -> Cassette:
    """Tests that were not recorded now keep what they had, unless the suite no longer has them."""
    start_up = suite_env.key_of(None)
    wanted = {start_up, *map(suite_env.key_of, suite_env.suite.tests)}
    merged = {key: section for key, section in stored.items() if key[0] != suite_env.name or key in wanted}
    # A server starts many times, and one that did not start now may have sent the stored requests.
    latest = {compact(each.request): each for each in (*stored.get(start_up, ()), *new[start_up])}
    for key, section in (new | {start_up: list(latest.values())}).items():
        # Requests that are sent side by side are answered in any order.
        if _by_request(section) != _by_request(merged.get(key, [])):
            merged[key] = section
    return merged


def _by_request(section: list[Interaction]) -> list[str]:
    return [compact(written(each)) for each in sorted(section, key=lambda each: compact(each.request))]
