"""Where rules and passive checks are registered."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from mcproof.model.exchange import Death, Exchange, Frame, Session
from mcproof.model.protocol import span
from mcproof.model.rule import Finding, Level, Rule

MUST, SHOULD, ADVICE = Level.MUST, Level.SHOULD, Level.ADVICE

#: None means that the check had nothing to judge. A check that holds says so with `RULE.held`.
Judgement: TypeAlias = Finding | Iterable[Finding] | None
_Seen = TypeVar("_Seen")
_Check: TypeAlias = Callable[[_Seen, Session], Judgement]


class Trigger(IntEnum):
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


_PASSIVE_TOPICS = """
    arguments client_requests http_headers http_replies jsonrpc lifecycle listings messages meta notifications
    prompts resources server subscriptions task_extension tasks tools transports
"""
_OTHER_TOPICS = "auth hosts lint site_headers state"

#: Those of the topics that are loaded. `mcproof.rules.RULES` has them all.
RULES: dict[str, Rule] = {}
_watches: list[PassiveCheck] = []


def rule(id: str, level: Level, revisions: str, name: str, *, fix: str, source: str, **more: Any) -> Rule:
    assert id not in RULES, id
    RULES[id] = Rule(id, level, name, fix, source, span(revisions), **more)
    return RULES[id]


def _load(topics: str) -> None:
    for topic in topics.split():
        import_module(f"mcproof.rules.{topic}")


@cache
def passive_checks() -> list[PassiveCheck]:
    _load(_PASSIVE_TOPICS)
    # Their order is that of findings, so it must not depend on which topic was imported first.
    return sorted(_watches, key=lambda watch: watch.check.__module__)


@cache
def all_rules() -> dict[str, Rule]:
    _load(f"{_PASSIVE_TOPICS} {_OTHER_TOPICS}")
    return dict(sorted(RULES.items()))


def passive_rules() -> set[Rule]:
    return {rule for watch in passive_checks() for rule in watch.rules}


def _watch(trigger: Trigger, on: tuple[Rule | str, ...]) -> Callable[[_Check[Any]], _Check[Any]]:
    def register(check: _Check[Any]) -> _Check[Any]:
        methods = tuple(item for item in on if isinstance(item, str))
        _watches.append(PassiveCheck(trigger, methods, tuple(item for item in on if isinstance(item, Rule)), check))
        return check

    return register


# Each takes the rules that the check judges, and the methods that it is limited to, if any.


def on_frame(*on: Rule) -> Callable[[_Check[Frame]], _Check[Frame]]:
    """Everything that arrives, be it a message or not."""
    return _watch(Trigger.FRAME, on)


def on_message(*on: Rule | str) -> Callable[[_Check[Frame]], _Check[Frame]]:
    """The server's own requests and notifications."""
    return _watch(Trigger.MESSAGE, on)


def on_exchange(*on: Rule | str) -> Callable[[_Check[Exchange]], _Check[Exchange]]:
    """Every exchange, however it ended."""
    return _watch(Trigger.EXCHANGE, on)


def on_result(*on: Rule | str) -> Callable[[_Check[Exchange]], _Check[Exchange]]:
    """Exchanges that ended in a result object."""
    return _watch(Trigger.RESULT, on)


def on_error(*on: Rule | str) -> Callable[[_Check[Exchange]], _Check[Exchange]]:
    """Exchanges that ended in a JSON-RPC error."""
    return _watch(Trigger.ERROR, on)


def on_death(*on: Rule) -> Callable[[_Check[Death]], _Check[Death]]:
    return _watch(Trigger.DEATH, on)
