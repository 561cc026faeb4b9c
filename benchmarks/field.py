"""How many of the findings of `mcproof check` on published servers are worth fixing, by the committed judgements.

It exits 1 if a finding is unjudged or lost, a server gives no report, or too few findings are worth fixing.
`MCPROOF` names another program to measure. docs/architecture.md says how findings are judged.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import MCPROOF, machine
from judgements import TARGETS, Finding, Judgement, Outcome, compare, load, shortfalls, tally
from published import DATA, SERVERS, Server, install, launch, unmet_need

from mcproof.display.harm import harm_rank

ROOT = Path(__file__).resolve().parents[1]
JUDGEMENTS = DATA / "judgements.toml"
PAGE = ROOT / "docs/reference/faults.md"
_TABLE_HEAD = "| Package | Tool | What happens | Rule |\n|---|---|---|---|\n"
#: Seconds after which a check is taken to hang.
_LONGEST_CHECK = 900
#: How many results of an unjudged finding are printed with their evidence.
_EXAMPLES = 3


class Skipped(Exception):
    """The server was not checked, through no fault of mcproof."""


class NoReport(Exception):
    """The server should have a report, and has none that can be scored."""


class Score(NamedTuple):
    server: Server
    status: str
    succeeded: int
    tools: int
    seconds: float
    lines: int
    findings: list[Finding]


def check(server: Server, folder: Path) -> None:
    """Write NAME.json, NAME.txt, NAME.stderr and NAME.status in place of those of an earlier run."""
    report, text, stderr, status = (folder / f"{server.name}.{end}" for end in ("json", "txt", "stderr", "status"))
    for file in (report, text, stderr, status):
        file.unlink(missing_ok=True)
    if need := unmet_need(server):
        raise Skipped(f"it needs {need}")
    try:
        install(server)
    except subprocess.CalledProcessError as error:
        raise NoReport(f"its installer exited with status {error.returncode}") from None
    with launch(server) as how, text.open("w") as out, stderr.open("w") as err:
        command = [os.environ.get("MCPROOF", MCPROOF), "check", "--reporter", f"json={report}", *how.arguments]
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        try:
            ending = subprocess.run(command, cwd=how.cwd, env=how.env, timeout=_LONGEST_CHECK, **streams).returncode
        except subprocess.TimeoutExpired:
            ending = "timeout"
    status.write_text(str(ending))


def score(server: Server, folder: Path, judgements: Mapping[str, Judgement]) -> Score:
    stem = folder / server.name
    if not any(folder.glob(f"{server.name}.*")):
        raise Skipped("it has no saved report")
    status = stem.with_suffix(".status").read_text() if stem.with_suffix(".status").exists() else "-"
    try:
        report = json.loads(stem.with_suffix(".json").read_text("utf-8"))
        lines = len(stem.with_suffix(".txt").read_text("utf-8").splitlines())
        # A server has a summary for each revision that it speaks.
        succeeded, tools = max((each["tools_succeeded"] or 0, each["tools"] or 0) for each in report["servers"])
        findings = compare(server.name, report["results"], judgements)
    except (OSError, ValueError, KeyError) as error:
        raise NoReport(f"exit status {status}, and {error!r}; see {stem}.stderr") from None
    if report["interrupted"]:
        raise NoReport("its check was interrupted")
    return Score(server, status, succeeded, tools, report["seconds"], lines, findings)


def evidence(finding: Finding) -> Iterator[str]:
    """Yield enough of an unjudged finding's results to judge it."""
    if subjects := sorted({result["subject"] for result in finding.results if result["subject"]}):
        yield f"subjects  {', '.join(subjects)}"
    for result in list({result["message"]: result for result in finding.results}.values())[:_EXAMPLES]:
        yield f"message   {result['message']}"
        for key in ("repro", "upstream", "reply", "stderr"):
            if result.get(key):
                text = json.dumps(result[key], ensure_ascii=False)
                yield f"  {key:<9} {text[-600:] if key == 'stderr' else text[:600]}"


def print_findings(findings: Sequence[Finding], judgements: Mapping[str, Mapping[str, Judgement]]) -> None:
    for outcome in (Outcome.NOT_WORTH_FIXING, Outcome.OVERSTATED, Outcome.UNJUDGED, Outcome.NOT_SEEN, Outcome.LOST):
        chosen = [finding for finding in findings if finding.outcome is outcome]
        print(end="\n" if chosen else "")
        for finding in chosen:
            print(f'{outcome.value.upper()}  {finding.verdict}  [{finding.server}."{finding.rule}"]')
            if outcome is Outcome.UNJUDGED:
                print(*(f"    {line}" for line in evidence(finding)), sep="\n")
            elif outcome is Outcome.LOST:
                print(f"    {judgements[finding.server][finding.rule].reason}")


