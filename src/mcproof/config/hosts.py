"""Names a server: by URL, by command, or from the JSON file of Claude Desktop, Claude Code, Cursor or VS Code.

Each `checked_` function returns its argument in normal form, or raises ValueError.
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from mcproof.config.variables import read_dotenv
from mcproof.model.errors import UsageError
from mcproof.model.files import read_json
from mcproof.model.server import HEADER_TOKEN, Server, Transport
from mcproof.model.text import did_you_mean, series
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.wire.platform import split_command

_VARIABLE = re.compile(r"\$\{([^{}]+)\}")


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text))


def checked_url(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        parts.port  # noqa: B018 - reading it is what checks it
    except ValueError as error:
        raise ValueError(f"not a valid URL: {error}") from None
    if parts.scheme not in ("http", "https"):
        raise ValueError("a URL must start with http:// or https://")
    if not parts.hostname or re.search(r"\s", parts.netloc):
        raise ValueError("the URL has no valid host")
    return text.strip()


def checked_header(name: str, value: str) -> tuple[str, str]:
    # The value is never shown, and neither is a malformed name, which may be half of a token.
    if not HEADER_TOKEN.fullmatch(name.strip()):
        raise ValueError("a header is written `Name: value`, with no spaces in the name")
    if re.search(r"[\r\n\0]", value.strip()):
        raise ValueError(f"the value of the header {name} has a line break in it")
    return name.strip(), value.strip()


def checked_headers(lines: Sequence[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise ValueError("a header is written `Name: value`")
    return dict(checked_header(*line.split(":", 1)) for line in lines)


def checked_command(line: str) -> tuple[str, ...]:
    try:
        words = split_command(line)
    except ValueError as error:
        raise ValueError(f"cannot split the command into words: {error}") from None
    if not words:
        raise ValueError("the command is empty")
    return tuple(words)


def servers_from(path: Path, name: str | None, overridden: frozenset[str] = frozenset()) -> list[Server]:
    """The named server, or else all that are not disabled. Raises UsageError.

    Variables and headers whose names are `overridden` are left out, so they need not be resolvable.
    """
    document = as_object(read_json(path, role="the host's file"))
    entries: JsonObject = {}
    for table in (
        as_object(document.get("mcp")).get("servers"),
        document.get("servers"),
        document.get("mcpServers"),
    ):
        entries.update(as_object(table))
    if name is not None and entries and name not in entries:
        hint = did_you_mean(name, entries) or f" It has {series([f'`{known}`' for known in entries], 12)}."
        raise UsageError(f"{path} has no server `{name}`.{hint}")
    names = [key for key, entry in entries.items() if key == name or not (name or as_object(entry).get("disabled"))]
    if not names:
        raise UsageError(f"{path} has no enabled server under `mcpServers` or `servers`")
    return [_Entry(path, key, entries[key], overridden).server() for key in names]


class _Entry:
    def __init__(self, path: Path, name: str, fields: Json, overridden: frozenset[str]) -> None:
        self._path = path
        self._name = name
        self._fields = as_object(fields)
        self._overridden = overridden
        folder = path.resolve().parent
        self._workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder

    def server(self) -> Server:
        try:
            url = self._fields.get("url") or self._fields.get("serverUrl")
            return self._remote(url) if url and not self._fields.get("command") else self._local()
        except ValueError as error:
            raise UsageError(f"{self._path}: server `{self._name}`: {error}") from None

    def _remote(self, url: Json) -> Server:
        return Server(
            name=self._name,
            url=checked_url(self._text(url, "url")),
            headers=dict(checked_header(*header) for header in self._table("headers").items()),
            transport=Transport.SSE if self._fields.get("type") == "sse" else None,
        )

    def _local(self) -> Server:
        fields = self._fields
        if not fields.get("command"):
            raise ValueError("it has neither `command` nor `url`")
        if not isinstance(arguments := fields.get("args") or [], list):
            raise ValueError("`args` must be a list")
        program = self._text(fields["command"], "command")
        # Cursor takes a whole command line here.
        # Path.exists raises on a name too long for the file system, as a line that holds a token can be.
        whole_line = " " in program and not arguments and not os.path.exists(program)  # noqa: PTH110
        env = read_dotenv(self._workspace / self._text(fields["envFile"], "envFile")) if fields.get("envFile") else {}
        return Server(
            name=self._name,
            command=checked_command(program) if whole_line else (program, *(self._text(a, "args") for a in arguments)),
            env={**env, **self._table("env")},
            cwd=self._workspace / self._text(fields["cwd"], "cwd") if fields.get("cwd") else None,
        )

    def _table(self, key: str) -> dict[str, str]:
        table = self._fields.get(key) or {}
        if not isinstance(table, dict):
            raise ValueError(f"`{key}` must be an object")
        return {
            name: self._text(value, f"{key}.{name}")
            for name, value in table.items()
            if value is not None and name.lower() not in self._overridden
        }

    def _text(self, value: Json, where: str) -> str:
        if isinstance(value, int | float):
            return json.dumps(value)
        if not isinstance(value, str):
            raise ValueError(f"`{where}` must be text")
        return _VARIABLE.sub(lambda match: self._variable(match[1], where), value)

    def _variable(self, reference: str, where: str) -> str:
        built_in = {
            "workspaceFolder": str(self._workspace),
            "workspaceFolderBasename": self._workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        if reference in built_in:
            return built_in[reference]
        if reference.startswith("input:"):
            raise ValueError(f"`{where}` has ${{{reference}}}, which the editor asks for; give it with --env or -H")
        name, has_default, default = reference.removeprefix("env:").partition(":-")
        if name not in os.environ and not has_default:
            raise ValueError(f"`{where}` needs the environment variable {name}, which is not set")
        return os.environ.get(name) or default
