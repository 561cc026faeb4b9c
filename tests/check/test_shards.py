"""Shards share the work out, and together find what one run does."""

import json
from collections import Counter

import pytest
from click.testing import CliRunner

from mcproof import api
from mcproof.cli import main
from mcproof.model.results import Shard
from mcproof.probes.plan import PROBES, share_of
from mcproof.report.merging import merge

from support.plain import check
from support.plain import plain as plain

SHARDS = [Shard(number, 3) for number in (1, 2, 3)]


def verdicts(report):
    return {result.key: result.verdict for result in report.results}


@pytest.mark.parametrize("total", [1, 2, 7])
def test_each_probe_is_in_one_shard_with_those_that_it_builds_on(total):
    shares = [share_of(list(PROBES), Shard(number + 1, total)) for number in range(total)]

    times = Counter(probe.name for share in shares for probe in share)
    assert times == {probe.name: total if probe.name in ("listings", "fuzzing") else 1 for probe in PROBES}
    assert all(set(probe.needs) <= set(share) for share in shares for probe in share if probe.name != "fuzzing")


@pytest.mark.parametrize("fuzz_only", [False, True], ids=["check", "fuzz"])
def test_merged_shards_have_the_verdicts_of_an_unsplit_run_and_fuzz_each_tool_once(plain, fuzz_only):
    server = api.Server(command=plain.command("echo-throws"), policy=api.Policy(allow_writes=True))
    whole = check(server, cases=5, fuzz_only=fuzz_only)

    parts = [check(server, cases=5, fuzz_only=fuzz_only, shard=shard) for shard in SHARDS]

    assert "fail" in verdicts(whole).values()
    assert verdicts(merge([(str(part.shard), part) for part in parts])) == verdicts(whole)
    assert sorted(name for part in parts for name in part.servers[0].fuzzed) == sorted(whole.servers[0].fuzzed)
    # Each shard finds its own recipes, so only the cases add up.
    cases = {name: sweep["cases"] for part in parts for name, sweep in part.servers[0].fuzzed.items()}
    assert cases == {name: sweep["cases"] for name, sweep in whole.servers[0].fuzzed.items()}


def test_the_report_says_which_shard_it_is(plain, tmp_path):
    options = ["--shard", "2/3", "--only", "tools.list-served", "--reporter", f"json={tmp_path / 'part.json'}"]

    run = CliRunner().invoke(main, ["check", *options, "--reporter", "text", "--", *plain.command()])

    assert "(shard 2/3)" in run.stdout
    assert json.loads((tmp_path / "part.json").read_text())["shard"]
