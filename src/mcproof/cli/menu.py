"""The commands by purpose, as `--help` and completion show them without importing any."""

from typing import NamedTuple


class MenuEntry(NamedTuple):
    name: str
    #: The module here that has its `NAME_command`.
    module: str
    summary: str
    #: The arguments of an example.
    example: str


_SERVER = "-- python server.py"

MENU = {
    "Start here": (
        MenuEntry("check", "check", "Find a server's faults, with no set-up.", _SERVER),
        MenuEntry("init", "init", "Write a first suite for a server.", _SERVER),
        MenuEntry("run", "run", "Run YAML suites.", "tests/ --tag smoke"),
        MenuEntry(
            "call", "look", "Call one tool, and show its reply.", f"""search --args '{{"q": "owls"}}' {_SERVER}"""
        ),
        MenuEntry("explain", "help", "Say what a rule means, and how to meet it.", "tools.structured-conforms"),
    ),
    "Find more faults": (
        MenuEntry("fuzz", "check", "Call each permitted tool with generated arguments.", f"--budget 60 {_SERVER}"),
        MenuEntry("lint", "lint", "Judge tools' schemas and descriptions, and call none.", f"--host openai {_SERVER}"),
        MenuEntry("verify", "lint", "Run six quick probes of a server's guards.", "http://localhost:8000/mcp"),
        MenuEntry("load", "load", "Measure a server under load.", _SERVER),
        MenuEntry("demo", "check", "Check a small bundled server that has bugs on purpose.", ""),
    ),
    "Work with suites": (
        MenuEntry("validate", "run", "Check suite files, and start nothing.", "tests/"),
        MenuEntry("coverage", "coverage", "Say what a suite exercises, and what it misses.", "mcproof.yml"),
        MenuEntry(
            "mutate", "coverage", "Alter replies, to see whether a suite would notice.", "mcproof.yml --min-score 80"
        ),
        MenuEntry("scores", "run", "Check the committed records of evaluations, offline.", "evals/"),
        MenuEntry(
            "report",
            "report",
            "Merge and convert JSON reports, or count usage in recordings.",
            "shard-*.json --reporter html=out.html",
        ),
    ),
    "Catch drift and outages": (
        MenuEntry(
            "monitor", "monitor", "Keep a server's uptime, incidents and status page.", "health.yml --page public"
        ),
        MenuEntry("diff", "audit", "Say which changes between two versions are breaking.", f"catalog.json {_SERVER}"),
        MenuEntry(
            "audit", "audit", "Check docs, fixtures, an OpenAPI file or a site's headers.", f"docs README.md {_SERVER}"
        ),
        MenuEntry("docs", "pages", "Write a Markdown reference of a server.", f"--output reference.md {_SERVER}"),
        MenuEntry(
            "guarantees", "pages", "Write a page of what the passing tests promise.", "tests/ --output GUARANTEES.md"
        ),
    ),
    "Explore a server, or stand in for one": (
        MenuEntry("list", "look", "Show a server's tools, resources and prompts.", _SERVER),
        MenuEntry("login", "look", "Sign in to a protected server, for later runs.", "https://example.com/mcp"),
        MenuEntry(
            "proxy", "serve", "Sit between a host and its server, to record and check.", f"--record day.jsonl {_SERVER}"
        ),
        MenuEntry("mock", "serve", "Serve a mock server from a file or a recording.", "--tools-from server.yml"),
    ),
    "Set up an editor or a shell": (
        MenuEntry("schema", "run", "Print the JSON Schema of suite files, for editors.", "> mcproof.schema.json"),
        MenuEntry("completion", "help", "Print the script for a shell's completion.", "bash"),
    ),
}

COMMANDS = {entry.name: entry for entries in MENU.values() for entry in entries}
