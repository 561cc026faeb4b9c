"""How many tools of published servers really succeed, and how many of their lines run, with and without the search.

Successes are counted from the replies, by a test that shares nothing with mcproof's own. Each server runs only in the
sandbox, with a clean environment. They are installed under .envs/reach on first use.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import machine

HOME = Path(__file__).parents[1] / ".envs/reach"
UV = str(Path(sys.executable).with_name("uv"))
OLD_SDK = "mcp==1.30.0"
#: A reply with any of these near its start is not counted, even if it is data that only mentions one.
FAILURE = re.compile(
    r"error(?!s?\W*(?:null|0|\[\]|false))|fail(?!ed\W*0)|invalid|not (?:be )?found|(?:not|n't) exist|unable|cannot"
    r"|could not|no such|unknown|unsupported|out of range|must be|success\W+false|錯誤|失敗",
    re.IGNORECASE,
)


class Subject(NamedTuple):
    #: For npm, one package. For PyPI, requirements with spaces between.
    packages: str
    #: `{bin}` is where the package's programs are, and `{data}` an empty folder.
    command: str
    skip: str = ""
    #: Tools that cannot work in this set-up.
    left_out: str = ""
    #: A program that has to be on PATH.
    needs: str = ""


_REDIS = "redis-server --port 6399 --save '' >/dev/null </dev/null & sleep 0.3"
TUNED = {
    "word": Subject("office-word-mcp-server==1.1.11", "{bin}/word_mcp_server", skip="convert_to_pdf"),
    "redis": Subject(
        f"redis-mcp-server==0.5.1 {OLD_SDK}",
        f"{_REDIS}; exec {{bin}}/redis-mcp-server --url redis://localhost:6399/0",
        skip="search_redis_documents",
        left_out="json_set json_get json_del get_indexes get_index_info get_indexed_keys_number "
        "create_vector_index_hash vector_search_hash hybrid_search",
        needs="redis-server",
    ),
    "text-editor": Subject(f"mcp-text-editor==1.2.2 {OLD_SDK}", "{bin}/mcp-text-editor", needs="python3.13"),
    "duckdb": Subject(f"mcp-server-duckdb==1.1.0 {OLD_SDK}", "{bin}/mcp-server-duckdb --db-path {data}/x.db"),
    "neo4j": Subject("mcp-neo4j-data-modeling==0.8.2", "{bin}/mcp-neo4j-data-modeling"),
    "vibe-math": Subject("vibe-math-mcp==2.0.3", "{bin}/vibe-math-mcp"),
    "excel": Subject("excel-mcp-server==2.2.2", "{bin}/excel-mcp-server stdio"),
    "negokaz": Subject("@negokaz/excel-mcp-server@0.12.0", "{bin}/excel-mcp-server"),
    "calc": Subject("@coo-quack/calc-mcp@2.1.1", "{bin}/calc-mcp"),
    "shrimp": Subject(
        "mcp-shrimp-task-manager@1.0.21",
        "DATA_DIR={data} exec {bin}/mcp-shrimp-task-manager",
        skip="query_task,get_task_detail",
    ),
    "obsidian": Subject("obsidian-mcp@2.0.1", "{bin}/obsidian-mcp serve --vault notes={data}"),
}
HELD_OUT = {
    "powerpoint": Subject(f"office-powerpoint-mcp-server==2.0.7 {OLD_SDK}", "{bin}/ppt_mcp_server"),
    "git": Subject("mcp-server-git==2026.10.19", "{bin}/mcp-server-git", needs="git"),
    "tree-sitter": Subject(
        f"mcp-server-tree-sitter==0.7.0 tree-sitter-language-pack<1 {OLD_SDK}", "{bin}/mcp-server-tree-sitter"
    ),
    "mathematics": Subject("mcp-mathematics==2.3.1", "{bin}/mcp-mathematics"),
    "pdf-reader": Subject("@sylphx/pdf-reader-mcp@2.4.0", "{bin}/pdf-reader-mcp"),
}


def install(name: str, subject: Subject) -> Path:
    """Return the folder of the server's programs. No code of the package is run."""
    folder, is_npm = HOME / name, "==" not in subject.packages
    if not (folder / ".ready").exists():
        folder.mkdir(parents=True, exist_ok=True)
        python = subject.needs if subject.needs.startswith("python") else sys.executable
        steps = [
            [UV, "venv", "--quiet", "--clear", "--python", python, folder],
            [UV, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *subject.packages.split()],
        ]
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", folder, subject.packages]
        for step in [npm] if is_npm else steps:
            subprocess.run(step, check=True)
        (folder / ".ready").touch()
    return folder / ("node_modules/.bin" if is_npm else "bin")


