"""Dataclasses that are quick to define, for those that every run imports.

`dataclass` compiles up to six methods for each class, which was a fifth of the time that a run takes to start.
These compile `__init__` when it is first needed, and share the rest. mypy holds one to being `frozen`, and so
does the class itself if it is `public`, since its users may have no type checker.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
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
        cls = dataclass(init=False, repr=False, eq=False, frozen=frozen and public, slots=slots, kw_only=kw_only)(cls)
        cls.__init__, cls.__repr__ = _InitToCome(cls), _show
        if eq:
            cls.__eq__, cls.__hash__ = _equals, _hash if frozen else None
        return cls

    return define if cls is None else define(cls)


class _InitToCome:
    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __get__(self, instance: object, owner: type) -> Any:
        init = self._cls.__init__ = _init_of(self._cls)
        return init.__get__(instance, owner)


class _Factory:
    """The default of a parameter whose value is made anew for each instance."""

    def __repr__(self) -> str:
        return "<factory>"


def _init_of(cls: Any) -> Any:
    names: dict[str, Any] = {"_factory": _Factory(), "_set": object.__setattr__}
    by_position, by_name, body = ["self"], list[str](), []
    assignment = "_set(self, {!r}, {})" if cls.__dataclass_params__.frozen else "self.{} = {}"
    for each in fields(cls):
        parameter = value = name = each.name
        if each.default_factory is not MISSING:
            names[f"_{name}_"] = each.default_factory
            parameter, value = f"{name}=_factory", f"_{name}_() if {name} is _factory else {name}"
        elif each.default is not MISSING:
            names[f"_{name}_"], parameter = each.default, f"{name}=_{name}_"
        if each.init:
            (by_name if each.kw_only else by_position).append(parameter)
            body.append(assignment.format(name, value))
        elif parameter != name:
            raise TypeError(f"{cls.__name__}.{name} is no parameter, so `__post_init__` must give it its value")
    body.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    exec(
        f"def __init__({', '.join([*by_position, '*', *by_name] if by_name else by_position)}): {'; '.join(body)}",
        names,
    )
    init = names["__init__"]
    init.__qualname__ = f"{cls.__qualname__}.__init__"
    init.__annotations__ = {**{each.name: each.type for each in fields(cls) if each.init}, "return": None}
    return init


def _compared(self: Any) -> tuple[object, ...]:
    return tuple(getattr(self, each.name) for each in fields(self) if each.compare)


def _equals(self: object, other: object) -> Any:
    return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented


def _hash(self: object) -> int:
    return hash(_compared(self))


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
