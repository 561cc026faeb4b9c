"""Turns the entries of a host's configuration file into servers, as that host would start or reach them."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from mcproof.config.host_files import Host, HostEntry, HostFile
from mcproof.config.hosts import checked_command, checked_header, checked_url
from mcproof.config.variables import read_dotenv
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text
from mcproof.model.server import Policy, Server, Transport
from mcproof.model.text import did_you_mean, series
from mcproof.model.values import Json, as_object, as_text, objects_in

_BRACED = r"\$\{([^{}]+)\}"
#: Codex and Zed expand nothing.
_VARIABLES = {
    Host.COMMON: _BRACED,
    Host.CLAUDE_CODE: _BRACED,
    Host.GEMINI: _BRACED + r"|\$([A-Za-z_]\w*)" + (r"|%([A-Za-z_]\w+)%" if os.name == "nt" else ""),
    Host.OPENCODE: r"\{((?:env|file):[^{}]+)\}",
}
#: Settings that we do not apply, and what does their job.
_NOT_APPLIED = {
    **dict.fromkeys(("headersHelper", "http_headers_helper"), "give the headers with -H"),
    **dict.fromkeys(("oauth", "auth"), "sign in with `mcproof login`"),
    **dict.fromkeys(("authProviderType", "bearer_token"), "give a token with --bearer-token-env"),
    **dict.fromkeys(("timeout", "tool_timeout_sec"), "set the limit with --timeout"),
}


def servers_from(
    path: Path,
    name: str | None,
    overridden: frozenset[str] = frozenset(),
    *,
    warn: Callable[[str], object] = lambda _: None,
) -> list[Server]:
    """The named server, or else all that are not disabled. Raises UsageError.

    Variables and headers whose names are `overridden` are left out, so they need not be resolvable.
    `warn` gets a message for each server or setting that is passed over.
    """
    file = HostFile(path)
    entries = file.entries()
    here = {entry.name: _Reader(file, entry, overridden, warn) for entry in entries if not entry.is_elsewhere}
    if name in here:
        return [here[name].server()]
    if named := [entry for entry in entries if entry.name == name]:
        if len(named) > 1:
            projects = series([str(entry.project) for entry in named], 12)
            raise UsageError(f"{path} has a server `{name}` for each of {projects}. Run mcproof in one of them.")
        return [_Reader(file, named[0], overridden, warn).server()]
    names = dict.fromkeys(entry.name for entry in entries)
    listed = series([f"`{known}`" for known in names], 12)
    if name is not None and names:
        raise UsageError(f"{path} has no server `{name}`.{did_you_mean(name, names) or f' It has {listed}.'}")
    if servers := [reader.server() for reader in here.values() if reader.is_usable()]:
        return servers
    if names:
        raise UsageError(f"{path} has no enabled server for this folder. Name one with --server: {listed}.")
    if isinstance(file.at("mcpServers"), str):
        raise UsageError(f"{file.place_of(('mcpServers',))}: `mcpServers` names another file; give that one instead")
    raise UsageError(
        f"{path} has no enabled server under `mcpServers`, `servers`, `mcp_servers`, `context_servers` or `mcp`"
    )


class _Reader:
    """Reads one entry. A `where` is the keys of a value inside the entry."""

    def __init__(
        self, file: HostFile, entry: HostEntry, overridden: frozenset[str], warn: Callable[[str], object]
    ) -> None:
        self._file, self._entry, self._fields = file, entry, entry.fields
        self._overridden, self._warn = overridden, warn
        #: The values that the command takes from a `.env` file. In the server's `env`, their names get them masked.
        self._from_dotenv: dict[str, str] = {}
        has_own_folder = entry.host is Host.COMMON and file.folder.name not in (".vscode", ".cursor")
        self._workspace = entry.project or (file.folder if has_own_folder else Path.cwd()).resolve()

    def _message(self, problem: object, *where: str) -> str:
        return f"{self._file.place_of((*self._entry.keys, *where))}: server `{self._entry.name}`: {problem}"

    def _error(self, problem: str, *where: str) -> UsageError:
        return UsageError(self._message(f"`{'.'.join(where)}` {problem}", *where))

    @contextmanager
    def _reading(self, *where: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise UsageError(self._message(error, *where)) from None

    def _key(self, *spellings: str) -> str:
        """Return the spelling that the entry uses, or else the first."""
        return next((key for key in spellings if self._fields.get(key) not in (None, "")), spellings[0])

    def is_usable(self) -> bool:
        for key, off in (("enabled", False), ("disabled", True)):
            if not isinstance(self._fields.get(key), bool | None):
                raise self._error("must be true or false", key)
            if self._fields.get(key) is off or self._entry.is_excluded:
                return False
        is_partial = not (self._fields.get("command") or self._fields.get("url"))
        if is_partial and self._entry.host in (Host.ZED, Host.OPENCODE):
            self._warn(self._message("skipped, since an extension or another file has its `command` or `url`"))
            return False
        return True

    def server(self) -> Server:
        url = self._key("httpUrl", "url", "serverUrl")
        if not (self._fields.get("command") or self._fields.get(url)):
            raise UsageError(self._message("it has neither `command` nor `url`"))
        server = self._local() if self._fields.get("command") else self._remote(url)
        for key, advice in _NOT_APPLIED.items():
            if self._fields.get(key):
                self._warn(self._message(f"`{key}` is not applied; {advice}", key))
        key = self._key("startup_timeout_sec", "startup_timeout_ms")
        if not isinstance(limit := self._fields.get(key, 0), int | float) or not 0 <= limit < 1e12:
            raise self._error("must be a number of 0 or more, without quotes", key)
        seconds = limit / 1000 if key.endswith("ms") else limit
        return replace(server, start_timeout=max(server.start_timeout, seconds), policy=self._policy())

    def _remote(self, key: str) -> Server:
        with self._reading(key):
            url = checked_url(self._text(self._fields[key], key))
        table = self._key("headers", "http_headers")
        written = [((table, name), value) for name, value in self._table(table).items()]
        for name, variable in self._table("env_http_headers").items():
            if os.environ.get(variable):
                written.append((("env_http_headers", name), os.environ[variable]))
            else:
                self._warn(self._message(f"the header {name} is left out: its variable is not set", "env_http_headers"))
        headers: dict[str, str] = {}
        for where, value in written:
            with self._reading(*where):
                headers.update([checked_header(where[1], value)])
        if self._fields.get(token := "bearer_token_env_var") and "authorization" not in self._overridden:
            variable = self._text(self._fields[token], token)
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            with self._reading(token):
                headers.update([checked_header("Authorization", f"Bearer {self._environment(variable, token)}")])
        is_sse = self._fields.get("type") == "sse" and key != "httpUrl"
        return Server(name=self._entry.name, url=url, headers=headers, transport=Transport.SSE if is_sse else None)

    def _local(self) -> Server:
        fields, host = self._fields, self._entry.host
        if host is Host.ZED and isinstance(inner := fields["command"], dict):
            # Zed's earlier form.
            entry = replace(self._entry, fields={**inner, "command": inner.get("path")})
            return _Reader(self._file, entry, self._overridden, self._warn)._local()
        cwd = self._path(fields["cwd"], "cwd") if fields.get("cwd") else self._entry.project
        if host is Host.OPENCODE:
            command = self._list("command")
        else:
            command = (self._text(fields["command"], "command"), *self._list("args"))
            # Cursor takes a whole command line here.
            # Path.exists raises on a name too long for the file system, as a line that holds a token can be.
            if len(command) == 1 and " " in command[0] and not os.path.exists(Path(cwd or "", command[0])):  # noqa: PTH110
                with self._reading("command"):
                    command = checked_command(command[0])
        env = read_dotenv(self._path(fields["envFile"], "envFile")) if fields.get("envFile") else {}
        env |= self._table(self._key("env", "environment"))
        env |= {name: value for name, value in (self._from_dotenv | self._exported()).items() if name not in env}
        return Server(name=self._entry.name, command=command, env=env, cwd=cwd)

    def _policy(self) -> Policy:
        if self._entry.host is Host.OPENCODE:
            return _opencode_policy(self._file, self._entry.name)
        key = self._key("includeTools", "enabled_tools")
        # Gemini CLI lets arguments follow a name.
        enabled = None if self._fields.get(key) is None else tuple(name.split("(")[0] for name in self._list(key))
        disabled = self._list(self._key("excludeTools", "disabled_tools", "disabledTools"))
        if self._entry.host is Host.ZED:
            profile = ("agent", "profiles", as_text(self._file.at("agent", "default_profile")) or "write")
            switches = as_object(self._file.at(*profile, "context_servers", self._entry.name, "tools"))
            disabled += tuple(name for name, is_on in switches.items() if is_on is False)
        return Policy(enabled_tools=enabled, disabled_tools=("*",) if enabled == () else disabled)

    def _list(self, key: str) -> tuple[str, ...]:
        if not isinstance(items := self._fields.get(key) or [], list):
            raise self._error("must be a list", key)
        return tuple(self._text(item, key) for item in items)

    def _table(self, key: str) -> dict[str, str]:
        if not isinstance(table := self._fields.get(key) or {}, dict):
            raise self._error("must be an object", key)
        return {
            name: self._text(value, key, name)
            for name, value in table.items()
            if value is not None and name.lower() not in self._overridden
        }

    def _path(self, value: Json, key: str) -> Path:
        return self._workspace / os.path.expanduser(self._text(value, key))  # noqa: PTH111 - this one never raises

    def _text(self, value: Json, *where: str) -> str:
        if isinstance(value, int | float):
            return json.dumps(value)
        if not isinstance(value, str) or "\0" in value:
            raise self._error("must be text", *where)
        syntax = _VARIABLES.get(self._entry.host)
        return re.sub(syntax, lambda match: self._variable(match, *where), value) if syntax else value

    def _exported(self) -> dict[str, str]:
        """Return the variables that Claude Code sets for a server."""
        if self._entry.host is not Host.CLAUDE_CODE:
            return {}
        plugin = {"CLAUDE_PLUGIN_ROOT": root} if (root := self._file.plugin_root) else {}
        return {"CLAUDE_PROJECT_DIR": str(self._workspace), **plugin}

    def _variable(self, match: re.Match[str], *where: str) -> str:
        reference = match[match.lastindex or 0]
        built_in = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "workspacePath"), str(self._workspace)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": self._workspace.name,
            "userHome": str(Path.home()),
            "extensionPath": str(self._file.folder),
            **self._exported(),
        }
        name, has_default, default = reference.removeprefix("env:").partition(":-")
        if name in built_in:
            return built_in[name]
        if reference.startswith(("input:", "command:", "config:", "user_config.")):
            raise self._error(f"has {match[0]}, which the host asks for; give it with --env or -H", *where)
        if reference.startswith("file:") and self._entry.host is Host.OPENCODE:
            file = self._file.folder / os.path.expanduser(reference.removeprefix("file:"))  # noqa: PTH111
            try:
                return read_text(file, "a file that the host's file names").strip()
            except UsageError as error:
                raise self._error(f"needs {error}", *where) from None
        if where[0] in ("command", "args") and name in self._variables and name not in os.environ:
            self._from_dotenv[name] = self._variables[name]
        if has_default:
            return self._variables.get(name) or default
        # Gemini CLI leaves an unknown `$NAME` in a command as it is, and it may be meant for a shell.
        if match.lastindex != 1 and name not in self._variables and where[0] in ("command", "args", "url", "httpUrl"):
            return match[0]
        return self._environment(name, *where, is_certain=match.lastindex == 1)

    @cached_property
    def _variables(self) -> dict[str, str]:
        """The environment, over the `.env` file that Gemini CLI loads from a project."""
        project = self._entry.project if self._entry.host is Host.GEMINI else None
        files = [project / ".gemini" / ".env", project / ".env"] if project else []
        return next((read_dotenv(file) for file in files if file.is_file()), {}) | dict(os.environ)

    def _environment(self, name: str, *where: str, is_certain: bool = False) -> str:
        if name in self._variables:
            return self._variables[name]
        # What looks like a name may be the end of a password with `$` in it, or a token in the wrong key.
        is_a_name = is_certain or re.fullmatch(r"[A-Z][A-Z_]+[A-Z\d_]*", name)
        variable = f"the environment variable {name}, which" if is_a_name else "an environment variable that"
        raise self._error(f"needs {variable} is not set", *where)


def _opencode_policy(file: HostFile, server: str) -> Policy:
    """Apply OpenCode's rules, which name a tool as `SERVER_TOOL`. The last rule that matches decides."""
    rules = list(_opencode_rules(file.document))
    # A tool that is disabled in general is still in use if an agent enables it.
    agents = as_object(file.at("agent")) | as_object(file.at("agents"))
    rules += [rule for agent in agents.values() for rule in _opencode_rules(agent) if rule[1]]
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", server) + "_"
    enabled: list[str] | None = None
    disabled: list[str] = []
    for pattern, is_on in rules:
        glob = pattern.removeprefix(prefix)
        if pattern.endswith("*") and fnmatchcase(prefix, pattern):
            enabled, disabled = (None, []) if is_on else ([], ["*"])
        elif glob == pattern and not pattern.startswith("*"):
            continue
        elif not is_on:
            disabled.append(glob)
        else:
            enabled = None if enabled is None else [*enabled, glob]
            disabled = [each for each in disabled if each not in (glob, "*")]
    return Policy(enabled_tools=None if enabled is None else tuple(enabled), disabled_tools=tuple(disabled))


def _opencode_rules(settings: Json) -> Iterator[tuple[str, bool]]:
    """Yield each pattern, and whether it enables tools."""
    settings = as_object(settings)
    yield from ((pattern, is_on is not False) for pattern, is_on in as_object(settings.get("tools")).items())
    permission = settings.get("permission")
    for pattern, effect in ({"*": permission} if isinstance(permission, str) else as_object(permission)).items():
        yield pattern, as_object(effect).get("*", effect) != "deny"
    for rule in objects_in(settings.get("permissions")):
        if rule.get("resource", "*") == "*":
            yield as_text(rule.get("action")), rule.get("effect") != "deny"
