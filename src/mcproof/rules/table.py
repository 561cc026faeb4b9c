"""The registry of rules and passive checks, which `rule(...)` and the `on_*` decorators fill, and selecting from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from fnmatch import fnmatchcase
from typing import Any, TypeAlias, TypeVar

from mcproof.model.errors import NothingSelected
from mcproof.model.exchange import Death, Exchange, Frame, Session
from mcproof.model.protocol import span
from mcproof.model.rule import Finding, Level, Rule
from mcproof.model.text import did_you_mean, matches_any

MUST, SHOULD, ADVICE = Level.MUST, Level.SHOULD, Level.ADVICE
#: A MUST of the specification that only warns: clients work in spite of it, or it shows only after a client's fault.
MINOR_MUST = SHOULD

#: The `detail` of a rule that asks for one error code.
OTHER_CODE = "A refusal with another code is a note, or a warning if an SDK or a crash chose the code."

#: None means that the check had nothing to judge. A check that holds says so with `RULE.held`.
Judgement: TypeAlias = Finding | Iterable[Finding] | None
_Seen = TypeVar("_Seen")
_Check: TypeAlias = Callable[[_Seen, Session], Judgement]


class Trigger(IntEnum):
    """The event that runs a passive check. See the decorator of the same name."""

    FRAME = auto()
    MESSAGE = auto()
    EXCHANGE = auto()
    RESULT = auto()
    ERROR = auto()
    DEATH = auto()


@dataclass(frozen=True)
class PassiveCheck:
    trigger: Trigger
    #: Empty for any method.
    methods: tuple[str, ...]
    rules: tuple[Rule, ...]
    check: _Check[Any]


#: Every rule, by its id.
RULES: dict[str, Rule] = {}
_checks: list[PassiveCheck] = []


def rule(id: str, level: Level, revisions: str, name: str, *, fix: str, source: str, **more: Any) -> Rule:
    """Declare a rule. `revisions` is `all`, `a..b`, `a+` or one revision; `Rule` describes the other fields."""
    assert id not in RULES, id
    RULES[id] = Rule(id, level, name, fix, source, span(revisions), **more)
    return RULES[id]


def passive_checks() -> list[PassiveCheck]:
    # This is the order of findings, so it must not depend on which topic imports which.
    return sorted(_checks, key=lambda passive: passive.check.__module__)


def passive_rules() -> set[Rule]:
    return {rule for passive in _checks for rule in passive.rules}


def _register(trigger: Trigger, on: tuple[Rule | str, ...]) -> Callable[[_Check[Any]], _Check[Any]]:
    def register(check: _Check[Any]) -> _Check[Any]:
        methods = tuple(item for item in on if isinstance(item, str))
        _checks.append(PassiveCheck(trigger, methods, tuple(item for item in on if isinstance(item, Rule)), check))
        return check

    return register


# Each decorator takes the rules that the check judges, and the methods that it is limited to, if any.


def on_frame(*on: Rule) -> Callable[[_Check[Frame]], _Check[Frame]]:
    """Run the check on everything that arrives, whether or not it is a valid message."""
    return _register(Trigger.FRAME, on)


def on_message(*on: Rule | str) -> Callable[[_Check[Frame]], _Check[Frame]]:
    """Run the check on the server's own requests and notifications."""
    return _register(Trigger.MESSAGE, on)


def on_exchange(*on: Rule | str) -> Callable[[_Check[Exchange]], _Check[Exchange]]:
    """Run the check on every exchange, however it ended."""
    return _register(Trigger.EXCHANGE, on)


def on_result(*on: Rule | str) -> Callable[[_Check[Exchange]], _Check[Exchange]]:
    """Run the check on exchanges that ended in a result object."""
    return _register(Trigger.RESULT, on)


def on_error(*on: Rule | str) -> Callable[[_Check[Exchange]], _Check[Exchange]]:
    """Run the check on exchanges that ended in a JSON-RPC error."""
    return _register(Trigger.ERROR, on)


def on_death(*on: Rule) -> Callable[[_Check[Death]], _Check[Death]]:
    """Run the check when the server exits, or its connection or session is lost."""
    return _register(Trigger.DEATH, on)


@dataclass(frozen=True)
class Selection:
    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def has(self, id: str) -> bool:
        wanted = not self.only or matches_any(id, self.only)
        return wanted and not matches_any(id, self.ignore)

    def rules(self) -> list[Rule]:
        """Return the selected rules. Raises NothingSelected if there are none."""
        selected = [rule for rule in RULES.values() if self.has(rule.id)]
        if not selected:
            raise NothingSelected(" ".join(["No rule is selected.", *self.misspellings()]))
        return selected

    def misspellings(self) -> list[str]:
        return [
            f"`{glob}` matches no rule.{did_you_mean(glob, RULES)}"
            for glob in (*self.only, *self.ignore)
            if not any(fnmatchcase(id, glob) for id in RULES)
        ]
