"""Finds the servers in a host's configuration file: their entries, their syntax and their project."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from mcproof.model.errors import UsageError
from mcproof.model.files import parse_json, read_text
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text

ROLE = "the host's file"
#: Folders of settings, in a project or in the home folder.
_SETTINGS_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".zed", ".opencode")
_OPENCODE_FILES = ("opencode.json", "opencode.jsonc")
_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}


class Host(Enum):
    #: Claude Desktop, Cursor, VS Code and the hosts that copy their format.
    COMMON = auto()
    CLAUDE_CODE = auto()
    GEMINI = auto()
    CODEX = auto()
    ZED = auto()
    OPENCODE = auto()


@dataclass(frozen=True)
class HostEntry:
    """One server, as it is written."""

    #: Its place in the document. The last key is its name.
    keys: tuple[str, ...]
    fields: JsonObject
    host: Host
    #: None if the file serves whichever project the host is started in.
    project: Path | None
    #: A list outside the entry disables it.
    is_excluded: bool = False
    #: It belongs to a project other than that of the current folder.
    is_elsewhere: bool = False

    @property
    def name(self) -> str:
        return self.keys[-1]


class HostFile:
    """Raises UsageError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read_text(path, ROLE)
        self.document = as_object(self._parse(self._text))
        # Links are not followed: a file that is linked into a project belongs to that project.
        self.folder = Path(os.path.abspath(path)).parent  # noqa: PTH100
        self.is_plugin = self.folder.name == ".claude-plugin" or "${CLAUDE_PLUGIN_ROOT" in self._text

    @property
    def plugin_root(self) -> str:
        """The folder of the Claude Code plugin that the file is part of. Empty if there is none."""
        if self.folder.name == ".claude-plugin":
            return str(self.folder.parent)
        for folder in (self.folder, *self.folder.parents) if self.is_plugin else (self.folder,):
            if (folder / ".claude-plugin" / "plugin.json").is_file():
                return str(folder)
        return os.environ.get("CLAUDE_PLUGIN_ROOT", str(self.folder)) if self.is_plugin else ""

    def _parse(self, text: str) -> Json:
        if self.path.suffix.lower() != ".toml":
            return parse_json(text, self.path)
        try:
            return tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            problem, _, place = str(error).rpartition(" (at ")
            where = ":".join(re.findall(r"\d+", place)) if problem else ""
            line = where or text.rstrip().count("\n") + 1
            raise UsageError(f"{self.path}:{line}: not valid TOML: {problem or 'a value is too large'}") from None

    def at(self, *keys: str) -> Json:
        return _at(self.document, keys)

    def place_of(self, keys: tuple[str, ...]) -> str:
        """Return `FILE:LINE` for a key, or else for the nearest key around it. The line may hold a secret."""
        if not keys:
            return str(self.path)
        # Neither parser keeps positions, so the text is parsed again with a line number after each use of the key.
        use = re.compile(rf"""(?<![\w-]){re.escape(keys[-1])}(?=["']?\s*[:=.\]])""")
        lines = [use.sub(rf"\g<0>--{number}", line) for number, line in enumerate(self._text.split("\n"), 1)]
        with suppress(UsageError):
            for key in as_object(_at(self._parse("\n".join(lines)), keys[:-1])):
                if (parts := key.rpartition("--"))[0] == keys[-1]:
                    return f"{self.path}:{parts[2]}"
        return self.place_of(keys[:-1])

    def entries(self) -> list[HostEntry]:
        """Of those with one name, the last takes precedence."""
        is_opencode = self.path.name in _OPENCODE_FILES or "opencode.ai" in as_text(self.at("$schema"))
        found = [entry for entry in self._table(Host.OPENCODE, "mcp") if _is_a_server(entry.fields)]
        for entry in self._table(Host.COMMON, "mcp", "servers"):
            is_its = is_opencode or entry.fields.get("type") in ("local", "remote")
            found += [replace(entry, host=Host.OPENCODE) if is_its else entry]
        found += self._table(Host.COMMON, "servers")
        found += self._table(Host.ZED, "context_servers")
        found += self._table(Host.CODEX, "mcp_servers")
        found += self._table(self._host_of_mcp_servers(), "mcpServers")
        if not found and (self.path.name == ".mcp.json" or self.is_plugin):
            # A plugin may leave out `mcpServers`.
            found = [entry for entry in self._table(Host.CLAUDE_CODE) if _is_a_server(entry.fields)]
        return self._with_projects(found)

    def _host_of_mcp_servers(self) -> Host:
        if self.path.name in (".mcp.json", ".claude.json") or self.is_plugin or "projects" in self.document:
            return Host.CLAUDE_CODE
        has_its_keys = any(_GEMINI_KEYS & as_object(each).keys() for each in as_object(self.at("mcpServers")).values())
        is_gemini = has_its_keys or self.folder.name in (".gemini", "gemini") or self.path.stem == "gemini-extension"
        return Host.GEMINI if is_gemini else Host.COMMON

    def _project(self) -> Path | None:
        if self.folder.name in _SETTINGS_FOLDERS:
            project = self.folder.parent.resolve()
            return None if project == Path.home().resolve() else project
        is_global = self.folder.name == "opencode" and self.folder.parent.name == ".config"
        is_in_project = self.path.name in (".mcp.json", *_OPENCODE_FILES) and not (is_global or self.is_plugin)
        return self.folder.resolve() if is_in_project else None

    def _table(self, host: Host, *keys: str) -> Iterator[HostEntry]:
        allowed, excluded, project = self.at("mcp", "allowed"), as_list(self.at("mcp", "excluded")), self._project()
        for name, fields in as_object(self.at(*keys)).items():
            is_excluded = name in excluded or (bool(allowed) and name not in as_list(allowed))
            yield HostEntry((*keys, name), as_object(fields), host, project, is_excluded)

    def _with_projects(self, shared: list[HostEntry]) -> list[HostEntry]:
        """Add the servers that Claude Code keeps for each project, and apply the current project's settings."""
        projects, cwd = as_object(self.at("projects")), Path.cwd().resolve()
        around = [key for key in projects if _holds(key, cwd)]
        current = max(around, key=len, default="")
        own = [
            replace(entry, project=Path(key), is_elsewhere=key != current)
            for key in projects
            for entry in self._table(Host.CLAUDE_CODE, "projects", key, "mcpServers")
        ]
        disabled = as_list(self.at("projects", current, "disabledMcpServers"))
        return [replace(entry, is_excluded=True) if entry.name in disabled else entry for entry in (*shared, *own)]


def _at(value: Json, keys: tuple[str, ...]) -> Json:
    for key in keys:
        value = as_object(value).get(key)
    return value


def _holds(project: str, folder: Path) -> bool:
    with suppress(ValueError):
        return folder.is_relative_to(os.path.realpath(project))
    return False


def _is_a_server(fields: JsonObject) -> bool:
    """Tell an entry from the other settings that share its table."""
    return any(isinstance(fields.get(key), str | list | bool) for key in ("type", "command", "url", "enabled"))
