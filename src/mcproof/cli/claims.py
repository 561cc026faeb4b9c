"""Names the files that a command uses without reading them itself, so that `model.files` can protect them."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcproof.model.files import claim_input, claim_output
from mcproof.model.templates import Template

if TYPE_CHECKING:
    from mcproof.engine.plan import Suite
    from mcproof.model.server import Server

_IN_COMMAND, _IN_VARIABLES = "a file in the server's command", "a file in the server's variables"
#: The roles of inputs that only the server opens, and so may write.
UNREAD_ROLES = (_IN_COMMAND, _IN_VARIABLES)
_INTERPRETER = r"(python[\d.]*|node|deno|bun|tsx|ruby|perl|php|(ba|z|da)?sh|pwsh)(\.exe)?"


class ClaimedFile(click.Path):
    """The type of an option that names a file."""

    def __init__(self, *, writes: bool = False, updates: bool = False) -> None:
        super().__init__(dir_okay=False, path_type=Path)
        self._writes, self._updates = writes or updates, updates

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path: Any = super().convert(value, param, ctx)
        assert param is not None
        role = f"the {next((name for name in param.opts if name.startswith('--')), param.opts[0])} file"
        if self._writes:
            claim_output(path, role, updates=self._updates)
        else:
            claim_input(path, role)
        return path


def claim_redirected_stdout() -> None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.fstat(1)).st_mode):
            # A file that the shell just emptied has nothing to lose as an input, but another output would replace it.
            claim = claim_output if status.st_size else claim_input
            claim(Path(os.path.realpath("/dev/stdout")), "standard output")


def claim_server(server: "Server") -> None:
    _claim_named(server.command, server.cwd or Path(), _IN_COMMAND)
    if server.provider is None:
        _claim_named(server.env.values(), server.cwd or Path(), _IN_VARIABLES)
    if server.url is not None:
        from mcproof.client.auth.store import token_file

        claim_input(token_file(), "the file of `mcproof login`")


def claim_suite(suite: "Suite") -> None:
    for plan in suite.server_plans:
        own = [test.fresh for test in suite.tests if test.fresh and test.server == plan.name]
        for settings in (plan.settings, *suite.identities.values(), *own):
            folder = _folder(plan.place.folder, settings.get("cwd", plan.settings.get("cwd")))
            words = [*settings.get("command", ()), *settings.get("args", ())]
            _claim_named(words, folder, _IN_COMMAND)
            _claim_named(settings.get("env", {}).values(), folder, _IN_VARIABLES)
            _claim_named([settings.get("ca_cert")], plan.place.folder, "the server's `ca_cert`")
    for command in (*suite.setup, *suite.teardown):
        words = command.run.split() if isinstance(command.run, str) else command.run
        if isinstance(words, list) and words:
            # Only what it runs: its other arguments may well name a report, as in `rm -f junit.xml`.
            script = words[:2] if re.fullmatch(_INTERPRETER, Path(str(words[0])).name) else words[:1]
            _claim_named(script, _folder(command.place.folder, command.cwd), "a set-up or teardown script")
    for test in suite.tests:
        for block in (block for step in test.steps for block in step.blocks):
            if isinstance(record := block.settings.get("record"), Path):
                claim_output(record, f"the `record` of the test at {test.place}", updates=True)
            replay = block.settings.get("replay")
            if replay is not None and (adapter := getattr(replay.subject, "file", None)):
                claim_input(adapter, "a transcript's adapter")


def _folder(base: Path, cwd: object) -> Path:
    return base / cwd if isinstance(cwd, str) else base


def _claim_named(words: Iterable[object], folder: Path, role: str) -> None:
    # A word with variables that only a run can fill in may still name a file in its fixed parts.
    parts = [part for word in words for part in (word.parts if isinstance(word, Template) else [word])]
    for name in _possible_names([part for part in parts if isinstance(part, str) and "\0" not in part]):
        if os.path.isfile(folder / name):  # noqa: PTH113 - Path.is_file raises on a name that is too long
            claim_input(folder / name, role)


def _possible_names(words: Sequence[str]) -> set[str]:
    """Each word, the parts of `--config=FILE` and of a line for `sh -c`, the module after `-m`, and the program."""
    parts = [part for word in words for part in re.split(r"""[\s=;&|<>'"]+""", word)]
    modules = [part.replace(".", "/") for flag, part in pairwise(parts) if flag == "-m"]
    scripts = [module + ending for module in modules for ending in (".py", "/__main__.py", "/__init__.py")]
    return {*words, *parts, *scripts, *filter(None, map(shutil.which, words[:1]))}
