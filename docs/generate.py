"""Writes reference/commands.md from the click definitions, and reference/keys.md from the JSON Schemas of the forms."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from mcproof.cli import main, options
from mcproof.cli.menu import MENU
from mcproof.config.forms import VARIABLE, json_schema
from mcproof.config.scalars import DURATION
from mcproof.features.mock.catalog import MOCK_FILE
from mcproof.loader.sections import DOCUMENT
from mcproof.suite.steps import CALL_KEYS, IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS

FOLDER = Path(__file__).parent / "reference"

_COMMANDS = """\
# Commands

`make docs` writes this page from the code. `mcproof COMMAND --help` prints the same for one command.

`SECONDS` may have a unit, as in `500ms` or `2m`. \
An option marked … can be repeated, and a `GLOB` may be a list with commas. \
[Reports](reports.md) has the verdicts and exit statuses.
"""
_KEYS = """\
# Suite and mock keys

`make docs` writes this page from the code. `mcproof schema` gives an editor the same descriptions. \
[Suites](suites.md) and [Assertions](assertions.md) have examples.

A *time* is a number of seconds, or has a unit, as in `500ms` or `2m`. A variable can stand for any value.
"""
_TYPES = {"string": "text", "integer": "whole number", "object": "mapping", "array": "list"}


class Row(NamedTuple):
    name: str
    cells: tuple[str, ...]


def link(title: str, text: str = "") -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{text or title}](#{anchor})"


def escaped(text: str) -> str:
    """Mark variables and options as code, and keep the rest from being read as mark-up."""
    text = re.sub(r"`[^`]*`|(\$\{[^}]*\}|\{\{\w+\}\}|<!--.*?-->|(?<![\w-])--[a-z-]+)", _as_code, " ".join(text.split()))
    return re.sub(r"`[^`]*`|([<*])", lambda found: f"\\{found[1]}" if found[1] else found[0], text)


def _as_code(found: re.Match[str]) -> str:
    return f"`{found[1]}`" if found[1] else found[0]


class Tables:
    """Prints each row once. A later table with the same row refers to the first."""

    def __init__(self, *columns: str) -> None:
        self._columns = columns
        self._printed: dict[str, list[Row]] = {}

    def add(self, title: str, rows: list[Row]) -> Iterator[str]:
        references = []
        for earlier, printed in self._printed.items():
            shared, others = [row for row in printed if row in rows], [row for row in printed if row not in rows]
            if len(shared) > len(others) + 1:
                references.append(f"- the table under {link(earlier)}" + f", except {_names(others)}" * bool(others))
            elif shared:
                references.append(f"- {_names(shared)}, as under {link(earlier)}")
            rows = [row for row in rows if row not in shared]
        self._printed[title] = rows
        if rows:
            lines = [self._columns, ["---"] * len(self._columns), *(row.cells for row in rows)]
            yield "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines)
        if references:
            yield f"It {'also ' * bool(rows)}takes:\n\n" + "\n".join(references)


def _names(rows: list[Row]) -> str:
    return ", ".join(f"`{row.name}`" for row in rows)


def option_rows(command: click.Command) -> list[Row]:
    rows, context = [], click.Context(command)
    for option in command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            meaning, _, extras = record[1].partition("  [")
            default = "".join(re.findall(r"default: ([^];]*)", extras))
            spelling = f"`{record[0].replace('|', ' or ')}`" + " …" * option.multiple
            rows.append(Row(max(option.opts, key=len), (spelling, escaped(default), escaped(meaning))))
    return rows


def command_section(name: str, command: click.Command, tables: Tables) -> Iterator[str]:
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    yield f"### `{name}`\n\n`mcproof {name} {usage}`"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        verbatim = paragraph.startswith("\b")
        yield f"```text\n{textwrap.dedent(paragraph[2:])}\n```" if verbatim else escaped(paragraph)
    yield from tables.add(f"`{name}`", option_rows(command))
    for inner, subcommand in getattr(command, "commands", {}).items():
        yield from command_section(f"{name} {inner}", subcommand, tables)


def commands_page() -> Iterator[str]:
    tables, context = Tables("Option", "Default", "Meaning"), click.Context(main)
    yield _COMMANDS
    entries = [entry for group in MENU.values() for entry in group]
    yield "| Command | Purpose |\n|---|---|\n" + "\n".join(f"| {link(f'`{e.name}`')} | {e.summary} |" for e in entries)
    yield "## Shared options"
    for title, decorator in {
        "Server options": options.server_options,
        "Call policy options": options.policy_options,
        "Report options": options.report_options,
    }.items():
        yield f"### {title}"
        yield from tables.add(title, option_rows(click.command()(decorator(lambda: None))))
    for purpose, group in MENU.items():
        yield f"## {purpose}"
        for entry in group:
            yield from command_section(entry.name, main.get_command(context, entry.name), tables)


def heading(definition: dict[str, Any]) -> str:
    title = re.sub(r"^an? ", "", definition["title"])
    return title[0].upper() + title[1:]


def types(schema: dict[str, Any], definitions: dict[str, Any]) -> list[str]:
    """Name each kind of value that a schema allows."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name in ("expect", "targets"):
            return ["[assertions](assertions.md)"]
        title = re.sub(r"^an? ", "", definitions[name]["title"])
        return [link(title)] if definitions[name]["properties"] else ["`{}`"]
    if "anyOf" in schema:
        choices = [each for each in schema["anyOf"] if each not in (VARIABLE, {"type": "null"})]
        return list(dict.fromkeys(name for each in choices for name in types(each, definitions)))
    if "enum" in schema:
        return [f"`{value}`" for value in schema["enum"]]
    if schema.get("pattern") == DURATION.described["pattern"]:
        return ["time"]
    kinds = schema.get("type", "any")
    if isinstance(kinds, list):
        return ["text"] if "number" in kinds else [_TYPES.get(kind, kind) for kind in kinds]
    inner = schema.get("items") or schema.get("additionalProperties")
    return [_TYPES.get(kinds, kinds) + (f" of {' / '.join(types(inner, definitions))}" if inner else "")]


