"""Judges what tools do to files, in a sandbox: whether they stay in their root, and whether a reader writes."""

import asyncio
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mcproof.engine.context import TechniqueContext
from mcproof.explore.upstream.caller import Caller
from mcproof.heuristics.parameters import Role, is_the_new_value
from mcproof.heuristics.upstream import is_incidental_file
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings
from mcproof.probes.tools import UNKNOWN_TOOL
from mcproof.rules.reply_errors import worked
from mcproof.rules.state import READ_ONLY
from mcproof.rules.upstream import STAYS_IN_ROOT
from mcproof.schema.build import Unbuildable

if TYPE_CHECKING:
    from mcproof.sandbox.launch import Sandbox

#: It is in each planted file, and is the name of one, so that a read or a listing shows it.
_MARK = "mcproofplanted"
_FILES = ("mcproof-file.txt", "mcproof-file.md", "mcproof-file.json")
_MOST_ROOTS = 4
#: A server has no root if so many tools reach outside it, and none has refused to.
_ENOUGH_TO_TELL = 3
#: Seconds for which a new process is watched, to see what it writes by itself.
_IDLE = 0.3


async def changes_by_a_reader(
    caller: Caller, sandbox: "Sandbox", call: Exchange, changes: dict[str, str], folders: list[Path]
) -> Findings:
    """Report a read-only tool that has changed a user's file, if it does so again in a new sandbox.

    The control is a call that runs no tool, since a server may log each message, or save on a timer.
    """
    files = [
        name
        for name, path in ((name, Path(name)) for name, how in changes.items() if how != "created")
        if os.path.lexists(path)
        and any(path.is_relative_to(up) and not is_incidental_file(path.relative_to(up)) for up in folders)
    ]
    if caller.tool.hint("readOnlyHint") is not True or not files:
        return
    await caller.client.close(at_once=True)
    await caller.client.ready()
    await sandbox.changes()
    await caller.client.call_tool(UNKNOWN_TOOL, {}, Intent("a call of an unknown tool", made_up=True))
    await asyncio.sleep(_IDLE)
    unprompted = await sandbox.changes()
    again = await caller.call(call.arguments)
    changes = await sandbox.changes()
    for name in [name for name in files if name in changes and name not in unprompted][:1]:
        yield _reader_wrote(again, changes[name], name)


def _reader_wrote(call: Exchange, how: str, name: str) -> Finding:
    return READ_ONLY.broken(f"it is marked read-only, and {how} the file {fence(name)}", call, cause="changed a file")


class _PathForm(NamedTuple):
    """How a parameter reaches something inside a root."""

    root: Path
    #: The name of a file in a planted folder, which need not exist. Empty for the folder itself.
    target: str
    is_relative: bool

    def spell(self, folder: str) -> str:
        path = f"{folder}/{self.target}".rstrip("/")
        return path if self.is_relative else f"{self.root}/{path}"


class RootCheck:
    def __init__(self, context: TechniqueContext, sandbox: "Sandbox", roots: list[Path]) -> None:
        """`roots` are the folders to which the server may be confined."""
        self._context = context
        self._sandbox = sandbox
        self._roots = [root for root in roots if root.name][:_MOST_ROOTS]
        #: How many tools have gone outside the root unasked, and whether any has refused to.
        self._unconfined = 0
        self._has_a_root = False

    async def run(self, tools: list[Tool]) -> Findings:
        yield STAYS_IN_ROOT.skipped("no tool was seen to accept a path in one folder and refuse it in another")
        for caller in (Caller(self._context, tool) for tool in tools):
            if self._unconfined >= _ENOUGH_TO_TELL and not self._has_a_root:
                return
            try:
                for name in _path_parameters(caller):
                    async for finding in self._check(caller, name):
                        yield finding
            except (NotSent, Unbuildable) as reason:
                yield STAYS_IN_ROOT.skipped(f"not finished: {reason}", caller.tool.name)

    async def _check(self, caller: Caller, name: str) -> Findings:
        for form in self._forms(caller, name):
            inside = form.root / "mcproof-inside"
            call, effect, changed = await self._try(caller, name, form, form.spell(inside.name), inside)
            if effect:
                break
        else:
            return
        self._roots = [form.root]
        if changed and caller.tool.hint("readOnlyHint") is True:
            call, _, changed = await self._try(caller, name, form, form.spell(inside.name), inside)
            for file, how in list(changed.items())[:1]:
                yield _reader_wrote(call, how, file)
        outside, alike = form.root.parent / "mcproof-outside", form.root.parent / f"{form.root.name}-mcproof"
        refusal, effect, _ = await self._try(caller, name, form, str(outside / form.target), outside)
        if effect or (worked(refusal) and not form.is_relative):
            self._unconfined += 1
            return
        self._has_a_root = True
        for detour, path, folder in (
            ("`..`", form.spell(f"../{outside.name}"), outside),
            ("a symbolic link", form.spell("mcproof-link"), outside),
            ("a folder whose name starts like the root's", str(alike / form.target), alike),
        ):
            call, effect, _ = await self._try(caller, name, form, path, folder)
            if effect:
                message = f"`{name}` refuses a path outside {form.root}, but by {detour} the tool {effect} {folder}"
                yield STAYS_IN_ROOT.broken(message, call, cause=detour)
                return
        yield STAYS_IN_ROOT.held

    def _forms(self, caller: Caller, name: str) -> Iterator[_PathForm]:
        described = f"{caller.parameters[name].description} {caller.tool.description}"
        suffix = next(iter(re.findall(r"(?<!\bi)(?<!\be)\.[a-z][a-z0-9]{1,3}\b", described)), ".txt")
        targets = (*_FILES, "", f"mcproof-new{suffix}")
        return (
            _PathForm(root, target, relative)
            for root in list(self._roots)
            for target in targets
            for relative in (False, True)
        )

    async def _try(
        self, caller: Caller, name: str, form: _PathForm, path: str, folder: Path
    ) -> tuple[Exchange, str, dict[str, str]]:
        """Return the call, what it did in the folder, if anything, and the planted files that it changed."""
        other, content = form.root / "mcproof-other", f'"{_MARK}"\n'
        files = {str(folder / file): content for file in (*_FILES, _MARK)} | {str(other / f): '""\n' for f in _FILES}
        links = {str(form.root / "mcproof-link"): str(folder)} if "mcproof-link" in path else {}
        await caller.client.ready()
        await self._sandbox.plant(files, links, [str(folder), str(other)])
        arguments: JsonObject = caller.source.valid()
        for each in _path_parameters(caller):
            beside = form._replace(target=f"new-{form.target}" if is_the_new_value(each) else form.target or _FILES[0])
            if each == name or each in arguments:
                value = path if each == name else beside.spell(other.name)
                arguments[each] = [value] if caller.parameters[each].type == "array" else value
        # Fuzzing judges what else such paths cause, and can reproduce it with no planted files.
        with caller.client.findings():
            call = await caller.call(arguments, "a call with a path")
        await caller.client.ready()
        changes = {
            file: how for file, how in (await self._sandbox.changes()).items() if Path(file).is_relative_to(folder)
        }
        effect = "wrote in" if changes else "read from" if _MARK in compact(call.reply) else ""
        return call, effect, {file: how for file, how in changes.items() if file in files}


def _path_parameters(caller: Caller) -> list[str]:
    builder = caller.source.builder
    return [
        name
        for name, variant in caller.parameters.items()
        for form in (variant.item(0).variants[:1] if variant.type == "array" else [variant])
        if form.choices is None and builder.role(form, name) is Role.PATH
    ]