def measure(subject: Subject, programs: Path, *, explore: bool) -> tuple[int, int, str, float]:
    """Return the tools that succeeded, those that could, the share of lines reached, and the seconds."""
    with tempfile.TemporaryDirectory(prefix="mcproof-reach-") as name:
        folder = Path(name)
        for inner in ("home", "work", "data/.obsidian"):
            (folder / inner).mkdir(parents=True)
        line = subject.command.format(bin=programs, data=folder / "data")
        words = ["sh", "-c", line] if "exec " in line else line.split()
        options = ["--sandbox", "--json", "--cases", "20", "--line-coverage", "--skip-tools", subject.skip or "-"]
        command = [sys.executable, __file__, "--tap", folder / "replies", str(explore), "check", *options, "--", *words]
        env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
        report = json.loads(subprocess.run(command, cwd=folder / "work", env=env, capture_output=True).stdout)
        replies = map(json.loads, (folder / "replies").read_text().splitlines())
        succeeded = {tool for tool, text in replies if not FAILURE.search(text)}
    server, left_out = report["servers"][0], set(subject.left_out.split())
    total = server["tools"] - len(left_out)
    return len(succeeded & server["called"].keys() - left_out), total, share_of_lines(report), report["seconds"]


def share_of_lines(report: dict) -> str:
    lines = report["line_coverage"]
    return f"{lines['reached'] / lines['total']:.0%}" if lines and lines["total"] else "-"


def tap(file: str, explore: str, *arguments: str) -> None:
    """Run mcproof, and write down the start of each tool's reply that is not flagged as an error."""
    from mcproof.__main__ import console
    from mcproof.explore.explorer import finder
    from mcproof.rules.monitor import Monitor

    if explore == "False":
        finder._ROUNDS = ()
    judge, log = Monitor.exchange, Path(file).open("w", buffering=1)  # noqa: SIM115

    def exchange(monitor, exchange, session):
        result = (exchange.reply or {}).get("result")
        if exchange.method == "tools/call" and isinstance(result, dict) and not result.get("isError"):
            text = " ".join(str(block.get("text", "")) for block in result.get("content", []))
            log.write(json.dumps([exchange.target, text[:200]]) + "\n")
        judge(monitor, exchange, session)

    Monitor.exchange = exchange
    sys.argv[1:] = arguments
    console()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Only these servers.")
    parser.add_argument("--install-only", action="store_true")
    options = parser.parse_args()
    print(f"{machine()}\n\n| Server | Tools | Succeed, without | with | Lines, without | with | Seconds, with |")
    print("|---" * 7 + "|")
    for title, subjects in (("Tuned to", TUNED), ("Held out", HELD_OUT)):
        totals = [0, 0, 0]
        for name, subject in subjects.items():
            if options.names and name not in options.names:
                continue
            if subject.needs and not shutil.which(subject.needs):
                print(f"| {name} | skipped: it needs {subject.needs} |")
                continue
            programs = install(name, subject)
            if options.install_only:
                continue
            before, _, lines_before, _ = measure(subject, programs, explore=False)
            after, total, lines_after, seconds = measure(subject, programs, explore=True)
            totals = [a + b for a, b in zip(totals, (total, before, after), strict=True)]
            row = (subject.packages.split()[0], total, before, after, lines_before, lines_after, f"{seconds:.0f}")
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
        if totals[0]:
            shares = " | ".join(f"{count} ({count / totals[0]:.0%})" for count in totals[1:])
            print(f"| **{title}** | {totals[0]} | {shares} | | | |", flush=True)


if __name__ == "__main__":
    tap(*sys.argv[2:]) if sys.argv[1:2] == ["--tap"] else main()