def key_rows(definition: dict[str, Any], definitions: dict[str, Any]) -> list[Row]:
    rows = []
    for key, schema in definition["properties"].items():
        meaning, _, default = schema["description"].partition(" Default: ")
        default = "*required*" if key in definition.get("required", ()) else escaped(default.removesuffix("."))
        names = types(schema, definitions)
        if len(names) > 1 and names[0] == f"list of {' / '.join(names[1:])}":
            names = [f"one or a {names[0]}"]
        rows.append(Row(key, (f"`{key}`", ", ".join(names), default, escaped(meaning))))
    return rows


def keys_page() -> Iterator[str]:
    yield _KEYS
    for title, form in {"Suite files": DOCUMENT, "Mock files": MOCK_FILE}.items():
        tables, definitions = Tables("Key", "Type", "Default", "Meaning"), json_schema(form, title)["$defs"]
        records = [each for each in definitions.values() if each.get("properties")]
        yield f"## {title}"
        for record in records:
            rows = key_rows(record, definitions)
            if record is definitions.get("tool-test"):
                for shared, keys in {"Every test": {**LIVE_KEYS, **IDENTITY_KEYS}, "Every call": CALL_KEYS}.items():
                    yield f"### {shared}"
                    yield from tables.add(shared, [row for row in rows if row.name in keys])
            yield f"### {heading(record)}"
            if one_of := [f"`{choice['required'][0]}`" for choice in record.get("oneOf", ()) if "required" in choice]:
                yield f"It needs exactly one of {', '.join(one_of)}."
            yield from tables.add(heading(record), rows)


def pages() -> dict[Path, str]:
    parts = {"commands.md": commands_page(), "keys.md": keys_page()}
    return {FOLDER / name: "\n\n".join(part.strip() for part in page) + "\n" for name, page in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
