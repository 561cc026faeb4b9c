"""The public names are a promise. To change it on purpose, run this with MCPROOF_UPDATE=1 and read the diff."""

import ast
import dataclasses
import enum
import inspect
import os
import re
from pathlib import Path

import pytest

from mcproof import api, pytest_plugin

from support.real import ROOT

SNAPSHOT = Path(__file__).with_name("public_names.txt")
MANUAL = (ROOT / "docs" / "reference" / "python.md").read_text(encoding="utf-8")
FIXTURES = [name for name in vars(pytest_plugin) if name.startswith("mcproof_")]


def signature(name, function):
    """From the source, since Python's own rendering of annotations varies with its version."""
    lines = inspect.getsource(function).split("\n")
    node = ast.parse("if True:\n" + "\n".join(f" {line}" for line in lines)).body[0].body[0]
    kind = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    return f"{kind} {name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"


def members(kind):
    if issubclass(kind, enum.Enum):
        return [f"{member.name} = {member.value!r}" for member in kind]
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    lines = [*fields, *getattr(kind, "_fields", ())]
    for name, member in inspect.getmembers(kind):
        if name in fields or (name.startswith("_") and not re.fullmatch("__(init|a?enter)__", name)):
            continue
        if isinstance(member, property):
            lines.append(signature(name, member.fget).replace("def ", "property "))
        elif inspect.isfunction(member) and member.__code__.co_filename.endswith(".py"):
            lines.append(signature(name, member))
    return lines


def described(name):
    value = getattr(api, name)
    if inspect.isclass(value):
        bases = ", ".join(base.__name__ for base in value.__bases__ if base.__name__[0].isupper())
        return [f"class {name}({bases})", *(f"    {line}" for line in members(value))]
    return [signature(name, value) if inspect.isfunction(value) else name]


def test_the_public_names_and_their_signatures_are_as_promised():
    lines = [line for name in sorted(api.__all__) for line in described(name)]
    text = "\n".join([*lines, *(f"fixture {name}" for name in FIXTURES)]) + "\n"
    if os.environ.get("MCPROOF_UPDATE"):
        SNAPSHOT.write_text(text, encoding="utf-8")
    assert text == SNAPSHOT.read_text(encoding="utf-8")


def test_settings_are_frozen_dataclasses_that_compare_by_value():
    for settings in (api.Server(command=("a",)), api.Policy(), api.RunOptions(), api.CheckOptions(), api.TestFilter()):
        assert dataclasses.replace(settings) == settings
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(settings, dataclasses.fields(settings)[0].name, None)
    assert api.Server(command=("a",)) != api.Server(command=("b",))


def test_the_manual_lists_exactly_the_public_names():
    table = MANUAL.partition("## Public names")[2]
    assert sorted(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.M)))) == sorted(api.__all__)


def test_the_manual_has_every_fixture_and_option(pytestconfig):
    options = re.findall(r'"(--mcproof-[\w-]+|mcproof_\w+)"', inspect.getsource(pytest_plugin.pytest_addoption))
    assert options and [name for name in (*FIXTURES, *options) if f"`{name}" not in MANUAL] == []


def test_type_checkers_see_the_names_that_python_does():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(api))) if isinstance(node, ast.ImportFrom)]
    seen = [alias.name for node in imports if node.module.startswith("mcproof.") for alias in node.names]
    assert sorted(seen) == dir(api)
    with pytest.raises(AttributeError, match="no attribute 'Clint'"):
        _ = api.Clint
