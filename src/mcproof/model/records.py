"""Dataclasses that are quick to define, for those that every run imports.

`dataclass` compiles up to six methods for each class, which was a fifth of the time that a run takes to start.
These compile only `__init__`, and share the rest. mypy holds one to being `frozen`, and so does the class
itself if it is `public`, since its users may have no type checker.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform, overload

_Class = TypeVar("_Class", bound=type)


@overload
def record(cls: _Class, /) -> _Class: ...
@overload
def record(
    *, frozen: bool = False, eq: bool = True, slots: bool = False, kw_only: bool = False, public: bool = False
) -> Callable[[_Class], _Class]: ...
@dataclass_transform(field_specifiers=(field,))
def record(
    cls: Any = None,
    /,
    *,
    frozen: bool = False,
    eq: bool = True,
    slots: bool = False,
    kw_only: bool = False,
    public: bool = False,
) -> Any:
    def define(cls: Any) -> Any:
        # Without a docstring, `dataclass` works one out from the signature.
        cls.__doc__ = cls.__doc__ or cls.__name__
        cls = dataclass(repr=False, eq=False, frozen=frozen and public, slots=slots, kw_only=kw_only)(cls)
        cls.__repr__ = _show
        if eq:
            cls.__eq__, cls.__hash__ = _equals, _hash if frozen else None
        return cls

    return define if cls is None else define(cls)


def _compared(self: Any) -> tuple[object, ...]:
    return tuple(getattr(self, each.name) for each in fields(self) if each.compare)


def _equals(self: object, other: object) -> Any:
    return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented


def _hash(self: object) -> int:
    return hash(_compared(self))


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