def print_totals(scores: Sequence[Score]) -> None:
    print(
        "\n| Group | Servers | Fails worth fixing | Warns worth fixing | Overstated | Median lines | Median seconds |"
    )
    print("|---" * 7 + "|")
    for group in [*dict.fromkeys(each.server.field for each in scores), "all"]:
        members = [each for each in scores if group in (each.server.field, "all")]
        findings = [finding for each in members for finding in each.findings]
        tallies = (tally(findings, verdict) for verdict in TARGETS)
        shares = [f"{good} of {total} ({good / total:.1%})" if total else "none reported" for good, total in tallies]
        overstated = sum(finding.outcome is Outcome.OVERSTATED for finding in findings)
        lines = statistics.median(each.lines for each in members)
        seconds = statistics.median(each.seconds for each in members)
        print(f"| {group} | {len(members)} | {' | '.join(shares)} | {overstated} | {lines:g} | {seconds:.0f} |")


def page_with_faults(judgements: Mapping[str, Mapping[str, Judgement]]) -> str:
    """Return the page of confirmed faults, which ends with the table of faults, with that table made afresh."""
    rows: dict[tuple[str, str, str], list[str]] = {}
    confirmed = [(name, rule, each) for name, rules in judgements.items() for rule, each in rules.items()]
    confirmed.sort(key=lambda row: ((row[2].only_as or row[2].verdict) != "fail", harm_rank(row[1])))
    for name, rule, judgement in confirmed:
        if judgement.worth_fixing:
            tools = judgement.tools or ", ".join(f"`{subject}`" for subject in judgement.subjects)
            cells = (f"`{SERVERS[name].requirements[0]}`", tools, judgement.fault or judgement.reason)
            rows.setdefault(cells, []).append(f"`{rule}`")
    escaped = ([cell.replace("|", r"\|") for cell in (*cells, ", ".join(rules))] for cells, rules in rows.items())
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in escaped)
    return PAGE.read_text("utf-8").partition(_TABLE_HEAD)[0] + _TABLE_HEAD + table


def measure(servers: Sequence[Server], judgements: Mapping[str, Mapping[str, Judgement]], saved: Path | None) -> int:
    """Check the servers, or read their saved reports, and print the scores. Return the exit status."""
    folder = saved or ROOT / "build/field"
    if not saved:
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{machine()}\n")

    def score_of(server: Server) -> Score:
        if not saved:
            check(server, folder)
        return score(server, folder, judgements.get(server.name, {}))

    print("| Server | Exit status | Tools that succeeded | Seconds | Lines |\n" + "|---" * 5 + "|", flush=True)
    scores, problems = [], []
    pool = ThreadPoolExecutor(2)
    try:
        for server, future in [(server, pool.submit(score_of, server)) for server in servers]:
            try:
                scores.append(each := future.result())
                row = f"{each.status} | {each.succeeded} of {each.tools} | {each.seconds:.0f} | {each.lines}"
            except Skipped as reason:
                row = f"skipped: {reason}"
            except NoReport as reason:
                row = f"NO REPORT: {reason}"
                problems.append(f"no report on {server.name}")
            print(f"| {server.name} | {row} |", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    findings = [finding for each in scores for finding in each.findings]
    print_findings(findings, judgements)
    if scores:
        print_totals(scores)
    problems += shortfalls(findings) if scores else ["no server was scored"]
    print(f"\n{len(scores)} of {len(servers)} servers scored.")
    print(f"FAILED: {'; '.join(problems)}" if problems else "Passed")
    return 1 if problems else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only these servers or groups.")
    parser.add_argument("--saved", type=Path, metavar="FOLDER", help="Run nothing, and score the reports in FOLDER.")
    parser.add_argument("--docs", action="store_true", help="Run nothing, and write the table of confirmed faults.")
    options = parser.parse_args()
    corpus = [server for server in SERVERS.values() if server.field]
    if unknown := set(options.names) - {name for server in corpus for name in (server.name, server.field)}:
        parser.error(f"there is no server or group {', '.join(sorted(unknown))}")
    if options.saved and not options.saved.is_dir():
        parser.error(f"there is no folder {options.saved}")
    try:
        judgements = load(JUDGEMENTS)
    except ValueError as error:
        parser.error(f"{JUDGEMENTS}: {error}")
    if unknown := judgements.keys() - {server.name for server in corpus}:
        parser.error(f"{JUDGEMENTS}: there is no server {', '.join(sorted(unknown))}")
    if options.docs:
        PAGE.write_text(page_with_faults(judgements), "utf-8")
        return 0
    chosen = [server for server in corpus if not options.names or {server.name, server.field} & set(options.names)]
    return measure(chosen, judgements, options.saved)


if __name__ == "__main__":
    sys.exit(main())
